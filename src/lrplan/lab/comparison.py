"""Trains under several schedules and seeds, and ranks the schedules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import product

from lrplan.core import arguments
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Part, Schedule, as_schedule
from lrplan.families.annealed import cosine, linear, one_cycle, wsd
from lrplan.families.cycles import restarts
from lrplan.families.endless import constant, exponential, inverse_sqrt, multistep
from lrplan.lab import tuning
from lrplan.lab.ranking import Comparison, Result
from lrplan.lab.runner import announce, run_each, run_once
from lrplan.lab.tasks import Task, TaskLike, resolve
from lrplan.lab.tuning.ladder import FEWEST_STEPS

Schedules = Mapping[str, Part | str] | Iterable[Part | str]


def standard_schedules(peak: float) -> dict[str, Schedule]:
    """The usual families at one peak, for a run of any length."""
    return {
        "constant": constant(peak),
        "step": multistep(peak, milestones=["30%", "60%", "90%"]),
        "exponential": exponential(peak, gamma=0.01, every="100%"),
        "cosine": cosine(peak),
        "restarts": restarts(peak, cycles=4),
        "inverse sqrt": inverse_sqrt(peak, warmup="5%"),
        "one-cycle": one_cycle(peak),
        "warmup + cosine": cosine(peak, warmup="5%"),
        "linear": linear(peak, warmup="5%"),
        "WSD": wsd(peak, warmup="5%"),
    }


def compare(
    schedules: Schedules | None = None,
    task: TaskLike = "quadratic",
    *,
    seeds: int = 5,
    steps: int | None = None,
    peak: float | None = None,
    tune: float = False,
    jobs: int | None = None,
    progress: Callable[[int, int], object] | None = None,
    verbose: bool = True,
) -> Comparison:
    """Train under each schedule with the same seeds. Returns a list of results, best first.

    Args:
        schedules: By default, `standard_schedules` at `peak` or at the task's own.
        task: "quadratic", "digits", "prose", "module:function", or a function `(schedule, seed)`
            that trains for `schedule.run.steps` updates and returns the loss or an `Outcome`.
        steps: The length of every run. By default the schedules' total, or the task's.
        tune: First give each schedule its own best peak, with `lrplan.tune`. `True` spends the
            steps of one run on each, and a number spends those of so many runs.
        jobs: Processes to train in. By default one, or what `joblib.parallel_config` says.
        progress: Called with the steps that are done, and the steps in all.
        verbose: State the cost on stderr before training.

    >>> [result.name for result in compare(["constant(0.05)", "linear(0.05)"], seeds=2)]
    ['linear(0.05)', 'constant(0.05)']
    """
    task, seeds = resolve(task), arguments.count("seeds", seeds)
    named = _named(schedules)
    if named and peak is not None:
        raise ScheduleError("`peak=` is for the standard schedules. Those given have their own.")
    named = named or standard_schedules(_standard_peak(task, peak, bool(tune)))
    bound = task.bind(list(named.values()), steps)
    length = bound[0].run.steps or 1
    budget = max(1, FEWEST_STEPS / length) if tune is True else arguments.rate("tune", tune or 0)
    search_steps = round(budget * length)
    planned = len(bound) * (seeds * length + search_steps)
    if verbose:
        searches = f", and up to {len(bound) * search_steps:,} to tune the peaks" if tune else ""
        runs = len(bound) * seeds
        announce(f"Training {runs:,} × {length:,} steps: {runs * length:,} steps{searches}.")
    report = progress or (lambda done, total: None)

    spent = 0
    for index, schedule in enumerate(bound if tune else ()):
        # The search has a seed of its own, so that its luck does not carry over to the ranking.
        found = tuning.tune(
            task, schedule, budget=budget, seed=seeds, jobs=jobs, checkpoint=False, verbose=False
        )
        bound[index] = found.schedule
        spent += found.steps_spent
        report((index + 1) * search_steps, planned)

    outcomes = []
    calls = [(task, schedule, seed) for schedule, seed in product(bound, range(seeds))]
    for outcome in run_each(run_once, calls, jobs):
        outcomes.append(outcome)
        report(len(bound) * search_steps + len(outcomes) * length, planned)
    by_schedule = [outcomes[start : start + seeds] for start in range(0, len(outcomes), seeds)]
    return Comparison(map(Result.of, named, bound, by_schedule), task.name, tuning_steps=spent)


def _named(schedules: Schedules | None) -> dict[str, Schedule]:
    if isinstance(schedules, Mapping):
        return {name: as_schedule(schedule) for name, schedule in schedules.items()}
    given = [schedules] if isinstance(schedules, str | Schedule) else schedules or ()
    named: dict[str, Schedule] = {}
    for schedule in dict.fromkeys(map(as_schedule, given)):
        name = str(schedule)
        if name in named:  # plain functions can share a name
            name += f" #{len(named) + 1}"
        named[name] = schedule
    return named


def _standard_peak(task: Task, peak: float | None, is_tuned: bool) -> float:
    for known in (peak, task.peak):
        if known is not None:
            return known
    if is_tuned:
        return 1.0  # the search needs no starting peak
    raise ScheduleError(
        f"the standard schedules need a peak rate that suits {task.name}. "
        "Give `peak=`, or `tune=True` to find one for each."
    )
