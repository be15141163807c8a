"""How transformers' Trainer turns its arguments into a schedule. Several tools build on this."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Schedule
from lrplan.importers import deepspeed_schedulers, get_scheduler, rate_names
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts, release
from lrplan.importers.get_scheduler import SchedulerCall
from lrplan.importers.questions import ask
from lrplan.importers.syntax import documents

ARGUMENTS = {
    "learning_rate", "lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps", "warmup_ratio",
    "max_steps", "num_train_epochs",
}  # fmt: skip
_GONE_IN_5 = {
    "evaluation_strategy", "fp16_opt_level", "half_precision_backend", "jit_mode_eval",
    "past_index", "save_safetensors", "use_legacy_prediction_loop", "use_mps_device",
}  # fmt: skip
_CONFIG_FILES = (".yaml", ".yml", ".json")


class ToolDefaults(NamedTuple):
    """What a tool uses where the file is silent. For None, the user is asked."""

    tool: str
    learning_rate: float | None = 5e-5
    kind: str = "linear"
    epochs: int | None = 3


def scheduler_call(
    config: Config, facts: Facts, defaults: ToolDefaults, own: Collection[str] = ()
) -> SchedulerCall:
    """What the Trainer passes to `get_scheduler`. `own` are the tool's other rate settings."""
    rate_names.check_settings(config, facts, defaults.tool, {*ARGUMENTS, *own})
    _check_complete(config)
    peak = facts.peak(config, "learning_rate", defaults.learning_rate)
    kind = get_scheduler.kind_in(config, "lr_scheduler_type", defaults.kind)
    if "lr_scheduler_type" not in config:
        facts.note(f"with no lr_scheduler_type, this is the default of {defaults.tool}, {kind}.")
    if str(config.get("optim")).startswith("schedule_free"):
        facts.note("a schedule-free optimizer also warms up inside itself, which is not shown.")
    total = length(config, facts, defaults.epochs)
    version = transformers_version(config, facts)
    steps = facts.agree("warmup_steps", warmup(config, facts, total, version), "the file")
    return SchedulerCall(kind, peak, steps, total, config.section("lr_scheduler_kwargs"), version)


def scheduled(call: SchedulerCall, config: Config, facts: Facts) -> Schedule:
    return deepspeed_instead(call, config, facts) or get_scheduler.schedule(call, facts)


def length(
    config: Config,
    facts: Facts,
    default_epochs: int | None = 3,
    steps: str = "max_steps",
    epochs: str = "num_train_epochs",
) -> int | None:
    """The run's steps, if the file and the facts tell. The last two arguments are names."""
    if config.signed(steps, -1) > 0:
        return facts.agree("steps", config.whole(steps), config.spelt(steps))
    if epochs in config:
        return facts.steps_in(config.positive(epochs), config.spelt(epochs))
    if facts.run.steps or facts.run.steps_per_epoch is None:
        return facts.run.steps
    if default_epochs is None or any(map(rate_names.counts_epochs, config.values)):
        raise ask(f"the file has no {epochs} or {steps}", "steps")
    facts.note(f"the file has no {epochs} or {steps}, so this runs {default_epochs} epochs.")
    return facts.steps_in(default_epochs, "the default of epochs")


def transformers_version(config: Config, facts: Facts) -> tuple[int, ...] | None:
    if "transformers_version" in config:
        return release(config.value("transformers_version"))
    version: tuple[int, ...] | None = facts.get("tool_version")
    return version or ((4,) if config.names & _GONE_IN_5 else None)


def warmup(
    config: Config,
    facts: Facts,
    total: int | None,
    version: tuple[int, ...] | None,
    prefix: str = "",
) -> int:
    def in_steps(amount: float) -> int:
        if amount >= 1 or not amount:
            return int(amount)
        return math.ceil(get_scheduler.known_length(total) * amount)

    steps = config.number(f"{prefix}warmup_steps", 0)
    ratio = config.number(f"{prefix}warmup_ratio", 0)
    if ratio > 1:
        raise ScheduleError(f"warmup_ratio must be at most 1, but it is {ratio:g}.")
    # A ratio of 0 is the default that 4.x saves.
    if not ratio or steps == ratio:
        return in_steps(steps)
    by_ratio = math.ceil(get_scheduler.known_length(total) * ratio)
    if not steps or in_steps(steps) == by_ratio:
        return by_ratio
    if version:
        ignored = "warmup_ratio" if version < (5,) else "warmup_steps"
        facts.note(f"transformers {version[0]}.x ignores {ignored} when both warmups are set.")
        return in_steps(steps) if version < (5,) else by_ratio
    if facts.get("warmup_steps") in (in_steps(steps), by_ratio):
        return int(facts.get("warmup_steps"))
    raise ask(
        f"both warmups are set. transformers 4.x takes warmup_steps ({in_steps(steps):,} steps), "
        f"and 5.0 to 5.14 take warmup_ratio ({by_ratio:,} steps)",
        "warmup_steps",
    )


def _check_complete(config: Config) -> None:
    """Flags may only override a file, which then holds the rest."""
    named = [str(config.get("config")), *config.command] if config.script else []
    for name in named:
        if name.endswith(_CONFIG_FILES):
            raise ScheduleError(
                f"the command's settings go on in {quoted(name)}. Give that file, and put any "
                "flag that overrides it in `variables=`."
            )


def deepspeed_instead(call: SchedulerCall, config: Config, facts: Facts) -> Schedule | None:
    """A "scheduler" in the DeepSpeed config replaces the Trainer's, which only fills in "auto"."""
    engine = _deepspeed_config(config, facts)
    if engine is None or "scheduler" not in engine:
        return None
    facts.note("the DeepSpeed config has a scheduler, which replaces lr_scheduler_type.")
    total = get_scheduler.known_length(call.total)
    facts.given.update(learning_rate=call.peak, warmup_steps=call.warmup, steps=total)
    return deepspeed_schedulers.schedule(engine, facts)


def _deepspeed_config(config: Config, facts: Facts) -> Config | None:
    if not config.is_on("deepspeed"):
        return None
    name = config.get("deepspeed")
    if isinstance(name, dict) or str(name).lstrip().startswith("{"):
        return config.section("deepspeed")
    if path := config.find_file("deepspeed"):
        facts.included.append(path)
        try:
            engine = documents.from_json(documents.read_text(path))
            return Config({"deepspeed": engine}).section("deepspeed")
        except ScheduleError as error:
            raise ScheduleError(f"its DeepSpeed config {quoted(name)}: {error}") from None
    shown = f" {quoted(name)}" if isinstance(name, str) else ""
    facts.note(
        f"the DeepSpeed config{shown} was not found. "
        "If it has a scheduler, that one is used instead of this."
    )
    return None
