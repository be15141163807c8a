"""`tune`: the search from start to end, with its costs, its progress and its checkpoint."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

from lrplan.core import arguments
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Part, Schedule, as_schedule
from lrplan.lab.runner import announce, run_each
from lrplan.lab.tasks import Task, TaskLike, resolve
from lrplan.lab.tuning import ladder
from lrplan.lab.tuning.fingerprint import fingerprint
from lrplan.lab.tuning.journal import Journal
from lrplan.lab.tuning.ladder import Ladder, rounded
from lrplan.lab.tuning.landscape import Landscape
from lrplan.lab.tuning.trial import Trial, run_trial
from lrplan.lab.tuning.tuned import Tuning
from lrplan.report.text import number

Checkpoint = bool | str | os.PathLike[str]


def tune(
    task: TaskLike,
    schedule: Part | str | None = None,
    *,
    steps: int | None = None,
    budget: float = 1,
    seed: int = 0,
    jobs: int | None = None,
    checkpoint: Checkpoint = True,
    verbose: bool = True,
) -> Tuning:
    """Find a good schedule for a run of `steps`, by training much shorter runs.

    Args:
        task: A function `(schedule, seed)` that trains for `schedule.total` updates and returns
            the loss, as for `lab.compare`. Or a built-in task's name, or "module:function".
        schedule: The shape to keep. Its own peak does not matter. By default, a warmup and a
            linear decay, which are tuned too with a `budget` of 3 or more.
        steps: The real run's length. By default the schedule's total, or the task's.
        budget: The steps to spend, in whole runs. It is never exceeded.
        jobs: Processes to train in. By default one, or what `joblib.parallel_config` says.
        checkpoint: The file that keeps finished runs until the search ends, so that the same call
            goes on after an interruption. By default one in the current folder; `False` for none.
        verbose: State the cost and each run's result on stderr.

    >>> found = tune("quadratic", steps=2000, budget=0.5, verbose=False)
    >>> found.steps_spent <= 1000, found.peak_low <= found.schedule.peak <= found.peak_high
    (True, True)
    """
    task, seed = resolve(task), arguments.whole("seed", seed)
    shape = ladder.default_shape() if schedule is None else as_schedule(schedule)
    (bound,) = task.bind([shape], steps)
    if steps is not None and bound.total not in (None, bound.run.steps):
        raise ScheduleError(
            f"the schedule's total is {bound.total:,}, but the run has {bound.run.steps:,} steps. "
            "Leave out the total, or `steps=`."
        )
    steps = bound.run.steps or 1
    allowance = _allowance(budget, steps)
    tunes_shape = schedule is None and budget >= ladder.SHAPE_BUDGET
    say = announce if verbose else lambda text: None
    say(
        f"Tuning {task.name} for a run of {steps:,} steps. "
        f"This will train for at most {allowance:,} steps in all."
    )
    journal = _journal(checkpoint, task, bound, allowance, seed, say)
    search = Ladder(_Trainer(task, seed, jobs, journal, allowance, say), bound, allowance)
    with journal.kept(say) if journal else nullcontext():
        landscape = search.climb(ladder.steps_for_shape(allowance, steps) if tunes_shape else 0)
        best = search.best_shape(landscape) if tunes_shape else bound
    height = best.peak if tunes_shape else 1  # of this shape, against the one that was searched
    peak = min(landscape.best_peak(steps), search.ceiling())
    low, high = landscape.nearly_as_good(peak)
    return Tuning(
        task.name,
        best.with_peak(rounded(height * peak)),
        rounded(height * low),
        rounded(height * min(high, search.ceiling())),
        steps,
        search.spent,
        search.trials,
        search.shape_trials,
        _warnings(search, landscape),
        landscape,
    )


def _allowance(budget: float, steps: int) -> int:
    allowance = math.floor(round(arguments.positive("budget", budget) * steps, 6))
    if allowance < ladder.FEWEST_STEPS:
        enough = math.ceil(100 * ladder.FEWEST_STEPS / steps) / 100
        raise ScheduleError(
            f"a search needs {ladder.FEWEST_STEPS} steps, and this budget allows {allowance}. "
            f"Give `budget={enough:g}` or more."
        )
    return allowance


def _journal(
    checkpoint: Checkpoint,
    task: Task,
    schedule: Schedule,
    allowance: int,
    seed: int,
    say: Callable[[str], object],
) -> Journal | None:
    if not checkpoint:
        return None
    settings = {"task": task.name, "schedule": str(schedule), "allowance": allowance, "seed": seed}
    if checkpoint is True:
        checkpoint = f"lrplan-tune-{fingerprint(settings)[:8]}.json"
    journal = Journal(Path(checkpoint).absolute(), settings, (task.train, schedule))
    if journal.was_stale:
        say(f"The task or the search has changed since {checkpoint} was saved. Starting again.")
    elif journal.trials:
        say(
            f"Going on from the {len(journal.trials)} runs in {checkpoint}. "
            "If a data file has changed since then, delete that checkpoint."
        )
    return journal


class _Trainer:
    """Makes the runs that the journal does not have, and reports each one."""

    def __init__(
        self,
        task: Task,
        seed: int,
        jobs: int | None,
        journal: Journal | None,
        allowance: int,
        say: Callable[[str], object],
    ) -> None:
        self._task, self._seed, self._jobs = task, seed, jobs
        self._journal, self._allowance, self._say = journal, allowance, say
        self._finished = {(t.schedule, t.steps): t for t in journal.trials} if journal else {}

    def __call__(self, schedules: Sequence[Schedule], steps: int) -> list[Trial]:
        new = [schedule for schedule in schedules if (str(schedule), steps) not in self._finished]
        calls = [(self._task, schedule, steps, self._seed) for schedule in new]
        for trial in run_each(run_trial, calls, self._jobs):
            self._finished[trial.schedule, steps] = trial
            if self._journal:
                self._journal.add(trial)
            done = sum(finished.steps for finished in self._finished.values()) / self._allowance
            self._say(f"{done:>5.0%}  {steps:,} steps at {number(trial.peak)}: {trial.outcome()}")
        return [self._finished[str(schedule), steps] for schedule in schedules]


def _warnings(search: Ladder, landscape: Landscape) -> list[str]:
    warnings = []
    if raised := [trial for trial in search.trials + search.shape_trials if trial.error]:
        warnings.append(f"{len(raised)} of the runs raised, the last with {raised[-1].error}")
    if not landscape.has_learnt:
        warnings.append(
            "no run learnt anything, so this peak is only the highest that seems harmless. "
            "Check that the task uses the schedule's rates, or give it a larger budget."
        )
    elif min(search.trials, key=lambda t: t.loss).peak == max(t.peak for t in search.trials):
        warnings.append(
            "the highest peak tried was the best, so a higher one may be better still. "
            "Check that the task returns a loss, for which lower is better."
        )
    return warnings
