"""Refuses a DeepSpeed config with a scheduler of its own, before the trainer builds its engine."""

from __future__ import annotations

from typing import Any

from lrplan.torch.deepspeed_engines import scheduler_in_config
from lrplan.transformers.run_length import run_facts


def refuse_deepspeed_scheduler(trainer: Any) -> None:
    if not trainer.is_deepspeed_enabled:
        return
    config = trainer.accelerator.state.deepspeed_plugin.deepspeed_config
    if "scheduler" not in config:
        return
    # The trainer fills in these two only when training begins.
    params, steps = config["scheduler"].get("params", {}), run_facts(trainer).steps
    facts: dict[str, Any] = {}
    if params.get("total_num_steps", "auto") == "auto":
        facts["steps"] = steps
    if params.get("warmup_num_steps") == "auto":
        facts["warmup_steps"] = trainer.args.get_warmup_steps(steps)
    raise scheduler_in_config(config, **facts)
