"""From a table of runs to trials: each run's settings, and what became of it."""

from __future__ import annotations

import re

import numpy as np

from lrplan.core.errors import ScheduleError
from lrplan.forecast.sweep import mixtures
from lrplan.forecast.sweep.lengths import length_and_batch, stopped_early
from lrplan.forecast.sweep.run_table import BLANK, STOPPED, UNDER_WAY, RunTable
from lrplan.forecast.sweep.surface import Array
from lrplan.forecast.sweep.trials import SAME, Mask, Trials

_BLEW_UP = r"[-+]?(nan|inf|infinity)|div(erged|ergent|ergence)?"


def read_trials(table: RunTable, seq_len: int | None) -> tuple[Trials, list[str]]:
    """The trials, and notes on the rows that were not taken as they stand."""
    mixtures.refuse_two_recipes(table)
    peak, params = table.setting("peak"), table.setting("params")
    if peak is None:
        raise table.missing("each run's peak learning rate", "peak")
    if params is None:
        raise table.missing("the models' numbers of parameters", "params")
    per_sample = np.full(len(peak), float(seq_len)) if seq_len else table.setting("seq_len")
    length, batch, unit = length_and_batch(table, per_sample)
    settings = np.array([params, length, np.ones_like(peak) if batch is None else batch, peak])

    loss, under_way = _outcomes(table)
    usable = np.isfinite(settings).all(axis=0) & ~under_way
    presumed = usable & np.isnan(loss) & _above_every_finished_run(settings, loss)
    loss[presumed] = np.inf
    usable &= ~np.isnan(loss)
    if not np.isfinite(loss[usable]).any():
        cause = "diverged. Try peaks ten times lower" if usable.any() else "lacks a final loss"
        raise ScheduleError(f"every run of the sweep {cause}.")

    params, length, batches, peak = settings[:, usable]
    trials = Trials(
        params,
        length,
        batches,
        peak,
        loss[usable],
        unit=unit,
        batch_known=batch is not None,
        seq_len=None if per_sample is None else _shared_value(per_sample[usable]),
    )
    mixtures.refuse_lone_low_loss(table, trials, usable)
    mixtures.refuse_hidden_setting(table, trials, usable)
    return trials, _notes(presumed, usable)


def _shared_value(counts: Array) -> int | None:
    return int(counts[0]) if counts[0] >= 1 and (counts == counts[0]).all() else None


def _notes(presumed: Mask, usable: Mask) -> list[str]:
    notes = []
    if presumed.any():
        notes.append(
            f"Counted as diverged, as they have no final loss and a higher peak than any like "
            f"them that has: {presumed.sum()} of the runs."
        )
    if not usable.all():
        notes.append(f"Left out, as unfinished or incomplete: {(~usable).sum()} of the runs.")
    return notes


def _outcomes(table: RunTable) -> tuple[Array, Mask]:
    """Each run's loss (infinite if it diverged, NaN if it has none), and whether it still runs."""
    heading = table.heading("loss")
    if heading is None:
        raise table.missing("each run's final loss", "loss")
    loss, cells = table.numbers(heading), table.text(heading)
    states = table.words("state")
    flagged = np.isin(table.words("diverged"), ("true", "yes", "1", "1.0"))
    unfinished = table.cut_short() | stopped_early(table)
    for index, cell in enumerate(cells):
        if flagged[index] or re.fullmatch(_BLEW_UP, cell) or states[index] == "diverged":
            loss[index] = np.inf
        elif unfinished[index] or cell in (*BLANK, *STOPPED, *UNDER_WAY):
            loss[index] = np.nan
        elif not loss[index] > 0:
            raise table.refuse(heading, index, 'a loss above 0, "nan" or "diverged"')
    return loss, np.isin(states, UNDER_WAY) | np.isin(cells, UNDER_WAY)


def _above_every_finished_run(settings: Array, loss: Array) -> Mask:
    """Many tools save a loss of NaN as a blank. Whatever it means, such a peak is not proven."""
    logs = np.log(settings)
    finished = logs[:, np.isfinite(loss)]
    above = np.zeros(len(loss), dtype=bool)
    for run in np.flatnonzero(np.isnan(loss)):
        alike = (np.abs(finished[:3] - logs[:3, [run]]) < SAME).all(axis=0)
        above[run] = alike.any() and logs[3, run] > finished[3, alike].max() + SAME
    return above
