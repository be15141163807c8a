"""What a sweep does not show, in words."""

from __future__ import annotations

import numpy as np

from lrplan.forecast.sweep.surface import Array
from lrplan.forecast.sweep.target import BigRun, rounded
from lrplan.forecast.sweep.trials import SAME, Labels, Trials, varies


def edges(trials: Trials) -> list[str]:
    """A note for each side of the grid on which a cell's best run lies."""
    notes = []
    for name, logs in (("peak", trials.logs.peak), ("batch", trials.logs.batch)):
        cells = (rows for rows in trials.cells() if not trials.diverged[rows].all())
        grids = [rows for rows in cells if varies(logs[rows])]
        for side, outward, further in (("highest", logs, "higher"), ("lowest", -logs, "lower")):
            on_edge = [rows for rows in grids if _best_is_outermost(trials, rows, outward)]
            if not on_edge:
                continue
            run = on_edge[-1][0]
            place = BigRun(trials.params[run], trials.length[run], None).describe(trials.unit)
            if len(on_edge) > 1:
                place += f", and in {len(on_edge) - 1} more of {len(grids)} cells"
            notes.append(
                f"The best run lies on the grid's edge, with the {side} {name} tried, at "
                f"{place}. Try a {further} one."
            )
    return notes


def _best_is_outermost(trials: Trials, rows: Labels, outward: Array) -> bool:
    return bool(outward[trials.best_of(rows)] > outward[rows].max() - SAME)


def untested(trials: Trials, target: BigRun) -> list[str]:
    """Notes on what the target changes and the runs do not."""
    settings = {
        "model size": (trials.params, target.params),
        "length": (trials.length, target.length),
        "batch": (trials.batch, target.batch),
    }
    unvaried = [
        f"one {name} ({rounded(tried[0])})"
        for name, (tried, wanted) in settings.items()
        if not varies(np.log(tried)) and (wanted is None or varies(np.log([tried[0], wanted])))
    ]
    notes = []
    if unvaried:
        notes.append(
            f"The runs have {', '.join(unvaried)}. The effect of another comes from priors, "
            "which are for language models under AdamW, without muP."
        )
    if not trials.batch_known:
        notes.append(
            "The table gives no batch. This holds if all runs, and the new one, share one."
        )
    return notes
