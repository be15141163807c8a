"""Builds a scheduler for a framework that knows the length of the run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from torch.optim import Optimizer

from lrplan.control.resume import completed
from lrplan.core.durations import RunFacts
from lrplan.core.schedule import Part, Schedule, as_schedule
from lrplan.torch.scheduler import Scheduler


def scheduler_for(
    optimizer: Optimizer | Sequence[Optimizer],
    schedule: Part | Sequence[Part],
    find_run: Callable[[], RunFacts],
    options: Mapping[str, Any],
    kind: type[Scheduler] = Scheduler,
) -> Scheduler:
    """`find_run` may have to open the data, so it is called only if a schedule lacks a fact."""
    run = cache(find_run)

    def bound(part: Any) -> Any:
        if isinstance(part, list | tuple):
            return [bound(item) for item in part]
        return completed(part, run()) if _lacks_facts(part, options) else part

    others = {name: bound(options.get(name)) for name in ("weight_decay", "momentum")}
    settings = options.get("settings") or {}
    others["settings"] = {label: bound(parts) for label, parts in settings.items()}
    return kind(optimizer, bound(schedule), **{**options, **others})


def incomplete_plans(schedule: Part | Sequence[Part], options: Mapping[str, Any]) -> list[Schedule]:
    """Those among a scheduler's arguments that take a fact from the framework."""
    settings = options.get("settings") or {}
    given: list[Any] = [
        schedule,
        options.get("weight_decay"),
        options.get("momentum"),
        *settings.values(),
    ]
    lists = (parts if isinstance(parts, list | tuple) else [parts] for parts in given)
    return [as_schedule(part) for parts in lists for part in parts if _lacks_facts(part, options)]


def _lacks_facts(part: Part | None, options: Mapping[str, Any]) -> bool:
    if part is None:
        return False
    schedule, count = as_schedule(part), options.get("count", "updates")
    if count == "seconds":  # a trainer knows its updates, but not how long they will take
        return False
    if count in ("tokens", "samples") and getattr(schedule.run, f"{count}_per_step") is None:
        schedule = schedule.bind(**{f"{count}_per_step": 1})
    return not schedule.is_complete
