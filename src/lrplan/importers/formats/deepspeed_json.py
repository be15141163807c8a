"""A DeepSpeed config."""

from __future__ import annotations

from lrplan.core.schedule import Schedule
from lrplan.importers import deepspeed_schedulers, rate_names
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.questions import NoSchedule

_ONLY_DEEPSPEED = {"zero_optimization", "train_micro_batch_size_per_gpu", "steps_per_print"}


def recognises(config: Config) -> bool:
    if config.names & {"learning_rate", "lr_scheduler_type"}:
        return False  # a script's own arguments, which decide whether DeepSpeed is used
    scheduler = config.children.get("scheduler")
    if scheduler is None:
        return False
    known = deepspeed_schedulers.is_known(scheduler.get("type"))
    return scheduler.names <= {"type", "params"} and (known or has_its_names(config))


def has_its_names(config: Config) -> bool:
    return bool(config.names & _ONLY_DEEPSPEED)


def convert(config: Config, facts: Facts) -> Schedule:
    if "scheduler" not in config:
        raise without_scheduler()
    rate_names.check_settings(config, facts, "deepspeed", {"scheduler"})
    return deepspeed_schedulers.schedule(config, facts)


def without_scheduler() -> NoSchedule:
    return NoSchedule(
        'this DeepSpeed config has no "scheduler", so the training script sets the rates. '
        "Give the training arguments or the launch script."
    )
