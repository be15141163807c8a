"""JSON objects, one for each entry of a log, as columns of a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from lrplan.logs.names import key_and_value
from lrplan.logs.table import Table

BATCH = 2_000
DEEPEST = 4
"""Columns are looked for this many objects deep."""
NOT_FINITE = 1.5e308
"""Stands for a logged NaN or infinity, while NaN itself stands for no value."""

_MOST_FIELDS = 100

Layout = dict[str, "Layout"]
"""The keys of an object, each with the layout of the object under it, if any."""


class Entries:
    """Adds entries to a table, and learns their keys so as to read more like them faster."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._layout: Layout = {}

    def add(self, entries: list[Any], nested: bool = True) -> None:
        for start in range(0, len(entries), BATCH):
            batch = [entry for entry in entries[start : start + BATCH] if type(entry) is dict]
            self._add("", np.arange(len(batch)), batch, self._layout, DEEPEST if nested else 1)
            self.table.rows += len(batch)

    def add_familiar_lines(self, lines: str) -> bool:
        """Decode straight into structs, at a third of the cost of dicts. False if any is new."""
        if not 0 < len(self.table.seen) <= _MOST_FIELDS or key_and_value(self._layout):
            return False
        try:
            entries = msgspec.json.Decoder(self._struct(self._layout, "")).decode_lines(lines)
        except (msgspec.DecodeError, ValueError):  # Some keys cannot name a field.
            return False
        rows = np.arange(len(entries))
        for name, path in self._wanted(self._layout, "", ""):
            values = np.array(list(map(attrgetter(path), entries)), np.float64)
            _add_values(self.table, name, rows, values)
        self.table.rows += len(entries)
        return True

    def _struct(self, layout: Layout, prefix: str) -> Any:
        fields: list[Any] = []
        for place, (key, inner) in enumerate(layout.items()):
            if inner:
                kind = self._struct(inner, f"{prefix}{key}/")
                fields.append((f"f{place}", kind, msgspec.field(default_factory=kind, name=key)))
            else:
                wanted = self.table.wants(prefix + key)
                kind = float | None if wanted else float | str | bool | list | None
                fields.append((f"f{place}", kind, msgspec.field(default=np.nan, name=key)))
        return msgspec.defstruct("Entry", fields, forbid_unknown_fields=True, gc=False)

    def _wanted(self, layout: Layout, prefix: str, path: str) -> Iterator[tuple[str, str]]:
        """The name of each wanted column, and the path to its field."""
        for place, (key, inner) in enumerate(layout.items()):
            if inner:
                yield from self._wanted(inner, f"{prefix}{key}/", f"{path}f{place}.")
            elif self.table.wants(prefix + key):
                yield prefix + key, f"{path}f{place}"

    def _add(self, prefix: str, rows: Any, objects: list[Any], layout: Layout, depth: int) -> None:
        keys = dict.fromkeys(chain.from_iterable(objects))
        if pair := key_and_value(keys):
            objects = [{**entry, str(entry.get(pair[0])): entry.get(pair[1])} for entry in objects]
            keys = dict.fromkeys(chain.from_iterable(objects))
        for key in keys:
            layout.setdefault(key, {})
            if self.table.wants(prefix + key):
                add_cells(self.table, prefix + key, rows, [entry.get(key) for entry in objects])
        inner: dict[str, dict[int, Any]] = {}
        for row, entry in zip(rows.tolist(), objects, strict=True) if depth > 1 else ():
            for key, value in entry.items():
                if type(value) is dict:
                    inner.setdefault(key, {})[row] = value
        for key, at in inner.items():
            self._add(f"{prefix}{key}/", np.array([*at]), [*at.values()], layout[key], depth - 1)


def add_cells(table: Table, name: str, rows: Any, cells: Sequence[Any]) -> None:
    kinds = set(map(type, cells))
    if list in kinds:  # One rate for each group, as get_last_lr() gives them.
        lists = [cell[:64] if type(cell) is list else [cell] for cell in cells]
        for group, column in enumerate(zip_longest(*lists)):
            add_cells(table, f"{name}/{group}" if group else name, rows, [*map(_number, column)])
        return
    if not kinds <= {float, type(None)}:
        cells = [*map(_number, cells)]
    _add_values(table, name, np.asarray(rows), np.array(cells, np.float64))


def _add_values(table: Table, name: str, rows: Any, values: Any) -> None:
    given = ~np.isnan(values)
    values[np.abs(values) >= NOT_FINITE] = np.nan
    table.add(name, rows[given], values[given])


def _number(cell: Any) -> float | None:
    if cell is None:
        return None
    try:
        number = float(cell)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if number == number else NOT_FINITE
