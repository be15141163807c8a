"""From a table's columns to a `Log`: choose the clock, the rates and the losses."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lrplan.core.errors import MissingFact, ScheduleError, quoted
from lrplan.logs.record import EMPTY, Log, Series
from lrplan.logs.table import Column, Table

Floats = NDArray[np.float64]


def assemble(table: Table, steps_per_epoch: int | None, need_rates: bool) -> Log:
    columns = table.take_columns()
    tiers = {role: table.names.ranked(role, columns) for role in ("lr", "loss", "val_loss")}
    for role, found in tiers.items():
        if not found and (role in table.names.chose or (role == "lr" and need_rates)):
            raise _no_column(role, table)
    groups = tiers["lr"][0] if tiers["lr"] else []
    loss, val_loss = (
        max(tiers[role][0], key=lambda name: len(columns[name][0])) if tiers[role] else None
        for role in ("loss", "val_loss")
    )
    leading = groups[0] if groups else loss or val_loss
    if leading is None:
        raise _no_column("loss", table)
    clock, by_epoch = _clock(table, columns, columns[leading][0], steps_per_epoch)

    def series(name: str | None, is_rate: bool = False) -> Series:
        if name is None:
            return EMPTY
        rows, values = columns[name]
        steps, finite = clock[rows], np.isfinite(values)
        if is_rate and (infinite := np.isinf(values) & (steps >= 0)).any():
            raise ScheduleError(f"{quoted(name)} is infinite at step {steps[infinite][0]:,.0f}.")
        # Exports fill the rows that lack a rate with NaN, while a NaN loss is news.
        usable = (steps >= 0) & (finite | (not is_rate))
        values = np.where(finite, values, np.nan)[usable]
        notes = table.notes if name == leading else []
        return Series(name, *_last_attempt(steps[usable].astype(np.int64), values, notes))

    rates = tuple(filter(len, (series(name, is_rate=True) for name in groups)))
    if need_rates and not rates:
        raise ScheduleError(f"no row has both a step and a rate in {quoted(leading)}.")
    losses = series(loss), series(val_loss)
    notes = tuple(dict.fromkeys(table.notes))[:10]
    return Log(rates, *losses, "epoch" if by_epoch else "step", table.total, notes)


def _no_column(role: str, table: Table) -> ScheduleError:
    kind = {"lr": "learning rate", "val_loss": "validation loss"}.get(role, role)
    chosen = table.names.chose.get(role)
    problem = f"it has no column {quoted(chosen)}" if chosen else f"it has no {kind} column"
    names = [*table.seen]
    if empty := table.names.ranked(role, names):
        problem = f"its column {quoted(empty[0][0])} has no numbers"
    listed = ", ".join(map(quoted, names[:12])) + (" and more" if names[12:] else "")
    mend = f"Name one with --{role.replace('_', '-')}-column"
    if role == "step":
        mend += ", or give --step-column row if each row is one step"
    return ScheduleError(f"{problem}. {mend}. It has: {listed or 'no entries'}.")


def _clock(
    table: Table, columns: dict[str, Column], rows: NDArray[np.int64], steps_per_epoch: int | None
) -> tuple[Floats, bool]:
    """The step of every row (NaN for none), and whether it counts epochs.

    The column must be filled in on most of `rows`, those that hold the rates.
    """

    def best(role: str) -> tuple[str, Floats] | None:
        for name in (name for tier in table.names.ranked(role, columns) for name in tier):
            filled = np.full(table.rows, np.nan)
            filled[columns[name][0]] = columns[name][1]
            filled[np.abs(filled) > 2**53] = np.nan
            if np.isfinite(filled[rows]).mean() >= 0.5 or role in table.names.chose:
                return name, filled
        return None

    chosen = table.names.chose.get("step")
    step, epoch = best("step"), best("epoch")
    if step is None and chosen == "row":
        return np.arange(table.rows, dtype=np.float64), False
    if step and not (epoch and step[0] == epoch[0]):
        if np.any(step[1] > np.floor(step[1])):
            raise ScheduleError(
                f"its steps in {quoted(step[0])} are not whole numbers. "
                "Remove any thousands marks, or name another column with --step-column."
            )
        if epoch and _starts_again_each_epoch(step[1][rows], epoch[1][rows]):
            length = _epoch_length(steps_per_epoch, "the log counts steps within each epoch")
            first = min(1, np.nanmin(epoch[1]))
            return (np.floor(epoch[1]) - first) * length + step[1], False
        return step[1], False
    if epoch is None or (chosen and step is None):
        raise _no_column("step", table)
    if np.any(epoch[1] > np.floor(epoch[1])):
        length = _epoch_length(steps_per_epoch, "the log counts fractions of an epoch")
        return np.minimum(np.rint(epoch[1] * length), 2**53), False
    return epoch[1], True


def _starts_again_each_epoch(steps: Floats, epochs: Floats) -> bool:
    turns = np.diff(np.floor(epochs)) > 0
    return bool(turns.any() and (np.diff(steps)[turns] < 0).all())


def _epoch_length(steps_per_epoch: int | None, reason: str) -> int:
    if steps_per_epoch is None:
        raise MissingFact("steps_per_epoch", reason)
    return steps_per_epoch


def _last_attempt(
    steps: NDArray[np.int64], values: Floats, notes: list[str]
) -> tuple[NDArray[np.int64], Floats]:
    """Sort by step. Where a restart went over steps again, the later attempt counts."""
    gaps = np.diff(steps)
    if (gaps > 0).all():
        return steps, values
    backs = np.flatnonzero(gaps < 0) + 1
    keep = np.ones(len(steps), bool)
    # Going back in many rows is no restart: the rows are merely out of order.
    if len(backs) <= max(1, len(steps) // 10):
        edges = [0, *backs.tolist(), len(steps)]
        resumed, reached, restarts = np.iinfo(np.int64).max, -1, []
        for start, stop in reversed(list(pairwise(edges))):
            if steps[start] <= reached and resumed <= steps[stop - 1]:
                keep[start:stop] = steps[start:stop] < resumed
                restarts.append(resumed)
            resumed, reached = min(resumed, steps[start]), max(reached, steps[stop - 1])
        if restarts:
            notes.append(
                f"The log goes back to step {restarts[-1]:,}, as after a restart. "
                "Where steps repeat, the last attempt counts."
            )
    order = np.flatnonzero(keep)[np.argsort(steps[keep], kind="stable")]
    order = order[np.append(np.diff(steps[order]) > 0, True)]
    return steps[order], values[order]
