"""What every result can do: be printed, shown in a notebook, plotted and turned into data."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from rich.console import Console, RenderableType
from rich.text import Text

from lrplan.core.errors import printable, shorten
from lrplan.core.schedule import Schedule
from lrplan.report.charts import ChartKey
from lrplan.report.text import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Block = str | Table | RenderableType
"""A line of prose ("" is a gap), a table, or a chart that only a terminal shows."""


class Reportable:
    """A result defines the first four methods. As a dataclass, it needs `repr=False`."""

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data: what `--json` prints."""
        raise NotImplementedError

    def plot(self) -> Figure:
        """A Matplotlib figure: what `--plot` saves."""
        raise NotImplementedError

    def headline(self) -> str:
        """The result in one line."""
        raise NotImplementedError

    def blocks(self) -> Sequence[Block]:
        """The result in full, as its command prints it."""
        raise NotImplementedError

    def print(self, screen: Console) -> None:
        for block in self.blocks():
            if isinstance(block, str):  # prose is wrapped at a terminal, and left whole in a pipe
                screen.print(Text(printable(block)), soft_wrap=not screen.is_terminal)
            else:
                screen.print(block)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {printable(shorten(self.headline()))}>"

    def __str__(self) -> str:
        page = io.StringIO()
        self.print(Console(file=page, width=100, force_jupyter=False, force_terminal=False))
        return page.getvalue().rstrip()

    def _repr_html_(self) -> str:
        parts = []
        for block in self.blocks():
            if isinstance(block, Table | ChartKey):
                parts.append(block.html())
            elif isinstance(block, str | Text) and block:
                parts.append(f"<p>{escape(printable(str(block)))}</p>")
        return "".join(parts)


def plain_data(value: Any) -> Any:
    """Strict JSON data: NaN and infinity become None, records dicts, and schedules text."""
    if isinstance(value, Schedule):
        return str(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
