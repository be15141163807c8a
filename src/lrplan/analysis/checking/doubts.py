"""Whether a log shows enough to stand behind a verdict. If it does not, the user is asked."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lrplan.analysis.checking.causes import better_than_skips
from lrplan.analysis.checking.judging import Judgement, fits, is_finished
from lrplan.analysis.checking.logged import FEW_LEVELS
from lrplan.analysis.checking.misuses import Misuses, warmup_of
from lrplan.core.errors import MissingFact, ScheduleError, quoted
from lrplan.core.schedule import Schedule
from lrplan.logs.record import Log

FEWEST_ENTRIES = 3
MUST_SHOW = 0.1
"""A log earns a pass only if it would fail a peak that is off by this share."""
SMALL_MISTAKE = 0.01
USUAL_SKIPS = 0.05
"""A scaler could skip this much of a short run, but a stalled scheduler looks the same."""
_SAME_ON_ANY_CLOCK = ("factor", "restarted", "frozen", "end", "rises-after-end")
_SAY_SKIPS = "Give `skips=`, the most updates that a gradient scaler skipped: 0 without one."
_MORE_DIGITS = "Log the rate with more digits, or name a finer column with `lr_column=`."


class CannotTell(ScheduleError):
    """The log is too short, too coarse or too ambiguous for a verdict."""


class TooShort(CannotTell):
    """The log agrees with the plan as far as it goes."""


def require_evidence(schedule: Schedule, judgement: Judgement, log: Log, skips: int | None) -> None:
    doubts = _doubts_of_fail if judgement.cause else _doubts_of_pass
    for doubt in doubts(schedule, judgement, log, skips):
        raise CannotTell(doubt)


def _doubts_of_pass(
    schedule: Schedule, judgement: Judgement, log: Log, skips: int | None
) -> Iterator[str]:
    logged, reading, track = judgement.logged, judgement.reading, judgement.track
    if shortfall := _shortfall(schedule, judgement, log):
        raise TooShort(f"the log agrees with the plan so far, but is too short: {shortfall}.")
    if logged.tolerance.max() > logged.peak * MUST_SHOW / 10:
        for factor in (1 - MUST_SHOW, 1 + MUST_SHOW):
            if fits(factor * schedule, logged, log, skips):
                yield f"the log is too coarse: {factor} times the plan fits too. {_MORE_DIGITS}"
    if reading.other_warmup and (length := _shorter_warmup(schedule, judgement)) is not None:
        yield (
            f"the log fits a warmup of {length} steps as well as the plan's, one step off. "
            "Write the plan with the run's own warmup_from to tell them apart."
        )
    if track.skipped and skips is None:
        cause = better_than_skips(schedule, reading.rates, reading.logged, track, SMALL_MISTAKE)
        if cause:
            yield f"the log fits both skipped updates and a mistake. {cause.text} {_SAY_SKIPS}"
        steps = reading.logged.steps
        length = max(schedule.total or 0, int(steps[-1]))
        late = track.lags[-1] - track.lags[np.searchsorted(steps, min(length // 5, steps[-1]))]
        is_coarse = logged.tolerance.max() > MUST_SHOW * logged.peak
        if track.skipped >= USUAL_SKIPS * length or late > 2 + length // 100 or is_coarse:
            yield f"the run fell {track.skipped} of {length:,} steps behind its plan. {_SAY_SKIPS}"


def _shorter_warmup(schedule: Schedule, judgement: Judgement) -> int | None:
    """With few entries in it, a short warmup in the other convention looks like a shorter one."""
    misuses = Misuses(schedule, schedule, judgement.reading.logged.sample(320), 0, 0)
    for offset in judgement.reading.offsets:
        other = misuses.other_warmup(offset, longest=2 * misuses.warmup // 3)
        if other.exact:
            return round(other.value)
    return None


def _shortfall(schedule: Schedule, judgement: Judgement, log: Log) -> str:
    logged, total = judgement.reading.logged, schedule.total
    if len(logged) < FEWEST_ENTRIES:
        return f"it has only {len(logged)} of the {FEWEST_ENTRIES} entries needed"
    if is_finished(schedule, judgement):
        return ""
    if logged.steps[-1] - judgement.track.lags[-1] < warmup_of(schedule):
        return "it ends within the warmup"
    if not np.ptp(logged.rates) and _moves_after(schedule, int(logged.steps[0])):
        return "the rate has yet to move, so a frozen scheduler would look the same"
    if total and log.total and abs(log.total - total) > SMALL_MISTAKE * total:
        misuses = Misuses(schedule, judgement.reading.rates, logged.sample(320), 0, 0)
        others = misuses.other_totals(judgement.track.offset, log.total, log.total)
        if _moves_after(schedule, int(logged.steps[-1])) and any(other.exact for other in others):
            return f"it gives the run {log.total:,} steps, not {total:,}, and fits either"
    return ""


def _moves_after(schedule: Schedule, step: int) -> bool:
    stop = max(schedule.total or schedule.curve.horizon(), step + 1)
    return bool(np.ptp(schedule(np.linspace(step, stop - 1, 500).astype(np.int64))))


def _doubts_of_fail(
    schedule: Schedule, judgement: Judgement, log: Log, skips: int | None
) -> Iterator[str]:
    logged, cause = judgement.logged, judgement.cause
    assert cause
    levels = np.unique(logged.sample(5000).rates)[::-1]
    if len(levels) < FEW_LEVELS and (not logged.peak or np.ptp(judgement.planned)):
        rounded = logged.as_if_rounded()
        if (rounded.tolerance > logged.tolerance).any() and fits(
            schedule, rounded, log, skips or 0
        ):
            shown = ", ".join(f"{rate:g}" for rate in levels)
            yield (
                f"the log is too coarse to tell: its rates of {shown} may be the plan's rounded, "
                f"or another schedule's. {_MORE_DIGITS}"
            )
    if log.unit == "epoch":
        _require_epoch_length(schedule, judgement, log)
    # A counter that kept pace with a moving plan for a while does count updates.
    kept_pace = len(np.unique(logged.rates[: len(judgement.track.lags)][:1000])) >= 5
    if (
        log.unit == "step"
        and log.counter
        and not kept_pace
        and cause.name not in _SAME_ON_ANY_CLOCK
    ):
        yield from _doubts_of_counter(schedule, judgement, log)


def _require_epoch_length(schedule: Schedule, judgement: Judgement, log: Log) -> None:
    logged, length = judgement.logged, schedule.total or schedule.phases[-1].start
    if (schedule.run.steps_per_epoch or log.steps_per_epoch or 1) > 1:
        return
    # A plan far longer than the log has rows probably counts updates, not epochs.
    is_long = length > 4 * (logged.steps[-1] + 1)
    if is_long and judgement.cause and judgement.cause.name != "factor":
        reason = "the log has a row for each epoch, and the schedule counts steps"
        raise MissingFact("steps_per_epoch", reason)
    if schedule.run.steps_per_epoch == 1:
        finer = schedule.bind(steps_per_epoch=100)
        if fits(finer, logged.with_step_error(0.25), log, 0):
            raise MissingFact("steps_per_epoch", "the log's rows are from within their epochs")


def _doubts_of_counter(schedule: Schedule, judgement: Judgement, log: Log) -> Iterator[str]:
    """A counter that the reader chose by its name may not count updates."""
    logged, name = judgement.logged, quoted(log.counter)
    gap = int(np.median(np.diff(logged.steps))) if len(logged) > 1 else 1
    is_updates = f'`step_column="{log.counter}"` if it does count updates'
    if log.counts_calls and (gap < 5 or (logged.steps % gap).any()):
        yield (
            f"the log does not fit the plan, but {name} counts calls of wandb.log unless the "
            "script sets it. Give `log_every=`, the updates from one rate to the next, "
            f"or {is_updates}."
        )
    length = schedule.run.steps_per_epoch or log.steps_per_epoch or 1
    if length == 1 and schedule.total and logged.steps[-1] * 10 <= schedule.total:
        length = schedule.total / (logged.steps[-1] + (logged.steps[0] == 0))
    by_epoch = replace(log, unit="epoch", steps_per_epoch=length)
    if gap == 1 and length > 1 and fits(schedule, logged, by_epoch, 0):
        yield (
            f"the log fits the plan only if {name} counts epochs of {length:,.6g} steps. "
            f'Give `epoch_column="{log.counter}"` if so, or {is_updates}.'
        )
