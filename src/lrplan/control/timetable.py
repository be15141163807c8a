"""Which schedule drives which setting of which group."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from lrplan.core.anatomy import argument_in_steps
from lrplan.core.errors import MissingFact, ScheduleError
from lrplan.core.schedule import Part, Schedule, as_schedule

MILLISECOND = 0.001
_FINEST_STEP = {"tokens": 1, "samples": 1, "seconds": MILLISECOND}

Address = tuple[int, int]
"""The index of an optimizer, and of one of its groups."""

Parts = Part | Sequence[Part | None]
"""One schedule for all groups, or a list with one for each."""


class Timetable:
    """Schedules by name: "lr" for all groups, "lr[2]" for one, "lr[1.0]" in a second optimizer."""

    def __init__(self, settings: Mapping[str, Parts], sizes: Sequence[int], count: str) -> None:
        """`sizes` has the number of groups in each optimizer."""
        self.count = count
        self.labels = list(settings)
        self.wanted: dict[str, Schedule] = {}
        """As the user gave them."""
        for label, parts in settings.items():
            if not isinstance(parts, list | tuple):
                self.wanted[label] = countable(parts, count)
                continue
            for address, part in for_each_group(parts, sizes, f"{label} schedules").items():
                if part is not None or label == "lr":
                    self.wanted[own_name(label, address)] = countable(part, count)
        self.followed = dict(self.wanted)
        """As they are after any change of plan."""
        self.paced: set[str] = set()
        """The names of those that a trainer keeps ending when its run does."""
        self.is_refitted = False
        """Whether a trainer has changed any of them."""
        if len({step_size(schedule, count) for schedule in self.wanted.values()}) > 1:
            raise ScheduleError(f"bind the same {count}_per_step to each schedule, or to none.")

    def name(self, label: str, address: Address) -> str | None:
        """The schedule for one group's setting, if it has one."""
        return next((n for n in (own_name(label, address), label) if n in self.followed), None)

    def add(self, address: Address, schedule: Schedule) -> None:
        name = own_name("lr", address)
        self.wanted[name] = self.followed[name] = schedule

    @property
    def first(self) -> Schedule:
        return self.followed.get("lr[0]") or self.followed["lr"]

    @property
    def step_size(self) -> int:
        return step_size(self.first, self.count)

    @property
    def total(self) -> int | None:
        """The steps until every group's rate has reached its end."""
        totals = [s.total for name, s in self.followed.items() if name.partition("[")[0] == "lr"]
        return None if None in totals else max(filter(None, totals))


def own_name(label: str, address: Address) -> str:
    optimizer, group = address
    return f"{label}[{optimizer}.{group}]" if optimizer else f"{label}[{group}]"


def for_each_group(items: Sequence[Any], sizes: Sequence[int], what: str) -> dict[Address, Any]:
    """A list has an item for each group or, with several optimizers, for each of those."""
    addresses = [(index, group) for index, size in enumerate(sizes) for group in range(size)]
    if len(items) == len(addresses):
        return dict(zip(addresses, items, strict=True))
    if len(items) == len(sizes) > 1:
        return {address: items[address[0]] for address in addresses}
    raise ScheduleError(f"there are {len(items)} {what}, but {len(addresses)} parameter groups.")


def countable(part: Any, count: str) -> Schedule:
    """A schedule that can be called. Unless bound, a step is a token, a sample or a millisecond."""
    schedule = as_schedule(part)
    fact = f"{count}_per_step"
    if count in _FINEST_STEP and getattr(schedule.run, fact) is None:
        if name := argument_in_steps(schedule):
            raise ScheduleError(
                f"this scheduler counts {count}, but {name} is in steps. Write it in {count}, "
                f"or bind {fact}= to say how many make a step."
            )
        schedule = schedule.bind(**{fact: _FINEST_STEP[count]})
    try:
        _ = schedule.curve  # names a missing fact now, not at the first step
    except MissingFact as missing:
        if missing.fact != "seconds_per_step":
            raise
        raise ScheduleError(
            f'{missing} Or, to follow the time itself, give count="seconds".'
        ) from None
    return schedule


def step_size(schedule: Schedule, count: str) -> int:
    """How far the clock moves in one step of the schedule."""
    if count not in _FINEST_STEP:
        return 1
    per_step: float = getattr(schedule.run, f"{count}_per_step") or 0
    return max(round(per_step / _FINEST_STEP[count]), 1)
