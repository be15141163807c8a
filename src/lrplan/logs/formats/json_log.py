"""JSON Lines, and JSON documents such as transformers' `trainer_state.json`."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import msgspec

from lrplan.core.errors import ScheduleError, quoted
from lrplan.logs import blocks
from lrplan.logs.columns import Columns
from lrplan.logs.entries import BATCH, NOT_FINITE, Entries, add_cells
from lrplan.logs.names import Names

LARGEST_DOCUMENT = 2**28

_DECODER = msgspec.json.Decoder()


class _Document(msgspec.Struct):
    """The entries stay undecoded, so that only a batch of them is in memory as objects."""

    log_history: list[msgspec.Raw] | None = None
    max_steps: Any = None


def read(path: Path, names: Names) -> Columns:
    columns = Columns(names)
    try:
        with blocks.open_text(path) as file:
            if _has_one_entry_a_line(file):
                _read_lines(file, columns)
            else:
                _read_document(file, columns)
    except RecursionError:
        raise ScheduleError("its JSON is nested too deeply to be a log.") from None
    return columns


def _standard(source: str) -> str:
    """Python writes NaN and Infinity, which JSON lacks. A number is valid even inside a string."""
    for word in ("NaN", "Infinity"):
        if word[0] in source:  # One letter is much quicker to rule out.
            source = source.replace(word, str(NOT_FINITE))
    return source


def _has_one_entry_a_line(file: TextIO) -> bool:
    start = file.read(blocks.LONGEST_LINE // 8).strip()
    file.seek(0)
    first, _, rest = start[max(start.find("{"), 0) :].partition("\n")
    return bool(rest) and first.rstrip().endswith("}") and not start.startswith("[")


def _read_lines(file: TextIO, columns: Columns) -> None:
    broken: list[str] = []
    reader = Entries(columns)
    for block in map(_standard, blocks.blocks(file)):
        if reader.add_familiar_lines(block):
            continue
        try:
            entries = _DECODER.decode_lines(block)
        except msgspec.DecodeError:
            entries = []
            for line in filter(str.strip, block.split("\n")):
                try:
                    entries.append(_DECODER.decode(line))
                except msgspec.DecodeError:
                    broken.append(line[:40])
        reader.add(entries, nested=block.count("{") > len(entries))
        # Each crash cuts off one line. More than that is another kind of file.
        if len(broken) > 10 + columns.rows // 10:
            raise ScheduleError(
                f"many of its lines are not JSON, such as {quoted(broken[0])}. "
                "JSON Lines has one object a line."
            )
    if broken:
        columns.notes.append(f"Lines that are cut off or not JSON were left out: {len(broken):,}.")


def _read_document(file: TextIO, columns: Columns) -> None:
    source = _standard(file.read(LARGEST_DOCUMENT + 1))
    if len(source) > LARGEST_DOCUMENT:
        raise ScheduleError(
            f"a JSON document may have {LARGEST_DOCUMENT >> 20} MB. Convert it to JSON Lines."
        )
    try:
        _add_document(source, columns)
    except msgspec.DecodeError as error:
        # If a crash cut the list of entries short, close it after the last whole one.
        whole = source[: source.rfind("}") + 1]
        for ending in ("]}", "]") if columns.rows == 0 else ():
            with suppress(msgspec.DecodeError):
                _add_document(whole + ending, columns)
                return columns.note_cut_off()
        raise ScheduleError(f"it is not a log in valid JSON ({error}).") from None


def _add_document(source: str, columns: Columns) -> None:
    if source.lstrip().startswith("["):
        entries = msgspec.json.decode(source, type=list[msgspec.Raw])
    else:
        document = msgspec.json.decode(source, type=_Document)
        if type(document.max_steps) is int and 0 < document.max_steps < 2**53:
            columns.add("max_steps", [0], [document.max_steps])
        if document.log_history is None:
            _add_lists(_DECODER.decode(source), columns)
        entries = document.log_history or []
        columns.rows += not entries  # The row that holds the total.
    for start in range(0, len(entries), BATCH):
        batch = b"[%b]" % b",".join(entries[start : start + BATCH])
        Entries(columns).add(_DECODER.decode(batch))


def _add_lists(document: dict[str, Any], columns: Columns) -> None:
    """An object with a list for each column, such as Keras's `history`; or a single entry."""
    lists = {name: cells for name, cells in document.items() if isinstance(cells, list)}
    for name, cells in lists.items():
        if columns.wants(name):
            add_cells(columns, name, range(len(cells)), cells)
    columns.rows += max(map(len, lists.values()), default=0)
    if not any(lists.values()):
        Entries(columns).add([document])
