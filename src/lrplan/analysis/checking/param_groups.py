"""Judge every rate that one run logged: each parameter group, in each attempt."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lrplan.analysis.checking.judging import Judgement, fits, judge
from lrplan.analysis.checking.logged import Logged
from lrplan.analysis.checking.misuses import warmup_of
from lrplan.core.errors import quoted
from lrplan.core.schedule import Schedule
from lrplan.logs.record import Log, Series

_LEAD_IN = 2_000
"""An abandoned stretch is judged along with so many of the entries that led up to it."""


class RunJudgement(NamedTuple):
    column: str
    """The group that decides."""
    judgement: Judgement
    notes: tuple[str, ...] = ()
    ask: str = ""
    """The argument that would leave out the rates that failed, if others passed."""

    @property
    def series(self) -> Series:
        return Series(self.column, self.judgement.logged.steps, self.judgement.logged.rates)


def judge_run(schedule: Schedule, log: Log, skips: int | None) -> RunJudgement:
    outcome = _judge_groups(schedule, log.groups, log, skips)
    for groups in () if outcome.judgement.cause else _abandoned_attempts(log):
        earlier = _judge_groups(schedule, groups, log, skips)
        if earlier.judgement.cause:
            note = (
                "The bad rates are from an attempt that was later gone over again. "
                'The attempt that survived did follow the schedule: `run="last"` checks it alone.'
            )
            return earlier._replace(notes=(note,), ask='`run="last"`')
    return outcome


def entries_of(series: Series, log: Log, slack: float = 1e-6, peak: float = 0.0) -> Logged:
    return Logged.of(series.steps, series.values, slack, peak).with_step_error(log.step_error)


def _abandoned_attempts(log: Log) -> Iterator[tuple[Series, ...]]:
    for attempt in range(max(len(group.abandoned) for group in log.groups)):
        groups = (group for group in log.groups if attempt < len(group.abandoned))
        yield tuple(_with_lead_in(group.abandoned[attempt], group) for group in groups)


def _with_lead_in(lost: Series, survivor: Series) -> Series:
    stop = int(np.searchsorted(survivor.steps, lost.steps[0]))
    before = slice(max(stop - _LEAD_IN, 0), stop)
    steps = np.append(survivor.steps[before], lost.steps)
    return Series(lost.name, steps, np.append(survivor.values[before], lost.values))


def _judge_groups(
    schedule: Schedule, groups: tuple[Series, ...], log: Log, skips: int | None
) -> RunJudgement:
    """One group must follow the schedule. The others must follow its shape, at any height."""
    if len(groups) == 1:
        logged = entries_of(groups[0], log, peak=schedule.peak if schedule.total else 0.0)
        return RunJudgement(groups[0].name, judge(schedule, logged, log, skips))
    entries = {group.name: entries_of(group, log) for group in groups}
    heights = {name: _height(schedule, logged, log) for name, logged in entries.items()}
    likeliest = _likeliest_first(entries, heights)
    fitting = (name for name in likeliest[:4] if fits(schedule, entries[name], log, skips))
    main = next(fitting, likeliest[0])
    judgement = judge(schedule, entries[main], log, skips)
    if judgement.cause:
        return RunJudgement(main, judgement)
    for name, logged in entries.items():
        if name == main or _moves_with(logged, judgement, warmup_of(schedule)):
            continue
        # A rate that takes over from another is no second group, so it has no height of its own.
        first, last = entries[main].steps[[0, -1]]
        is_beside = logged.steps[0] < last and first < logged.steps[-1]
        scaled = float(f"{heights[name]:.3g}") * schedule
        if is_beside and fits(scaled, logged, log, skips):
            continue
        other = judge(schedule, logged, log, skips)
        if other.cause:
            note = (
                f"The group {quoted(main)} did follow the schedule. "
                "If the others have schedules of their own, check each with `lr_column=`."
            )
            return RunJudgement(name, other, (note,), ask="`lr_column=`")
    note = f"Of {len(entries)} groups, {quoted(main)} has the plan's rates and the rest its shape."
    return RunJudgement(main, judgement, (note,))


def _likeliest_first(entries: dict[str, Logged], heights: dict[str, float]) -> list[str]:
    """The groups that were logged in full come first, and of those the nearest to the plan."""
    fullest = max(map(len, entries.values()))

    def demerit(name: str) -> tuple[bool, float]:
        return len(entries[name]) < fullest / 2, abs(np.log(heights[name] or 1e-30))

    return sorted(entries, key=demerit)


def _height(schedule: Schedule, logged: Logged, log: Log) -> float:
    """The highest logged rate, over the plan's highest at the same steps."""
    length = round(schedule.run.steps_per_epoch or 1) if log.unit == "epoch" else 1
    some = logged.sample(256)
    planned = schedule(np.minimum(some.steps, 2**53 // length) * length)
    return some.peak / (float(planned.max()) or 1.0)


def _moves_with(other: Logged, judgement: Judgement, warmup: int) -> bool:
    main = judgement.logged
    if not np.array_equal(other.steps, main.steps):
        return False
    if not other.peak:
        return True
    # Ultralytics' biases come down to the schedule while the other groups warm up.
    warming = judgement.reading.logged.steps - judgement.track.offset < warmup
    if warming.all():
        if (np.diff(other.rates) < 0).all() and (other.rates >= main.rates).all():
            return True
    elif other.rates[0] > other.rates[~warming].max():
        other, main = other[np.flatnonzero(~warming)], main[np.flatnonzero(~warming)]
    # A shared floor takes up part of a group's range. A group that does not move is all floor.
    terms = np.stack([main.rates / (main.peak or 1.0), np.ones(len(main))], axis=1)
    for used in (terms[:, :1], terms):
        weights = np.linalg.lstsq(used, other.rates, rcond=None)[0]
        error = np.abs(used @ weights - other.rates) - other.tolerance
        rounding = weights[0] * main.tolerance / (main.peak or 1.0)
        if weights[0] > other.peak / 4 and (error <= rounding + 0.005 * other.peak).all():
            return True
    return False
