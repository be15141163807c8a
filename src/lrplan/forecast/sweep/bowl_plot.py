"""The picture of a sweep: each cell's bowl, and the lines out to the target."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lrplan.forecast.sweep.surface import Array, Point
from lrplan.forecast.sweep.target import rounded
from lrplan.forecast.sweep.trials import SAME, Labels, Trials, group, varies
from lrplan.forecast.sweep.uncertainty import Estimate
from lrplan.report import figures
from lrplan.report.text import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Marked(NamedTuple):
    """Advice, as it is drawn."""

    at: Point
    peaks: tuple[float, float]
    batches: tuple[float, float] | None


def draw(
    trials: Trials, estimate: Estimate, advice: Marked | None = None, planned: Point | None = None
) -> Figure:
    shows_batch = varies(trials.logs.batch) or bool(advice and advice.batches)
    figure, (bowls, *lines) = figures.panels(1, 2 + shows_batch, size=(4.4, 4.2), share_x=False)
    sizes = group(trials.logs.size)
    cells = [rows for rows in trials.cells() if not trials.diverged[rows].all()]
    colours = [figures.COLOURS[sizes[rows[0]] % len(figures.COLOURS)] for rows in cells]
    best = np.array([trials.best_of(rows) for rows in cells])

    _draw_bowls(bowls, trials, estimate, cells, colours)
    _draw_line(lines[0], "peak", trials, estimate, best, colours, advice, planned)
    if shows_batch:
        _draw_line(lines[1], "batch", trials, estimate, best, colours, advice, planned)
    # One legend, outside the panels, where its marks cannot be taken for runs.
    handles, labels = lines[0].get_legend_handles_labels()
    if sizes.max() < len(figures.COLOURS):
        for colour, run in dict(zip(colours, best, strict=True)).items():
            handles += bowls.plot([], [], "o", color=colour)
            labels.append(f"{rounded(trials.params[run])} parameters")
    figure.legend(handles, labels, loc="outside right upper", frameon=False)
    return figure


def _draw_bowls(
    axes: Axes, trials: Trials, estimate: Estimate, cells: list[Labels], colours: list[str]
) -> None:
    """Each cell at its best batch. Runs that diverged are crosses along the top."""
    runs = estimate.centred(trials.logs)
    lowest = []
    for rows, colour in zip(cells, colours, strict=True):
        best = trials.best_of(rows)
        rows = rows[np.abs(runs.batch[rows] - runs.batch[best]) < SAME]
        sound, lost = rows[~trials.diverged[rows]], rows[trials.diverged[rows]]
        peaks = np.linspace(runs.peak[sound].min() - 0.3, runs.peak[sound].max() + 0.3)
        along = Point(runs.size[best], runs.length[best], runs.batch[best], peaks)
        fitted = np.exp(estimate.log_loss(estimate.surface_in(trials.cell[best]), along))
        axes.plot(np.exp(peaks + estimate.origin.peak), fitted, color=colour, linewidth=1)
        axes.plot(trials.peak[sound], trials.loss[sound], "o", color=colour, markersize=3)
        top = axes.get_xaxis_transform()
        axes.plot(trials.peak[lost], np.full(len(lost), 0.98), "x", color=colour, transform=top)
        lowest.append(trials.loss[best])
    headroom = 1 + min(10 * np.exp(estimate.surface.steepness), 0.3)
    axes.set(xscale="log", xlabel="peak", ylabel="loss", title="Each size and length")
    axes.set_ylim(min(lowest) * 0.985, max(lowest) * headroom)
    _label_ticks(axes.xaxis, number)


def _draw_line(
    axes: Axes,
    name: str,
    trials: Trials,
    estimate: Estimate,
    best: Labels,
    colours: list[str],
    advice: Marked | None,
    planned: Point | None,
) -> None:
    """The best peak against the size, or the best batch against the length."""
    across = "size" if name == "peak" else "length"
    runs, origin = estimate.centred(trials.logs), estimate.origin

    def place(points: Point) -> tuple[Array, Array]:
        x, y = (np.exp(getattr(points, axis) + getattr(origin, axis)) for axis in (across, name))
        return x, y

    axes.set(xscale="log", yscale="log", title=f"Their best {name}")
    x, y = place(runs)
    axes.update_datalim([(x.min() / 1.1, y[best[0]]), (x.max() * 1.1, y[best[0]])])  # for one size
    axes.scatter(x[best], y[best], c=colours, s=22, zorder=3)
    path = _fitted_path(name, runs, estimate, advice)
    axes.plot(*place(path), "--", color="grey", linewidth=1.2, label="fit")
    if planned:
        axes.plot(*place(planned), "s", color="black", fillstyle="none", label="to run next")
    if advice:
        at = place(advice.at)
        ends = advice.peaks if name == "peak" else advice.batches
        axes.plot([at[0]] * 2, ends or [at[1]] * 2, color="black", linewidth=1.5)
        axes.plot(*at, "*", color="black", markersize=13, label="advice")
    axes.set_xlabel("parameters" if name == "peak" else trials.unit)
    axes.set_ylabel("peak" if name == "peak" else f"batch, in {trials.unit}")
    _label_ticks(axes.xaxis, rounded)
    _label_ticks(axes.yaxis, number if name == "peak" else rounded)


def _fitted_path(name: str, runs: Point, estimate: Estimate, advice: Marked | None) -> Point:
    """The best settings from the smallest cell to the target, or else to the largest cell."""
    start = Point(runs.size.min(), runs.length.min(), runs.batch.mean(), None)
    end = advice.at if advice else Point(runs.size.max(), runs.length.max(), start.batch, None)
    size, length, batch = np.linspace(start[:3], end[:3]).T
    batch_is_free = advice is not None and advice.batches is not None
    if name == "batch" or batch_is_free or varies(runs.batch):
        batch = estimate.surface.best_batch(size, length)
        if name == "peak" and advice and not batch_is_free:  # bend it to the batch that was given
            batch += np.linspace(0, end.batch - batch[-1])
    return Point(size, length, batch, estimate.surface.best_peak(size, length, batch))


def _label_ticks(axis: Any, write: Any) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 3) if high / low < 1000 else (1,)))
    axis.set_major_formatter(lambda value, _: write(value))
    axis.set_minor_formatter(NullFormatter())
