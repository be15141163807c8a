"""The picture of a run: its planned and logged rates, above its losses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lrplan.analysis.losses import LossEvent
from lrplan.core.schedule import Schedule
from lrplan.logs.record import Log
from lrplan.report import figures

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_POINTS_DRAWN = 3000
_BLUE, _ORANGE, _GREEN, _RED = figures.COLOURS[:4]


def draw_run(
    title: str,
    log: Log,
    schedule: Schedule | None,
    entries: tuple[Any, Any, Any],
    first_bad_step: int | None = None,
    events: Sequence[LossEvent] = (),
) -> Figure:
    """`entries` are the steps, the logged rates and the planned ones."""
    steps, logged, planned = entries
    figure, panels = figures.panels(1 + bool(log.loss or log.val_loss), size=(8, 2.9))
    top, last = panels[0], int(steps[-1])
    some = slice(None, None, len(steps) // _POINTS_DRAWN + 1)
    # The whole curve is drawn if its steps are the log's, and otherwise its rate at each entry.
    if schedule and np.abs(schedule(steps[some]) - planned[some]).mean() <= 0.01 * planned.max():
        stop = max(last, min(schedule.total or 0, 4 * last), 1)
        figures.draw_rates(top, {"planned": schedule}, stop)
    elif schedule:
        top.plot(steps[some], planned[some], label="planned", linewidth=1.8)
    size = 4 if len(steps) < 100 else 2
    top.plot(steps[some], logged[some], "o", markersize=size, color=_ORANGE, label="logged")
    top.set_ylabel("learning rate")
    top.set_ylim(0, 1.06 * max(top.dataLim.ymax, 1e-300))
    top.set_title(figures.plain(title, 90), loc="left", fontsize="medium")
    for axes in panels if first_bad_step is not None else ():
        label = f"first bad {log.unit}" if axes is top else None
        axes.axvline(first_bad_step or 0, color=_RED, linestyle=":", label=label)
    if len(panels) > 1:
        _draw_losses(panels[1], log, events)
    for axes in panels:
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    panels[-1].set_xlabel(log.unit)
    return figure


def _draw_losses(axes: Axes, log: Log, events: Sequence[LossEvent]) -> None:
    for series, colour in ((log.loss, _BLUE), (log.val_loss, _GREEN)):
        if series:
            # The highest of each stretch, so that no spike is thinned away.
            starts = np.arange(0, len(series), len(series) // _POINTS_DRAWN + 1)
            highest = np.fmax.reduceat(series.values.clip(-1e30, 1e30), starts)
            label = figures.plain(series.name, 30)
            axes.plot(series.steps[starts], highest, color=colour, linewidth=1.2, label=label)
    axes.set_ylabel("loss")
    edge = axes.get_xaxis_transform()
    for kind, colour in {"spike": _ORANGE, "divergence": _RED, "bump": _GREEN}.items():
        if at := [event.step for event in events if event.kind == kind]:
            axes.plot(at, [0.97] * len(at), "v", color=colour, label=kind, transform=edge)
