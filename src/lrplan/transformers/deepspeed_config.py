"""A DeepSpeed config may name a scheduler of its own, which the engine would run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lrplan.core.errors import ScheduleError
from lrplan.transformers.run_length import run_facts


def refuse_deepspeed_scheduler(trainer: Any) -> None:
    if not trainer.is_deepspeed_enabled:
        return
    config = trainer.accelerator.state.deepspeed_plugin.deepspeed_config
    if "scheduler" in config:
        raise ScheduleError(
            'the DeepSpeed config has a "scheduler", which would set the rates too. Remove it. '
            + _equivalent(trainer, config)
        )


def _equivalent(trainer: Any, config: Mapping[str, Any]) -> str:
    from lrplan.importers import convert

    # The trainer fills in these two only when training begins.
    params, steps = config["scheduler"].get("params", {}), run_facts(trainer).steps
    facts: dict[str, Any] = {}
    if params.get("total_num_steps", "auto") == "auto":
        facts["steps"] = steps
    if params.get("warmup_num_steps") == "auto":
        facts["warmup_steps"] = trainer.args.get_warmup_steps(steps)
    try:
        schedule = convert(config, tool="deepspeed", **facts).schedule
    except ScheduleError as error:
        return f"No schedule could be read from it: {error}"
    return f"This schedule gives the same rates:\n  {schedule}"
