"""JSON Lines, and JSON documents such as transformers' `trainer_state.json`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from typing import Any, TextIO

import msgspec
import numpy as np

from lrplan.core.errors import ScheduleError, quoted
from lrplan.logs import text
from lrplan.logs.names import key_and_value
from lrplan.logs.table import Table

LARGEST_DOCUMENT = 2**28
DEEPEST = 4
"""Columns are looked for this many objects deep."""

_BATCH = 2_000
_NOT_FINITE = 1.5e308
_DECODER = msgspec.json.Decoder()


class _Document(msgspec.Struct):
    """The entries stay undecoded, so that only a batch of them is in memory as objects."""

    log_history: list[msgspec.Raw] | None = None
    max_steps: Any = None


def read(file: TextIO, table: Table) -> None:
    try:
        if _has_one_entry_a_line(file):
            _read_lines(file, table)
        else:
            _read_document(file, table)
    except RecursionError:
        raise ScheduleError("its JSON is nested too deeply to be a log.") from None


def _standard(source: str) -> str:
    """Python writes NaN and Infinity, which JSON lacks. A number is valid even inside a string."""
    return source.replace("NaN", str(_NOT_FINITE)).replace("Infinity", str(_NOT_FINITE))


def _has_one_entry_a_line(file: TextIO) -> bool:
    start = file.read(text.LONGEST_LINE // 8).strip()
    file.seek(0)
    first, _, rest = start[max(start.find("{"), 0) :].partition("\n")
    return bool(rest) and first.rstrip().endswith("}") and not start.startswith("[")


def _read_lines(file: TextIO, table: Table) -> None:
    broken: list[str] = []
    for block in map(_standard, text.blocks(file)):
        try:
            entries = _DECODER.decode_lines(block)
        except msgspec.DecodeError:
            entries = []
            for line in filter(str.strip, block.split("\n")):
                try:
                    entries.append(_DECODER.decode(line))
                except msgspec.DecodeError:
                    broken.append(line[:40])
        _add_entries(table, entries, nested=block.count("{") > len(entries))
        # Each crash cuts off one line. More than that is another kind of file.
        if len(broken) > 10 + table.rows // 10:
            raise ScheduleError(
                f"many of its lines are not JSON, such as {quoted(broken[0])}. "
                "JSON Lines has one object a line, with double quotes."
            )
    if broken:
        table.notes.append(f"Lines that are cut off or not JSON were left out: {len(broken):,}.")


def _read_document(file: TextIO, table: Table) -> None:
    source = _standard(file.read(LARGEST_DOCUMENT + 1))
    if len(source) > LARGEST_DOCUMENT:
        raise ScheduleError(
            f"a JSON document may have {LARGEST_DOCUMENT >> 20} MB. Convert it to JSON Lines."
        )
    try:
        _add_document(source, table)
    except msgspec.DecodeError as error:
        # If a crash cut the list of entries short, close it after the last whole one.
        whole = source[: source.rfind("}") + 1]
        for ending in ("]}", "]") if table.rows == 0 else ():
            with suppress(msgspec.DecodeError):
                _add_document(whole + ending, table)
                return table.note_cut_off()
        raise ScheduleError(f"it is not a log in valid JSON ({error}).") from None


def _add_document(source: str, table: Table) -> None:
    if source.lstrip().startswith("["):
        entries = msgspec.json.decode(source, type=list[msgspec.Raw])
    else:
        document = msgspec.json.decode(source, type=_Document)
        if type(document.max_steps) is int and 0 < document.max_steps < 2**53:
            table.total = document.max_steps
        if document.log_history is None:
            _add_lists(_DECODER.decode(source), table)
        entries = document.log_history or []
    for start in range(0, len(entries), _BATCH):
        batch = b"[%b]" % b",".join(entries[start : start + _BATCH])
        _add_entries(table, _DECODER.decode(batch), nested=True)


def _add_lists(document: dict[str, Any], table: Table) -> None:
    """An object with a list for each column, such as Keras's `history`; or a single entry."""
    lists = {name: cells for name, cells in document.items() if isinstance(cells, list)}
    for name, cells in lists.items():
        if table.wants(name):
            _add_column(table, name, range(len(cells)), cells)
    table.rows += max(map(len, lists.values()), default=0)
    if not lists:
        _add_entries(table, [document], nested=True)


def _add_entries(table: Table, entries: list[Any], nested: bool) -> None:
    for start in range(0, len(entries), _BATCH):
        batch = [entry for entry in entries[start : start + _BATCH] if type(entry) is dict]
        _add_objects(table, "", np.arange(len(batch)), batch, DEEPEST if nested else 1)
        table.rows += len(batch)


def _add_objects(table: Table, prefix: str, rows: Any, objects: list[Any], depth: int) -> None:
    keys = dict.fromkeys(chain.from_iterable(objects))
    if pair := key_and_value(keys):
        objects = [{**entry, str(entry.get(pair[0])): entry.get(pair[1])} for entry in objects]
        keys = dict.fromkeys(chain.from_iterable(objects))
    for key in keys:
        if table.wants(prefix + key):
            _add_column(table, prefix + key, rows, [entry.get(key) for entry in objects])
    if depth > 1:
        inner: dict[str, dict[int, Any]] = {}
        for row, entry in zip(rows.tolist(), objects, strict=True):
            for key, value in entry.items():
                if type(value) is dict:
                    inner.setdefault(key, {})[row] = value
        for key, found in inner.items():
            _add_objects(table, f"{prefix}{key}/", np.array([*found]), [*found.values()], depth - 1)


def _add_column(table: Table, name: str, rows: Any, cells: Sequence[Any]) -> None:
    kinds = set(map(type, cells))
    if list in kinds:  # One rate for each group, as get_last_lr() gives them.
        lists = [cell[:64] if type(cell) is list else [cell] for cell in cells]
        for group, column in enumerate(zip_longest(*lists)):
            numbers = [*map(_number, column)]
            _add_column(table, f"{name}/{group}" if group else name, rows, numbers)
        return
    if not kinds <= {int, float, type(None)}:
        cells = [*map(_number, cells)]
    try:
        values = np.array(cells, np.float64)
    except OverflowError:
        values = np.array([*map(_number, cells)], np.float64)
    given = ~np.isnan(values)
    values[np.abs(values) >= _NOT_FINITE] = np.nan
    table.add(name, np.asarray(rows)[given], values[given])


def _number(cell: Any) -> float | None:
    try:
        number = float(cell)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if number == number else _NOT_FINITE
