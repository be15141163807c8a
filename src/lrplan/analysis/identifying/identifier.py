"""`identify`: the simplest schedule that gives a log's rates, and that `check` would pass."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lrplan.analysis.checking.checker import CheckedRun, check_run, conclude
from lrplan.analysis.checking.doubts import FEWEST_ENTRIES, CannotTell
from lrplan.analysis.checking.intent import Intended
from lrplan.analysis.checking.logged import Logged
from lrplan.analysis.checking.param_groups import entries_of
from lrplan.analysis.checking.tracking import lag_notes, most_skips
from lrplan.analysis.identifying.candidates import NEAR_ENOUGH, Candidate, rank
from lrplan.analysis.identifying.identified import Identified
from lrplan.analysis.identifying.targets import searches
from lrplan.analysis.identifying.views import top_of
from lrplan.analysis.sources import LogSource, runs_of
from lrplan.core.errors import MissingFact, quoted
from lrplan.core.schedule import Schedule
from lrplan.logs.attempts import resumed
from lrplan.logs.names import metric
from lrplan.logs.reading import which_run
from lrplan.logs.record import Log, Series

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from lrplan.logs.reading import ReadOptions

_MOST_CHECKED = 5
_ONLY_THE_END = "Too few points to decide: the log shows only the end of a decay."


def identify(
    log: LogSource | ArrayLike | None = None,
    rates: ArrayLike | None = None,
    *,
    steps: ArrayLike | None = None,
    by_epoch: bool = False,
    steps_per_epoch: float | None = None,
    **options: Unpack[ReadOptions],
) -> Identified:
    """The simplest schedule that gives the rates in `log`: a file, a run's folder or a `Log`.

    Or give the `steps` (the epochs, with `by_epoch`) and the `rates` that were logged at them.

    >>> print(identify([0, 20, 40, 60, 80], [0.5, 0.4, 0.3, 0.2, 0.1]).schedule)
    linear(0.5, total=100)
    """
    logs = runs_of(steps if log is None else log, rates, by_epoch, steps_per_epoch, options)
    longest = _longest(logs)
    _require_updates(longest)
    found = _identify_run(longest, keeps_steps=steps_per_epoch is not None)
    if len(logs) == 1:
        return found
    if found.schedule and found.exact:
        runs = [_checked(found.schedule, each) for each in logs]
        if all(runs) and conclude([run for run in runs if run]):
            return replace(found, notes=(f"All {len(logs)} runs follow it.", *found.notes))
    raise CannotTell(f"the log {which_run(logs)}")


def _longest(logs: list[Log]) -> Log:
    """The longest run, after any job that resumes another has been joined to it."""
    wholes: list[Log] = []
    for log in sorted(logs, key=lambda log: log.rates.steps[0]):
        if wholes and (rates := resumed(wholes[-1].rates, log.rates)):
            wholes.append(replace(log, groups=(rates,)))
        else:
            wholes.append(log)
    return max(wholes, key=lambda log: len(log.rates))


def _require_updates(log: Log) -> None:
    if log.counts_calls and metric(log.rates.name) == "train/learning_rate":
        raise CannotTell(
            f"{quoted(log.counter)} counts Trainer's calls of wandb.log, not updates. Give "
            "`log_every=`, its logging_steps, or export the chart against train/global_step."
        )


def _identify_run(log: Log, keeps_steps: bool) -> Identified:
    group = _commonest(log.groups)
    logged = entries_of(group, log, slack=1e-9)
    unsolved = Identified(log, group, notes=log.notes, unit=log.unit)
    if not logged.peak:
        raise CannotTell(
            "every logged rate is 0: either it was rounded away, or the scheduler never moved. "
            "Log the rate with more digits, or name a finer column with `lr_column=`."
        )
    if len(logged) < FEWEST_ENTRIES:
        return replace(
            unsolved, problem=f"Too few points to decide: the log has only {len(logged)}."
        )
    if logged.rates.min() < -1e-6 * logged.peak:
        return replace(unsolved, problem="Nothing fits: some of the rates are negative.")
    if _is_glimpse(logged) and not log.total:
        problem = "Too few points to decide: the log starts late, and its rate hardly moves."
        return replace(unsolved, problem=problem)
    alone = replace(log, groups=(replace(group, abandoned=()),))
    found: list[Candidate] = []
    doubts = []
    for candidates in searches(logged, log, keeps_steps):
        ranked = sorted((c for c in candidates if c.is_confirmed), key=rank)
        if ranked and ranked[0].exact and _is_mostly_unseen(ranked[0]):
            return replace(unsolved, problem=_ONLY_THE_END)
        for candidate in [c for c in ranked if c.exact and not _ends_in_warmup(c)][:_MOST_CHECKED]:
            run = _checked(_printed(candidate, log), alone)
            if run and run.doubt and not run.outcome.judgement.cause:
                doubts.append(run.doubt)
            elif run and not run.outcome.judgement.cause:
                _require_all_rates(run.plan.schedule, log)
                return _solved(unsolved, candidate, ranked, run)
        found += [c._replace(exact=False) for c in candidates]
    if doubts:
        raise doubts[0]
    return _nearest(unsolved, found, logged)


def _is_glimpse(logged: Logged) -> bool:
    """Whether a log shows only a slight slope from the middle of a run, which any family fits."""
    starts_late = logged.steps[0] > logged.steps[-1] / 4
    return bool(starts_late and 0 < np.ptp(logged.rates) < 200 * logged.tolerance.min())


def _commonest(groups: tuple[Series, ...]) -> Series:
    """The rates that most groups have, of those that were logged the most."""
    fullest = [group for group in groups[:100] if 2 * len(group) >= max(map(len, groups))]
    return max(fullest, key=lambda one: sum(np.array_equal(one.values, g.values) for g in fullest))


def _printed(candidate: Candidate, log: Log) -> Schedule:
    """If the length of an epoch was worked out here, the schedule carries it."""
    length = candidate.target.steps_per_epoch
    is_inferred = length and not log.steps_per_epoch
    return candidate.schedule.bind(steps_per_epoch=length) if is_inferred else candidate.schedule


def _checked(schedule: Schedule, log: Log) -> CheckedRun | None:
    try:
        return check_run(Intended(schedule), log)
    except MissingFact:
        return None


def _require_all_rates(schedule: Schedule, log: Log) -> None:
    if len(log.groups) == 1 and not log.rates.abandoned:
        return
    run = _checked(schedule, log)
    if not run or run.doubt or run.outcome.judgement.cause:
        ask = (run and run.outcome.ask) or "`lr_column=`"
        names = ", ".join(quoted(group.name) for group in log.groups[:8])
        raise CannotTell(
            f"the log's groups or attempts follow different schedules. Give {ask}. It has: {names}."
        )


def _is_mostly_unseen(candidate: Candidate) -> bool:
    """Whether the schedule starts so far above every logged rate that its peak is a guess."""
    height = candidate.schedule(0) / candidate.target.logged.peak
    return bool(height > (20 if candidate.exact else 2))


def _ends_in_warmup(candidate: Candidate) -> bool:
    """A log that only rises shows no peak. A range test has none to show."""
    logged = candidate.target.logged
    only_rises = top_of(logged) == len(logged) - 1
    arguments = candidate.schedule.to_dict()
    return only_rises and (arguments["call"] != "exponential" or "warmup" in arguments)


def _solved(
    unsolved: Identified, best: Candidate, ranked: list[Candidate], run: CheckedRun | None
) -> Identified:
    log = unsolved.log
    return replace(
        unsolved,
        schedule=_printed(best, log),
        error=best.error,
        exact=best.exact,
        offset=best.offset + best.target.origin,
        skipped=best.skipped,
        notes=(*log.notes, *_notes(best, ranked, log, unsolved.rates)),
        unit=best.target.unit,
        fitted=run.outcome.judgement.planned
        if run
        else _rates_at_entries(best, unsolved.rates, log),
    )


def _rates_at_entries(best: Candidate, rates: Series, log: Log) -> np.ndarray:
    steps = best.target.logged.steps
    if len(steps) != len(rates):
        steps = (rates.steps // (log.steps_per_epoch or 1)).astype(np.int64)
    middle = best.target.window // 2 - best.offset - best.skipped
    return np.asarray(best.schedule(np.maximum(steps + middle, 0)))


def _nearest(unsolved: Identified, found: list[Candidate], logged: Logged) -> Identified:
    """The best that can be said when no schedule is exact."""
    ranked = sorted((c for c in found if c.is_confirmed), key=rank)
    allowed = NEAR_ENOUGH + float(logged.tolerance.max()) / logged.peak
    if top_of(logged) == len(logged) - 1:
        problem = "Too few points to decide: the log ends within its warmup."
    elif ranked and _is_mostly_unseen(ranked[0]):
        problem = _ONLY_THE_END
    elif ranked and ranked[0].error <= allowed:
        return _solved(unsolved, ranked[0], ranked, None)
    elif len(logged) < 8:
        problem = f"Too few points to decide: no simple schedule fits these {len(logged)}."
    else:
        problem = f"Nothing fits to within {NEAR_ENOUGH:.0%} of the peak."
        if nearest := min(found, key=lambda c: c.error, default=None):
            problem += (
                f" The nearest, {nearest.schedule}, is off by {nearest.error:.1%} of the peak."
            )
        if unsolved.log.unit == "epoch" and not unsolved.log.steps_per_epoch:
            problem += " If the rate moves within each epoch, give `steps_per_epoch=`."
    return replace(unsolved, problem=problem)


def _notes(best: Candidate, ranked: list[Candidate], log: Log, group: Series) -> Iterator[str]:
    target, total = best.target, best.schedule.total
    if len(log.groups) > 1:
        yield f"This is {quoted(group.name)}. Name another of the groups with `lr_column=`."
    if target.note:
        yield target.note
    if target.steps_per_epoch and not log.steps_per_epoch:
        yield "The length of an epoch was worked out from the warmup. `steps_per_epoch=` sets it."
    if log.counts_calls:
        yield f"Its steps are those of {quoted(log.counter)}: by default, calls of wandb.log."
    if not target.steps_per_epoch:
        yield from lag_notes(best.offset + target.origin, best.skipped, target.unit)
    if "warmup" in best.schedule.to_dict() and not top_of(target.logged):
        yield "No entry falls within the warmup, so its shape is a guess."
    elif target.logged.steps[0] > target.logged.steps[-1] / 4 and len(target.logged) > 4:
        yield f"The log starts at {log.unit} {group.steps[0]:,}. All before that is a guess."
    if rival := _rival(best, ranked):
        yield f"The log cannot tell it from {rival}, which fits as well."
    if total and target.total and total != target.total:
        yield f"The log gives the run {target.total:,} steps, which is not this schedule's total."
        if 0 < total - target.total <= most_skips(total):
            yield "Updates skipped by mixed precision would make its total and warmup look longer."


def _rival(best: Candidate, ranked: list[Candidate]) -> Schedule | None:
    """A schedule of another family that fits as well, is about as simple, and goes another way."""
    logged = best.target.logged
    steps = np.linspace(0, best.schedule.total or 2 * logged.steps[-1], 200).astype(np.int64)
    for other in ranked:
        if other.exact and other.cost <= best.cost + 2:
            gap = np.abs(other.schedule(steps) - best.schedule(steps))
            if np.count_nonzero(gap > 0.02 * logged.peak) > 10:
                return other.schedule
    return None
