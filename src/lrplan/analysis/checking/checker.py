"""`check`: from a schedule and a log to a verdict on each run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lrplan.analysis.checking.doubts import CannotTell, TooShort, require_evidence
from lrplan.analysis.checking.intent import Intended, intended, is_path
from lrplan.analysis.checking.judging import fits, is_finished, notes_on
from lrplan.analysis.checking.logged import Logged
from lrplan.analysis.checking.param_groups import RunJudgement, judge_run
from lrplan.analysis.checking.verdict import Verdict
from lrplan.analysis.losses import loss_events
from lrplan.analysis.sources import LogSource, runs_of
from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Schedule, as_schedule
from lrplan.logs.attempts import resumed
from lrplan.logs.reading import which_run
from lrplan.logs.record import Log

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from lrplan.logs.reading import ReadOptions

_MOST_PAIRED = 50


class CheckedRun(NamedTuple):
    log: Log
    plan: Intended
    outcome: RunJudgement
    doubt: CannotTell | None


def check(
    schedule: Schedule | str | os.PathLike[str] | None = None,
    log: LogSource | ArrayLike | None = None,
    rates: ArrayLike | None = None,
    *,
    by_epoch: bool = False,
    tool: str | None = None,
    steps: Any = None,
    steps_per_epoch: float | None = None,
    tokens_per_step: int | None = None,
    samples_per_step: int | None = None,
    skips: int | None = None,
    **options: Unpack[ReadOptions],
) -> Verdict:
    """Tell whether a run followed `schedule`: a schedule, its text form or a config file.

    `log` is a file, a run's folder or a `Log`; or it is an array of steps (of epochs, with
    `by_epoch`) at which the `rates` were logged. Given a folder alone, `check` finds the config
    and the log in it. `skips` is the most updates that a gradient scaler skipped, if you know.
    A log that cannot settle the question raises `CannotTell`.

    >>> plan = lp.linear(1.0, total=100)
    >>> check(plan, [0, 10, 20, 30], [1.0, 0.9, 0.8, 0.7]).passed
    True
    >>> check(plan, [0, 10, 20, 30], [0.5, 0.45, 0.4, 0.35]).cause.name
    'factor'
    """
    if log is None and rates is not None:  # check(s, steps=steps, rates=rates)
        log, steps = steps, None
    if log is None:
        schedule, log = None, schedule
    if skips is not None and (not isinstance(skips, int) or skips < 0):
        raise ScheduleError(f"`skips=` must be a whole number, 0 or more, not {quoted(skips)}.")
    source: Any = _folder_of(log) if schedule is None else schedule
    facts = RunFacts(steps, steps_per_epoch, tokens_per_step, samples_per_step)
    if not is_path(source):
        source = as_schedule(source)
        steps_per_epoch = steps_per_epoch or source.run.steps_per_epoch
    logs = runs_of(log, rates, by_epoch, steps_per_epoch, options)
    if options.get("step_column"):  # Then there is no doubt of what it counts.
        logs = [replace(each, counter="") for each in logs]
    plans = [intended(source, tool, facts, each) for each in logs]
    runs = [check_run(plan, each, skips) for plan, each in zip(plans, logs, strict=True)]
    return conclude(runs, skips)


def check_run(plan: Intended, log: Log, skips: int | None = None) -> CheckedRun:
    outcome = judge_run(plan.schedule, log, skips)
    try:
        require_evidence(plan.schedule, outcome.judgement, log, skips)
    except CannotTell as doubt:
        return CheckedRun(log, plan, outcome, doubt)
    return CheckedRun(log, plan, outcome, None)


def conclude(runs: list[CheckedRun], skips: int | None = None) -> Verdict:
    """One run that failed fails them all, and one that is in doubt keeps them from passing."""
    runs = _with_resumes_checked(runs, skips)
    verdicts = [_verdict(run) for run in runs if not run.doubt]
    failed = [verdict for verdict in verdicts if not verdict]
    if len(runs) == 1:
        if runs[0].doubt:
            raise runs[0].doubt
        return verdicts[0]
    if failed and _fits_as_one_run(runs, skips):
        raise CannotTell(
            "the log fits the plan only if its counter, which begins again, is taken to run on. "
            "Give `log_every=`, the updates from one rate to the next, or pick a part with `run=`."
        )
    if unnamed := _unexplained(runs, has_failed=bool(failed)):
        raise CannotTell(f"the log {which_run(unnamed)}")
    doubts = [f"Run {run.log.name!r}: {run.doubt}" for run in runs if run.doubt]
    if doubts and not failed:
        raise CannotTell(f"{doubts[0]} Besides, the log {which_run([run.log for run in runs])}")
    deciding = (failed or verdicts)[0]
    return replace(deciding, runs=tuple(verdicts), notes=(*deciding.notes, *doubts))


def _with_resumes_checked(runs: list[CheckedRun], skips: int | None) -> list[CheckedRun]:
    """Two jobs that fit apart must also fit together, if the second goes on from the first.

    Together they may be long enough to tell, or show their rounding, where one alone does not.
    """
    runs = [*runs]
    for first, second in permutations(range(min(len(runs), _MOST_PAIRED)), 2):
        pair = runs[first], runs[second]
        if pair[0].outcome.judgement.cause or not (log := _resumed(*pair)):
            continue
        whole = check_run(pair[1].plan, log, skips)
        has_failed = bool(pair[1].outcome.judgement.cause)
        is_whole_log = len(pair[1].log.groups) == 1 and not pair[1].log.rates.abandoned
        if has_failed:
            if is_whole_log and not whole.outcome.judgement.cause:
                runs[second] = whole
        elif whole.outcome.judgement.cause:
            runs[second] = whole
        elif not whole.doubt:
            for place in (first, second):
                if isinstance(runs[place].doubt, TooShort):
                    runs[place] = runs[place]._replace(doubt=None)
    return runs


def _resumed(earlier: CheckedRun, later: CheckedRun) -> Log | None:
    if is_finished(earlier.plan.schedule, earlier.outcome.judgement):
        return None
    whole = resumed(*(run.outcome.series for run in (earlier, later)))
    name = f"{earlier.log.name} + {later.log.name}"
    return replace(later.log, name=name, groups=(whole,)) if whole else None


def _unexplained(runs: Sequence[CheckedRun], has_failed: bool) -> list[Log]:
    """Runs that the file does not name, where the verdict turns on whether they are one run."""
    in_order = [run for run in runs if run.log.told_apart_by == "order"]
    if len({run.outcome.judgement.cause is None for run in in_order}) == 2:
        return [run.log for run in in_order]
    restarts = [run for run in runs if run.log.told_apart_by == "restart"]
    finished = (is_finished(run.plan.schedule, run.outcome.judgement) for run in restarts[:-1])
    return [] if has_failed or all(finished) else [run.log for run in restarts]


def _fits_as_one_run(runs: Sequence[CheckedRun], skips: int | None) -> bool:
    """A counter may begin again at each epoch or resume, while the schedule rightly goes on."""
    if any(run.log.told_apart_by != "restart" for run in runs):
        return False
    parts = [run.outcome.series for run in runs]
    gap = int(np.diff(parts[0].steps[-2:]).sum()) or 1
    gaps = np.diff(np.concatenate([part.steps for part in parts]))
    steps = parts[0].steps[0] + np.append(0, np.cumsum(np.where(gaps > 0, gaps, gap)))
    logged = Logged.of(steps, np.concatenate([part.values for part in parts]))
    return fits(runs[0].plan.schedule, logged, runs[0].log, skips)


def _folder_of(log: Any) -> Any:
    if not (isinstance(log, str | os.PathLike) and os.path.isdir(log)):
        if isinstance(log, str | os.PathLike):
            os.stat(log)
        raise ScheduleError(
            "give the plan with `schedule=`, or give a run's folder with its config."
        )
    return log


def _verdict(run: CheckedRun) -> Verdict:
    log, plan, (column, judgement, group_notes, _), _ = run
    logged, track, cause = judgement.logged, judgement.track, judgement.cause
    allowances = () if cause else notes_on(plan.schedule, judgement, log)
    loss = log.loss or log.val_loss
    events = loss_events(loss.steps, loss.values, logged.steps, logged.rates, unit=log.unit)
    return Verdict(
        schedule=plan.schedule,
        log=log,
        column=column,
        steps=logged.steps,
        logged=logged.rates,
        planned=judgement.planned,
        offset=track.offset,
        skipped=track.skipped,
        first_bad_step=int(logged.steps[len(track.lags)]) if cause else None,
        cause=cause,
        notes=(*log.notes, *plan.notes, *group_notes, *allowances),
        loss_events=tuple(events),
        config=plan.config,
    )
