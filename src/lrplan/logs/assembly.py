"""From the columns of one named run to its `Log`: the clock, the groups and the losses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrplan.core.errors import ScheduleError, quoted
from lrplan.logs import attempts
from lrplan.logs.columns import MOST_LABELS, Column, Columns, Ints
from lrplan.logs.counters import RowSteps, find_clock, stated
from lrplan.logs.names import HELD_OUT, PURGE, words
from lrplan.logs.record import EMPTY, Log, Series

Mask = NDArray[np.bool_]


class NoColumn(ScheduleError):
    """The file is not a log of what was asked for, though another in its folder may be."""


class Needs(NamedTuple):
    """What the caller has told the reader, besides the names of columns."""

    steps_per_epoch: float | None
    log_every: int | None
    rates: bool


def assemble(columns: Columns, name: str, needs: Needs) -> list[Log]:
    """One log, or several if the rows hold runs that the file does not name."""
    for role in ("lr", "loss", "val_loss"):
        is_needed = role in columns.names.chose or (role == "lr" and needs.rates)
        if is_needed and not columns.having(role):
            raise _no_column(role, columns)
    held_out = _held_out_rows(columns)
    groups, losses = dict(_groups(columns, held_out)), _losses(columns, held_out)
    if (chosen := columns.names.chose.get("lr")) in groups:
        groups = {chosen: groups[chosen]}
    measured = [*groups.values()] or [column for _, column in losses.values()]
    if not measured:
        raise _no_column("lr" if needs.rates else "loss", columns)
    leading = max(measured, key=lambda column: len(column.rows))
    clock = find_clock(columns, leading, needs.steps_per_epoch, needs.log_every)
    if clock is None:
        raise _no_column("epoch" if "epoch" in columns.names.chose else "step", columns)
    steps = _steps_of_rows(columns, clock, leading, held_out)
    groups = {group: _placed(group, column, steps, columns) for group, column in groups.items()}
    groups = {group: column for group, column in groups.items() if len(column.rows)}
    leading = leading.where(steps[leading.rows] >= 0)
    if not len(leading.rows):
        raise NoColumn("no row has both a step and a value. Name the steps with `step_column=`.")
    rates = leading.values if groups else np.zeros(len(leading.rows))
    numbers, told_apart_by = attempts.run_numbers(steps[leading.rows], rates, clock.unit)
    count = int(numbers.max()) + 1
    if count > MOST_LABELS:
        raise ScheduleError(
            "its steps begin again and again. Name the counter with `step_column=`."
        )

    def of_run(column: Column, number: int) -> tuple[Ints, NDArray[np.float64]]:
        column = column.where(steps[column.rows] >= 0)
        if count > 1 and len(column.rows):
            column = column.where(_runs_of(column, steps, leading.rows, numbers) == number)
        return steps[column.rows], column.values

    logs = []
    for number in range(count):
        series = [
            attempts.series_of(group, *of_run(rows, number)) for group, rows in groups.items()
        ]
        loss, val_loss = (
            attempts.last_of_each_step(losses[role][0], *of_run(losses[role][1], number))
            if role in losses
            else EMPTY
            for role in ("loss", "val_loss")
        )
        notes = [*columns.notes, *_resume_notes(series, clock.unit)]
        log = Log(
            tuple(filter(len, series)),
            loss,
            val_loss,
            clock.unit,
            total=clock.total or _stated_total(columns),
            notes=tuple(dict.fromkeys(notes))[:10],
            name=name if count == 1 else f"{name}#{number + 1}".lstrip("#"),
            steps_per_epoch=clock.steps_per_epoch or needs.steps_per_epoch,
            step_error=clock.step_error,
            other_origin=clock.other_origin,
            counter=clock.counter,
            counts_calls=clock.counts_calls,
            told_apart_by="name" if count == 1 else told_apart_by,
        )
        logs.append(log)
    return [log for log in logs if log.groups or not needs.rates]


def _held_out_rows(columns: Columns) -> Mask:
    """The rows that the file marks as validation."""
    held_out = np.zeros(columns.rows, bool)
    for name in columns.having("mode"):
        labels, codes = columns.labels(name)
        says_so = [bool(re.fullmatch(HELD_OUT, label.lower())) for label in labels]
        held_out |= np.array([*says_so, False])[codes]
    return held_out


def _groups(columns: Columns, held_out: Mask) -> Iterator[tuple[str, Column]]:
    """A group for each column of rates, and for each label in a column of groups."""
    tiers = columns.names.ranked("lr", columns.filled)
    # MMEngine's base_lr is the schedule itself. Elsewhere the name is a setting.
    moving = [name for name in columns.having("lr") if "base" in words(name).split()]
    moving = [name for name in moving if len(np.unique(columns[name].values)) > 1]
    label_names = columns.having("group")
    labels, codes = columns.labels(label_names[0]) if label_names else ([], np.empty(0, np.int64))
    for name in dict.fromkeys([*moving, *(tiers[0] if tiers else ())]):
        # Exports fill the rows that lack a rate with NaN.
        column = columns[name].where(~np.isnan(columns[name].values))
        if not held_out[column.rows].all():
            column = column.where(~held_out[column.rows])
        if not 1 < len(labels) <= min(MOST_LABELS, len(column.rows) / 2):
            yield from [(name, column)] if len(column.rows) else ()
            continue
        for code in np.unique(codes[column.rows]):
            label = f" of group {labels[code]}" if code >= 0 else ""
            yield name + label, column.where(codes[column.rows] == code)


def _losses(columns: Columns, held_out: Mask) -> dict[str, tuple[str, Column]]:
    """The name and the column of each kind of loss. One that is not finite is NaN."""
    found: dict[str, tuple[str, Column]] = {}
    for role in ("val_loss", "loss"):
        for tier in columns.names.ranked(role, columns.filled)[:1]:
            name = max(tier, key=lambda name: len(columns[name].rows))
            rows, values = columns[name]
            column = Column(rows, np.where(np.isfinite(values), values, np.nan))
            if role == "loss" and held_out[rows].any():
                found.setdefault("val_loss", (name, column.where(held_out[rows])))
                column = column.where(~held_out[rows])
            if len(column.rows):
                found[role] = name, column
    return found


def _steps_of_rows(columns: Columns, clock: RowSteps, leading: Column, held_out: Mask) -> Ints:
    """-1 for a row that has no step, or that the logger has since disowned."""
    steps = np.where(np.abs(clock.steps) <= 2**53, clock.steps, -1).astype(np.int64)
    if held_out.any() and not held_out[leading.rows].all():
        # A validation row counts its own batches, so it takes the step that training has reached.
        rows = np.flatnonzero(held_out)
        above = np.searchsorted(leading.rows, rows) - 1
        steps[rows] = np.maximum(steps[rows], np.where(above < 0, -1, steps[leading.rows[above]]))
    if PURGE in columns.filled:
        purged_from = np.fmin.accumulate(columns.dense(PURGE)[::-1])[::-1]
        steps[steps >= purged_from] = -1
    return steps


def _placed(name: str, column: Column, steps: Ints, columns: Columns) -> Column:
    """The rates that have a step."""
    placed = column.where(steps[column.rows] >= 0)
    infinite = placed.rows[np.isinf(placed.values)]
    if len(infinite):
        raise ScheduleError(f"{quoted(name)} is infinite at step {steps[infinite[0]]:,}.")
    missing = len(column.rows) - len(placed.rows)
    if missing and len(placed.rows):
        columns.notes.append(
            f"Values of {quoted(name)} that have no step, or that the logger purged, "
            f"were left out: {missing:,}."
        )
    return placed


def _runs_of(column: Column, steps: Ints, leading_rows: Ints, numbers: Ints) -> Ints:
    """A column begins again as often as the rates do, or else its rows go with those above."""
    if len(column.rows) == len(leading_rows):
        return numbers
    own = attempts.restart_numbers(steps[column.rows])
    if own[-1] == numbers.max():
        return own
    return numbers[np.maximum(np.searchsorted(leading_rows, column.rows, "right") - 1, 0)]


def _stated_total(columns: Columns) -> int | None:
    totals = (stated(columns[name].values) for name in columns.having("total"))
    return next(filter(None, totals), None)


def _resume_notes(groups: list[Series], unit: str) -> Iterator[str]:
    for lost in (lost for group in groups[:1] for lost in group.abandoned[:3]):
        after = np.searchsorted(groups[0].steps, lost.steps[0], "right")
        yield (
            f"The log goes back to {unit} {groups[0].steps[max(after - 1, 0)]:,} "
            f"from {lost.steps[-1]:,}, as at a resume."
        )


def _no_column(role: str, columns: Columns) -> NoColumn:
    kind = {"lr": "learning rate", "val_loss": "validation loss"}.get(role, role)
    chosen = columns.names.chose.get(role)
    problem = f"it has no column {quoted(chosen)}" if chosen else f"it has no {kind} column"
    names = [*columns.seen]
    if empty := columns.names.ranked(role, names):
        problem = f"its column {quoted(empty[0][0])} has too few numbers"
    listed = ", ".join(map(quoted, names[:12])) + (" and more" if names[12:] else "")
    fix = f"Name one with `{role}_column=`"
    if role == "step":
        fix += ', or give `step_column="row"` or `epoch_column="row"` if each row is one'
    return NoColumn(f"{problem}. {fix}. It has: {listed or 'no named numbers'}.")
