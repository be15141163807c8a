"""The `TrainingArguments` of transformers 4.x and 5.x, in a file or as flags."""

from __future__ import annotations

from lrplan.core.schedule import Schedule
from lrplan.importers import rate_names, trainer_rules
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.trainer_rules import ARGUMENTS, ToolDefaults

_ONLY_TRAINER = {
    "bf16_full_eval", "ddp_find_unused_parameters", "ddp_timeout", "eval_accumulation_steps",
    "eval_strategy", "evaluation_strategy", "gradient_checkpointing_kwargs", "group_by_length",
    "hub_strategy", "load_best_model_at_end", "logging_first_step", "logging_strategy",
    "metric_for_best_model", "predict_with_generate", "remove_unused_columns", "save_only_model",
    "save_safetensors", "save_strategy",
}  # fmt: skip
_UNUSUAL = {"warmup_ratio", "num_train_epochs", "per_device_train_batch_size"}
_COPIED = {
    "adam_beta1", "adam_beta2", "adam_epsilon", "bf16", "dataloader_num_workers", "deepspeed",
    "do_eval", "do_predict", "do_train", "eval_steps", "fp16", "fsdp", "fsdp_config",
    "gradient_accumulation_steps", "gradient_checkpointing", "logging_dir", "logging_steps",
    "max_grad_norm", "optim", "output_dir", "overwrite_output_dir", "per_device_eval_batch_size",
    "per_device_train_batch_size", "push_to_hub", "report_to", "resume_from_checkpoint",
    "run_name", "save_steps", "save_total_limit", "seed", "tf32", "weight_decay",
    "transformers_version",
}  # fmt: skip
"""Arguments of the Trainer that other scripts have too."""


def recognises(config: Config) -> bool:
    """Loosely: a file that only resembles the Trainer's is asked about in `convert`."""
    if "lr_scheduler_type" in config.names:
        return not config.has_section("lr_scheduler_type")
    if not config.names & {"learning_rate", "warmup_steps", "warmup_ratio"}:
        return config.is_on("do_train") and _is_the_trainers(config)
    if _is_the_trainers(config):
        return True
    if config.nested and not config.names & _UNUSUAL:
        return False
    resembles = len(config.names & (ARGUMENTS | _UNUSUAL)) > 1
    return resembles and not rate_names.foreign_settings(config, ARGUMENTS)


def convert(config: Config, facts: Facts) -> Schedule:
    if "lr_scheduler_type" not in config and not _is_the_trainers(config):
        facts.confirm("transformers", "it names no lr_scheduler_type and shows no tool")
    _check_sections(config, facts)
    # Tools that extend the Trainer's arguments often change its default rate.
    unextended = _has_nothing_else(config) or "tool" in facts.given
    rate = 5e-5 if unextended else None
    epochs = 3 if unextended or _is_the_trainers(config) else None
    defaults = ToolDefaults("transformers", rate, epochs=epochs)
    call = trainer_rules.scheduler_call(config, facts, defaults)
    return trainer_rules.scheduled(call, config, facts)


def _has_nothing_else(config: Config) -> bool:
    own = ARGUMENTS | _ONLY_TRAINER | _COPIED
    whole_file = not config.script and not config.nested
    return whole_file and config.names <= own and len(config.names) > 1


def _is_the_trainers(config: Config) -> bool:
    # Scripts that do without the Trainer often borrow one of these names, but seldom both.
    batch = config.names & {"per_device_train_batch_size", "per_gpu_train_batch_size"}
    pair = batch and "do_train" in config.names
    return bool(pair or config.names & _ONLY_TRAINER) or _has_nothing_else(config)


def _check_sections(config: Config, facts: Facts) -> None:
    """The Trainer's arguments are flat, so a section about the rate is some other script's."""
    for name, section in config.children.items():
        known = name in ("lr_scheduler_kwargs", "deepspeed", "hf_deepspeed_config")
        merged = section.names <= config.names  # defaults, taken in with YAML's merge key
        if known or merged or rate_names.is_profiler((name,)):
            continue
        if setting := rate_names.rate_setting(section):
            facts.confirm("transformers", f"its section {name!r} sets {setting!r}")
