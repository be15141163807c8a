"""Search the families for schedules that give a log's rates, and rank them."""

from __future__ import annotations

from itertools import product
from math import log2
from typing import NamedTuple

import numpy as np

from lrplan.analysis.checking.logged import Floats, Logged
from lrplan.analysis.checking.readings import epoch_means
from lrplan.analysis.checking.tracking import OFFSETS, Rates, best_track
from lrplan.analysis.identifying import spelling
from lrplan.analysis.identifying.fitting import FormFit, rounded
from lrplan.analysis.identifying.shortlist import (
    crowded_out,
    likely_fits,
    neighbours,
    with_total,
    without_unseen_warmup,
)
from lrplan.analysis.identifying.views import View, top_of, views
from lrplan.core.schedule import Schedule

NEAR_ENOUGH = 0.01
"""A schedule fits if it is within this share of the peak at every entry."""

_SAMPLE = 300
_MOST_VIEWED = 100_000


class SearchTarget(NamedTuple):
    """The entries to explain, at the steps of the schedule that is sought."""

    logged: Logged
    unit: str = "step"
    total: int | None = None
    """The total that the log states."""
    offsets: tuple[int, ...] = OFFSETS
    may_skip: bool = True
    window: int = 1
    """Each rate is the mean over so many steps."""
    note: str = ""
    steps_per_epoch: float | None = None
    """The length of an epoch that the steps were worked out with."""
    origin: int = 0
    """The number of the log's first epoch, which was taken from each."""


class Candidate(NamedTuple):
    schedule: Schedule
    target: SearchTarget
    offset: int
    skipped: int
    exact: bool
    error: float
    cost: float
    unknowns: int

    @property
    def is_confirmed(self) -> bool:
        """Any curve goes through as many points as it has unknowns. Only more can confirm it."""
        count = len(self.target.logged)
        spare = 3 if not self.exact else 2 if count < 4 else 1
        return count >= self.unknowns + spare


def search(target: SearchTarget) -> list[Candidate]:
    """The best first."""
    logged = target.logged
    found: list[Candidate] = []
    with np.errstate(all="ignore"):
        for view in views(logged.sample(_MOST_VIEWED)):
            if target.may_skip or not view.skips:
                found += _candidates(target, view._replace(window=target.window))
            if any(c.exact and len(logged) > c.unknowns + 2 for c in found):
                break
    for lag in target.offsets:
        levels = spelling.levels(logged, top_of(logged), lag)
        found += [assess(schedule, lag, 1, target, may_skip=False) for schedule in levels]
    return sorted(found, key=rank)


def rank(candidate: Candidate) -> tuple[int, float, str]:
    text = str(candidate.schedule)
    if candidate.exact:
        return 0, candidate.cost, text
    tier = 1 if candidate.error <= NEAR_ENOUGH else 2
    return tier, candidate.cost + 5 * log2(candidate.error + 2e-4), text


def assess(
    schedule: Schedule, lag: int, unknowns: int, target: SearchTarget, may_skip: bool
) -> Candidate:
    """Judge a schedule as `check` would, with the log `lag` steps behind it."""
    logged, offset = target.logged, min(lag, max(target.offsets))
    rates: Rates = schedule
    if target.window > 1:
        rates = epoch_means(schedule, target.window, int(logged.steps[-1]))
    skips = None if target.may_skip and (may_skip or lag > offset) else 0
    track = best_track(rates, logged, (offset,), skips, schedule.total)
    lags = track.lags if track.complete else lag
    differences: Floats = np.abs(rates(np.maximum(logged.steps - lags, 0)) - logged.rates)
    # Zeros before the first update count against no schedule, but one that gives them is likelier.
    idle = int(np.argmax(logged.rates != 0)) if track.complete else 0
    misses_zeros, differences = bool(differences[:idle].any()), differences[idle:]
    skipped = track.skipped if track.complete else lag - offset
    cost = spelling.cost(schedule.to_dict()) + min(skipped, 6) + 0.1 * misses_zeros
    # It is common to count steps from 1, and to log an epoch's rate after the scheduler's step.
    is_common = offset == -1 if target.unit == "epoch" else offset == 1 and logged.steps[0] > 0
    if offset:
        cost += 0.9 if is_common else 6
    # A run is likely to stop where its schedule does.
    if schedule.total and schedule.total == target.total:
        cost -= 6 + spelling.cost(target.total)
    elif schedule.total in (logged.steps[-1] + target.window - offset, logged.steps[-1]):
        cost -= 2
    error = float(differences.max()) / logged.peak
    return Candidate(schedule, target, offset, skipped, track.complete, error, cost, unknowns)


def _candidates(target: SearchTarget, view: View) -> list[Candidate]:
    """Schedules fitted to one view of the log, and judged on the log itself."""
    sample = view.logged.sample(_SAMPLE)
    judged = target._replace(logged=target.logged.sample(4 * _SAMPLE))
    found: dict[tuple[Schedule, int], Candidate] = {}

    def add(fit: FormFit, may_skip: bool, known: int = 0) -> None:
        lags = target.offsets if view.stretch > 1 else [round(fit.values["lag"])]
        unknowns = len(fit.values) - 1 - known
        for fitted, fitted_lag in product(spelling.schedules(fit, view.stretch), lags):
            for schedule, lag in _at_allowed_lags(fitted, fitted_lag, target):
                if may_skip or (schedule, lag) not in found:
                    count = unknowns + (schedule is not fitted)  # A shift is one more.
                    found[schedule, lag] = assess(schedule, lag, count, judged, may_skip)

    fits = likely_fits(view, sample)
    wholes = [rounded(fit, sample, loosely=False) for fit in fits]
    for fit in wholes:
        add(fit, may_skip=view.skips)
    plain = []
    if target.may_skip and view.stretch == 1:
        plain = crowded_out(fits, view, sample)
        nearby = [*neighbours(plain, sample)]
        unwarmed = [fit for each in wholes + nearby for fit in without_unseen_warmup(each, sample)]
        for fit in nearby + unwarmed:
            add(fit, may_skip=True)
    if target.total and view.stretch == 1:
        for shortlist in (fits, plain):
            for fit in with_total(shortlist, target.total, sample):
                add(fit, may_skip=True, known=1)
    if target.may_skip and not any(c.exact for c in found.values()):
        for fit in neighbours(fits, sample):
            add(fit, may_skip=True)
    ranked = sorted(found.values(), key=rank)
    if len(judged.logged) == len(target.logged):
        return ranked
    # A sample can miss a slip, so the leaders face the whole log.
    leaders = []
    for leader in ranked[:4]:
        leaders.append(assess(leader.schedule, leader.offset, leader.unknowns, target, True))
        if leaders[-1].exact and not leaders[-1].skipped and len(target.logged) > _MOST_VIEWED:
            break
    return leaders


def _at_allowed_lags(
    schedule: Schedule, lag: int, target: SearchTarget
) -> list[tuple[Schedule, int]]:
    """A lag that neither logging nor skipped updates explain belongs to the schedule."""
    if lag in target.offsets:
        return [(schedule, lag)]
    usual = target.offsets[0]
    shifted = schedule.shift(usual - lag), usual
    return [(schedule, lag), shifted] if target.may_skip else [shifted]
