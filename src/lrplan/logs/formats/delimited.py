"""CSV and TSV logs: a column for each metric, or a row for each as MLflow exports them."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import polars as pl

from lrplan.core.errors import quoted
from lrplan.logs import blocks, sheets
from lrplan.logs.columns import Columns
from lrplan.logs.names import Names, key_and_value, words

_MOST_GROUPS = 64


def read(path: Path, names: Names) -> Columns:
    def count_known(cells: list[str]) -> int:
        return sum(map(names.wanted, cells)) + bool(key_and_value(cells))

    with blocks.open_text(path) as file:
        header = sheets.find_header(file, count_known)
        # A chart downloaded from TensorBoard does not say what its values are.
        if [words(name) for name in header.names] == ["wall time", "step", "value"]:
            names = Names({"lr": header.names[2], **names.chose})
        columns = Columns(names)
        pair = key_and_value(header.names) or ()
        wanted = [
            name for name in dict.fromkeys(header.names) if columns.wants(name) or name in pair
        ]
        for block in sheets.whole_rows(file, header, columns.note_cut_off):
            cells = sheets.read_cells(block, header, wanted)
            _add_block(columns, cells, pair)
            columns.rows += len(cells)
    return columns


def _add_block(columns: Columns, cells: pl.DataFrame, pair: tuple[str, ...]) -> None:
    names = columns.names
    labels = [cell for cell in cells if cell.name not in pair and names.is_label(cell.name)]
    numeric = [
        cell for cell in cells if cell.name not in pair[:1] and not names.is_label(cell.name)
    ]
    decimal_comma = sheets.has_decimal_commas(numeric)
    for column in labels:
        _add_labels(columns, column)
    for column in numeric:
        numbers = sheets.as_floats(column, decimal_comma)
        _note_unread(columns, column, numbers)
        if columns.wants(column.name):
            _add_numbers(columns, column.name, numbers)
        if names.rank("lr", column.name) is not None and column.str.starts_with("[").any():
            _add_other_groups(columns, column)
        if column.name in pair:
            keys = cells[pair[0]]
            for key in keys.drop_nulls().unique(maintain_order=True):
                if columns.wants(key) and not names.is_label(key):
                    _add_numbers(columns, key, numbers.set(keys.ne_missing(key), None))


def _add_numbers(columns: Columns, name: str, numbers: pl.Series) -> None:
    columns.add(name, numbers.is_not_null().arg_true().to_numpy(), numbers.drop_nulls().to_numpy())


def _add_labels(columns: Columns, column: pl.Series) -> None:
    given = ((column != "") & (column != column.name)).fill_null(False)
    texts = column.filter(given)
    # Rows with one label share one string.
    labels = np.array(texts.unique().sort().to_list(), object)
    columns.add(
        column.name, given.arg_true().to_numpy(), labels[texts.rank("dense").to_numpy() - 1]
    )


def _add_other_groups(columns: Columns, column: pl.Series) -> None:
    """A cell such as "[0.1, 0.01]" has a rate for each group."""
    items = column.str.strip_chars("[]").str.split(",")
    for group in range(1, min(items.list.len().fill_null(0).to_numpy().max(), _MOST_GROUPS)):
        item = items.list.get(group, null_on_oob=True).str.strip_chars()
        _add_numbers(columns, f"{column.name}/{group}", sheets.as_floats(item, False))


def _note_unread(columns: Columns, column: pl.Series, numbers: pl.Series) -> None:
    if numbers.null_count() == column.null_count():
        return
    unread = column.filter(numbers.is_null() & column.str.contains(r"\d") & (column != column.name))
    if len(unread):
        columns.notes.append(
            f"Cells of {quoted(column.name)} that are not numbers, such as {quoted(unread[0])}, "
            "were left out."
        )
