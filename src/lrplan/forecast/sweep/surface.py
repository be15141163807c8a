"""The model: a run's loss is a floor set by its size and length, plus a bowl in its settings.

Every quantity here is a natural logarithm, measured from the middle of the sweep.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Value = Any
"""A float, or an array of them. Everything broadcasts, so one `Surface` can hold many draws."""

TYPICAL_STEEPNESS = 0.006
LEAST_NOISE = 2e-4


class Point(NamedTuple):
    """The settings of a run."""

    size: Value
    length: Value
    batch: Value
    peak: Value


class Surface(NamedTuple):
    """The model's parameters."""

    # The best loss, peak and batch in the middle of the sweep. Each cell strays a little.
    level: Value
    peak: Value
    batch: Value
    # How the best peak and the best batch move together: the powers of size and length.
    peak_by_size: Value
    peak_by_length: Value
    batch_by_size: Value
    batch_by_length: Value
    # The bowl.
    coupling: Value  # the logit of the power with which the best peak follows the batch
    steepness: Value
    steepness_by_length: Value
    peak_skew: Value
    batch_steepness: Value
    batch_skew: Value
    # The floor.
    floor_slope: Value
    floor_balance: Value
    floor_by_size: Value
    floor_by_length: Value
    floor_power: Value
    # How far runs scatter: at the bottom of the bowl, and as a share of the height above it.
    noise: Value
    wall_noise: Value

    @classmethod
    def of(cls, rows: Array) -> Surface:
        """One surface for each row of parameters. Results have a row for each."""
        return cls(*rows.T[..., None])

    @property
    def peak_by_batch(self) -> Value:
        return 1 / (1 + np.exp(-self.coupling))

    @property
    def roughness(self) -> Value:
        """Short runs of small models react more to everything, and follow power laws less well."""
        return np.maximum(np.exp(self.steepness) / TYPICAL_STEEPNESS, 1)

    def floor(self, size: Value, length: Value, overtraining: float) -> Value:
        """The best log loss, of the form E + (A / size^a + B / length^b)^k.

        `overtraining` says how far the middle of the sweep is past 20 tokens a parameter.
        """
        a, b, k = np.exp(self.floor_by_size), np.exp(self.floor_by_length), np.exp(self.floor_power)
        balance = self.floor_balance - b * overtraining
        both = np.logaddexp(-a * size, balance - b * length) - np.logaddexp(0, balance)
        # Scaled so that `floor_slope` is the slope, whatever the three powers are.
        height = np.exp(self.floor_slope) / (k * (a + b) / 2)
        return self.level + height * np.expm1(np.minimum(k * both, 20))

    def best_batch(self, size: Value, length: Value) -> Value:
        return self.batch + self.batch_by_size * size + self.batch_by_length * length

    def best_peak(self, size: Value, length: Value, batch: Value) -> Value:
        """The bottom of the bowl at a given batch."""
        surplus = batch - self.best_batch(size, length)
        power = 1 / (1 + np.exp(2 * self.peak_skew * np.sign(surplus) - self.coupling))
        return self._peak_at_best_batch(size, length) + power * surplus

    def excess(self, at: Point) -> Value:
        """The log loss above the floor: parabolas in the peak, the batch and their ratio."""
        peak = at.peak - self._peak_at_best_batch(at.size, at.length)
        batch = at.batch - self.best_batch(at.size, at.length)
        share = self.peak_by_batch
        from_ratio = share * _parabola(peak - batch, self.peak_skew)
        from_peak = (1 - share) * _parabola(peak, self.peak_skew)
        from_batch = np.exp(self.batch_steepness) * _parabola(batch, self.batch_skew)
        return self.steepness_at(at.length) * (from_ratio + from_peak + from_batch)

    def steepness_at(self, length: Value) -> Value:
        return np.exp(self.steepness + self.steepness_by_length * length)

    def scatter(self, excess: Value) -> Value:
        """Steeper bowls are noisier, and so are their walls, which keeps the fit on the bottom."""
        bottom = LEAST_NOISE + np.exp(self.noise + self.steepness) / TYPICAL_STEEPNESS
        return np.hypot(bottom, np.exp(self.wall_noise) * excess)

    def _peak_at_best_batch(self, size: Value, length: Value) -> Value:
        # `peak` is taken at the sweep's own batch, so it is known even where the best batch is not.
        middle = self.peak + self.peak_by_batch * self.batch
        return middle + self.peak_by_size * size + self.peak_by_length * length


def _parabola(offset: Value, skew: Value) -> Value:
    """With a positive skew, too much costs more than too little."""
    return offset**2 * np.where(offset > 0, np.exp(skew), np.exp(-skew))
