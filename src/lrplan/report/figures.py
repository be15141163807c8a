"""Pictures, with Matplotlib. No window is opened, and Matplotlib's global state is left alone."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from lrplan.core.errors import ScheduleError, printable, quoted, shorten
from lrplan.core.extras import require
from lrplan.core.schedule import Schedule
from lrplan.files import write_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf", "jpg")
COLOURS = (
    "#2a78d6", "#e8710a", "#1a9c5b", "#d6336c", "#7c4dcc",
    "#8a5a2b", "#00a3b4", "#b8a000", "#555555", "#ef8fc0",
)  # fmt: skip


def check_target(path: str | os.PathLike[str]) -> str:
    """Refuse a picture that could not be saved, before any slow work. Returns its format."""
    require("matplotlib", extra="tools")
    path = Path(path)
    kind = path.suffix.lower().lstrip(".")
    if kind not in FORMATS:
        endings = ", ".join(f".{ending}" for ending in FORMATS)
        raise ScheduleError(f"a plot's name must end in one of {endings}, not {quoted(path.name)}.")
    if not path.parent.is_dir():
        raise ScheduleError(f"cannot save the plot: there is no folder {str(path.parent)!r}.")
    return kind


def plain(text: str, width: int = 72) -> str:
    """A user's text as a label: short, never read as maths, and not hidden by a leading "_"."""
    text = printable(shorten(text, width, "…"))
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def panels(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (8, 3.4), share_x: bool = True
) -> tuple[Figure, list[Axes]]:
    """A figure of panels in the house style, each `size` inches."""
    require("matplotlib", extra="tools")
    from matplotlib.figure import Figure

    figure = Figure(figsize=(size[0] * columns, size[1] * rows), dpi=110, layout="constrained")
    grid = list(figure.subplots(rows, columns, sharex=share_x, squeeze=False).flat)
    for axes in grid:
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure, grid


def draw_rates(axes: Axes, schedules: Mapping[str, Schedule], stop: int | None = None) -> None:
    """Each schedule's curve under its name, up to `stop` or the end of the longest."""
    stop = stop or max(schedule.curve.horizon() for schedule in schedules.values())
    for name, schedule in schedules.items():
        steps = schedule.curve.landmarks(stop + 1, 2000)
        axes.plot(steps, schedule(steps), label=plain(name), linewidth=1.8)
    axes.set_ylabel("learning rate")
    axes.set_ylim(bottom=0)


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=check_target(path))
    write_whole(path, picture.getvalue())
