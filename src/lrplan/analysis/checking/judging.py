"""Judge one logged rate against a schedule."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lrplan.analysis.checking.causes import Cause, better_than_skips, diagnose
from lrplan.analysis.checking.logged import Floats, Logged
from lrplan.analysis.checking.readings import Reading, readings
from lrplan.analysis.checking.tracking import OFFSETS, Track, best_track, lag_notes
from lrplan.core.schedule import Schedule
from lrplan.logs.record import Log

PLAIN_MISTAKE = 0.03
"""A total, warmup or peak that is off by this share fails, even if skips would draw the same."""

Attempt = tuple[Reading, Track]


@dataclass(frozen=True, eq=False)
class Judgement:
    logged: Logged
    reading: Reading
    track: Track
    cause: Cause | None

    @property
    def planned(self) -> Floats:
        """The plan's rate for each entry, once its lag is allowed for."""
        lags = self.track.all_lags(len(self.logged))
        return self.reading.rates(np.maximum(self.reading.logged.steps - lags, 0))


def judge(schedule: Schedule, logged: Logged, log: Log, skips: int | None) -> Judgement:
    """`log` says what the steps count. `skips` is the most updates skipped, where that is known."""
    attempts = _attempts(schedule, logged, log, skips)
    (reading, track), cause = attempts[0], None
    if not track.complete:
        least = np.inf
        for other, its_track in attempts[:3]:
            found, misfit = diagnose(schedule, other.rates, other.logged, its_track)
            if cause is None or misfit < least / 2:
                cause, least, reading, track = found, misfit, other, its_track
            if least < 1e-6:
                break
    elif track.skipped and skips is None:
        cause = better_than_skips(schedule, reading.rates, reading.logged, track, PLAIN_MISTAKE)
        track = _before_its_skips(track) if cause else track
    return Judgement(logged, reading, track, cause)


def fits(schedule: Schedule, logged: Logged, log: Log, skips: int | None) -> bool:
    """Whether every entry can be explained. It is quicker than `judge`, which also asks why not."""
    return _attempts(schedule, logged, log, skips)[0][1].complete


def notes_on(schedule: Schedule, judgement: Judgement, log: Log) -> Iterator[str]:
    """Each allowance that a pass rests on."""
    reading, track, total = judgement.reading, judgement.track, schedule.total
    last, unit = reading.logged.steps[-1], reading.unit
    if reading.note:
        yield reading.note
    yield from lag_notes(track.offset if unit == log.unit else 0, track.skipped, unit)
    if total and not is_finished(schedule, judgement):
        yield f"The run is unfinished: its log stops at {unit} {last:,} of {total:,}."
    elif total and last > total + 1:
        yield f"The run went on past the schedule's end at {unit} {total:,}, at its last rate."
    rounding = judgement.logged.tolerance.max() / (judgement.logged.peak or 1)
    if rounding > 0.01:
        what = "epochs" if log.step_error else "rates"
        yield (
            f"The logged {what} have few digits, so they show the plan only to within "
            f"{rounding:.0%} of its peak."
        )
    if len(judgement.logged) < 5:
        yield "So few entries say little about the steps between them."


def is_finished(schedule: Schedule, judgement: Judgement) -> bool:
    steps = judgement.reading.logged.steps
    return bool(
        schedule.total and steps[-1] + np.diff(steps[-20:]).max(initial=1) >= schedule.total
    )


def _attempts(schedule: Schedule, logged: Logged, log: Log, skips: int | None) -> list[Attempt]:
    """How far each reading gets, the best first."""
    tried = []
    for reading in readings(schedule, logged, log):
        allowed = skips if reading.may_skip else 0
        track = best_track(reading.rates, reading.logged, reading.offsets, allowed, schedule.total)
        if track.complete and not track.skipped:
            return [(reading, track)]
        is_overrun = skips is None and _is_overrun(track, reading, schedule)
        tried.append((reading, _before_its_skips(track) if is_overrun else track))
    return sorted(tried, key=_demerit)


def _is_overrun(track: Track, reading: Reading, schedule: Schedule) -> bool:
    """Skips never lengthen a run. One that falls behind and outlasts its plan had another."""
    steps, total = reading.logged.steps, schedule.total
    if not (track.complete and track.skipped and total and steps[-1] > total + 1):
        return False
    settled = int(np.searchsorted(steps, total // 4))
    return bool(track.lags[-1] - track.lags[settled] > 2 + total // 100)


def _before_its_skips(track: Track) -> Track:
    return replace(track, lags=track.lags[: track.slips[0]], complete=False)


def _demerit(attempt: Attempt) -> tuple[int, int, float]:
    reading, track = attempt
    some = reading.logged.sample(256)
    shapes = (reading.rates(np.maximum(some.steps - lag, 0)) for lag in OFFSETS)
    logged = some.rates / (some.peak or 1)
    unlike = min(np.abs(shape / (shape.max() or 1) - logged).mean() for shape in shapes)
    # A few entries can match by chance.
    reach = len(track.lags) if track.complete or len(track.lags) > 3 else 0
    return -reach, track.skipped * track.complete, float(unlike)
