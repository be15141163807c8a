"""Logged rates, and how far rounding may have moved each of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from decimal import Decimal, DecimalTuple

import numpy as np
from numpy.typing import NDArray

from lrplan.core.errors import ScheduleError

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

FEW_LEVELS = 8
"""With fewer different rates than this, a log does not show how it was rounded."""
_HELD_FOR = 5
FEWEST_DECIMALS = 2
"""No logger keeps fewer, so a rate logged as 0 was below 0.005."""


@dataclass(frozen=True, eq=False)
class Logged:
    steps: Ints
    rates: Floats
    tolerance: Floats

    @classmethod
    def of(cls, steps: Ints, values: Floats, slack: float = 1e-6, peak: float = 0.0) -> Logged:
        """`slack` is the share by which even a rate in full precision may be off.

        The noise of float32 scales with the `peak`, even where the log shows only lower rates.
        """
        if not (np.abs(values) < 1e30).all():
            raise ScheduleError("rates must be finite and below 1e30. Is this the right column?")
        values = np.where(np.abs(values) < 1e-60, 0.0, values)  # So that ratios stay finite.
        return cls(steps, values, _tolerance(values, slack, peak))

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, entries: slice | Ints) -> Logged:
        return Logged(self.steps[entries], self.rates[entries], self.tolerance[entries])

    def with_step_error(self, error: float) -> Logged:
        """Allow for steps that may each be off by `error`."""
        if not error or len(self) < 2:
            return self
        slopes = np.abs(np.diff(self.rates)) / np.diff(self.steps)
        steepest = np.maximum(np.append(slopes, 0), np.append(0, slopes))
        return replace(self, tolerance=self.tolerance + steepest * error)

    def as_if_rounded(self) -> Logged:
        """Allow for rounding even where the rates look as if they were chosen round."""
        levels = np.unique(np.abs(self.sample(5000).rates))
        written = [_written(level) for level in levels[levels > 0].tolist()]
        unit = 10.0 ** min((int(number.exponent) for number in written), default=-FEWEST_DECIMALS)
        digits = max((len(number.digits) for number in written), default=1)
        units = np.maximum(unit, _last_digit(np.abs(self.rates), max(digits, 2)))
        return replace(self, tolerance=np.maximum(self.tolerance, 0.5001 * units))

    @property
    def peak(self) -> float:
        return float(np.abs(self.rates).max())

    def sample(self, size: int, around: int = 0) -> Logged:
        """Entries that show the curve: an even spread, the start, big jumps, and `around`."""
        count = len(self)
        if count <= size:
            return self
        jumps = np.argpartition(np.abs(np.diff(self.rates, 2)), -size // 16)[-size // 16 :]
        near = np.geomspace(1, count, size // 8) - 1
        picks = [np.linspace(0, count - 1, size // 2), near, around + near, jumps + 1, jumps + 2]
        return self[np.unique(np.minimum(np.concatenate(picks).astype(np.int64), count - 1))]


def _written(rate: float) -> DecimalTuple:
    return Decimal(repr(rate)).normalize().as_tuple()


def _last_digit(size: Floats, digits: int | Ints) -> Floats:
    """The place value of the last of so many significant digits."""
    with np.errstate(divide="ignore"):
        place: Floats = 10.0 ** (np.floor(np.log10(size) + 1e-12) - digits + 1)
    return place


def _tolerance(rates: Floats, slack: float, peak: float) -> Floats:
    """Half a unit of the last digit that the logger kept, plus the noise of its arithmetic.

    A logger keeps either so many significant digits or so many decimals. Each rule, measured on
    the other kind of log, gives less than the true rounding, so the larger of the two is right.
    """
    size = np.abs(rates)
    some = size[:: max(1, len(size) // 5000)]
    some = np.concatenate([size[:50], some, size[-50:]]) if len(size) > len(some) else some
    levels, counts = np.unique(some[some > 0], return_counts=True)
    if not len(levels):
        return np.zeros(len(rates))
    written = [_written(level) for level in levels.tolist()]
    digits = max(len(number.digits) for number in written)
    unit = 10.0 ** min(int(number.exponent) for number in written)
    # Rates of 0.1, 0.01 and 0.001 were chosen round; they are no sign of a logger that rounds.
    # A rounded curve instead has many levels, or creeps from each level to the next.
    rises = np.diff(levels, prepend=0) if some.min() == 0 else np.diff(levels)
    creeps = np.count_nonzero(rises < 1.5 * unit) >= 2 and np.median(counts) > 1
    kept, units = np.full(len(size), digits), np.full(len(size), unit)
    if not creeps and (digits == 1 or len(levels) < FEW_LEVELS):
        # With so little to go on, take round rates at their word, and a peak that is held.
        at_peak = size >= levels[-1]
        held = at_peak & (len(levels) == 1 or np.count_nonzero(at_peak) >= _HELD_FOR)
        meant = held | ((digits == 1) & (size > 0))
        kept[meant] = max(digits, 3)
        units[meant | (unit > levels[-1] / 50)] = 0.0
    # Up to nine digits are the shortest spelling of a float32.
    single = digits <= 9 or bool((levels.astype(np.float32) == levels).all())
    noise = (
        1e-5 * size + 3e-7 * max(levels[-1], peak) if single else slack * size + 1e-9 * levels[-1]
    )
    tolerance: Floats = np.maximum(_last_digit(size, kept), units) / 2 + noise
    return tolerance
