"""JSON objects, one for each entry of a log, as columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from operator import attrgetter
from sys import intern
from typing import Any

import msgspec
import numpy as np

from lrplan.logs.columns import Columns
from lrplan.logs.names import key_and_value

BATCH = 2_000
DEEPEST = 4
"""Columns are looked for this many objects deep."""
NOT_FINITE = 1.5e308
"""Stands for a logged NaN or infinity, while NaN itself stands for no value."""

_MOST_FIELDS = 100

Keys = dict[str, "Keys"]
"""The keys of an object, each with the known of the object under it, if any."""


class Entries:
    """Adds entries to columns, and learns their keys so as to read more like them faster."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self._known: Keys = {}

    def add(self, entries: list[Any], nested: bool = True) -> None:
        for start in range(0, len(entries), BATCH):
            batch = [entry for entry in entries[start : start + BATCH] if type(entry) is dict]
            self._add("", np.arange(len(batch)), batch, self._known, DEEPEST if nested else 1)
            self.columns.rows += len(batch)

    def add_familiar_lines(self, lines: str) -> bool:
        """Decode straight into structs, at a third of the cost of dicts. False if any is new."""
        if not 0 < len(self.columns.seen) <= _MOST_FIELDS or key_and_value(self._known):
            return False
        try:
            entries = msgspec.json.Decoder(self._struct(self._known, "")).decode_lines(lines)
        except (msgspec.DecodeError, ValueError):  # Some keys cannot name a field.
            return False
        rows = np.arange(len(entries))
        for name, path in self._wanted(self._known, "", ""):
            cells = list(map(attrgetter(path), entries))
            if self.columns.names.is_label(name):
                add_cells(self.columns, name, rows, cells)
            else:
                _add_values(self.columns, name, rows, np.array(cells, np.float64))
        self.columns.rows += len(entries)
        return True

    def _struct(self, known: Keys, prefix: str) -> Any:
        fields: list[Any] = []
        for place, (key, inner) in enumerate(known.items()):
            if inner:
                kind = self._struct(inner, f"{prefix}{key}/")
                fields.append((f"f{place}", kind, msgspec.field(default_factory=kind, name=key)))
            else:
                name = prefix + key
                is_number = self.columns.wants(name) and not self.columns.names.is_label(name)
                kind = float | None if is_number else int | float | str | bool | list | None
                fields.append((f"f{place}", kind, msgspec.field(default=None, name=key)))
        return msgspec.defstruct("Entry", fields, forbid_unknown_fields=True, gc=False)

    def _wanted(self, known: Keys, prefix: str, path: str) -> Iterator[tuple[str, str]]:
        """The name of each wanted column, and the path to its field."""
        for place, (key, inner) in enumerate(known.items()):
            if inner:
                yield from self._wanted(inner, f"{prefix}{key}/", f"{path}f{place}.")
            elif self.columns.wants(prefix + key):
                yield prefix + key, f"{path}f{place}"

    def _add(self, prefix: str, rows: Any, objects: list[Any], known: Keys, depth: int) -> None:
        keys = dict.fromkeys(chain.from_iterable(objects))
        if pair := key_and_value(keys):
            objects = [_as_one_metric(entry, *pair) for entry in objects]
            keys = dict.fromkeys(chain.from_iterable(objects))
        for key in keys:
            known.setdefault(key, {})
            if self.columns.wants(prefix + key):
                add_cells(self.columns, prefix + key, rows, [entry.get(key) for entry in objects])
        inner: dict[str, dict[int, Any]] = {}
        for row, entry in zip(rows.tolist(), objects, strict=True) if depth > 1 else ():
            for key, value in entry.items():
                if type(value) is dict:
                    inner.setdefault(key, {})[row] = value
        for key, at in inner.items():
            self._add(f"{prefix}{key}/", np.array([*at]), [*at.values()], known[key], depth - 1)


def _as_one_metric(entry: dict[str, Any], key: str, value: str) -> dict[str, Any]:
    return {**entry, key: None, str(entry.get(key)): entry.get(value)}


def add_cells(columns: Columns, name: str, rows: Any, cells: Sequence[Any]) -> None:
    if columns.names.is_label(name):
        given = [place for place, cell in enumerate(cells) if type(cell) in (str, int, float)]
        columns.add(name, np.asarray(rows)[given], [intern(str(cells[place])) for place in given])
        return
    kinds = set(map(type, cells))
    if list in kinds:  # One rate for each group, as get_last_lr() gives them.
        lists = [cell[:64] if type(cell) is list else [cell] for cell in cells]
        for group, column in enumerate(zip_longest(*lists)):
            add_cells(columns, f"{name}/{group}" if group else name, rows, [*map(_number, column)])
        return
    if not kinds <= {float, type(None)}:
        cells = [*map(_number, cells)]
    _add_values(columns, name, np.asarray(rows), np.array(cells, np.float64))


def _add_values(columns: Columns, name: str, rows: Any, values: Any) -> None:
    given = ~np.isnan(values)
    values[np.abs(values) >= NOT_FINITE] = np.nan
    columns.add(name, rows[given], values[given])


def _number(cell: Any) -> float | None:
    if cell is None:
        return None
    try:
        number = float(cell)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if number == number else NOT_FINITE
