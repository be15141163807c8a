"""Schedules made ready to draw, even before the run's length or speed is known."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from lrplan.core.anatomy import lengths_in
from lrplan.core.durations import MAX_STEPS, is_share, read_amount
from lrplan.core.errors import MissingFact

if TYPE_CHECKING:
    from lrplan.core.schedule import Schedule

_USUAL_STEPS = 10_000
_FINER = 10_000  # so many times as many steps make a single step too small to show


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

    Any other missing fact, such as the steps in an epoch, is an error that names it.
    """
    known = [s.run.steps or s.total or 0 for s in schedules if s.is_complete]
    if len(known) == len(schedules):
        return Preview(schedules, _stop(schedules))
    steps = max(known, default=0) or _usual_length(schedules)
    shown = _with_stand_ins(schedules, steps)
    if not any(known) and shown.stop * _FINER <= MAX_STEPS:
        finer = _with_stand_ins(schedules, steps * _FINER)
        if _look_alike(shown, finer) and not shown.caveat:
            return finer
    if shown.axis == "time":
        return shown._replace(caveat=f"drawn for {write_time(shown.step_size)} a step")
    return shown._replace(caveat=shown.caveat or f"drawn for a run of {steps:,} steps")


def _stop(schedules: Sequence[Schedule]) -> int:
    return max(max(s.curve.horizon(), s.run.steps or 0) for s in schedules)


def _usual_length(schedules: Sequence[Schedule]) -> int:
    """A round number of steps, at least five times any length that is already in steps."""
    longest = 1
    for schedule in schedules:
        for name, length in lengths_in(schedule):
            if not is_share(length) and not _seconds(length):
                longest = max(longest, schedule.run.measure(length, name))
    round_number: int = 10 ** math.ceil(math.log10(5 * longest))
    return min(max(round_number, _USUAL_STEPS), MAX_STEPS)


def _seconds(length: float | str) -> float:
    parsed = read_amount(length) if isinstance(length, str) else None
    return float(parsed[0]) if parsed and parsed[1] == "s" else 0.0


def _with_stand_ins(schedules: Sequence[Schedule], steps: int) -> Preview:
    """The schedules in a run of `steps`, which lasts as long as the longest time in them."""
    seconds = max((_seconds(length) for s in schedules for _, length in lengths_in(s)), default=0)
    speed = seconds / steps or None
    lacking = [s for s in schedules if not s.is_complete and not _has_length_in_steps(s)]
    is_timed = any(s.bind(seconds_per_step=speed).is_complete for s in lacking)
    if speed and not is_timed:
        speed *= 10  # the time is only a part of the run, such as its warmup
    bound = [_filled(schedule, steps, speed) for schedule in schedules]
    if speed and is_timed:
        return Preview(bound, _stop(bound), "time", speed)
    stop = max(steps, *(schedule.total or 0 for schedule in bound))
    caveat = f"drawn for a run of {steps:,} steps in {write_time(speed * steps)}" if speed else ""
    return Preview(bound, stop, "share of the run", 1 / steps, caveat)


def _filled(schedule: Schedule, steps: int, speed: float | None) -> Schedule:
    if not schedule.is_complete and not _has_length_in_steps(schedule):
        schedule = schedule.bind(seconds_per_step=schedule.run.seconds_per_step or speed)
        if not schedule.is_complete:
            schedule = schedule.bind(steps=steps)
    _ = schedule.curve  # names a fact that is still missing
    return schedule


def _has_length_in_steps(schedule: Schedule) -> bool:
    """If it has, a made-up speed would put its phases at steps that look real and are not."""
    try:
        return bool(schedule.run.steps or schedule._plan.length(schedule.run))
    except MissingFact:
        return False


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
