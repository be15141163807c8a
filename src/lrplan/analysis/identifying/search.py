"""Search the families for the simplest schedule that gives a log's rates."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from math import log2
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lrplan.analysis.checking.logged import Floats, Logged
from lrplan.analysis.checking.tracking import OFFSETS, best_track, lag_notes
from lrplan.analysis.identifying import spelling
from lrplan.analysis.identifying.fitting import Fit, rounded
from lrplan.analysis.identifying.shortlist import likely_fits, neighbours
from lrplan.analysis.identifying.views import View, top_of, views
from lrplan.core.schedule import Schedule
from lrplan.families.endless import constant

NEAR_ENOUGH = 0.01
"""A schedule fits if it is within this share of the peak at every entry."""

_SAMPLE = 300


@dataclass(frozen=True, eq=False)
class Identified:
    """The schedule that a log followed. Without one, `problem` says why."""

    schedule: Schedule | None
    problem: str | None = None
    error: float | None = None
    """The largest difference from a logged rate, as a share of the peak."""
    exact: bool = False
    """Whether every difference is within the rounding of the log."""
    offset: int = 0
    skipped: int = 0
    notes: tuple[str, ...] = ()


class _Candidate(NamedTuple):
    schedule: Schedule
    offset: int
    skipped: int
    exact: bool
    error: float
    cost: float
    unknowns: int


def identify(steps: ArrayLike, rates: ArrayLike) -> Identified:
    """The simplest schedule that gives the logged `rates` at `steps`.

    >>> print(identify([0, 20, 40, 60, 80], [0.5, 0.4, 0.3, 0.2, 0.1]).schedule)
    linear(0.5, total=100)
    """
    logged = Logged.of(steps, rates, slack=1e-9)
    if len(logged) < 3:
        return Identified(None, f"Too few points to decide: the log has only {len(logged)}.")
    if logged.rates.min() < -1e-6 * logged.peak:
        return Identified(None, "Nothing fits: some of the rates are negative.")
    if not logged.peak:
        return Identified(constant(0), error=0.0, exact=True)
    found: list[_Candidate] = []
    with np.errstate(all="ignore"):
        for view in views(logged):
            found += _candidates(logged, view)
            if any(c.exact and len(logged) > c.unknowns + 2 for c in found):
                break
    found += [
        _judge(schedule, lag, 1, logged, may_skip=False)
        for lag in OFFSETS
        for schedule in spelling.levels(logged, top_of(logged), lag)
    ]
    return _conclude(found, logged)


def _candidates(logged: Logged, view: View) -> list[_Candidate]:
    """Schedules fitted to one view of the log, and judged on the log itself."""
    sample, judged = view.logged.sample(_SAMPLE), logged.sample(4 * _SAMPLE)
    found: dict[tuple[Schedule, int], _Candidate] = {}

    def add(fit: Fit, may_skip: bool) -> None:
        lags = OFFSETS if view.stretch > 1 else [round(fit.values["lag"])]
        for schedule, lag in product(spelling.schedules(fit, view.stretch), lags):
            if may_skip or (schedule, lag) not in found:
                found[schedule, lag] = _judge(schedule, lag, len(fit.values) - 1, judged, may_skip)

    fits = likely_fits(view, sample)
    for fit in fits:
        add(rounded(fit, sample, loosely=False), may_skip=view.skips)
    if not any(c.exact for c in found.values()):
        for fit in neighbours(fits, sample):
            add(fit, may_skip=True)
    ranked = sorted(found.values(), key=_rank)
    if len(judged) < len(logged):  # A sample can miss a slip, so the leaders face the whole log.
        return [_judge(c.schedule, c.offset, c.unknowns, logged, True) for c in ranked[:4]]
    return ranked


def _judge(
    schedule: Schedule, lag: int, unknowns: int, logged: Logged, may_skip: bool
) -> _Candidate:
    offset = min(lag, 1)
    track = best_track(schedule, logged, (offset,), may_skip or lag > 1)
    lags = track.lags if track.complete else lag
    differences: Floats = np.abs(schedule(np.maximum(logged.steps - lags, 0)) - logged.rates)
    if track.complete:  # Zeros before the first update say nothing of the schedule.
        differences = differences[np.argmax(logged.rates != 0) :]
    skipped = track.skipped if track.complete else lag - offset
    # Counting from 1 is common. A run is likely to stop where its schedule does.
    cost = spelling.cost(schedule.to_dict()) + min(skipped, 6)
    cost += 0 if offset == 0 else 1 if offset == 1 and logged.steps[0] else 6
    cost -= 2 * (
        schedule.total == logged.steps[-1] + 1 - offset or schedule.total == logged.steps[-1]
    )
    error = float(differences.max()) / logged.peak
    return _Candidate(schedule, offset, skipped, track.complete, error, cost, unknowns)


def _rank(candidate: _Candidate) -> tuple[int, float, str]:
    text = str(candidate.schedule)
    if candidate.exact:
        return 0, candidate.cost, text
    return (
        1 + (candidate.error > NEAR_ENOUGH),
        candidate.cost + 5 * log2(candidate.error + 2e-4),
        text,
    )


def _conclude(found: list[_Candidate], logged: Logged) -> Identified:
    count, top = len(logged), top_of(logged)
    ranked = sorted(found, key=_rank)
    # Any curve goes through as many points as it has unknowns; only more points can confirm it.
    confirmed = [c for c in ranked if count >= c.unknowns + (1 if c.exact else 3)]
    best = confirmed[0] if confirmed else None
    coarse = float(logged.tolerance.max()) / logged.peak
    if top == count - 1 and not (best and best.exact and not best.schedule.to_dict().get("warmup")):
        return Identified(None, "Too few points to decide: the log ends within its warmup.")
    if best is None or not (best.exact or best.error <= NEAR_ENOUGH + coarse):
        if count < 8:
            return Identified(
                None, f"Too few points to decide: no simple schedule fits these {count}."
            )
        nearest = min(found, key=lambda c: c.error, default=None)
        hint = (
            f" The nearest, {nearest.schedule}, is off by {nearest.error:.1%} of the peak."
            if nearest
            else ""
        )
        return Identified(None, f"Nothing fits to within {NEAR_ENOUGH:.0%} of the peak.{hint}")
    notes = [*lag_notes(best.offset, best.skipped)]
    if "warmup" in best.schedule.to_dict() and not top:
        notes.append("No entry falls within the warmup, so its shape is a guess.")
    if rival := _rival(best, confirmed, logged):
        notes.append(f"The log cannot tell it from {rival}, which fits as well.")
    return Identified(
        best.schedule, None, best.error, best.exact, best.offset, best.skipped, tuple(notes)
    )


def _rival(best: _Candidate, ranked: list[_Candidate], logged: Logged) -> Schedule | None:
    """A schedule of another family that fits as well, is about as simple, and goes another way."""
    steps = np.linspace(0, best.schedule.total or 2 * logged.steps[-1], 200).astype(np.int64)
    for other in ranked[1:]:
        if other.exact and other.cost <= best.cost + 2:
            gap = np.abs(other.schedule(steps) - best.schedule(steps))
            if np.count_nonzero(gap > 0.02 * logged.peak) > 10:
                return other.schedule
    return None
