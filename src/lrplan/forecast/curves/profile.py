"""A schedule of any length, boiled down to what the law needs of it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Part, as_schedule

Floats = NDArray[np.float64]
Steps = NDArray[np.int64]

MAX_STEPS = 20_000_000
CELLS = 1_000
WOBBLE = 0.05
"""A move of less than this share of the peak is neither a fall nor a rise."""


class RateProfile(NamedTuple):
    """The mean rate in each of a few hundred cells, which are short where the rate moves."""

    edges: Steps | Floats
    rates: Floats
    peak: float
    warmup: int
    rises: bool
    """Whether the rate goes up again after it has come down."""

    def lowest(self) -> float:
        """The lowest rate after the warmup, as a share of the peak."""
        return float(self.rates[self.edges[1:] > self.warmup].min(initial=self.peak) / self.peak)

    @property
    def length(self) -> int:
        return round(float(self.edges[-1]))

    def summed(self, steps: ArrayLike) -> Floats:
        """The sum of the rates before each step."""
        sums = np.append(0, np.cumsum(self.rates * np.diff(self.edges)))
        return np.asarray(np.interp(np.asarray(steps, dtype=float), self.edges, sums))

    def until(self, step: int) -> RateProfile:
        """The first `step` steps, with the peak and the warmup of the whole."""
        edges = np.append(self.edges[self.edges < step], step)
        return self._replace(edges=edges, rates=self.rates[: len(edges) - 1])


def profile_of(schedule: Part, steps: int) -> RateProfile:
    if steps > MAX_STEPS:
        raise ScheduleError(f"{steps:,} steps are more than the forecast's limit of {MAX_STEPS:,}.")
    rates = as_schedule(schedule).values(steps)
    peak = float(rates.max())
    if peak <= 0:
        raise ScheduleError(f"the rate is 0 for all {steps:,} steps, so nothing is learnt.")
    fallen = np.maximum.accumulate(rates) - rates > WOBBLE * peak
    fall = int(fallen.argmax()) if fallen.any() else steps
    before, after = rates[:fall], rates[fall:]
    warmup = int(np.argmax(before >= (1 - 1e-6) * before.max())) + 1
    rises = bool(np.any(after - np.minimum.accumulate(after) > WOBBLE * peak))
    edges = _edges(rates / peak)
    means = np.add.reduceat(rates, edges[:-1]) / np.diff(edges)
    return RateProfile(edges, means, peak, warmup, rises)


def _edges(shares: Floats) -> Steps:
    """Cut evenly along a path that runs through time and through the rate's moves."""
    steps = np.arange(len(shares) + 1, dtype=float)
    path = np.sqrt(steps / len(shares))
    path[2:] += np.cumsum(np.abs(np.diff(np.sqrt(shares))))
    cuts = np.interp(np.linspace(0, path[-1], CELLS + 1), path, steps)
    return np.unique(cuts.round().astype(np.int64))
