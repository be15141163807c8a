"""ms-swift. It has the Trainer's arguments, but a cosine and other rates by default."""

from __future__ import annotations

from lrplan.core.schedule import Schedule
from lrplan.importers import trainer_rules
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.trainer_rules import ToolDefaults

_TUNERS = ("tuner_type", "train_type", "sft_type")  # one setting, renamed twice


def recognises(config: Config) -> bool:
    if "megatron" in config.command or "lr" in config:
        return False  # its Megatron trainer, which has other settings
    if any(config.runs("swift", command) for command in ("sft", "pt", "rlhf")):
        return True
    has_tuner = config.names & {*_TUNERS, "rlhf_type", "tuner_backend"}
    return bool(has_tuner and "dataset" in config and config.names & {"model", "model_type"})


def convert(config: Config, facts: Facts) -> Schedule:
    tuner = next((config.text(name) for name in _TUNERS if name in config), "lora")
    defaults = ToolDefaults("ms-swift", 1e-5 if tuner == "full" else 1e-4, "cosine")
    call = trainer_rules.scheduler_call(config, facts, defaults)
    return trainer_rules.scheduled(call, config, facts)
