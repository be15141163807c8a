"""Curves drawn in the terminal."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rich.console import Console, ConsoleOptions
from rich.text import Text

from lrplan.core.schedule import Schedule
from lrplan.report.text import number

_ROWS = 12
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
class RateChart:
    """Schedules up to step `stop`, for Rich to print."""

    schedules: Sequence[Schedule]
    stop: int

    def __rich_console__(self, screen: Console, options: ConsoleOptions) -> Iterator[Text]:
        return _lines(screen, self.schedules, self.stop)


def _lines(screen: Console, schedules: Sequence[Schedule], stop: int) -> Iterator[Text]:
    braille = _uses_braille(screen, len(schedules))
    columns = max(min(screen.width, 110) - 12, 20)
    across, down = (2, 4) if braille else (1, 1)
    width, height = columns * across - 1, _ROWS * down - 1
    samples = [
        [(step, schedule(step)) for step in schedule.curve.landmarks(stop + 1, 2 * width)]
        for schedule in schedules
    ]
    top = max(rate for points in samples for _, rate in points) or 1.0
    cells: dict[tuple[int, int], tuple[int, int]] = {}  # (row, column) -> (dots, curve)
    for index, points in enumerate(samples):
        path = [(round(width * step / stop), round(height * (1 - y / top))) for step, y in points]
        for (x0, y0), (x1, y1) in pairwise(path):
            length = max(abs(x1 - x0), abs(y1 - y0), 1)
            for i in range(length + 1):
                x, y = round(x0 + (x1 - x0) * i / length), round(y0 + (y1 - y0) * i / length)
                dots, _ = cells.get((y // down, x // across), (0, 0))
                cells[y // down, x // across] = (dots | _DOTS[y % down][x % across], index)

    wall, corner, floor = "|+-" if screen.options.ascii_only else "│└─"
    labels = {0: number(top, 3), _ROWS - 1: "0"}
    for row in range(_ROWS):
        line = Text(f"{labels.get(row, ''):>9} {wall}")
        for column in range(columns):
            dots, index = cells.get((row, column), (0, 0))
            mark = chr(0x2800 + dots) if braille else _MARKERS[index % len(_MARKERS)]
            line.append(*((mark, _COLOURS[index % len(_COLOURS)]) if dots else (" ",)))
        line.rstrip()
        yield line
    yield Text(f"{'':>9} {corner}{floor * columns}")
    yield Text(f"{'':>11}0{f'step {stop:,}':>{columns - 1}}")


def sparklines(screen: Console, curves: Sequence[Sequence[float]]) -> list[str]:
    """Each curve as one line of bars, all on one scale."""
    bars = "_.:-=+*#" if screen.options.ascii_only else "▁▂▃▄▅▆▇█"
    finite = [value for curve in curves for value in curve if math.isfinite(value)]
    low, high = min(finite, default=0.0), max(finite, default=0.0)

    def bar(value: float) -> str:
        return bars[round(7 * (value - low) / (high - low or 1))] if math.isfinite(value) else " "

    return ["".join(map(bar, curve)) for curve in curves]
