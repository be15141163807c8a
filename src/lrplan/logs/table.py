"""The sparse columns of numbers that each format is read into."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lrplan.core.errors import ScheduleError
from lrplan.logs.names import Names

MOST_NAMES = 20_000
MOST_KEPT = 1_000

Column = tuple[NDArray[np.int64], NDArray[np.float64]]
"""The rows that have a value, and those values."""


class Table:
    """Columns filled a piece at a time. Only those that `names` wants are kept."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.rows = 0
        self.total: int | None = None
        self.notes: list[str] = []
        self.seen: dict[str, bool] = {}
        self._kept = 0
        self._pieces: dict[str, list[Column]] = {}

    def wants(self, name: str) -> bool:
        if name not in self.seen:
            if len(self.seen) >= MOST_NAMES:
                raise ScheduleError(
                    f"it has more than {MOST_NAMES:,} columns. Export only steps, rates and losses."
                )
            self.seen[name] = self.names.wanted(name)
            self._kept += self.seen[name]
            if self._kept > MOST_KEPT:
                raise ScheduleError(
                    f"more than {MOST_KEPT:,} columns look like rates or losses. "
                    "Name the ones to read with --lr-column and --loss-column."
                )
        return self.seen[name]

    def add(self, name: str, rows: ArrayLike, values: ArrayLike) -> None:
        """Add `values` at `rows`, which count from the end of the table so far."""
        at = np.asarray(rows, np.int64) + self.rows
        if len(at):
            self._pieces.setdefault(name, []).append((at, np.asarray(values, np.float64)))

    def note_cut_off(self) -> None:
        self.notes.append("The last entry looks cut off, and was left out.")

    def take_columns(self) -> dict[str, Column]:
        """Join the pieces, freeing each column's as it goes."""
        columns = {}
        for name in list(self._pieces):
            rows, values = zip(*self._pieces.pop(name), strict=True)
            columns[name] = np.concatenate(rows), np.concatenate(values)
        return columns
