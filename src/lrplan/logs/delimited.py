"""CSV and TSV, as loggers write them and as spreadsheets save them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from typing import TextIO

import polars as pl

from lrplan.core.errors import ScheduleError, quoted
from lrplan.logs import text
from lrplan.logs.names import key_and_value, words
from lrplan.logs.table import MOST_NAMES, Table

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100


def read(file: TextIO, table: Table) -> None:
    separator, header = _find_header(file, table)
    pair = key_and_value(header) or ()
    # A chart downloaded from TensorBoard does not say what its values are.
    if [words(name) for name in header] == ["wall time", "step", "value"]:
        table.names.chose.setdefault("lr", header[2])
    # Of two columns with one name, the first is read.
    places = {name: place for place, name in reversed(list(enumerate(header)))}
    places = {name: places[name] for name in header if table.wants(name) or name in pair}
    for block in _whole_rows(file, separator, len(header), table):
        cells = _cells(block, separator, len(header), places)
        numbers = _numbers(cells, table, skip=pair[0] if pair else None)
        for name in numbers.columns:
            if table.wants(name):
                _add(table, name, numbers[name])
        if pair:
            keys = cells[pair[0]]
            for key in keys.drop_nulls().unique(maintain_order=True):
                if table.wants(key):
                    _add(table, key, numbers[pair[1]].set(keys.ne_missing(key), None))
        table.rows += len(cells)


def _split(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _find_header(file: TextIO, table: Table) -> tuple[str, list[str]]:
    """The line that names the most columns of interest before the numbers begin.

    Titles and blank rows may stand above it. Leaves the file at the row below.
    """
    best: tuple[tuple[int, int], str, list[str], int] | None = None
    for _ in range(HEADER_WITHIN):
        line = text.line(file)
        splits = {mark: _split(line, mark)[: MOST_NAMES + 1] for mark in SEPARATORS}
        if best and best[0][0] > 1 and any(map(_is_number, splits[best[1]])):
            break
        for mark, cells in splits.items():
            known = sum(map(table.names.wanted, cells)) + bool(key_and_value(cells))
            score = known, sum(bool(cell) and not _is_number(cell) for cell in cells)
            if score[1] and (best is None or score > best[0]):
                best = score, mark, cells, file.tell()
    if best is None:
        raise ScheduleError("it has no header. Add a first row that names the columns: step,lr.")
    file.seek(best[3])
    return best[1], best[2]


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?", cell) is not None


def _whole_rows(file: TextIO, separator: str, width: int, table: Table) -> Iterator[str]:
    """Blocks that do not end inside a quoted cell, less whatever a crash cut short."""
    held = ""
    for block in text.blocks(file):
        if held.count('"') % 2 == 0 and block.count("\n") > 4:
            yield held
            held = ""
        held += block
        if len(held) > 2 * text.LONGEST_LINE:
            raise ScheduleError('a quote (") is opened and never closed. Remove it.')
    whole, _, last = held.rstrip("\0").rpartition("\n")
    if last.strip():
        before = [_split(line, separator) for line in whole.rsplit("\n", 200)[-200:]]
        cells = _split(last, separator)
        if len(cells) < width or held.count('"') % 2:
            last = ""
            table.note_cut_off()
        elif _looks_cut(cells[-1], [row[-1] for row in before if row and _is_number(row[-1])][-3:]):
            last = last.rpartition(separator)[0]
            table.note_cut_off()
    yield f"{whole}\n{last}\n"


def _looks_cut(cell: str, above: list[str]) -> bool:
    """Whether the file's very last cell, with no line end after it, is the start of a number."""
    if not cell or not above:
        return False
    whole_exponent = re.search(r"[eE][-+]?\d*[1-9]\d*$|[eE][-+]00$", cell)
    if whole_exponent:
        return False
    return "e" in (cell + above[-1]).lower() or len(cell) < min(map(len, above))


def _cells(block: str, separator: str, width: int, places: dict[str, int]) -> pl.DataFrame:
    """The wanted columns of a block, as trimmed text."""
    if not places:
        return pl.DataFrame()
    # A made-up header fixes the width, however short the first row is.
    header = separator.join(map(str, range(width)))
    try:
        frame = pl.read_csv(
            f"{header}\n{block}".encode(),
            separator=separator,
            columns=[str(place) for place in places.values()],
            infer_schema=False,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError:
        raise ScheduleError(
            'it is not valid CSV: a quote (") stands inside a cell, or is never closed. Remove it.'
        ) from None
    trimmed = {
        name: frame[str(place)].str.strip_chars(' \t\xa0"') for name, place in places.items()
    }
    return pl.DataFrame(trimmed)


def _numbers(cells: pl.DataFrame, table: Table, skip: str | None) -> pl.DataFrame:
    """Cells as floats. Empty cells, "NA" and the like become null."""
    columns = [column for column in cells if column.name != skip]
    measured = [column for column in columns if not table.names.counts(column.name)]
    comma = any(column.str.contains(r"^[-+]?[\d.]*,[^.]+$").any() for column in measured)
    return pl.DataFrame([_floats(column, comma, table) for column in columns])


def _floats(column: pl.Series, decimal_comma: bool, table: Table) -> pl.Series:
    if decimal_comma:
        if column.str.contains(r"\.\d{3}(\D|$)").any() and not column.str.contains(r"^0\.").any():
            column = column.str.replace_all(r"\.(\d{3})", "${1}")
        column = column.str.replace(",", ".", literal=True)
    numbers = column.cast(pl.Float64, strict=False)
    if numbers.null_count() == column.null_count():
        return numbers
    # Thousands marks, a typeset minus, and what str() makes of a tensor or of a list of rates.
    plain = (
        column.str.normalize("NFKC")
        .str.replace_all("−", "-", literal=True)
        .str.replace_all(r"(\d)[,'’\s](\d{3})", "${1}${2}")
        .str.replace_all(r"(\d)[,'’\s](\d{3})", "${1}${2}")
        .str.replace(r"^(?:\[|tensor\(|np\.float\d+\()+([^,\])]+).*", "${1}")
    )
    numbers = plain.cast(pl.Float64, strict=False)
    unread = column.filter(numbers.is_null() & column.str.contains(r"\d") & (column != column.name))
    if len(unread):
        table.notes.append(
            f"Cells of {quoted(column.name)} that are not numbers, such as {quoted(unread[0])}, "
            "were left out."
        )
    return numbers


def _add(table: Table, name: str, numbers: pl.Series) -> None:
    table.add(name, numbers.is_not_null().arg_true().to_numpy(), numbers.drop_nulls().to_numpy())
