"""Each run's length and batch in one unit, from whichever of them a table gives."""

from __future__ import annotations

import numpy as np

from lrplan.core.errors import ScheduleError, quoted
from lrplan.forecast.sweep import headings
from lrplan.forecast.sweep.run_table import RunTable
from lrplan.forecast.sweep.surface import Array
from lrplan.forecast.sweep.trials import Mask, Unit, varies

MOST_SEQUENCES = 2**16  # a larger batch of text can only be in tokens
FEWEST_STEPS = 50  # in a sweep's typical run. With fewer, some count is in the wrong unit
NEARLY_ALL = 0.9


def length_and_batch(table: RunTable, seq_len: Array | None) -> tuple[Array, Array | None, Unit]:
    """In tokens where the table allows it. The batch is None if the table says nothing of it."""
    length, batch, unit = _read(table, seq_len)
    if batch is None:
        return length, batch, unit
    steps = length / batch
    hint = (
        'If a column counts in millions or billions, name it as a product: "tokens*1B". '
        "If the batch is in tokens, name it with `batch_tokens_column=`."
    )
    if np.any(steps < 1):
        run = table.rows[np.argmax(steps < 1)] + 1
        raise ScheduleError(f"the batch of run {run} is larger than its whole length. {hint}")
    is_stated = bool(table.named.keys() & {"steps", "batch_tokens"} or table.heading("steps"))
    if not is_stated and np.mean(steps < FEWEST_STEPS) > 0.5:
        raise ScheduleError(f"most runs would have under {FEWEST_STEPS} steps. {hint}")
    return length, batch, unit


def stopped_early(table: RunTable) -> Mask:
    """The runs that made fewer steps than were planned, where the table has both counts."""
    planned = None if "steps" in table.named else table.heading("steps")
    done = table.first("steps_done")
    if planned is None or done is None:
        return np.zeros(len(table.rows), dtype=bool)
    short: Mask = table.numbers(done) < NEARLY_ALL * table.numbers(planned)
    if np.sum(short & ~table.cut_short()) > np.sum(~short):
        raise ScheduleError(
            f"most runs' {quoted(done)} is short of their {quoted(planned)}. Name the one that "
            "the schedule ran to with `steps_column=`."
        )
    return short


def _read(table: RunTable, seq_len: Array | None) -> tuple[Array, Array | None, Unit]:
    tokens, steps = table.setting("tokens"), table.setting("steps")
    samples = _samples(table, has_steps=steps is not None, has_tokens=tokens is not None)
    if tokens is None and samples is not None and seq_len is not None:
        tokens = samples * seq_len

    batch = table.setting("batch_tokens")
    if batch is None and tokens is not None and steps is not None:
        batch = None if "batch_size" in table.named else tokens / steps
    in_tokens = batch is not None
    if batch is None and (batch := _batch_size(table)) is not None:
        is_text = tokens is not None or samples is None
        in_tokens = is_text and bool(np.nanmax(batch) > MOST_SEQUENCES)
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


def _samples(table: RunTable, has_steps: bool, has_tokens: bool) -> Array | None:
    """The samples that each run saw. Beside steps or epochs, a count may be the data set's size."""
    if "samples" in table.named:
        return table.setting("samples")
    if has_steps and ("batch_size" in table.named or table.first("batch_size")):
        return None
    epochs = table.first("epochs")
    samples = table.heading("samples")
    if epochs is None or has_tokens:
        return table.setting("samples")
    if samples is None:
        in_doubt = not has_steps
    else:
        in_doubt = _may_be_one_epoch(table.numbers(samples), table.numbers(epochs))
    if in_doubt:
        raise ScheduleError(
            f"the runs' lengths are in epochs. Give the samples that each saw with "
            f'`samples_column=`, as a column or as a product such as "{epochs}*50000".'
        )
    return table.setting("samples")


def _may_be_one_epoch(samples: Array, epochs: Array) -> bool:
    known = (samples > 0) & (epochs > 0)
    if not np.any(epochs[known] > 1):
        return False
    samples, epochs = np.log(samples[known]), np.log(epochs[known])
    grows_with_epochs = varies(epochs) and not varies(samples - epochs)
    return not grows_with_epochs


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
        factors = filter(headings.multiplies_batch, table.header)
        doubts = [heading for name in factors if np.any(table.numbers(name) > 1)]
    if doubts:
        raise ScheduleError(
            f"{quoted(doubts[0])} may be only part of an update's batch. Name the whole with "
            '`batch_size_column=`, as a column or a product such as "batch*accumulation*8".'
        )
    return table.setting("batch_size")
