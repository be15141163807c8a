"""Tables whose runs cannot all belong to one sweep."""

from __future__ import annotations

import numpy as np

from lrplan.core.errors import ScheduleError, quoted
from lrplan.forecast.sweep import headings
from lrplan.forecast.sweep.run_table import BLANK, RunTable
from lrplan.forecast.sweep.surface import Array
from lrplan.forecast.sweep.trials import DIVERGED, SAME, Labels, Mask, Trials, group

FEWEST_RIVALS = 8
MOST_VALUES = 40  # a column with more is a name or a result, not a setting
LEAST_EFFECT = 0.002  # on the log loss
LEAST_EXPLAINED = 0.5
LEAST_RATIO = 10  # of the variance that a column explains to what it leaves, as in an F-test


def refuse_two_recipes(table: RunTable) -> None:
    for heading in headings.candidates(table.header, "recipe"):
        # A schedule's text form holds its peak, so only its name is compared.
        kinds = sorted({cell.partition("(")[0] for cell in table.text(heading)} - set(BLANK))
        if len(kinds) > 1:
            raise ScheduleError(
                f"the runs differ in {quoted(heading)}, and each of {quoted(kinds)} has a best "
                "peak of its own. Keep one with `where=`."
            )


def refuse_lone_low_loss(table: RunTable, trials: Trials, usable: Mask) -> None:
    """Beside a mistyped loss, or a run on other data, every sound run would seem to diverge."""
    size, length, _, _ = trials.logs
    for rows in trials.cells():
        best = trials.best_of(rows)
        rivals = (size > size[best] - SAME) & (length > length[best] - SAME)
        rivals &= np.isfinite(trials.loss)
        rivals[best] = False
        alike = rivals & (trials.cell == trials.cell[best])
        nearest = trials.loss[alike if alike.sum() >= FEWEST_RIVALS else rivals]
        if len(nearest) >= FEWEST_RIVALS and np.log(nearest.min() / trials.loss[best]) > DIVERGED:
            raise ScheduleError(
                f"run {table.rows[usable][best] + 1} has a loss of {trials.loss[best]:g}, and no "
                f"run like it is under {nearest.min():g}. Correct that row, or remove it."
            )


def refuse_hidden_setting(table: RunTable, trials: Trials, usable: Mask) -> None:
    """Runs of one size, length, batch and peak should differ by chance, not by another column."""
    settings = np.column_stack([group(logs) for logs in trials.logs])[~trials.diverged]
    _, repeat, copies = np.unique(settings, axis=0, return_inverse=True, return_counts=True)
    repeated = copies[repeat.ravel()] > 1
    runs = np.flatnonzero(~trials.diverged)[repeated]
    if not len(runs):
        return
    _, repeat = np.unique(repeat.ravel()[repeated], return_inverse=True)
    loss, peak = np.log(trials.loss[runs]), trials.logs.peak[runs]
    for heading in table.header:
        cells = np.array(table.text(heading))[usable][runs]
        values, value = np.unique(cells, return_inverse=True)
        is_setting = 1 < len(values) <= MOST_VALUES and not headings.is_seed(heading)
        if not is_setting or headings.rank(heading, "loss") is not None:
            continue
        # A value may move the whole bowl up or down, or move its bottom sideways.
        has_value = np.eye(len(values))[value]
        effects = np.hstack([has_value, has_value * (peak - peak.mean())[:, None]])
        if _explains(effects, loss, repeat):
            raise ScheduleError(
                f"runs that are otherwise alike differ in {quoted(heading)}, and their losses "
                f"differ with it. Keep one of {quoted(values.tolist())} with `where=`."
            )


def _explains(effects: Array, loss: Array, repeat: Labels) -> bool:
    """Whether `effects` account for how the repeats of each setting differ in their loss."""
    columns = np.column_stack([loss, effects])
    sums = np.zeros((repeat.max() + 1, columns.shape[1]))
    np.add.at(sums, repeat, columns)
    columns -= (sums / np.bincount(repeat)[:, None])[repeat]
    loss, effects = columns[:, 0], columns[:, 1:]
    if np.abs(effects).max() < 1e-9:  # the repeats share their value
        return False
    weights, _, used, _ = np.linalg.lstsq(effects, loss, rcond=1e-8)
    explained, total = np.sum((effects @ weights) ** 2), np.sum(loss**2)
    spare = len(loss) - len(sums) - used
    if spare < 3 or explained < max(LEAST_EXPLAINED * total, len(loss) * LEAST_EFFECT**2):
        return False
    return bool(explained / used > LEAST_RATIO * (total - explained) / spare)
