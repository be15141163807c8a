"""Ways to look at a log, from the likeliest on. The search stops at the first that fits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lrplan.analysis.checking.logged import Logged
from lrplan.analysis.checking.tracking import EARLY_SKIPS, OFFSETS
from lrplan.analysis.identifying.spelling import common_period


class View(NamedTuple):
    logged: Logged
    top: int
    """The first entry after the warmup."""
    stretch: int = 1
    """The number of the run's steps in each of this view's."""
    skips: bool = False
    """Whether skipped updates were taken out."""
    window: int = 1
    """Each rate is the mean over so many steps."""


def views(logged: Logged) -> Iterator[View]:
    top = top_of(logged)
    if steady := _without_stalls(logged, top):
        yield View(steady, top_of(steady), skips=True)
    yield View(logged, top)
    if epochs := _epochs(logged):
        yield epochs
    # In a sparse log, the highest entry may be the last one of the warmup.
    is_sparse = top + 3 < len(logged) and logged.steps[top + 1] - logged.steps[top] > 1
    if is_sparse and logged.steps[top]:
        yield View(logged, top + 1)


def top_of(logged: Logged) -> int:
    """The entry at which the opening rise ends."""
    highest = np.maximum.accumulate(logged.rates)
    fallen = logged.rates < highest - 1e-6 * logged.peak
    top = highest[fallen.argmax() if fallen.any() else -1]
    return int(np.argmax(logged.rates >= top * (1 - 1e-6)))


def _without_stalls(logged: Logged, top: int) -> Logged | None:
    """A log of every step shows an early skip as a repeated rate. Count updates instead."""
    start = logged[: min(top + 1 if top else len(logged), 2 * EARLY_SKIPS)]
    moves = np.abs(np.diff(start.rates))
    usual = np.median(moves[np.argmax(moves > 0) :]) if len(moves) else 0.0
    # Where rounding is coarser than a step's move, a repeat means nothing.
    plain = (np.diff(start.steps) == 1) & (usual > 2 * start.tolerance[1:])
    stalls = np.flatnonzero((moves == 0) & plain)
    if not 0 < len(stalls) <= EARLY_SKIPS:
        return None
    kept = np.delete(np.arange(len(logged)), stalls + 1)
    steps = logged.steps[kept] - np.searchsorted(stalls + 1, kept)
    return Logged(steps, logged.rates[kept], logged.tolerance[kept])


def _epochs(logged: Logged) -> View | None:
    """One entry for each epoch, if the rate changes only every so many steps."""
    changes = np.flatnonzero(np.diff(logged.rates))
    if not 3 <= len(changes) <= 0.7 * len(logged):
        return None
    for lag in OFFSETS:
        before, at = (
            (logged.steps[entries] - lag).astype(np.float64) for entries in (changes, changes + 1)
        )
        gaps = np.diff(at)
        usual = gaps[gaps < 1.5 * np.median(gaps)].mean()
        numbers = np.cumsum(np.maximum(np.rint(np.diff(at, prepend=0) / usual - 0.01), 1))
        length = common_period(before, at, numbers)
        if length and length > 1:
            epochs, kept = np.unique(np.maximum(logged.steps - lag, 0) // length, return_index=True)
            by_epoch = Logged(epochs, logged.rates[kept], logged.tolerance[kept])
            return View(by_epoch, top_of(by_epoch), length)
    return None
