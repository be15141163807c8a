"""TRL. Each of its trainers has the Trainer's arguments, with a default rate of its own."""

from __future__ import annotations

from typing import NamedTuple

from lrplan.core.schedule import Schedule
from lrplan.importers import trainer_rules
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.trainer_rules import ARGUMENTS, ToolDefaults


class _Method(NamedTuple):
    command: str  # as in `trl sft`
    learning_rate: float
    settings: str  # that no other trainer has, or none with another default
    kind: str = "linear"


_METHODS = [
    _Method("async_grpo", 1e-6, "max_staleness weight_sync_steps", "constant"),
    _Method("grpo", 1e-6, "num_generations scale_rewards reward_weights"),
    _Method("rloo", 1e-6, "normalize_advantages"),
    _Method("kto", 1e-6, "desirable_weight undesirable_weight"),
    _Method("dpo", 1e-6, "f_divergence_type rpo_alpha reference_free precompute_ref_log_probs"),
    _Method("reward", 1e-4, "center_rewards_coefficient"),
    _Method(
        "sft",
        2e-5,
        "dataset_text_field assistant_only_loss completion_only_loss packing_strategy "
        "eval_packing dataset_kwargs",
    ),
]
_ONLY_TRL = {"use_peft", "dataset_num_proc", "max_completion_length", "dataset_train_split"}


def recognises(config: Config) -> bool:
    if any(config.runs("trl", method.command) for method in _METHODS):
        return True
    is_trl = _method(config) is not None or config.names & _ONLY_TRL
    trains = config.names & {"model_name_or_path", "per_device_train_batch_size", "output_dir"}
    return bool(is_trl and trains and (config.names & ARGUMENTS or _method(config)))


def convert(config: Config, facts: Facts) -> Schedule:
    method = _method(config)
    defaults = ToolDefaults("trl", None)
    if method:
        defaults = ToolDefaults("trl", method.learning_rate, method.kind)
    call = trainer_rules.scheduler_call(config, facts, defaults)
    return trainer_rules.scheduled(call, config, facts)


def _method(config: Config) -> _Method | None:
    named = [method for method in _METHODS if config.runs("trl", method.command)]
    shown = [method for method in _METHODS if config.names & set(method.settings.split())]
    return next(iter(named + shown), None)
