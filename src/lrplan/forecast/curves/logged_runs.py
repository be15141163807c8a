"""From what `fit` is given, be it paths, logs or arrays, to named runs with whole schedules."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lrplan import logs
from lrplan.core.errors import MissingFact, ScheduleError, quoted, shorten, unknown
from lrplan.core.schedule import Part, Schedule, as_schedule
from lrplan.families.endless import constant
from lrplan.families.phases import interpolate
from lrplan.forecast.curves.profile import WOBBLE
from lrplan.forecast.curves.runs import MAX_RUNS, Run
from lrplan.logs import Log, Series
from lrplan.logs.reading import ReadOptions, which_run

ENOUGH_VALIDATIONS = 12
UNSEEN_START = 0.02
"""The share of a run that may lie before its first logged rate without a word from the user."""

Source = Run | Log | str | os.PathLike[str]


class LogOptions(ReadOptions, total=False):
    """How to read the runs that are given as logs or paths, beside the options of `logs.read`."""

    schedules: Sequence[Part | None] | None
    """What each log's run followed, in order. None or "log" takes that one from its rates."""
    run_warmup: int | None
    """The runs' warmup, for logs that start after it."""
    steps_per_epoch: int | None
    tokens_per_step: int | None
    samples_per_step: int | None


class GivenRuns(NamedTuple):
    runs: list[Run]
    loss_columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def unit_facts(options: LogOptions) -> dict[str, int | None]:
    """The options that turn a schedule's epochs, tokens and samples into steps."""
    return {
        "steps_per_epoch": options.get("steps_per_epoch"),
        "tokens_per_step": options.get("tokens_per_step"),
        "samples_per_step": options.get("samples_per_step"),
    }


def gather_runs(given: Iterable[Source], options: LogOptions) -> GivenRuns:
    for name in options.keys() - LogOptions.__annotations__.keys():
        raise unknown("option", name, LogOptions.__annotations__)
    named = _named(_sources(given), options)
    if len(named) > MAX_RUNS:
        raise ScheduleError(f"{len(named):,} runs are more than the limit of {MAX_RUNS}.")
    logged = _from_logs([(name, run) for name, run in named if isinstance(run, Log)], options)
    from_logs = iter(logged.runs)
    runs = [
        run._replace(name=name) if isinstance(run, Run) else next(from_logs) for name, run in named
    ]
    return logged._replace(runs=runs)


def _sources(given: Iterable[Source]) -> list[Source]:
    if isinstance(given, str | os.PathLike | Log):
        return [given]
    sources = list(given) if isinstance(given, Iterable) else []
    if not sources or not all(isinstance(s, Run | Log | str | os.PathLike) for s in sources):
        raise ScheduleError(
            "fit needs a list of Run(schedule, steps, losses), of logs or of their paths, "
            f"not {quoted(given)}."
        )
    return sources


def _named(sources: list[Source], options: LogOptions) -> list[tuple[str, Run | Log]]:
    """Each run by its own name, or by its file's where that tells the logs apart, or its path."""
    files = [Path(source).name for source in sources if not isinstance(source, Run | Log)]
    distinct = all(files) and len(set(files)) == len(files)
    named: list[tuple[str, Run | Log]] = []
    for number, source in enumerate(sources, 1):
        if isinstance(source, Run):
            named.append((str(source.name or f"run {number}"), source))
        elif isinstance(source, Log):
            named.append((source.name or source.source or f"run {number}", source))
        else:
            file = Path(source).name if distinct else os.fspath(source)
            found = _logs_in(source, options)
            named += [(f"{file}: {log.name}" if found[1:] else file, log) for log in found]
    return named


def _logs_in(path: str | os.PathLike[str], options: LogOptions) -> list[Log]:
    """Every run that the file names. Rows that only may be separate runs need `run=`."""
    reading: dict[str, Any] = {name: options.get(name) for name in ReadOptions.__annotations__}
    per_epoch = options.get("steps_per_epoch")
    found = logs.read_runs(path, steps_per_epoch=per_epoch, need_rates=False, **reading)
    if found[1:] and any(log.told_apart_by != "name" for log in found):
        raise ScheduleError(f"the log {os.fspath(path)!r} {which_run(found)}")
    return found


def _from_logs(named: list[tuple[str, Log]], options: LogOptions) -> GivenRuns:
    schedules = options.get("schedules") or [None] * len(named)
    if isinstance(schedules, str) or callable(schedules):
        schedules = [schedules]
    if len(schedules) != len(named):
        raise ScheduleError(
            f"there are {len(named)} logs but {len(schedules)} of `schedules=`. Give one for each "
            'log, in the same order; "log" takes that schedule from its log.'
        )
    if not named:
        return GivenRuns([])
    notes = [note for _, log in named for note in log.notes]
    units = {log.unit for _, log in named}
    if len(units) > 1:
        raise ScheduleError("some logs count steps and others epochs. Give logs of one kind.")
    if units == {"epoch"}:
        notes.append("The logs have a row for each epoch, so all steps here are epochs.")
    losses = _losses([log for _, log in named], options, notes)
    runs = []
    for (name, log), loss, given in zip(named, losses, schedules, strict=True):
        try:
            if not len(loss):
                raise ScheduleError("it has no losses. Name their column with `loss_column=`.")
            if given is None or given == "log":
                schedule = _logged_schedule(log.rates, int(loss.steps[-1]))
                schedule = _with_start(schedule, name, log.rates, loss, options, notes)
            else:
                schedule = _given_schedule(given, log, options)
        except MissingFact:
            raise
        except ScheduleError as error:
            raise ScheduleError(f"{name}: {error}") from None
        # The row of epoch 0 is written once one epoch is done.
        late = log.unit == "epoch" and loss.steps[0] == 0
        runs.append(Run(schedule, loss.steps + late, loss.values, name))
    columns = dict.fromkeys(loss.name for loss in losses)
    return GivenRuns(runs, tuple(columns), tuple(dict.fromkeys(notes)))


def _losses(read: list[Log], options: LogOptions, notes: list[str]) -> list[Series]:
    """One kind of loss from every log: validation where there is enough, as it is cleaner."""
    if options.get("val_loss_column"):
        return [log.val_loss for log in read]
    if options.get("loss_column"):
        return [log.loss for log in read]
    counts = [len(log.val_loss) for log in read]
    enough = np.median(counts) >= ENOUGH_VALIDATIONS or not any(len(log.loss) for log in read)
    if all(counts) and enough:
        return [log.val_loss for log in read]
    if any(count and not len(log.loss) for count, log in zip(counts, read, strict=True)):
        raise ScheduleError(
            "some logs have only a validation loss, and others have none. Give logs of one kind."
        )
    if any(counts):
        notes.append("The logs have too few validation losses, so the training loss is forecast.")
    return [log.loss for log in read]


def _logged_schedule(rates: Series, last: int) -> Schedule:
    """The family that gives the logged rates, or else straight lines between them."""
    from lrplan.analysis import identify  # slow to load, and only logs need it
    from lrplan.analysis.checking import CannotTell

    if len(rates) < 2:
        raise ScheduleError("it has no rates. Give `lr_column=`, or each run's `schedules=`.")
    with suppress(CannotTell):
        if found := identify(rates.steps, rates.values).schedule:
            return found
    unlogged = np.diff(rates.steps, append=max(last, rates.steps[-1]))
    if unlogged.max() > max(last / 10, 1):
        raise ScheduleError(
            f"it logs no rate for {unlogged.max():,} steps after step "
            f"{rates.steps[unlogged.argmax()]:,}. Give each run's `schedules=`."
        )
    return interpolate(rates.steps, rates.values)


def _with_start(
    schedule: Schedule,
    name: str,
    rates: Series,
    loss: Series,
    options: LogOptions,
    notes: list[str],
) -> Schedule:
    """Put in the warmup that a log misses when it starts late."""
    first, last = int(rates.steps[0]), int(loss.steps[-1])
    highest = float(rates.values.max())
    if first <= 1 or schedule(0) < schedule(first) / 2:
        return schedule
    warmup = options.get("run_warmup")
    unseen = first > UNSEEN_START * last
    if first > last / 2 or (unseen and schedule(warmup or first) > (1 + WOBBLE) * highest):
        raise ScheduleError(
            f"its rates start at step {first:,}, so what came before is missing, as in a branch "
            "from a checkpoint. Give each run's `schedules=`."
        )
    if warmup is None and unseen:
        raise ScheduleError(
            f"its rates start at step {first:,}, so any warmup is missing. Give its length with "
            "`run_warmup=` (0 for none), or each run's `schedules=`."
        )
    if warmup is None:
        notes.append(f"{name} starts at step {first:,}; a warmup is taken to end there.")
    rise = constant(1.0, warmup=first if warmup is None else min(warmup, first))
    return schedule.clip(high=highest) * rise


def _given_schedule(given: Part, log: Log, options: LogOptions) -> Schedule:
    schedule = as_schedule(given).bind(**unit_facts(options))
    if not schedule.is_complete and log.total:
        schedule = schedule.bind(steps=log.total)
    try:
        peak = schedule.curve.highest()
    except MissingFact as missing:
        if missing.fact != "steps":
            raise
        raise ScheduleError(f"its schedule, {schedule}, needs a total=.") from None
    rates = log.rates
    # Logs may lag a step or two, so only a lasting difference is a wrong schedule.
    wrong = np.abs(schedule(rates.steps) - rates.values) > WOBBLE * peak
    if wrong.sum() > max(len(rates) / 20, 1):
        raise ScheduleError(
            f"its rates differ from {shorten(str(schedule))} from step "
            f"{rates.steps[wrong.argmax()]:,}. Give `schedules=` in the logs' order."
        )
    return schedule
