"""Builds a scheduler for a framework that knows the length of the run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from torch.optim import Optimizer

from lrplan.control.resume import completed
from lrplan.core.durations import RunFacts
from lrplan.core.schedule import Part, as_schedule
from lrplan.torch.scheduler import Scheduler


def scheduler_for(
    optimizer: Optimizer,
    schedule: Part | Sequence[Part],
    find_run: Callable[[], RunFacts],
    options: Mapping[str, Any],
) -> Scheduler:
    """`find_run` may have to open the data, so it is called only if a schedule lacks a fact."""
    run = cache(find_run)

    def bound(part: Any) -> Any:
        if isinstance(part, list | tuple):
            return [bound(item) for item in part]
        return part if part is None or as_schedule(part).is_complete else completed(part, run())

    others = {name: bound(options.get(name)) for name in ("weight_decay", "momentum")}
    return Scheduler(optimizer, bound(schedule), **{**options, **others})
