"""CSV and TSV, as loggers write them and as spreadsheets save them."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import polars as pl

from lrplan.core.errors import ScheduleError
from lrplan.logs import blocks
from lrplan.logs.columns import MOST_NAMES, Floats

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100
LARGEST_SHEET = 2**28


class Header(NamedTuple):
    separator: str
    names: list[str]


class Sheet:
    """A whole table of text. Blank rows and repeats of the header are left out."""

    def __init__(self, header: list[str], frame: pl.DataFrame) -> None:
        self.header, self._frame = header, frame
        self._decimal_comma = has_decimal_commas(frame.get_columns())

    def cells(self, name: str) -> list[str]:
        return self._frame[name].fill_null("").to_list()

    def numbers(self, name: str) -> Floats:
        """NaN where a cell is not a number."""
        return as_floats(self._frame[name], self._decimal_comma).to_numpy().copy()


def read_sheet(path: str | os.PathLike[str], known: Callable[[str], bool]) -> Sheet:
    """Read a small table. Its header is the line with the most `known` names."""
    path = Path(path)
    if path.exists() and (not path.is_file() or path.stat().st_size > LARGEST_SHEET):
        raise ScheduleError(f"it is not a file of up to {LARGEST_SHEET >> 20} MB.")
    with blocks.open_text(path) as file:
        header = find_header(file, lambda cells: sum(map(known, cells)))
        names = [*dict.fromkeys(filter(None, header.names))]
        frame = read_cells(file.read() + "\n", header, names)
    says_nothing = [pl.nth(n).fill_null("").is_in(["", name]) for n, name in enumerate(names)]
    return Sheet(names, frame.filter(~pl.all_horizontal(says_nothing)))


def _split(line: str, separator: str) -> list[str]:
    try:
        cells = next(
            csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True), []
        )
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def find_header(file: TextIO, count_known: Callable[[list[str]], int]) -> Header:
    """The line that names the most columns of interest before the numbers begin.

    Titles and blank rows may stand above it. Leaves the file at the row below.
    """
    lines = []
    for _ in range(HEADER_WITHIN + 1):
        lines.append((blocks.line(file), file.tell()))
        if sum(len(line) for line, _ in lines) > blocks.LONGEST_LINE:
            break
    # Spaces separate columns only where a row of numbers has nothing else between them.
    is_aligned = any(
        re.fullmatch(r" *([-+.\deE]+ +)+[-+.\deE]+\s*", line[:2000]) for line, _ in lines
    )
    separators = SEPARATORS + " " * is_aligned
    best: tuple[tuple[int, int], Header, int] | None = None
    for line, end in lines[:HEADER_WITHIN]:
        splits = {mark: _split(line, mark)[: MOST_NAMES + 1] for mark in separators}
        if best and best[0][0] > 1 and any(map(_is_number, splits[best[1].separator])):
            break
        for mark, cells in splits.items():
            score = count_known(cells), sum(bool(cell) and not _is_number(cell) for cell in cells)
            if score[1] and (best is None or score > best[0]):
                best = score, Header(mark, cells), end
    if best is None:
        raise ScheduleError("it has no header. Add a first row that names the columns.")
    file.seek(best[2])
    return best[1]


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?", cell) is not None


def whole_rows(file: TextIO, header: Header, note_cut_off: Callable[[], None]) -> Iterator[str]:
    """Blocks that do not end inside a quoted cell, less whatever a crash cut short."""
    held, separator = "", header.separator
    for block in blocks.blocks(file):
        if held.count('"') % 2 == 0 and block.count("\n") > 4:
            yield held
            held = ""
        held += block
        if len(held) > 2 * blocks.LONGEST_LINE:
            raise ScheduleError('a quote (") is opened and never closed. Remove it.')
    whole, _, last = held.rstrip("\0").rpartition("\n")
    if last.strip():
        before = [_split(line, separator) for line in whole.rsplit("\n", 200)[-200:]]
        above = [row[-1] for row in before if row and _is_number(row[-1])]
        cells = _split(last, separator)
        if len(cells) < len(header.names) or held.count('"') % 2:
            last = ""
            note_cut_off()
        elif blocks.looks_cut(cells[-1], above[-3:]):
            last = last.rpartition(separator)[0]
            note_cut_off()
    yield f"{whole}\n{last}\n"


def read_cells(block: str, header: Header, wanted: Collection[str]) -> pl.DataFrame:
    """The wanted columns of a block, as trimmed text."""
    if not wanted:
        return pl.DataFrame()
    separator = header.separator
    if separator == " ":
        block = re.sub(r"(?m)^ +| +(?= )", "", block)
    # Of two columns with one name, the first is read.
    places = {name: header.names.index(name) for name in wanted}
    # A made-up header fixes the width, however short the first row is.
    numbered = separator.join(map(str, range(len(header.names))))
    try:
        frame = pl.read_csv(
            f"{numbered}\n{block}".encode(),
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


def has_decimal_commas(columns: list[pl.Series]) -> bool:
    """Whether any cell has a comma that cannot be a thousands mark."""
    comma = r"^[-+]?[\d.]*,\d+([eE][-+]?\d+)?$"
    thousands = r"^[-+]?[1-9]\d{0,2}(,\d{3})+$"
    with_commas = (column.filter(column.str.contains(",", literal=True)) for column in columns)
    return any((c.str.contains(comma) & ~c.str.contains(thousands)).any() for c in with_commas)


def as_floats(column: pl.Series, decimal_comma: bool) -> pl.Series:
    """Cells as floats. Empty cells, "NA" and the like become null."""
    if decimal_comma:
        with_points = column.filter(column.str.contains(".", literal=True))
        if with_points.str.contains(r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$").all():
            column = column.str.replace_all(".", "", literal=True)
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
    return plain.cast(pl.Float64, strict=False)
