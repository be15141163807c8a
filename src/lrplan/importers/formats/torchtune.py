"""A recipe's config in torchtune."""

from __future__ import annotations

from lrplan.core.errors import quoted
from lrplan.core.schedule import Schedule
from lrplan.families.endless import constant
from lrplan.importers import get_scheduler, rate_names
from lrplan.importers.arcs import endless
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.get_scheduler import SchedulerCall
from lrplan.importers.questions import cannot_reproduce


def recognises(config: Config) -> bool:
    return "_component_" in config.children.get("optimizer", ())


def convert(config: Config, facts: Facts) -> Schedule:
    rate_names.check_settings(config, facts, "torchtune", {"lr_scheduler", "lr", "num_steps"})
    peak, total = facts.peak(config.section("optimizer"), "lr"), _length(config, facts)
    if "lr_scheduler" not in config:
        facts.note("with no lr_scheduler, torchtune keeps the rate constant.")
        return endless(constant, peak, total)
    scheduler = config.section("lr_scheduler")
    name = scheduler.text("_component_")
    if not name.startswith("torchtune.") or not name.endswith(".get_cosine_schedule_with_warmup"):
        raise cannot_reproduce(quoted(name), "it is not torchtune's cosine")
    scheduler.allow(("_component_", "num_warmup_steps", "num_cycles"), "lr_scheduler")
    warmup = facts.agree("warmup_steps", scheduler.whole("num_warmup_steps"), "num_warmup_steps")
    kwargs = Config({"num_cycles": scheduler.get("num_cycles")})
    return get_scheduler.schedule(SchedulerCall("cosine", peak, warmup, total, kwargs), facts)


def _length(config: Config, facts: Facts) -> int | None:
    per_epoch = facts.get("steps_per_epoch")
    if per_epoch is None or "epochs" not in config:
        return facts.run.steps
    per_epoch = min(per_epoch, config.whole("max_steps_per_epoch", per_epoch, least=1))
    return facts.agree("steps", int(config.whole("epochs", least=1) * per_epoch), "epochs")
