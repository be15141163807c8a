"""From the logs that `forecast` and `optimize` are given to runs with whole schedules."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from lrplan.analysis.identifying import identify
from lrplan.cli import log_options, options, output
from lrplan.core import durations
from lrplan.core.errors import MissingFact, ScheduleError, shorten
from lrplan.core.schedule import Schedule
from lrplan.families.endless import constant
from lrplan.families.phases import interpolate
from lrplan.forecast import Run
from lrplan.logs import Log, Series

ENOUGH_VALIDATIONS = 12
UNSEEN_START = 0.02
"""The share of a run that may lie before its first logged rate without a word from the user."""


def read_runs(
    paths: list[Path],
    schedules: list[str],
    warmup: int | None,
    facts: durations.Run,
    columns: dict[str, str | None],
) -> list[Run]:
    if schedules and len(schedules) != len(paths):
        raise ScheduleError(
            f"there are {len(paths)} logs but {len(schedules)} of --schedule. Give one for each "
            'log, in the same order; "log" takes that schedule from its log.'
        )
    sources = schedules or ["log"] * len(paths)
    logs = [
        log_options.read_log(
            path, steps_per_epoch=facts.steps_per_epoch, need_rates=False, **columns
        )
        for path in paths
    ]
    if len({log.unit for log in logs}) > 1:
        raise ScheduleError("some logs count steps and others epochs. Give logs of one kind.")
    if logs[0].unit == "epoch":
        output.note("The logs have a row for each epoch, so all steps here are epochs.")
    losses = _losses(logs, named=bool(columns["loss_column"]))
    runs = []
    for name, source, log, loss in zip(_names(paths), sources, logs, losses, strict=True):
        try:
            if not len(loss):
                raise ScheduleError("it has no losses. Name their column with --loss-column.")
            if source == "log":
                schedule = _logged(name, log.rates, int(loss.steps[-1]), warmup)
            else:
                schedule = _given(source, log, facts)
        except MissingFact:
            raise
        except ScheduleError as error:
            raise ScheduleError(f"{name}: {error}") from None
        # The row of epoch 0 is written once one epoch is done.
        late = log.unit == "epoch" and loss.steps[0] == 0
        runs.append(Run(schedule, loss.steps + late, loss.values, name))
    return runs


def _names(paths: list[Path]) -> list[str]:
    """File names where they tell the logs apart, or else the paths as given."""
    short = [path.name for path in paths]
    return short if all(short) and len(set(short)) == len(paths) else [str(path) for path in paths]


def _losses(logs: list[Log], named: bool) -> list[Series]:
    """One kind of loss from every log: validation where there is enough, as it is cleaner."""
    counts = [len(log.val_loss) for log in logs]
    enough = np.median(counts) >= ENOUGH_VALIDATIONS or not any(len(log.loss) for log in logs)
    if not named and all(counts) and enough:
        return [log.val_loss for log in logs]
    if not named and any(counts):
        output.note("The logs have too few validation losses, so the training loss is forecast.")
    return [log.loss for log in logs]


def _logged(name: str, rates: Series, last: int, warmup: int | None) -> Schedule:
    if len(rates) < 2:
        raise ScheduleError("it has no rates. Give --lr-column, or each run's --schedule.")
    found = identify(rates.steps, rates.values)
    schedule = found.schedule or interpolate(rates.steps, rates.values)
    first = int(rates.steps[0])
    unlogged = np.diff(rates.steps, append=max(last, rates.steps[-1]))
    if not found.schedule and unlogged.max() > max(last / 10, 1):
        raise ScheduleError(
            f"it logs no rate for {unlogged.max():,} steps after step "
            f"{rates.steps[unlogged.argmax()]:,}. Give each run's --schedule."
        )
    if first <= 1 or schedule(0) < schedule(first) / 2:
        return schedule
    if warmup is None and first > UNSEEN_START * last:
        raise ScheduleError(
            f"its rates start at step {first:,}, so any warmup is missing. Give its length with "
            "--run-warmup (0 for none), or each run's --schedule."
        )
    if warmup is None:
        output.note(f"{name} starts at step {first:,}; a warmup is taken to end there.")
    rise = constant(1.0, warmup=first if warmup is None else min(warmup, first))
    return schedule.clip(high=float(rates.values.max())) * rise


def _given(source: str, log: Log, facts: durations.Run) -> Schedule:
    schedule = options.read_schedule(source, facts._replace(steps=None))
    if not schedule.is_complete and log.total:
        schedule = schedule.bind(steps=log.total)
    try:
        peak = schedule.curve.highest()
    except MissingFact as missing:
        if missing.fact != "steps":
            raise
        raise ScheduleError(f"its --schedule, {schedule}, needs a total=.") from None
    rates = log.rates
    # Logs may lag a step or two, so only a lasting difference is a wrong schedule.
    wrong = np.abs(schedule(rates.steps) - rates.values) > 0.05 * peak
    if wrong.sum() > max(len(rates) / 20, 1):
        raise ScheduleError(
            f"its rates differ from {shorten(str(schedule))} from step "
            f"{rates.steps[wrong.argmax()]:,}. Give the --schedule options in the logs' order."
        )
    return schedule
