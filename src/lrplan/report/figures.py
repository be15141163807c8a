"""Pictures, with Matplotlib. No window is opened, and Matplotlib's global state is left alone."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lrplan.core.durations import BindOptions
from lrplan.core.errors import ScheduleError, printable, quoted, shorten
from lrplan.core.extras import require
from lrplan.core.preview import Preview, preview, write_time
from lrplan.core.schedule import Part, Schedule, as_schedule
from lrplan.files import write_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from typing_extensions import Unpack

FORMATS = ("png", "svg", "pdf", "jpg")
_PICTURE = rb"""
    \x89PNG | \xff\xd8\xff
  | %PDF-1\.\d\n%\xac\xdc\x20\xab\xba  # Matplotlib's own mark: any other PDF may be a paper
  | (\s*<[?!][^>]*>)* \s*<svg
"""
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
    if path.exists() and not _is_picture(path):
        raise ScheduleError(
            f"{str(path)!r} exists and is not a picture, so it is left alone. Choose another name."
        )
    return kind


def _is_picture(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(2048)
    return not head or re.match(_PICTURE, head, re.VERBOSE) is not None


def plain(text: str, width: int = 72) -> str:
    """A user's text as a label: short, never read as maths, and not hidden by a leading "_"."""
    text = printable(shorten(text, width, "…"))
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def panels(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (8, 3.4), share_x: bool = True
) -> tuple[Figure, list[Axes]]:
    """A figure of panels in the house style, each `size` inches."""
    require("matplotlib", extra="tools")
    from lrplan.report.notebook import NotebookFigure

    inches = (size[0] * columns, size[1] * rows)
    figure = NotebookFigure(figsize=inches, dpi=110, layout="constrained")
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


def plot(*schedules: Part, **facts: Unpack[BindOptions]) -> Figure:
    """Overlay schedules in a Matplotlib figure. `facts`, such as `steps=`, go to `bind`.

    If one has no length yet, the axis is the share of the run, or time for a total such as "2h".

    >>> figure = plot(lp.cosine(3e-4, warmup="1%"), "wsd(3e-4, warmup=1%)")
    >>> figure.axes[0].get_xlabel()
    'share of the run'
    """
    if not schedules:
        raise ScheduleError("plot needs at least one schedule.")
    given = [as_schedule(schedule) for schedule in schedules]
    bound = [schedule.bind(**facts) for schedule in given]
    return overlay(preview(bound), [str(schedule) for schedule in given])


def overlay(shown: Preview, names: Sequence[str]) -> Figure:
    figure, (axes,) = panels(size=(8, 3.2 + 0.2 * len(names)))
    for name, schedule in zip(names, shown.schedules, strict=True):
        steps = schedule.curve.landmarks(shown.stop + 1, 2000)
        places = [shown.position(step) for step in steps]
        axes.plot(places, schedule(steps), label=plain(name, 90), linewidth=1.8)
    if shown.axis == "share of the run":
        axes.xaxis.set_major_formatter("{x:.0%}")
    elif shown.axis == "time":
        end = shown.position(shown.stop)
        ticks = [end * quarter / 4 for quarter in range(5)]
        axes.set_xticks(ticks, [write_time(tick) for tick in ticks])
    axes.set_xlabel(f"{shown.axis} ({shown.caveat})" if shown.caveat else shown.axis)
    axes.set_ylabel("learning rate")
    axes.set_ylim(bottom=0)
    figure.legend(loc="outside lower center", frameon=False)
    return figure


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=check_target(path))
    write_whole(path, picture.getvalue())
