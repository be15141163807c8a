"""The best settings for one size and length, and how well they are known. All in logs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lrplan.forecast.sweep.cliff import Cliff
from lrplan.forecast.sweep.surface import Point, Value
from lrplan.forecast.sweep.uncertainty import Estimate

NEARLY_AS_GOOD = 0.0005  # of the loss
RANGE_DEVIATIONS = 1.65
BATCH_SCATTER = 0.25  # how far the best peak at one batch strays from the trend over batches
# The chance of lying over the cliff: of the advice, and of the top of its range. A run that
# diverges is lost whole, while a peak a third lower costs a few parts in a thousand.
CLIFF_RISK, RANGE_RISK = 0.03, 0.15
_MOVES = np.linspace(-0.7, 0.7, 57)
_MOVES_DOWN = np.linspace(-0.7, 0, 29)  # doubt never raises a peak, as a cliff may lie unseen


class Bounds(NamedTuple):
    low: float
    high: float


class BestSettings:
    """Minimises the expected loss, so where too high costs more than too low, doubt leans low."""

    def __init__(self, estimate: Estimate, cliff: Cliff | None, size: float, length: float) -> None:
        self.estimate, self.cliff = estimate, cliff
        self.size, self.length = size, length
        self.draws = estimate.draws(size, length)

    def batch(self) -> float:
        middle = float(self.draws.best_batch(self.size, self.length).mean())
        if self.estimate.one_batch:  # nothing shows which way is safer
            return middle
        batches = middle + _MOVES
        peaks = self.draws.best_peak(self.size, self.length, batches).mean(axis=0)
        return float(batches[self._expected_excess(batches, peaks).argmin()])

    def peak(self, batch: float) -> float:
        return min(self.peak_but_for_cliff(batch), self.cliff_at(batch, CLIFF_RISK))

    def peak_but_for_cliff(self, batch: float) -> float:
        peaks = self.draws.best_peak(self.size, self.length, batch).mean() + _MOVES_DOWN
        return float(peaks[self._expected_excess(batch, peaks).argmin()])

    def held_by_cliff(self, batch: float) -> bool:
        return self.cliff_at(batch, CLIFF_RISK) < self.peak_but_for_cliff(batch)

    def cliff_at(self, batch: float, risk: float) -> float:
        return (
            float(self.cliff.limit(self.size, self.length, batch, risk)) if self.cliff else np.inf
        )

    def peak_doubt(self, batch: float | None) -> float:
        """The standard deviation of the best peak, at a given batch or at the best."""
        batches = self.draws.best_batch(self.size, self.length) if batch is None else batch
        return float(self.draws.best_peak(self.size, self.length, batches).std())

    def peak_range(self, batch: float, fixed: bool) -> Bounds:
        surface = self.estimate.surface
        doubt = np.hypot(self.peak_doubt(batch), BATCH_SCATTER) if fixed else self.peak_doubt(None)
        steepness = surface.steepness_at(self.length)
        low, high = _range(self.peak_but_for_cliff(batch), doubt, steepness, surface.peak_skew)
        # Under a cliff, the best peak is wherever the cliff turns out to be.
        low = min(low, self.cliff_at(batch, CLIFF_RISK) - np.sqrt(NEARLY_AS_GOOD / steepness))
        return Bounds(low, min(high, self.cliff_at(batch, RANGE_RISK)))

    def batch_range(self, batch: float) -> Bounds:
        surface = self.estimate.surface
        doubt = self.draws.best_batch(self.size, self.length).std()
        # The peak follows the batch, which takes away some of the cost of the ratio.
        share = surface.peak_by_batch
        flatness = np.exp(surface.batch_steepness) + share * (1 - share)
        return _range(batch, doubt, surface.steepness_at(self.length) * flatness, 0.0)

    def loss(self, batch: float, peak: float) -> tuple[float, Bounds]:
        """The median, and a 90% interval."""
        at = Point(self.size, self.length, batch, peak)
        low, median, high = np.quantile(self.estimate.log_loss(self.draws, at), [0.05, 0.5, 0.95])
        return median, Bounds(low, high)

    def _expected_excess(self, batch: Value, peak: Value) -> Value:
        return self.draws.excess(Point(self.size, self.length, batch, peak)).mean(axis=0)


def _range(best: float, doubt: float, steepness: float, skew: float) -> Bounds:
    """The flat bottom of a bowl, widened by the doubt about where it is."""
    flat = np.sqrt(NEARLY_AS_GOOD / (steepness * np.exp([-skew, skew])))
    below, above = np.hypot(flat, RANGE_DEVIATIONS * doubt)
    return Bounds(best - below, best + above)
