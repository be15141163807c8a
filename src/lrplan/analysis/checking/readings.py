"""The ways in which the entries of a log may stand for a plan's rates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrplan.analysis.checking.logged import Floats, Ints, Logged
from lrplan.analysis.checking.misuses import warmup_of
from lrplan.analysis.checking.tracking import OFFSETS, Rates
from lrplan.core.anatomy import lengths_in
from lrplan.core.schedule import Schedule
from lrplan.logs.record import Log

MOST_AVERAGED = 10**7


class Reading(NamedTuple):
    rates: Rates
    logged: Logged
    """The entries, at steps that `rates` takes."""
    note: str = ""
    offsets: tuple[int, ...] = OFFSETS
    may_skip: bool = True
    unit: str = "step"
    """What the plan's steps are."""
    other_warmup: bool = False
    """Whether the plan's warmup is taken in its other convention."""


def readings(schedule: Schedule, logged: Logged, log: Log) -> Iterator[Reading]:
    """The plainest first."""
    length = schedule.run.steps_per_epoch or log.steps_per_epoch or 1
    if log.unit == "epoch":
        if length == 1 or _counts_epochs(schedule, int(logged.steps[-1]), length):
            yield from _epoch_for_step(schedule, logged)
        if length > 1:
            yield from _row_for_epoch(schedule, logged, length)
        return
    if length > 1 and _counts_epochs(schedule, int(logged.steps[-1] / length), length):
        by_epoch = one_entry_an_epoch(logged, length)
        if by_epoch:
            yield from _stepped_each_epoch(schedule, logged, by_epoch[1])
    yield from _either_warmup(schedule, logged)
    if log.other_origin and logged.steps[0] + log.other_origin >= 0:
        note = f"The log does not show its origin. Its steps were moved by {log.other_origin:+,}."
        for reading in _either_warmup(
            schedule, replace(logged, steps=logged.steps + log.other_origin)
        ):
            yield reading._replace(note=f"{note} {reading.note}".strip())


def epoch_offsets(first: int) -> tuple[int, ...]:
    """Epochs count from 0 or 1, and a row may be written after the scheduler's step."""
    return (first, first - 1) if first <= 1 else (0, 1, -1)


def epoch_means(schedule: Schedule, length: int, last: int) -> Rates:
    """The mean rate over the epoch that starts at each update. It is exact up to update `last`."""
    sums = np.append(0, np.cumsum(schedule(np.arange(last + 2 * length))))

    def means(updates: Ints) -> Floats:
        starts = np.minimum(updates, last + length)
        summed = (sums[starts + length] - sums[starts]) / length
        rates: Floats = np.where(updates == starts, summed, schedule(updates + length // 2))
        return rates

    return means


def one_entry_an_epoch(logged: Logged, length: float) -> tuple[Logged, Ints] | None:
    """If the rate changes only between epochs: one entry for each, and the epoch of every entry."""
    for first_step in (0, 1):
        epochs = (np.maximum(logged.steps - first_step, 0) // length).astype(np.int64)
        begins = np.diff(epochs, prepend=-1) > 0
        if not np.diff(logged.rates)[~begins[1:]].any():
            return replace(logged[np.flatnonzero(begins)], steps=epochs[begins]), epochs
    return None


def _counts_epochs(schedule: Schedule, epochs: int, length: float) -> bool:
    """Whether a plan's plain numbers must be epochs: as steps, it would have ended long ago."""
    if any(isinstance(size, str) and not size.endswith("%") for _, size in lengths_in(schedule)):
        return False
    if schedule.total:
        return 2 * schedule.total <= (epochs + 1) * length and epochs <= 2 * schedule.total
    return 0 < schedule.phases[-1].start <= epochs


def _either_warmup(schedule: Schedule, logged: Logged) -> Iterator[Reading]:
    yield Reading(schedule, logged)
    # A linear warmup is (t + 1) / W here by default, and t / W in most libraries.
    warmup = warmup_of(schedule)
    if warmup < 2:
        return
    rise = schedule(warmup) / warmup
    ends = schedule(np.array([0, warmup - 1])) / (rise or 1)
    if np.allclose(ends, [1, warmup], rtol=1e-9):
        note = "The warmup ran one step behind the plan's. Add warmup_from=0 to match it."
        rise = -rise
    elif np.allclose(ends, [0, warmup - 1], rtol=1e-9):
        note = "The warmup ran one step ahead of the plan's. Leave out warmup_from to match it."
    else:
        return

    def rates(updates: Ints) -> Floats:
        moved: Floats = np.maximum(schedule(updates) + rise * (updates < warmup), 0.0)
        return moved

    yield Reading(rates, logged, note, other_warmup=True)


def _epoch_for_step(schedule: Schedule, logged: Logged) -> Iterator[Reading]:
    offsets = epoch_offsets(int(logged.steps[0]))
    for reading in _either_warmup(schedule, logged):
        yield reading._replace(offsets=offsets, may_skip=False, unit="epoch")


def _stepped_each_epoch(schedule: Schedule, logged: Logged, epochs: Ints) -> Iterator[Reading]:
    note = "The rate changes once an epoch, so the plan's steps were taken to be epochs."
    for reading in _either_warmup(schedule, replace(logged, steps=epochs)):
        both = f"{note} {reading.note}".strip()
        yield reading._replace(note=both, offsets=(0,), may_skip=False, unit="epoch")


def _row_for_epoch(schedule: Schedule, logged: Logged, length: float) -> Iterator[Reading]:
    """A row may hold the rate from the start of its epoch, from the end, or the mean of all."""
    first = int(logged.steps[0])
    for base in [first] if first <= 1 else [0, 1]:
        starts, ends = (
            np.minimum(np.rint((logged.steps - base + n) * float(length)), 2**53).astype(np.int64)
            for n in (0, 1)
        )
        for steps, part in ((starts, "start"), (ends, "end")):
            note = f"Each row holds the rate at the {part} of its epoch."
            for reading in _either_warmup(schedule, replace(logged, steps=steps)):
                yield reading._replace(note=f"{note} {reading.note}".strip())
        if ends[-1] <= MOST_AVERAGED:
            note = "Each row holds the mean rate of its epoch."
            means = epoch_means(schedule, round(length), int(starts[-1]))
            # An update that is cut short by the epoch's end moves the mean by up to a step.
            rows = replace(logged, steps=starts).with_step_error(1 if length % 1 else 0)
            yield Reading(means, rows, note, may_skip=False)
