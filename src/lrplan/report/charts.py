"""Curves drawn in the terminal."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import pairwise

from rich.console import Console, ConsoleOptions
from rich.text import Text

from lrplan.core.errors import printable, shorten
from lrplan.core.schedule import Schedule
from lrplan.report.text import number

Point = tuple[int, int]

_ROWS = 12
_BLANK_BRAILLE = 0x2800
_COLOURS = ("blue", "yellow", "green", "magenta", "cyan", "red")
_MARKERS = "*o+x#@%&="
_DOTS = ((1, 8), (2, 16), (4, 32), (64, 128))  # a Braille cell's bits, by row and column


def _uses_braille(screen: Console, count: int) -> bool:
    """Braille is finer, but tells curves apart only by colour."""
    coloured = screen.color_system is not None and not screen.no_color
    return not screen.options.ascii_only and (count == 1 or (coloured and count <= len(_COLOURS)))


def key(screen: Console, index: int, count: int) -> Text:
    """What curve `index` looks like in the chart."""
    mark = "⠒⠒" if _uses_braille(screen, count) else _MARKERS[index % len(_MARKERS)] * 2
    return Text(mark, _COLOURS[index % len(_COLOURS)])


@dataclass(frozen=True)
class ChartKey:
    """A heading for curve `index` of `count`, with what that curve looks like in the chart."""

    index: int
    count: int
    name: str

    def __str__(self) -> str:
        name = printable(shorten(self.name))
        return name if self.count == 1 else f"{letter(self.index)}: {name}"

    def __rich_console__(self, screen: Console, options: ConsoleOptions) -> Iterator[Text]:
        name = Text(printable(shorten(self.name)), "bold")
        if self.count == 1:
            yield name
        else:
            yield Text.assemble(
                letter(self.index), " ", key(screen, self.index, self.count), " ", name
            )

    def html(self) -> str:
        return f"<p><b>{escape(str(self))}</b></p>"


def letter(index: int) -> str:
    return chr(ord("A") + index) if index < 26 else str(index + 1)


@dataclass(frozen=True)
class RateChart:
    """Schedules up to step `stop`, for Rich to print."""

    schedules: Sequence[Schedule]
    stop: int
    end_label: str = ""

    def __rich_console__(self, screen: Console, options: ConsoleOptions) -> Iterator[Text]:
        braille = _uses_braille(screen, len(self.schedules))
        columns = max(min(screen.width, 110) - 12, 20)
        top, cells = self._cells(columns, braille)
        wall, corner, floor = "|+-" if options.ascii_only else "│└─"
        labels = {0: number(top, 3), _ROWS - 1: "0"}
        for row in range(_ROWS):
            line = Text(f"{labels.get(row, ''):>9} {wall}")
            for column in range(columns):
                if (row, column) not in cells:
                    line.append(" ")
                    continue
                dots, index = cells[row, column]
                mark = chr(_BLANK_BRAILLE + dots) if braille else _MARKERS[index % len(_MARKERS)]
                line.append(mark, _COLOURS[index % len(_COLOURS)])
            line.rstrip()
            yield line
        end_label = self.end_label or f"step {self.stop:,}"
        yield Text(f"{'':>9} {corner}{floor * columns}")
        yield Text(f"{'':>11}0{end_label:>{columns - 1}}")

    def _cells(self, columns: int, braille: bool) -> tuple[float, dict[Point, tuple[int, int]]]:
        """The rate at the top, and by row and column the dots in a cell and its curve's index."""
        across, down = (2, 4) if braille else (1, 1)
        width, height = columns * across - 1, _ROWS * down - 1
        samples = [
            {step: schedule(step) for step in schedule.curve.landmarks(self.stop + 1, 2 * width)}
            for schedule in self.schedules
        ]
        top = max(max(rates.values()) for rates in samples) or 1.0
        cells: dict[Point, tuple[int, int]] = {}
        for index, rates in enumerate(samples):
            corners = [
                (round(width * step / self.stop), round(height * (1 - rate / top)))
                for step, rate in rates.items()
            ]
            for x, y in _joined(corners):
                cell = (y // down, x // across)
                dots, _ = cells.get(cell, (0, 0))
                cells[cell] = (dots | _DOTS[y % down][x % across], index)
        return top, cells


def _joined(corners: Sequence[Point]) -> Iterator[Point]:
    """The points on straight lines from each corner to the next."""
    for (x0, y0), (x1, y1) in pairwise(corners):
        length = max(abs(x1 - x0), abs(y1 - y0), 1)
        for i in range(length + 1):
            yield round(x0 + (x1 - x0) * i / length), round(y0 + (y1 - y0) * i / length)


def sparklines(screen: Console, curves: Sequence[Sequence[float]]) -> list[str]:
    """Each curve as one line of bars, all on one scale."""
    bars = "_.:-=+*#" if screen.options.ascii_only else "▁▂▃▄▅▆▇█"
    finite = [value for curve in curves for value in curve if math.isfinite(value)]
    low, high = min(finite, default=0.0), max(finite, default=0.0)

    def bar(value: float) -> str:
        return bars[round(7 * (value - low) / (high - low or 1))] if math.isfinite(value) else " "

    return ["".join(map(bar, curve)) for curve in curves]
