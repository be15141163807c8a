"""The step of each row, from whichever counters a log has."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from lrplan.core.errors import MissingFact, ScheduleError, quoted
from lrplan.logs.columns import Column, Columns, Floats, Ints
from lrplan.logs.fractions import from_fractions, from_progress_bar
from lrplan.logs.names import OUT_OF, metric, words


class RowSteps(NamedTuple):
    """`steps` has an entry for every row, NaN for none. The other fields are a `Log`'s."""

    steps: Floats
    unit: Literal["step", "epoch"] = "step"
    total: int | None = None
    steps_per_epoch: float | None = None
    step_error: float = 0.0
    other_origin: int = 0
    counter: str = ""
    counts_calls: bool = False


class _Counter(NamedTuple):
    name: str
    values: Floats
    out_of: int | None


def find_clock(
    columns: Columns, leading: Column, steps_per_epoch: float | None, log_every: int | None
) -> RowSteps | None:
    """`leading` is the column that must have a step in most of its rows: the rates, if any."""
    rows, chose = leading.rows, columns.names.chose
    if log_every:
        done = np.searchsorted(rows, np.arange(columns.rows), "right")
        return RowSteps(done.astype(np.float64) * log_every, other_origin=-log_every)
    if "row" not in columns.seen and "row" in (chose.get("step"), chose.get("epoch")):
        numbers = np.arange(columns.rows, dtype=np.float64)
        return RowSteps(numbers, "step" if chose.get("step") == "row" else "epoch")
    step, epoch = (_counter(columns, role, rows) for role in ("step", "epoch"))
    if ("step" in chose and not step) or ("epoch" in chose and not epoch):
        return None
    # An epoch counts something real, while W&B's own step may not.
    if step and epoch and _counts_calls(step, columns) and not _repeats(epoch.values[rows]):
        step = None
    if step and epoch and _is_within_epoch(step, epoch, rows):
        return _within_epochs(step, epoch, leading, steps_per_epoch)
    if step:
        is_total = not epoch or np.nanmax(epoch.values[rows]) > np.nanmin(epoch.values[rows])
        total = step.out_of if is_total else None
        counts_calls = _counts_calls(step, columns)
        return RowSteps(step.values, total=total, counter=step.name, counts_calls=counts_calls)
    if epoch and _has_fractions(epoch.values[rows]):
        if steps_per_epoch:
            steps, error = from_fractions(epoch.values, rows, steps_per_epoch)
            return RowSteps(steps, step_error=error)
        if shown := from_progress_bar(columns, epoch.values, rows):
            return RowSteps(shown[0], total=shown[1])
        raise MissingFact("steps_per_epoch", "the log counts fractions of an epoch")
    return RowSteps(np.floor(epoch.values), "epoch") if epoch else None


def stated(values: Floats) -> int | None:
    """The length that a column states: its last value, unless it keeps changing."""
    lengths = values[(values >= 1) & (values < 2**53)]
    return int(lengths[-1]) if 0 < len(np.unique(lengths)) <= 1 + len(lengths) // 20 else None


def _counter(columns: Columns, role: str, rows: Ints) -> _Counter | None:
    """The best column for `role` that has a count in most of `rows`."""
    fractional = None
    for tier in columns.names.ranked(role, columns.filled):
        for name in tier:
            values = _merged(columns, name, tier)
            own = values[rows][np.isfinite(values[rows])]
            if role not in columns.names.chose and not _is_count(name, own, len(rows), columns):
                continue
            if role == "step" and _has_fractions(own):
                fractional = fractional or name
            elif len(own):
                has_length = name + OUT_OF in columns.filled
                out_of = stated(columns.dense(name + OUT_OF)[rows]) if has_length else None
                return _Counter(name, values, out_of)
    if fractional and ("step" in columns.names.chose or not columns.having("epoch")):
        raise ScheduleError(
            f"its steps in {quoted(fractional)} are not whole numbers. "
            "Remove any thousands marks, or name another column with `step_column=`."
        )
    return None


def _merged(columns: Columns, name: str, tier: list[str]) -> Floats:
    """A counter, also where other rows call it "train/step" or "Step"."""
    values = columns.dense(name)
    for other in tier:
        if other != name and words(other).split()[-1:] == words(name).split()[-1:]:
            values = np.where(np.isnan(values), columns.dense(other), values)
    values[np.abs(values) > 2**53] = np.nan
    return values


def _is_count(name: str, values: Floats, rows: int, columns: Columns) -> bool:
    if len(values) < rows / 2:
        return False
    # A batch or a number of total steps that hardly changes is a size.
    may_be_size = {"batch", "total", "epochs", "steps"} & {*words(name).split()}
    is_steady = np.count_nonzero(np.diff(values)) < len(values) / 10 and len(values) > 1
    return not (may_be_size and is_steady) or name + OUT_OF in columns.filled


def _counts_calls(step: _Counter, columns: Columns) -> bool:
    is_export = step.name == "Step" and any(name.endswith("__MIN") for name in columns.seen)
    return "step" not in columns.names.chose and (is_export or metric(step.name) == "_step")


def _has_fractions(values: Floats) -> bool:
    return bool(np.any(values > np.floor(values)))


def _repeats(values: Floats) -> bool:
    return bool((np.diff(values) == 0).any()) or _has_fractions(values)


def _is_within_epoch(step: _Counter, epoch: _Counter, rows: Ints) -> bool:
    if _has_fractions(epoch.values[rows]):
        return False
    rows = rows[np.isfinite(step.values[rows] + epoch.values[rows])]  # A summary has no step.
    turns = np.diff(epoch.values[rows]) > 0
    if not turns.any():
        return "batch" in words(step.name).split()
    return bool((np.diff(step.values[rows])[turns] <= 0).mean() > 0.5)


def _within_epochs(
    step: _Counter, epoch: _Counter, leading: Column, given: float | None
) -> RowSteps:
    batches, epochs = step.values[leading.rows], epoch.values[leading.rows]
    first, last, length = np.nanmin(batches), np.nanmax(batches), step.out_of
    if length and first == 0 and last == length:  # "49/49" is the last of 50.
        length += 1
    same_epoch = np.diff(epochs) == 0
    gaps = np.diff(batches)[same_epoch]
    if not length and len(gaps) and (gaps == 1).all() and not same_epoch.all():
        length = int(last + (first == 0))
    per_epoch = given or length
    if per_epoch is None and np.nanmax(epochs) <= min(np.nanmin(epochs), 1):
        return RowSteps(step.values)
    if per_epoch is None:
        if np.diff(leading.values)[same_epoch].any():
            raise MissingFact("steps_per_epoch", "the log counts steps within each epoch")
        return RowSteps(epoch.values, "epoch")
    if not length and last > per_epoch:
        raise ScheduleError(
            f"{quoted(step.name)} reaches {last:,.0f} within an epoch, "
            f"which is over `steps_per_epoch={per_epoch:g}`. Give the number that it counts to."
        )
    # With gradient accumulation, an epoch has more batches than updates.
    within = np.floor(step.values * per_epoch / length) if length else step.values
    earliest = np.nanmin(epochs)
    # A log that starts late does not say whether its epochs count from 0 or from 1.
    base = min(earliest, 1) if earliest <= 1 else min(first, 1)
    other = 0 if earliest <= 1 else round(per_epoch if base else -per_epoch)
    steps = np.rint((epoch.values - base) * per_epoch) + within
    return RowSteps(steps, steps_per_epoch=per_epoch, other_origin=other)
