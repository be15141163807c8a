"""The schedule to check a log against: typed or from a config, completed by what the log states."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np

from lrplan.core.durations import RunFacts
from lrplan.core.errors import MissingFact, ScheduleError
from lrplan.core.schedule import Schedule, as_schedule
from lrplan.logs.record import Log


class Intended(NamedTuple):
    schedule: Schedule
    config: str | None = None
    notes: tuple[str, ...] = ()


def is_path(source: Any) -> bool:
    if isinstance(source, str) and not os.path.exists(source):
        if "(" not in source and any(mark in source for mark in "./\\"):
            raise ScheduleError(
                f"there is no file {source!r}, and it is not a schedule's text form."
            )
        return False
    return isinstance(source, str | os.PathLike)


def intended(source: Any, tool: str | None, facts: RunFacts, log: Log) -> Intended:
    """A fact is taken from the log only if the schedule needs it, and it was not given."""
    try:
        found = _load(source, tool, facts)
        _ = found.schedule.curve
    except MissingFact as missing:
        needs_epoch = missing.fact == "steps_per_epoch" and not facts.steps_per_epoch
        if needs_epoch and log.steps_per_epoch:
            facts = facts._replace(steps_per_epoch=log.steps_per_epoch)
            note = f"An epoch's length is the log's own: {log.steps_per_epoch:,g} steps."
        # A config that gives its length in epochs can do with the whole run's steps instead.
        elif (needs_epoch or missing.fact == "steps") and log.total and not facts.steps:
            facts = facts._replace(steps=log.total)
            note = f"The run's length is the log's own: {log.total:,} steps."
        elif needs_epoch and log.unit == "epoch" and _may_count_epochs(source, tool, facts):
            return intended(source, tool, facts._replace(steps_per_epoch=1), log)
        else:
            raise
        found = intended(source, tool, facts, log)
        return found._replace(notes=(note, *found.notes))
    return found


def _may_count_epochs(source: Any, tool: str | None, facts: RunFacts) -> bool:
    """A typed plan may. A config may if it gives one rate an epoch, whatever an epoch's length."""
    if not is_path(source):
        return True
    try:
        coarse, fine = (_load(source, tool, facts._replace(steps_per_epoch=n)) for n in (1, 100))
    except ScheduleError:
        return False
    epochs = np.arange(min(coarse.schedule.total or 1000, 1000))
    return np.allclose(coarse.schedule(epochs), fine.schedule(100 * epochs + 50), 1e-9, 0)


def _load(source: Any, tool: str | None, facts: RunFacts) -> Intended:
    if not is_path(source):
        schedule = as_schedule(source)
        return Intended(schedule.bind(**facts.known()) if facts.known() else schedule)
    from lrplan import importers
    from lrplan.importers.questions import NoSchedule

    try:
        found = importers.read(source, tool=tool, **facts.known())
    except NoSchedule as error:
        if not os.path.isdir(source):
            raise
        raise ScheduleError(f"{error} Or give the plan with `schedule=`.") from None
    return Intended(found.schedule, os.fspath(found.file or source), tuple(found.notes))
