"""A table with a row for each run, from a file or from Python, and the columns in it."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lrplan.core.durations import read_amount
from lrplan.core.errors import ScheduleError, quoted, shorten, unknown
from lrplan.core.extras import require
from lrplan.forecast.sweep import headings
from lrplan.forecast.sweep.surface import Array
from lrplan.forecast.sweep.trials import Mask

if TYPE_CHECKING:
    from lrplan.logs.sheets import Sheet

MOST_RUNS = 10_000
BLANK = ("", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "none", "null")
_NONE = (*BLANK, "nan")
UNDER_WAY = ("running", "pending", "queued", "scheduled")
STOPPED = ("crashed", "failed", "killed", "preempted", "cancelled", "canceled", "pruned")

Source = str | os.PathLike[str] | Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]
"""A CSV file, a data frame, a dict of columns, or a list of dicts."""


class RunTable:
    """The rows that match `where`. `named` gives the columns that the user chose, by role."""

    def __init__(self, source: Source, named: dict[str, str], where: Mapping[str, object]) -> None:
        self.named = named
        self._cells: Callable[[str], list[str]]
        self._numbers: Callable[[str], Array]
        if isinstance(source, str | os.PathLike):
            sheet = _read(source, chosen={*named.values(), *where})
            self.header, self._cells, self._numbers = sheet.header, sheet.cells, sheet.numbers
        else:
            columns = _as_columns(source)
            self.header, self._cells = list(columns), columns.__getitem__
            self._numbers = lambda name: np.array([_number(cell) for cell in columns[name]])

        runs = len(self._cells(self.header[0])) if self.header else 0
        if not 0 < runs <= MOST_RUNS:
            raise ScheduleError(f"a sweep needs 1 to {MOST_RUNS:,} runs, and this has {runs:,}.")
        self.rows = np.arange(runs)
        for name, value in where.items():
            self._keep(self._existing(name), str(value))

    def text(self, heading: str) -> list[str]:
        cells = self._cells(heading)
        return [cells[row].lower() for row in self.rows]

    def numbers(self, heading: str) -> Array:
        """NaN where a cell is not a number. "124M" is one."""
        numbers: Array = self._numbers(heading)[self.rows]
        cells = self.text(heading)
        for row in np.flatnonzero(np.isnan(numbers)):
            numbers[row] = _number(cells[row])
        return numbers

    def first(self, role: str) -> str | None:
        """The heading that best names a role, whatever its column holds."""
        return next(iter(headings.candidates(self.header, role)), None)

    def words(self, role: str) -> list[str]:
        """The cells of a role's column, or blanks if there is none."""
        heading = self.first(role)
        return self.text(heading) if heading else [""] * len(self.rows)

    def cut_short(self) -> Mask:
        """The runs whose state says that they did not finish."""
        return np.isin(self.words("state"), (*STOPPED, *UNDER_WAY))

    def heading(self, role: str) -> str | None:
        """The column for a role. Two that fit equally well must agree."""
        if role in self.named:
            return self._existing(self.named[role])
        filled = [
            name
            for name in headings.candidates(self.header, role)
            if np.any(self.numbers(name) > 0) or (role == "loss" and any(self.text(name)))
        ]
        for rival in filled[1:]:
            if headings.rank(rival, role) != headings.rank(filled[0], role):
                break
            ours, theirs = self.numbers(filled[0]), self.numbers(rival)
            if not np.allclose(theirs, ours, rtol=1e-3, atol=0, equal_nan=True):
                raise ScheduleError(
                    f"both {quoted(filled[0])} and {quoted(rival)} could be the runs' {role}. "
                    f"Choose one with `{role}_column=`."
                )
        return filled[0] if filled else None

    def setting(self, role: str) -> Array | None:
        """A role's numbers, NaN where blank. A user may name a product: "batch*accumulation*8"."""
        if role in self.named and self.named[role] not in self.header:
            factors = [self._factor(part.strip()) for part in self.named[role].split("*")]
            return np.asarray(np.prod(factors, axis=0))
        heading = self.heading(role)
        if heading is None:
            return None
        is_plain = not any(cell[-1:].isalpha() for cell in self.text(heading) if cell not in _NONE)
        counts_in = headings.multiple(heading) if is_plain and role in ("params", "tokens") else 1
        return self._factor(heading) * counts_in

    def missing(self, what: str, role: str) -> ScheduleError:
        unusable = self.first(role)
        found = f" ({quoted(unusable)} has no number above 0)" if unusable else ""
        constant = ', or give the one value of all runs there, as in "124M"'
        numeric = [name for name in self.header if np.isfinite(self.numbers(name)).any()]
        listed = shorten(", ".join(map(quoted, numeric or self.header)), 600)
        return ScheduleError(
            f"no column gives {what}{found}. Name it with `{role}_column=`"
            f"{constant if role in ('params', 'tokens') else ''}. Choose from {listed}."
        )

    def refuse(self, heading: str, index: int, wanted: str) -> ScheduleError:
        cell = self._cells(heading)[self.rows[index]]
        run = self.rows[index] + 1
        return ScheduleError(f"run {run} has {quoted(cell)} under {quoted(heading)}, not {wanted}.")

    def _factor(self, name: str) -> Array:
        if name not in self.header and 0 < _number(name) < math.inf:
            return np.full(len(self.rows), _number(name))
        heading = self._existing(name)
        numbers = self.numbers(heading)
        blank = np.isin(self.text(heading), _NONE)
        usable = (numbers > 1e-30) & (numbers < 1e30)
        bad = ~blank & ~usable & ~self.cut_short()
        if bad.any():
            raise self.refuse(heading, int(bad.argmax()), "a number above 0")
        return np.where(usable, numbers, np.nan)

    def _existing(self, name: str) -> str:
        for heading in (name, *self.header):
            if heading in self.header and heading.lower() == name.lower():
                return heading
        raise unknown("column", name, self.header)

    def _keep(self, heading: str, value: str) -> None:
        same_text = np.array(self.text(heading)) == value.lower()
        matches = same_text | (self.numbers(heading) == _number(value))
        if not matches.any():
            raise ScheduleError(
                f"no run has {quoted(value)} under {quoted(heading)}, "
                f"only {quoted(sorted(set(self.text(heading))))}."
            )
        self.rows = self.rows[matches]


def _read(path: str | os.PathLike[str], chosen: set[str]) -> Sheet:
    require("polars", extra="tools")
    from lrplan.logs.sheets import read_sheet

    try:
        return read_sheet(path, known=lambda name: name in chosen or headings.is_known(name))
    except ScheduleError as error:
        raise ScheduleError(f"cannot read {os.fspath(path)!r}: {error}") from None


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        amount = read_amount(text.upper())
        return float(amount[0]) if amount and amount[1] != "%" else math.nan


def _as_columns(source: Any) -> dict[str, list[str]]:
    try:
        if hasattr(source, "columns"):  # a data frame, of pandas or Polars
            source = {name: list(source[name]) for name in source.columns}
        if not isinstance(source, Mapping):
            rows = list(source)
            names = dict.fromkeys(name for row in rows for name in row)
            source = {name: [row.get(name) for row in rows] for name in names}
        columns = {str(name): [str(cell).strip() for cell in source[name]] for name in source}
    except (TypeError, AttributeError):
        raise ScheduleError(
            "a sweep is a CSV file's path, a data frame, a dict of columns or a list of dicts, "
            f"not {quoted(source)}."
        ) from None
    if len({len(cells) for cells in columns.values()}) > 1:
        raise ScheduleError("the sweep's columns must all have the same length.")
    return columns
