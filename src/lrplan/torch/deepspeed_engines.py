"""A DeepSpeed config may name a scheduler of its own, which would set the rates too."""

from __future__ import annotations

import gc
import sys
from collections.abc import Mapping
from typing import Any

from torch import distributed
from torch.optim import Optimizer

from lrplan.core.errors import ScheduleError


def refuse_configured_scheduler(optimizer: Optimizer) -> None:
    """An optimizer does not know its engine, so this searches memory. Call it once for a run."""
    module = sys.modules.get("deepspeed.runtime.engine")
    if module is None or not (distributed.is_available() and distributed.is_initialized()):
        return
    kinds = (module.DeepSpeedEngine, *module.DeepSpeedEngine.__subclasses__())
    engines = [held for held in gc.get_referrers(*kinds) if type(held) in kinds]
    for engine in engines:
        if vars(engine).get("basic_optimizer") is optimizer and engine.scheduler_name():
            scheduler = {"type": engine.scheduler_name(), "params": engine.scheduler_params() or {}}
            rate = {"params": {"lr": float(optimizer.defaults["lr"])}}
            raise scheduler_in_config({"scheduler": scheduler, "optimizer": rate})


def scheduler_in_config(config: Mapping[str, Any], **facts: Any) -> ScheduleError:
    """The refusal, with the schedule that would replace it. `facts` fill in what is "auto"."""
    from lrplan.importers import convert

    refusal = 'the DeepSpeed config has a "scheduler" of its own. Remove it.'
    try:
        schedule = convert(config, tool="deepspeed", **facts).schedule
    except ScheduleError as error:
        return ScheduleError(f"{refusal} No schedule could be read from it: {error}")
    return ScheduleError(f"{refusal} This schedule gives the same rates:\n  {schedule}")
