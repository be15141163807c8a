"""From the columns of one named run to its `Log`: the clock, the groups and the losses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrplan.core.errors import ScheduleError, quoted
from lrplan.logs import attempts
from lrplan.logs.columns import MOST_LABELS, Column, Columns, Floats, Ints, places_of_each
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


class _Measured(NamedTuple):
    """The columns of a run that have been chosen, and the step of every row."""

    groups: dict[str, Column]
    losses: dict[str, tuple[str, Column]]
    leading: Column
    """The fullest of the rates, or of the losses if there are no rates."""
    steps: Ints
    clock: RowSteps


def assemble(columns: Columns, name: str, needs: Needs) -> list[Log]:
    """One log, or several if the rows hold runs that the file does not name."""
    measured = _measure(columns, needs)
    clock, leading = measured.clock, measured.leading
    rates = leading.values if measured.groups else np.zeros(len(leading.rows))
    numbers, told_apart_by = attempts.run_numbers(measured.steps[leading.rows], rates, clock.unit)
    if numbers.max() >= MOST_LABELS:
        raise ScheduleError("its steps keep starting again. Name a counter with `step_column=`.")
    shared = Log(
        groups=(),
        unit=clock.unit,
        total=clock.total or _stated_total(columns),
        notes=tuple(dict.fromkeys(columns.notes))[:10],
        name=name,
        steps_per_epoch=clock.steps_per_epoch or needs.steps_per_epoch,
        step_error=clock.step_error,
        other_origin=clock.other_origin,
        counter=clock.counter,
        counts_calls=clock.counts_calls,
    )
    logs = [*_filled(shared, measured, numbers)]
    if len(logs) == 1:
        return logs
    prefix = f"{name}#" if name else ""
    return [
        replace(log, name=f"{prefix}{number}", told_apart_by=told_apart_by)
        for number, log in enumerate(logs, start=1)
    ]


def _measure(columns: Columns, needs: Needs) -> _Measured:
    chose = columns.names.chose
    for role in ("lr", "loss", "val_loss"):
        if (role in chose or (role == "lr" and needs.rates)) and not columns.having(role):
            raise _no_column(role, columns)
    held_out = _held_out_rows(columns)
    groups, losses = dict(_groups(columns, held_out)), _losses(columns, held_out)
    if chose.get("lr") in groups:
        groups = {chose["lr"]: groups[chose["lr"]]}
    if not groups and (needs.rates or not losses):
        raise _no_column("lr" if needs.rates else "loss", columns)
    candidates = [*groups.values()] or [column for _, column in losses.values()]
    leading = max(candidates, key=lambda column: len(column.rows))
    clock = find_clock(columns, leading, needs.steps_per_epoch, needs.log_every)
    if clock is None:
        raise _no_column("epoch" if "epoch" in chose else "step", columns)
    steps = _steps_of_rows(columns, clock, leading, held_out)
    leading = leading.where(steps[leading.rows] >= 0)
    if not len(leading.rows):
        raise NoColumn("no row has both a step and a value. Name the steps with `step_column=`.")
    groups = {group: _placed(group, column, steps, columns) for group, column in groups.items()}
    return _Measured(groups, losses, leading, steps, clock)


def _filled(shared: Log, measured: _Measured, numbers: Ints) -> Iterator[Log]:
    """`shared` with the rows of each run. `numbers` gives the run of each leading row."""
    steps = measured.steps

    def by_run(column: Column) -> dict[int, tuple[Ints, Floats]]:
        column = column.where(steps[column.rows] >= 0)
        parts = {0: column} if len(column.rows) else {}
        if parts and numbers.any():
            runs = _runs_of(column, steps, measured.leading.rows, numbers)
            parts = {run: column.where(entries) for run, entries in places_of_each(runs).items()}
        return {run: (steps[part.rows], part.values) for run, part in parts.items()}

    rates = {name: by_run(column) for name, column in measured.groups.items()}
    losses = {role: (name, by_run(column)) for role, (name, column) in measured.losses.items()}
    for run in range(numbers.max() + 1):
        groups = tuple(
            attempts.series_of(name, *parts[run]) for name, parts in rates.items() if run in parts
        )
        own = {
            role: attempts.last_of_each_step(name, *parts[run])
            for role, (name, parts) in losses.items()
            if run in parts
        }
        yield replace(
            shared,
            groups=groups,
            loss=own.get("loss", EMPTY),
            val_loss=own.get("val_loss", EMPTY),
            notes=(*shared.notes, *_resume_notes(groups, shared.unit)),
        )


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


def _resume_notes(groups: tuple[Series, ...], unit: str) -> Iterator[str]:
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
