"""From a table of runs to trials: lengths and batches in one unit, and what became of each run."""

from __future__ import annotations

import re

import numpy as np

from lrplan.core.errors import ScheduleError, quoted
from lrplan.forecast.sweep import headings
from lrplan.forecast.sweep.run_table import BLANK, RunTable
from lrplan.forecast.sweep.surface import Array
from lrplan.forecast.sweep.trials import SAME, Mask, Trials, Unit

MOST_SEQUENCES = 2**16  # a larger batch can only be in tokens
_BLEW_UP = r"[-+]?(nan|inf|infinity)|div(erged|ergent|ergence)?"
_UNDER_WAY = ("running", "pending", "queued", "scheduled")
_CUT_SHORT = ("crashed", "failed", "killed", "preempted", "cancelled", "canceled", "pruned")


def read_trials(table: RunTable, seq_len: int | None) -> tuple[Trials, list[str]]:
    """The trials, and notes on the rows that were not taken as they stand."""
    _refuse_mixed_recipes(table)
    peak, params = table.setting("peak"), table.setting("params")
    if peak is None:
        raise table.missing("each run's peak learning rate", "peak")
    if params is None:
        raise table.missing("the models' numbers of parameters", "params")
    per_sample = np.full(len(peak), float(seq_len)) if seq_len else table.setting("seq_len")
    length, batch, unit = _length_and_batch(table, per_sample)
    settings = np.array([params, length, np.ones_like(peak) if batch is None else batch, peak])

    for index in np.flatnonzero(settings[2] > settings[1]):
        raise ScheduleError(
            f"the batch of run {table.rows[index] + 1} is larger than its whole length. "
            'If a column counts in millions or billions, name it as a product: "tokens*1B".'
        )

    loss, under_way = _outcomes(table)
    usable = np.isfinite(settings).all(axis=0) & ~under_way
    presumed = usable & np.isnan(loss) & _above_every_finished_run(settings, loss)
    loss[presumed] = np.inf
    usable &= ~np.isnan(loss)
    if not np.isfinite(loss[usable]).any():
        cause = "diverged. Try peaks ten times lower" if usable.any() else "lacks a final loss"
        raise ScheduleError(f"every run of the sweep {cause}.")

    notes = []
    if presumed.any():
        notes.append(
            f"Counted as diverged, as they have no final loss and a higher peak than any like "
            f"them that has: {presumed.sum()} of the runs."
        )
    if not usable.all():
        notes.append(f"Left out, as unfinished or incomplete: {(~usable).sum()} of the runs.")
    lengths_of_sample = set() if per_sample is None else set(per_sample[usable])
    one_seq_len = lengths_of_sample.pop() if len(lengths_of_sample) == 1 else np.nan
    params, length, batches, peak = settings[:, usable]
    trials = Trials(
        params,
        length,
        batches,
        peak,
        loss[usable],
        unit=unit,
        batch_known=batch is not None,
        seq_len=int(one_seq_len) if one_seq_len >= 1 else None,
    )
    return trials, notes


def _length_and_batch(table: RunTable, seq_len: Array | None) -> tuple[Array, Array | None, Unit]:
    """In tokens where the table allows it. The batch is None if the table says nothing of it."""
    tokens, samples, steps = map(table.setting, ("tokens", "samples", "steps"))
    has_batch = "batch_size" in table.named or headings.candidates(table.header, "batch_size")
    if steps is not None and "samples" not in table.named and has_batch:
        samples = None  # it may be the size of the data set, and is not needed
    if tokens is None and samples is not None and seq_len is not None:
        tokens = samples * seq_len

    batch = table.setting("batch_tokens")
    if batch is None and tokens is not None and steps is not None:
        batch = None if "batch_size" in table.named else tokens / steps
    in_tokens = batch is not None
    if batch is None and (batch := _batch_size(table)) is not None:
        in_tokens = bool(np.nanmax(batch) > MOST_SEQUENCES)
        if seq_len is not None and not in_tokens:
            batch, in_tokens = batch * seq_len, True

    if batch is None and samples is not None and steps is not None:
        return samples, samples / steps, "samples"
    if batch is not None:
        length = tokens if in_tokens else samples
        if length is None and steps is not None:
            length = steps * batch
        if length is not None:
            return length, batch, "tokens" if in_tokens else "samples"
        if tokens is not None or samples is not None:
            raise ScheduleError(
                "the table counts one of the length and the batch in tokens, and the other in "
                "samples. Give `seq_len=`, the tokens in a sample (1 if both are in tokens)."
            )
    lengths: dict[Unit, Array | None] = {"tokens": tokens, "samples": samples, "steps": steps}
    for unit, length in lengths.items():
        if length is not None:
            return length, None, unit
    raise table.missing("the runs' lengths, in tokens, samples or steps", "tokens")


def _batch_size(table: RunTable) -> Array | None:
    """The samples in one update, where the table leaves no doubt that it is the whole of them."""
    if "batch_size" in table.named:
        return table.setting("batch_size")
    heading = table.heading("batch_size")
    if heading is None:
        doubts = [name for name in table.header if headings.mentions_batch(name)]
    elif headings.rank(heading, "batch_size") == 0:
        doubts = []
    else:
        factors = headings.candidates(table.header, "accumulation")
        doubts = [heading for name in factors if np.any(table.numbers(name) > 1)]
    if doubts:
        raise ScheduleError(
            f"{quoted(doubts[0])} may be only part of an update's batch. Name the whole with "
            '`batch_size_column=`, as a column or a product such as "batch*accumulation*8".'
        )
    return table.setting("batch_size")


def _outcomes(table: RunTable) -> tuple[Array, Mask]:
    """Each run's loss (infinite if it diverged, NaN if it has none), and whether it still runs."""
    heading = table.heading("loss")
    if heading is None:
        raise table.missing("each run's final loss", "loss")
    loss, cells = table.numbers(heading), table.text(heading)
    states = _words(table, "state")
    flagged = np.isin(_words(table, "diverged"), ("true", "yes", "1", "1.0"))
    for index, (cell, state) in enumerate(zip(cells, states, strict=True)):
        if flagged[index] or re.fullmatch(_BLEW_UP, cell) or state == "diverged":
            loss[index] = np.inf
        elif cell in (*BLANK, *_CUT_SHORT, *_UNDER_WAY) or state in (*_CUT_SHORT, *_UNDER_WAY):
            loss[index] = np.nan
        elif not loss[index] > 0:
            raise table.refuse(heading, index, 'a loss above 0, "nan" or "diverged"')
    return loss, np.isin(states, _UNDER_WAY) | np.isin(cells, _UNDER_WAY)


def _words(table: RunTable, role: str) -> list[str]:
    found = headings.candidates(table.header, role)
    return table.text(found[0]) if found else [""] * len(table.rows)


def _above_every_finished_run(settings: Array, loss: Array) -> Mask:
    """Many tools save a loss of NaN as a blank. Whatever it means, such a peak is not proven."""
    logs = np.log(settings)
    finished = logs[:, np.isfinite(loss)]
    above = np.zeros(len(loss), dtype=bool)
    for run in np.flatnonzero(np.isnan(loss)):
        alike = (np.abs(finished[:3] - logs[:3, [run]]) < SAME).all(axis=0)
        above[run] = alike.any() and logs[3, run] > finished[3, alike].max() + SAME
    return above


def _refuse_mixed_recipes(table: RunTable) -> None:
    for heading in headings.candidates(table.header, "recipe"):
        # A schedule's text form holds its peak, so only its name is compared.
        kinds = sorted({cell.partition("(")[0] for cell in table.text(heading)} - set(BLANK))
        if len(kinds) > 1:
            raise ScheduleError(
                f"the runs differ in {quoted(heading)}, and each of {quoted(kinds)} has a best "
                "peak of its own. Keep one with `where=`."
            )
