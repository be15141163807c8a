"""Mistakes that a schedule can have and still be valid."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from lrplan.core.anatomy import family_of
from lrplan.core.schedule import Part, Schedule, as_schedule

_NEAR_ZERO = 0.005  # of the peak
_MUCH = 0.3  # of the run


class Remark(NamedTuple):
    kind: str
    step: int
    """Where it bites."""
    text: str


def remarks(schedule: Part) -> list[Remark]:
    """What looks wrong with the schedule, for the run that it is bound to.

    >>> [remark.kind for remark in remarks(lp.cosine(0.1, warmup=600, total=1000))]
    ['long warmup']
    """
    schedule = as_schedule(schedule)
    length = schedule.run.steps or schedule.curve.total
    if length is None:
        return []
    at_the_end = list(_epochs_as_steps(schedule, length)) or list(_idle(schedule, length))
    found = [*_long_warmup(schedule, length), *_unreached(schedule, length)]
    return sorted([*found, *(at_the_end or _frozen(schedule, length))], key=lambda r: r.step)


def _epochs_as_steps(schedule: Schedule, length: int) -> Iterator[Remark]:
    _, arguments = family_of(schedule)
    total, steps, per_epoch = (
        arguments.get("total"),
        schedule.run.steps,
        schedule.run.steps_per_epoch,
    )
    if not isinstance(total, int) or total > 1000:
        return
    if steps:
        counts_epochs = per_epoch and per_epoch > 1 and steps == total * per_epoch
        suspect = steps >= 20 * total or counts_epochs
    else:
        suspect = total < 100 or (per_epoch and total < per_epoch)
    if suspect:
        yield Remark(
            "epochs as steps",
            total,
            f"The schedule is over at step {total:,}: total counts updates. "
            f"If you meant epochs, write total={total}ep.",
        )


def _idle(schedule: Schedule, length: int) -> Iterator[Remark]:
    total = schedule.total
    if total and length - total > 0.02 * length and schedule(total) == 0:
        yield Remark(
            "zero after the end",
            total,
            f"The schedule ends at step {total:,}, so the last {length - total:,} updates "
            f"({1 - total / length:.0%} of the run) are made at rate 0. Raise total.",
        )


def _frozen(schedule: Schedule, length: int) -> Iterator[Remark]:
    steps = schedule.curve.landmarks(length, 500)
    low = _NEAR_ZERO * schedule.peak
    awake = max((step for step in steps if schedule(step) > low), default=0)
    start = awake + bisect_left(range(awake, length), True, key=lambda step: schedule(step) <= low)
    if length - start > _MUCH * length:
        yield Remark(
            "frozen",
            start,
            f"From step {start:,} the rate is frozen near zero (at most {_NEAR_ZERO:.1%} of the "
            f"peak), for {1 - start / length:.0%} of the run. Decay more slowly, or set a floor.",
        )


def _long_warmup(schedule: Schedule, length: int) -> Iterator[Remark]:
    name, _, stop, first, last = schedule.phases[0]
    # A plain ramp may be the first half of one cycle, which is meant to be long.
    is_rising_ramp = name == "ramp" and first < (last or 0)
    limit = _MUCH if name == "warmup" else None
    if is_rising_ramp:
        limit = 2 * _MUCH
    if limit and stop and stop >= limit * length and length >= 10:
        share = "the whole run" if stop >= length else f"{stop / length:.0%} of the run"
        yield Remark(
            "long warmup",
            stop,
            f"The warmup lasts until step {stop:,}, which is {share}. 1% to 10% is usual.",
        )


def _unreached(schedule: Schedule, length: int) -> Iterator[Remark]:
    name, arguments = family_of(schedule)
    drops = [arguments["every"]] if name == "step_decay" else arguments.get("milestones", ())
    total = schedule.total or length
    run = schedule.run._replace(steps=total)
    steps = (run.measure(drop, "drop") for drop in drops)
    missed = sorted(step for step in steps if step >= length)
    if missed:
        yield Remark(
            "unreached milestone",
            missed[0],
            f"The run ends after {length:,} steps, so it never reaches the drop at step "
            f"{missed[0]:,}" + (f", or the {len(missed) - 1:,} after it." if missed[1:] else "."),
        )
    elif total > length and schedule(length) - schedule(total) > 0.02 * schedule.peak:
        yield Remark(
            "unreached decay",
            length,
            f"The run ends at step {length:,}, still at {schedule(length) / schedule.peak:.0%} of "
            f"the peak: it never reaches the end of the decay, at step {total:,}. Lower total.",
        )
