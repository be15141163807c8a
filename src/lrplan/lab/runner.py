"""Runs a task many times, in this process or in several."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np

from lrplan.core import arguments
from lrplan.core.extras import require
from lrplan.core.schedule import Schedule
from lrplan.lab.tasks import Outcome, Task

Progress = Callable[[int, int], object]
"""Called with the runs that are done, and the runs in all."""

_BLOWN_UP = 10  # times the first loss


def run_once(task: Task, schedule: Schedule, seed: int) -> Outcome:
    """One run. If it diverges, its loss is infinite."""
    try:
        with np.errstate(all="ignore"):
            outcome = Outcome.of(task.train(schedule, seed))
    except (FloatingPointError, OverflowError):
        return Outcome(math.inf, (), math.inf)
    first = next(iter(outcome.losses), 0.0)
    if not math.isfinite(outcome.loss) or outcome.loss > _BLOWN_UP * first > 0:
        return Outcome(math.inf, outcome.losses, math.inf)
    return outcome


class Runner:
    def __init__(self, task: Task, jobs: int, planned: int, progress: Progress | None) -> None:
        self.task, self.jobs = task, arguments.count("jobs", jobs)
        self.done, self.planned, self.progress = 0, planned, progress

    def run(self, schedules: Sequence[Schedule], seeds: Sequence[int]) -> list[list[Outcome]]:
        """For each schedule, an outcome for each seed."""
        outcomes = []
        for outcome in self._each(list(product(schedules, seeds))):
            outcomes.append(outcome)
            self.done += 1
            if self.progress:
                self.progress(self.done, self.planned)
        return [outcomes[i : i + len(seeds)] for i in range(0, len(outcomes), len(seeds))]

    def _each(self, runs: Sequence[tuple[Schedule, int]]) -> Iterable[Any]:
        if self.jobs == 1:
            return (run_once(self.task, *run) for run in runs)
        require("joblib", extra="tools")
        from joblib import Parallel, delayed

        # joblib can send lambdas and notebook functions, and shares the cores among BLAS threads.
        parallel = Parallel(self.jobs, return_as="generator")
        outcomes: Iterable[Any] = parallel(delayed(run_once)(self.task, *run) for run in runs)
        return outcomes
