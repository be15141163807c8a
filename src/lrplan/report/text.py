"""Numbers and tables, for a terminal or a notebook. Users' text is never read as markup."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import rich.table
from rich.text import Text

from lrplan.core.calls import write_number
from lrplan.core.errors import printable


def number(value: float, digits: int = 4) -> str:
    """Rounded, and written as rates are: 3e-4, 0.05."""
    rounded = float(f"{value:.{digits}g}")
    return write_number(rounded) if 0 <= rounded < 1e7 else f"{rounded:.{digits}g}"


@dataclass(frozen=True)
class Table:
    """The first `left` columns are text, which folds to fit; the rest are numbers."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1

    def __rich__(self) -> rich.table.Table:
        grid = rich.table.Table(box=None, pad_edge=False, header_style="bold")
        for index, header in enumerate(self.headers):
            if index < self.left:
                grid.add_column(Text(printable(header)), overflow="fold")
            else:
                grid.add_column(Text(printable(header)), justify="right", no_wrap=True)
        for row in self.rows:
            grid.add_row(*(Text(printable(cell)) for cell in row))
        return grid

    def html(self) -> str:
        rows = [self._row("th", self.headers), *(self._row("td", row) for row in self.rows)]
        return f"<table>{''.join(rows)}</table>"

    def _row(self, tag: str, cells: Sequence[str]) -> str:
        parts = []
        for index, cell in enumerate(cells):
            side = "left" if index < self.left else "right"
            parts.append(f'<{tag} style="text-align: {side}">{escape(printable(cell))}</{tag}>')
        return f"<tr>{''.join(parts)}</tr>"
