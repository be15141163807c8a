"""Schedules made ready to draw, even before the run's length or speed is known."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from lrplan.core.anatomy import lengths_in
from lrplan.core.durations import FACTS, MAX_STEPS, read_amount, write_amount
from lrplan.core.errors import MissingFact

if TYPE_CHECKING:
    from lrplan.core.schedule import Schedule

_USUAL_STEPS = 10_000
_FINER = 10_000  # so many times as many steps make a single step too small to show
_PARTS_IN_A_RUN = 10  # for a length such as "2B tok", where nothing says how long the run is
_DATA_UNITS = ("ep", " tok", " samples")


class Preview(NamedTuple):
    schedules: Sequence[Schedule]
    """The schedules, with a stand-in for each fact that they lacked."""
    stop: int
    axis: Literal["step", "share of the run", "time"] = "step"
    step_size: float = 1
    """One step along the axis: 1, a share from 0 to 1, or seconds."""
    caveat: str = ""
    """Names the stand-ins, if the picture depends on them."""

    def position(self, step: int) -> float:
        return step if self.axis == "step" else float(f"{step * self.step_size:.6g}")

    def label(self, step: int) -> str:
        """A place on the axis: "step 500", "5% of the run" or "1.5h"."""
        if self.axis == "step":
            return f"step {step:,}"
        if self.axis == "time":
            return write_time(self.position(step))
        return f"{self.position(step) * 100:.4g}% of the run"


def write_time(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:.4g}h"
    return f"{seconds / 60:.4g}min" if seconds >= 60 else f"{seconds:.4g}s"


def preview(schedules: Sequence[Schedule]) -> Preview:
    """Draw against steps if they are known, and otherwise against time or the share of the run.

    A schedule with a length in steps gets no stand-in: its missing fact is an error.
    """
    known = [s.run.steps or s.total or 0 for s in schedules if s.is_complete]
    if len(known) == len(schedules):
        return Preview(schedules, _stop(schedules))
    steps = max(known, default=0) or _usual_length(schedules)
    shown = _with_stand_ins(schedules, steps)
    if not any(known) and not shown.caveat and shown.stop * _FINER <= MAX_STEPS:
        finer = _with_stand_ins(schedules, steps * _FINER)
        if _look_alike(shown, finer):
            return finer
    if shown.caveat:
        return shown
    if shown.axis == "time":
        return shown._replace(caveat=f"drawn for {write_time(shown.step_size)} a step")
    return shown._replace(caveat=f"drawn for a run of {steps:,} steps")


def _stop(schedules: Sequence[Schedule]) -> int:
    return max(max(s.curve.horizon(), s.run.steps or 0) for s in schedules)


def _usual_length(schedules: Sequence[Schedule]) -> int:
    """A round number of steps, at least five times any length that is already in steps."""
    longest = 1
    for schedule in schedules:
        for name, length in lengths_in(schedule):
            with suppress(MissingFact):
                longest = max(longest, schedule.run.measure(length, name))
    round_number: int = 10 ** math.ceil(math.log10(5 * longest))
    return min(max(round_number, _USUAL_STEPS), MAX_STEPS)


def _longest(schedules: Sequence[Schedule], unit: str) -> float:
    """The greatest amount of a unit that any of the schedules names, or 0."""
    texts = (size for s in schedules for _, size in lengths_in(s) if isinstance(size, str))
    amounts = filter(None, map(read_amount, texts))
    return float(max((amount for amount, its_unit in amounts if its_unit == unit), default=0))


def _with_stand_ins(schedules: Sequence[Schedule], steps: int) -> Preview:
    """The schedules in a run of `steps`, which lasts as long as the longest time in them."""
    given = schedules
    schedules, assumed = _with_data_facts(schedules, steps)
    speed = _longest(schedules, "s") / steps or None
    lacking = list(filter(_takes_stand_ins, schedules))
    is_timed = any(s.bind(seconds_per_step=speed).is_complete for s in lacking)
    if speed and not is_timed:
        speed *= _PARTS_IN_A_RUN  # the time is only a part of the run, such as its warmup
        assumed.append(f"{steps:,} steps in {write_time(speed * steps)}")
    bound = [_filled(schedule, steps, speed) for schedule in schedules]
    caveat = f"drawn for a run of {' and '.join(assumed)}" if assumed else ""
    if speed and is_timed:
        return Preview(bound, _stop(bound), "time", speed, caveat)
    totals = [schedule.total or steps for schedule in bound]
    if any(map(fact_behind_length, given)):  # phases in epochs, say, add up to the run
        steps = max(totals)
    return Preview(bound, max(steps, *totals), "share of the run", 1 / steps, caveat)


def _with_data_facts(schedules: Sequence[Schedule], steps: int) -> tuple[list[Schedule], list[str]]:
    """Stand-ins for the size of an epoch or a batch, and the lengths of run that they assume."""
    lacking = list(filter(_takes_stand_ins, schedules))
    facts: dict[str, Any] = {}
    assumed = []
    for unit in _DATA_UNITS:
        fact = FACTS[unit]
        whole = _longest([s for s in lacking if fact not in s.run.known()], unit)
        if not whole:
            continue
        if fact not in map(fact_behind_length, lacking):
            whole *= _PARTS_IN_A_RUN
            assumed.append(write_amount(round(whole), unit))
        facts[fact] = max(round(steps / whole if unit == "ep" else whole / steps), 1)
    bound = [s.bind(**{**facts, **s.run.known()}) if s in lacking else s for s in schedules]
    return bound, assumed


def fact_behind_length(schedule: Schedule) -> str | None:
    """The missing fact that would turn a total in epochs, tokens or samples into steps."""
    facts = {FACTS[unit]: 1 for unit in _DATA_UNITS}
    try:
        schedule._plan.length(schedule.run)
    except MissingFact as missing:
        with suppress(MissingFact):
            run = schedule.run._replace(**{**facts, **schedule.run.known()})
            return missing.fact if schedule._plan.length(run) is not None else None
    return None


def _filled(schedule: Schedule, steps: int, speed: float | None) -> Schedule:
    if _takes_stand_ins(schedule):
        schedule = schedule.bind(seconds_per_step=schedule.run.seconds_per_step or speed)
        if not schedule.is_complete:
            schedule = schedule.bind(steps=steps)
    _ = schedule.curve  # names a fact that is still missing
    return schedule


def _takes_stand_ins(schedule: Schedule) -> bool:
    """Beside a length in steps, a made-up fact would put phases at steps that only look real."""
    if schedule.is_complete or schedule.run.steps:
        return False
    try:
        return not schedule._plan.length(schedule.run)
    except MissingFact:
        return True


def _look_alike(a: Preview, b: Preview) -> bool:
    """Whether the phases begin at the same places, and the rates in between are the same."""
    shares = [(part + 0.37) / 50 for part in range(50)]  # off the round numbers, where jumps are
    for first, second in zip(a.schedules, b.schedules, strict=True):
        if len(first.curve.marks) != len(second.curve.marks):
            return False
        for (start, _), (other, _) in zip(first.curve.marks, second.curve.marks, strict=True):
            if abs(start - other / b.stop * a.stop) > 0.9:
                return False
        for share in shares:
            gap = first(int(share * a.stop)) - second(int(share * b.stop))
            if abs(gap) > 0.03 * first.peak:
                return False
    return True
