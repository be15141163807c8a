"""The finished runs of a sweep, grouped into cells of one size and one length."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lrplan.forecast.sweep.surface import Array, Point

Mask = NDArray[np.bool_]
Labels = NDArray[np.intp]
Unit = Literal["tokens", "samples", "steps"]

SAME = 0.04
"""Logs that differ by less than this are one setting, rounded in two ways."""
MOST_CELLS = 64
# A run has diverged if it ends this far above what the other runs show that it could reach.
DIVERGED = np.log(1.3)
STEEPEST_FLOOR = 0.15


@dataclass(frozen=True)
class Trials:
    """One entry for each run. `loss` is infinite for a run that diverged."""

    params: Array
    length: Array
    batch: Array
    peak: Array
    loss: Array
    unit: Unit = "tokens"  # of both the length and the batch
    batch_known: bool = True  # if not, the runs share one batch, which is written as 1
    seq_len: int | None = None

    @cached_property
    def logs(self) -> Point:
        return Point(*np.log([self.params, self.length, self.batch, self.peak]))

    @cached_property
    def cell(self) -> Labels:
        """Each run's cell, numbered by size and then length. Scattered runs get coarser cells."""
        tolerance = SAME
        while True:
            sizes, lengths = group(self.logs.size, tolerance), group(self.logs.length, tolerance)
            cells, labels = np.unique(sizes * len(self.loss) + lengths, return_inverse=True)
            if len(cells) <= MOST_CELLS:
                return labels
            tolerance *= 1.5

    def cells(self) -> list[Labels]:
        """The rows of each cell."""
        return [np.flatnonzero(self.cell == cell) for cell in range(self.cell.max() + 1)]

    def best_of(self, rows: Labels) -> int:
        return int(rows[self.loss[rows].argmin()])

    @cached_property
    def diverged(self) -> Mask:
        """Runs that blew up, or ended far above the rest for a reason other than a low peak."""
        size, _, _, peak = self.logs
        diverged: Mask = np.isinf(self.loss)
        far_above = self._far_above_the_rest()
        sound = ~far_above & ~diverged
        for rows in self.cells():
            no_smaller = np.flatnonzero(sound & (size > size[rows].min() - SAME))
            best_peak = peak[self.best_of(no_smaller)] if len(no_smaller) else -np.inf
            diverged[rows] |= far_above[rows] & (peak[rows] > best_peak)
        return diverged

    def _far_above_the_rest(self) -> Mask:
        """Above some cell's best run by more than being smaller or shorter can explain."""
        size, length, _, _ = self.logs
        loss = np.log(self.loss)
        far_above = np.zeros(len(loss), dtype=bool)
        for best in map(self.best_of, self.cells()):
            shortfall = np.maximum(size[best] - size, 0) + np.maximum(length[best] - length, 0)
            far_above |= loss > loss[best] + STEEPEST_FLOOR * shortfall + DIVERGED
        return far_above


def group(logs: Array, tolerance: float = SAME) -> Labels:
    """Number the values from the lowest up. Those within `tolerance` share a number."""
    starts: list[float] = []
    for value in np.unique(logs):
        if not starts or value > starts[-1] + tolerance:
            starts.append(value)
    return np.searchsorted(starts, logs, side="right") - 1


def varies(logs: Array) -> bool:
    return bool(np.ptp(logs) > SAME)
