"""The plain record that every format is read into: sparse columns over numbered rows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lrplan.core.errors import ScheduleError
from lrplan.logs.names import Names

MOST_NAMES = 20_000
MOST_KEPT = 1_000
MOST_LABELS = 1_000

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


class Column(NamedTuple):
    """The rows that have a value, and those values: numbers, or the text of labels."""

    rows: Ints
    values: NDArray[Any]

    def where(self, entries: Any) -> Column:
        return Column(self.rows[entries], self.values[entries])


class Columns:
    """Filled a piece at a time. A reader adds the columns that it `wants`, then counts the rows."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.rows = 0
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
                    "Name the ones to read with `lr_column=` and `loss_column=`."
                )
        return self.seen[name]

    def add(self, name: str, rows: ArrayLike, values: ArrayLike) -> None:
        """Add `values` at `rows`, which count from the end of the columns so far."""
        at = np.asarray(rows, np.int64) + self.rows
        kind = object if self.names.is_label(name) else np.float64
        if len(at):
            self._pieces.setdefault(name, []).append(Column(at, np.asarray(values, kind)))

    def add_row(self, values: dict[str, Any]) -> None:
        """The simple way to fill columns, for a reader that need not be fast."""
        for name, value in values.items():
            if self.wants(name):
                self.add(name, [0], [value])
        self.rows += 1

    def extend(self, other: Columns) -> None:
        for name in other.filled:
            self.add(name, *other[name])
        self.rows += other.rows
        self.notes += other.notes
        self.seen |= other.seen

    def note_cut_off(self) -> None:
        self.notes.append("The last entry looks cut off, and was left out.")

    @property
    def filled(self) -> list[str]:
        """The names of the columns that have a value."""
        return [*self._pieces]

    def having(self, role: str) -> list[str]:
        """The filled columns that suit `role`, the best first."""
        return [name for tier in self.names.ranked(role, self.filled) for name in tier]

    def __getitem__(self, name: str) -> Column:
        pieces = self._pieces[name]
        if len(pieces) > 1:
            whole = Column(*map(np.concatenate, zip(*pieces, strict=True)))
            if (np.diff(whole.rows) < 0).any():
                whole = whole.where(np.argsort(whole.rows, kind="stable"))
            pieces[:] = [whole]
        return pieces[0]

    def dense(self, name: str) -> Floats:
        """A column of numbers with an entry for every row: NaN where it has none."""
        filled = np.full(self.rows, np.nan)
        filled[self[name].rows] = self[name].values
        return filled

    def labels(self, name: str) -> tuple[list[str], Ints]:
        """A column's different labels, and for every row the place of its own (-1 for none)."""
        rows, values = self[name]
        places = {label: place for place, label in enumerate(dict.fromkeys(values))}
        codes = np.full(self.rows, -1)
        codes[rows] = np.fromiter(map(places.__getitem__, values), np.int64, len(values))
        return [*places], codes

    def only(self, names: Iterable[str]) -> Columns:
        part = self._empty(self.rows)
        part._pieces = {name: [self[name]] for name in names}
        return part

    def split(self, codes: Ints) -> dict[int, Columns]:
        """The rows of each code, in their order."""
        groups = places_of_each(codes)
        renumbered = np.empty(self.rows, np.int64)
        for rows in groups.values():
            renumbered[rows] = np.arange(len(rows))
        parts = {code: self._empty(len(rows)) for code, rows in groups.items()}
        for name in self.filled:
            rows, values = self[name]
            for code, entries in places_of_each(codes[rows]).items():
                parts[code]._pieces[name] = [Column(renumbered[rows[entries]], values[entries])]
        return parts

    def _empty(self, rows: int) -> Columns:
        part = Columns(self.names)
        part.rows, part.notes, part.seen = rows, [*self.notes], self.seen
        return part


def places_of_each(codes: Ints) -> dict[int, Ints]:
    order = np.argsort(codes, kind="stable")
    found, starts = np.unique(codes[order], return_index=True)
    return dict(zip(found.tolist(), np.split(order, starts[1:]), strict=True))
