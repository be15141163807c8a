"""A fitted surface with its uncertainty.

The unknowns are the surface's parameters, then three offsets for each cell.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lrplan.forecast.sweep import priors
from lrplan.forecast.sweep.surface import Array, Point, Surface, Value
from lrplan.forecast.sweep.trials import SAME, Labels

PARAMETERS = len(Surface._fields)
OFFSETS = len(priors.CELL_SPREAD)  # they shift the first parameters: level, peak and batch
NUDGE = 1e-6
DRAWS = 400


@dataclass(frozen=True)
class Estimate:
    """A normal posterior over the surface's parameters and the cells' offsets."""

    mode: Array
    covariance: Array
    cell_spread: Array
    origin: Point
    origin_loss: float
    overtraining: float
    one_batch: bool
    covered: tuple[Array, Array]  # the least and the greatest size and length that were run
    cells: Array  # the size and length of each

    @cached_property
    def surface(self) -> Surface:
        return Surface(*self.mode[:PARAMETERS])

    def surface_in(self, cell: int) -> Surface:
        """The surface with one cell's offsets."""
        parameters = self.mode[:PARAMETERS].copy()
        parameters[:OFFSETS] += self.mode[PARAMETERS:].reshape(-1, OFFSETS)[cell]
        return Surface(*parameters)

    def centred(self, logs: Point) -> Point:
        return Point(*(value - middle for value, middle in zip(logs, self.origin, strict=True)))

    def log_loss(self, surface: Surface, at: Point) -> Value:
        floor = surface.floor(at.size, at.length, self.overtraining)
        return self.origin_loss + floor + surface.excess(at)

    def distance(self, size: float, length: float) -> float:
        """How far a cell lies outside the sweep."""
        cell = np.array([size, length])
        return float(np.linalg.norm(cell - np.clip(cell, *self.covered)))

    def cell_at(self, size: float, length: float) -> int | None:
        gaps = np.abs(self.cells - [size, length]).max(axis=1)
        return int(gaps.argmin()) if gaps.min() < SAME else None

    def draws(self, size: float, length: float) -> Surface:
        """Surfaces that may hold at a size and length, as a column. Every call gives the same."""
        # The parameters that hold there, as a linear map of the unknowns.
        there = np.eye(PARAMETERS, len(self.mode))
        strays = np.zeros(PARAMETERS)
        cell = self.cell_at(size, length)
        if cell is None:
            drift = np.array(priors.DRIFT) * self.distance(size, length)
            drift[0] *= self.surface.roughness
            strays[:OFFSETS] = self.cell_spread**2 + drift**2
        else:
            there[:OFFSETS] += np.eye(OFFSETS, len(self.mode), k=PARAMETERS + OFFSETS * cell)
        root = np.linalg.cholesky(there @ self.covariance @ there.T + np.diag(strays))
        normal = np.random.default_rng(0).standard_normal((DRAWS // 2, PARAMETERS))
        return Surface.of(there @ self.mode + np.vstack([normal, -normal]) @ root.T)


def nudged(parameters: Array) -> Surface:
    """The surface as it is, and then with each parameter nudged in turn."""
    return Surface.of(parameters[:PARAMETERS] + NUDGE * np.eye(PARAMETERS + 1, PARAMETERS, k=-1))


def slopes(values: Array) -> Array:
    """From values on the `nudged` surfaces: a row of derivatives for each column."""
    derivatives: Array = (values[1:] - values[0]).T / NUDGE
    return derivatives


def with_offsets(derivatives: Array, cell: Labels, cells: int) -> Array:
    """Add a column for each offset. It acts as the parameter that it shifts, in one cell."""
    rows = np.arange(len(derivatives))[:, None]
    columns = PARAMETERS + OFFSETS * cell[:, None] + np.arange(OFFSETS)
    full = np.zeros((len(derivatives), PARAMETERS + OFFSETS * cells))
    full[:, :PARAMETERS] = derivatives
    full[rows, columns] = derivatives[:, :OFFSETS]
    return full
