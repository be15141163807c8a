"""Trains under several schedules and seeds, and ranks the schedules."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lrplan.core import arguments
from lrplan.core.durations import RunFacts
from lrplan.core.errors import MissingFact, ScheduleError
from lrplan.core.schedule import Part, Schedule, as_schedule
from lrplan.families.annealed import cosine, one_cycle, wsd
from lrplan.families.cycles import restarts
from lrplan.families.endless import constant, exponential, inverse_sqrt, multistep
from lrplan.lab import tuning
from lrplan.lab.runner import Progress, Runner
from lrplan.lab.tasks import Outcome, Task, TaskLike, resolve
from lrplan.spec.text import parse


class Result(NamedTuple):
    """How one schedule did. `loss` is the mean over seeds, and infinite if any run diverged."""

    name: str
    schedule: Schedule
    loss: float
    spread: float | None
    """The standard deviation of the loss across seeds."""
    accuracy: float | None
    diverged: int
    outcomes: Sequence[Outcome]

    @classmethod
    def of(cls, name: str, schedule: Schedule, outcomes: Sequence[Outcome]) -> Result:
        losses = np.array([outcome.loss for outcome in outcomes])
        accuracies = [outcome.accuracy for outcome in outcomes if outcome.accuracy is not None]
        if diverged := int(np.isinf(losses).sum()):
            return cls(name, schedule, math.inf, None, None, diverged, outcomes)
        spread = float(losses.std(ddof=1)) if len(losses) > 1 else None
        accuracy = float(np.mean(accuracies)) if accuracies else None
        return cls(name, schedule, float(losses.mean()), spread, accuracy, 0, outcomes)


def standard_schedules(peak: float) -> dict[str, Schedule]:
    """The usual families at one peak, for a run of any length."""
    return {
        "constant": constant(peak),
        "step": multistep(peak, milestones=["30%", "60%", "90%"]),
        "exponential": exponential(peak, gamma=0.01, every="100%"),
        "cosine": cosine(peak),
        "restarts": restarts(peak, period="25%"),
        "inverse sqrt": inverse_sqrt(peak, warmup="5%"),
        "one-cycle": one_cycle(peak),
        "warmup + cosine": cosine(peak, warmup="5%"),
        "WSD": wsd(peak, warmup="5%"),
    }


def compare(
    schedules: Mapping[str, Part | str] | Iterable[Part | str] | None = None,
    task: TaskLike = "quadratic",
    *,
    seeds: int = 5,
    steps: int | None = None,
    peak: float | None = None,
    tune: int = 0,
    jobs: int = 1,
    progress: Progress | None = None,
) -> list[Result]:
    """Train under each schedule with the same seeds. Returns the results, best first.

    Args:
        schedules: By default, `standard_schedules` at `peak` or at the task's own.
        task: "quadratic", "digits", "module:function", or a function `(schedule, seed)` that
            trains for `schedule.run.steps` updates and returns the loss or an `Outcome`.
        steps: The length of every run. By default the schedules' total, or the task's.
        tune: First give each schedule its own best peak, trying this many for each.
        jobs: Processes to train in.

    >>> [result.name for result in compare(["constant(0.05)", "linear(0.05)"], seeds=2)]
    ['linear(0.05)', 'constant(0.05)']
    """
    task, seeds = resolve(task), arguments.count("seeds", seeds)
    named = _bound(_named(schedules, task, peak), task, steps)
    searching = len(named) * tuning.runs_each(tune) if tune else 0
    runner = Runner(task, jobs, searching + len(named) * seeds, progress)
    if tune:
        named = tuning.tuned(named, runner, tune, first_seed=seeds)
    outcomes = runner.run(list(named.values()), range(seeds))
    results = map(Result.of, named, named.values(), outcomes)
    return sorted(results, key=lambda result: (result.diverged, result.loss))


def _named(
    schedules: Mapping[str, Part | str] | Iterable[Part | str] | None,
    task: Task,
    peak: float | None,
) -> dict[str, Schedule]:
    def read(schedule: Part | str) -> Schedule:
        return parse(schedule) if isinstance(schedule, str) else as_schedule(schedule)

    if isinstance(schedules, Mapping):
        named = {name: read(schedule) for name, schedule in schedules.items()}
    else:
        given = [schedules] if isinstance(schedules, str | Schedule) else schedules or ()
        named = {}
        for schedule in dict.fromkeys(map(read, given)):
            named[f"{schedule} #{len(named) + 1}" if str(schedule) in named else str(schedule)] = (
                schedule
            )
    if named and peak is not None:
        raise ScheduleError("peak is for the standard schedules. Those given have their own.")
    if named:
        return named
    peak = task.peak if peak is None else peak
    if peak is None:
        raise ScheduleError(
            f"give the schedules to compare, or a peak rate that suits {task.name}."
        )
    return standard_schedules(peak)


def _bound(named: Mapping[str, Schedule], task: Task, steps: int | None) -> dict[str, Schedule]:
    """All to one length, since a longer run would win for that reason alone."""

    def bind(schedule: Schedule, run: RunFacts) -> Schedule:
        return schedule.bind(**run._replace(**schedule.run.known()).known())

    own = {name: bind(schedule, task.run._replace(steps=None)) for name, schedule in named.items()}
    totals = {schedule.run.steps or schedule.total for schedule in own.values()} - {None}
    if steps is None and len(totals) > 1:
        raise MissingFact(
            "steps", "the schedules have different totals, and the runs need one length"
        )
    steps = steps or next(iter(totals), task.steps)
    if steps is None:
        raise MissingFact("steps", "the runs need a length")
    bound = {name: schedule.bind(steps=steps) for name, schedule in own.items()}
    for schedule in bound.values():
        _ = schedule.curve  # names a missing fact before any training
    return bound
