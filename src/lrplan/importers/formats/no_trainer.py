"""The arguments of transformers' example scripts that use Accelerate: `run_*_no_trainer.py`."""

from __future__ import annotations

from lrplan.core.schedule import Schedule
from lrplan.importers import get_scheduler, rate_names, trainer_rules
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.get_scheduler import SchedulerCall

_OWN = {"num_warmup_steps", "max_train_steps", "with_tracking", "checkpointing_steps"}


def recognises(config: Config) -> bool:
    named = any(word.endswith("_no_trainer.py") for word in config.command)
    return named or bool("lr_scheduler_type" in config and config.names & _OWN)


def convert(config: Config, facts: Facts) -> Schedule:
    rate_names.check_settings(config, facts, "no-trainer", {*_OWN, "lr_scheduler_type"})
    kind = get_scheduler.kind_in(config, "lr_scheduler_type", "linear")
    peak = facts.peak(config, "learning_rate", 5e-5)
    warmup = facts.agree("warmup_steps", config.whole("num_warmup_steps", 0), "num_warmup_steps")
    total = trainer_rules.length(config, facts, steps="max_train_steps")
    facts.note(
        "copies of these scripts scale the lengths by the processes or by the accumulation in "
        "different ways. This is what each gives with one process and no accumulation."
    )
    return get_scheduler.schedule(SchedulerCall(kind, peak, warmup, total, Config({})), facts)
