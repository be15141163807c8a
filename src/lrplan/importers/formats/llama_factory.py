"""LLaMA-Factory: its usual trainer, which is transformers', and its own, called v1."""

from __future__ import annotations

from lrplan.core.schedule import Schedule
from lrplan.families.endless import constant
from lrplan.importers import get_scheduler, rate_names, trainer_rules
from lrplan.importers.arcs import endless
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.get_scheduler import SchedulerCall
from lrplan.importers.questions import IDENTIFY, cannot_reproduce
from lrplan.importers.trainer_rules import ARGUMENTS, ToolDefaults

_OF_MEGATRON = {"use_mca", "tensor_model_parallel_size", "pipeline_model_parallel_size"}
_PLUGINS = {"dist_config", "peft_config", "kernel_config", "quant_config", "init_config"}


def recognises(config: Config) -> bool:
    is_its_own = "finetuning_type" in config or {"stage", "template"} <= config.names
    trains = config.names & ARGUMENTS or config.is_on("do_train")
    return bool(is_its_own and trains) or _is_v1(config)


def convert(config: Config, facts: Facts) -> Schedule:
    if _is_v1(config):
        return _v1(config, facts)
    for name in sorted(config.names & _OF_MEGATRON):
        if config.is_on(name):
            raise cannot_reproduce(name, f"it trains through a plugin for Megatron. {IDENTIFY}")
    call = trainer_rules.scheduler_call(config, facts, ToolDefaults("llama-factory"))
    if call.kind == "warmup_stable_decay":
        call = _with_default_phases(call)
    return trainer_rules.scheduled(call, config, facts)


def _with_default_phases(call: SchedulerCall) -> SchedulerCall:
    """A third of the steps after the warmup are stable, even if only the decay's length is set."""
    remaining = max(get_scheduler.known_length(call.total) - call.warmup, 0)
    phases = {"num_stable_steps": remaining // 3, "num_decay_steps": remaining - remaining // 3}
    return call._replace(kwargs=Config(phases | call.kwargs.values))


def _is_v1(config: Config) -> bool:
    has_plugins = config.names & _PLUGINS or {"template", "cutoff_len"} <= config.names
    return bool(has_plugins) and {"model", "train_dataset"} <= config.names


def _v1(config: Config, facts: Facts) -> Schedule:
    if "lr_scheduler_config" in config:
        raise cannot_reproduce("lr_scheduler_config", "it names a plugin")
    own = {"max_steps", "lr_scheduler_config"}
    rate_names.check_settings(config, facts, "llama-factory", own)
    facts.note("with no lr_scheduler_config, LLaMA-Factory's v1 trainer keeps the rate constant.")
    peak = facts.peak(config, "learning_rate", 1e-4)
    return endless(constant, peak, trainer_rules.length(config, facts))
