"""Judge one logged rate against a schedule."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lrplan.analysis.checking.causes import Cause, better_than_skips, diagnose
from lrplan.analysis.checking.logged import Floats, Ints, Logged
from lrplan.analysis.checking.mistakes import warmup_of
from lrplan.analysis.checking.tracking import (
    OFFSETS,
    STEPS_PER_SKIP,
    Rates,
    Track,
    best_track,
    lag_notes,
)
from lrplan.core.errors import MissingFact
from lrplan.core.schedule import Schedule

_MOST_AVERAGED = 10**7


@dataclass(frozen=True, eq=False)
class Verdict:
    """True if the run followed its schedule."""

    steps: Ints
    logged: Floats
    planned: Floats
    """The plan's rate for each entry, once its lag is allowed for."""
    offset: int
    skipped: int
    first_bad_step: int | None
    cause: Cause | None
    notes: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return self.cause is None

    def __bool__(self) -> bool:
        return self.passed


class _Reading(NamedTuple):
    """One way in which the entries of a log may stand for the plan's rates."""

    rates: Rates
    logged: Logged
    note: str = ""
    offsets: tuple[int, ...] = OFFSETS
    may_skip: bool = True


def check(
    schedule: Schedule, steps: ArrayLike, rates: ArrayLike, *, by_epoch: bool = False
) -> Verdict:
    """Compare the `rates` that a run logged at `steps` with `schedule`.

    With `by_epoch`, the steps are epochs. Unless the schedule is bound to `steps_per_epoch`, it
    is then taken to advance once an epoch.

    >>> plan = lp.linear(1.0, total=100)
    >>> check(plan, [0, 10, 20, 30], [1.0, 0.9, 0.8, 0.7]).passed
    True
    >>> check(plan, [0, 10, 20, 30], [0.5, 0.45, 0.4, 0.35]).cause.name
    'factor'
    """
    logged = Logged.of(steps, rates)
    readings = _by_epoch(schedule, logged) if by_epoch else _by_step(schedule, logged)
    attempts = _attempts(readings)
    attempts = [(reading, _unless_overrun(track, reading, schedule)) for reading, track in attempts]
    (reading, track), cause = attempts[0], None
    if not track.complete:
        least = np.inf
        for other, its_track in attempts[:3]:
            found, misfit = diagnose(schedule, other.rates, other.logged, its_track)
            if cause is None or misfit < least / 2:
                cause, least, reading, track = found, misfit, other, its_track
            if least < 1e-6:
                break
    elif track.skipped and track.skipped * STEPS_PER_SKIP > reading.logged.steps[track.slips[-1]]:
        cause = better_than_skips(schedule, reading.rates, reading.logged, track)
        if cause:
            track = replace(track, lags=track.lags[: track.slips[0]], complete=False)
    if cause and by_epoch and schedule.run.steps_per_epoch in (None, 1):
        _require_epoch_length(schedule, logged, cause)
    updates = np.maximum(reading.logged.steps - track.all_lags(len(logged)), 0)
    return Verdict(
        steps=logged.steps,
        logged=logged.rates,
        planned=reading.rates(updates),
        offset=track.offset,
        skipped=track.skipped,
        first_bad_step=int(logged.steps[len(track.lags)]) if cause else None,
        cause=cause,
        notes=() if cause else tuple(_notes(schedule, reading, track, by_epoch)),
    )


def _unless_overrun(track: Track, reading: _Reading, schedule: Schedule) -> Track:
    """Skips never lengthen a run. One that falls behind and outlasts its plan had another."""
    steps, total = reading.logged.steps, schedule.total
    if not (track.complete and track.skipped and total and steps[-1] > total + 1):
        return track
    settled = int(np.searchsorted(steps, total // 4))
    if track.lags[-1] - track.lags[settled] <= 2 + total // 100:
        return track
    return replace(track, lags=track.lags[: track.slips[0]], complete=False)


def _attempts(readings: Iterator[_Reading]) -> list[tuple[_Reading, Track]]:
    """How far each reading gets, the best first."""
    tried = []
    for reading in readings:
        track = best_track(reading.rates, reading.logged, reading.offsets, reading.may_skip)
        if track.complete and not track.skipped:
            return [(reading, track)]
        tried.append((reading, track))

    def demerit(attempt: tuple[_Reading, Track]) -> tuple[int, int, float]:
        reading, track = attempt
        some = reading.logged.sample(256)
        shapes = (reading.rates(np.maximum(some.steps - lag, 0)) for lag in OFFSETS)
        logged = some.rates / (some.peak or 1)
        unlike = min(np.abs(shape / (shape.max() or 1) - logged).mean() for shape in shapes)
        # A few entries can match by chance.
        reach = len(track.lags) if track.complete or len(track.lags) > 3 else 0
        return -reach, track.skipped * track.complete, float(unlike)

    return sorted(tried, key=demerit)


def _by_step(schedule: Schedule, logged: Logged) -> Iterator[_Reading]:
    yield _Reading(schedule, logged)
    # A linear warmup is (t + 1) / W here by default, and t / W in most libraries.
    warmup = warmup_of(schedule)
    if warmup < 2:
        return
    rung = schedule(warmup) / warmup
    ends = schedule(np.array([0, warmup - 1])) / (rung or 1)
    if np.allclose(ends, [1, warmup], rtol=1e-9):
        note = "The warmup ran one step behind the plan's. Add warmup_from=0 to match it."
        rung = -rung
    elif np.allclose(ends, [0, warmup - 1], rtol=1e-9):
        note = "The warmup ran one step ahead of the plan's. Leave out warmup_from to match it."
    else:
        return
    yield _Reading(lambda t: np.maximum(schedule(t) + rung * (t < warmup), 0.0), logged, note)


def _by_epoch(schedule: Schedule, logged: Logged) -> Iterator[_Reading]:
    """A row may hold the rate from the start of its epoch, from the end, or the mean of all."""
    first, length = int(logged.steps[0]), round(schedule.run.steps_per_epoch or 1)
    bases = [first] if first <= 1 else [0, 1]
    if length == 1:
        offsets = tuple(dict.fromkeys(base - end for end in (0, 1) for base in bases))
        for reading in _by_step(schedule, logged):
            yield reading._replace(offsets=offsets, may_skip=False)
        return

    def mean(updates: Ints) -> Floats:
        within = updates[:, None] + np.arange(length)
        means: Floats = schedule(within.ravel()).reshape(within.shape).mean(axis=1)
        return means

    for base in bases:
        starts = np.minimum(logged.steps - base, 2**53 // length) * length
        for steps, part in ((starts, "start"), (starts + length, "end")):
            note = f"Each row holds the rate at the {part} of its epoch."
            for reading in _by_step(schedule, replace(logged, steps=steps)):
                yield reading._replace(note=f"{note} {reading.note}".strip())
        if len(logged) * length <= _MOST_AVERAGED:
            note = "Each row holds the mean rate of its epoch."
            yield _Reading(mean, replace(logged, steps=starts), note, may_skip=False)


def _require_epoch_length(schedule: Schedule, logged: Logged, cause: Cause) -> None:
    """A plan far longer than the log has rows probably counts updates, not epochs."""
    length = schedule.total or schedule.phases[-1].start
    if length > 4 * (logged.steps[-1] + 1) and cause.name != "factor":
        raise MissingFact(
            "steps_per_epoch", "the log has a row for each epoch, and the schedule counts steps"
        )


def _notes(schedule: Schedule, reading: _Reading, track: Track, by_epoch: bool) -> Iterator[str]:
    steps, total = reading.logged.steps, schedule.total
    unit = "epoch" if by_epoch and (schedule.run.steps_per_epoch or 1) == 1 else "step"
    if reading.note:
        yield reading.note
    shown = track.offset if unit == "epoch" or not by_epoch else 0
    yield from lag_notes(shown, track.skipped, unit)
    gap = int(np.diff(steps[-20:]).max(initial=1))
    if total and steps[-1] + gap < total:
        yield f"The run is unfinished: its log stops at {unit} {steps[-1]:,} of {total:,}."
    elif total and steps[-1] > total + 1:
        yield f"The run went on past the schedule's end at {unit} {total:,}, at its last rate."
    if len(steps) < 5:
        yield "So few entries say little about the steps between them."
