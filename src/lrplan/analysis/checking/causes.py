"""Why a run left its schedule, and how to fix it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lrplan.analysis.checking.logged import Logged
from lrplan.analysis.checking.misuses import Explanation, Misuses, warmup_of
from lrplan.analysis.checking.tracking import EARLY_SKIPS, OFFSETS, Rates, Track
from lrplan.core.schedule import Schedule

_SAMPLE = 320
_SKIPS_TRIED = (3, 6, 12, 24)


class Cause(NamedTuple):
    name: str
    """One of too-fast, once-per-epoch, restarted, frozen, factor, total, warmup, end,
    late, jumped, rises-after-end and unknown."""
    text: str
    fix: str
    value: float | None = None
    """The speed, epoch length, step, factor, total, warmup or end rate that the run had."""


UNKNOWN = Cause(
    "unknown",
    "None of the usual mistakes explains the logged rates.",
    "Run `lrplan identify` on the log to see which schedule the run did follow.",
)


def diagnose(schedule: Schedule, plan: Rates, logged: Logged, track: Track) -> tuple[Cause, float]:
    """The likeliest cause, for a track that ends at the first bad entry, and its misfit."""
    bad = len(track.lags)
    if cause := _rises_after_end(schedule, logged, bad) or _frozen(schedule, logged, bad):
        return cause, 0.0
    delay = _misuses(schedule, plan, logged, bad).delay(track.offset if logged.steps[0] else 0)
    if delay.exact and _is_plain_delay(schedule, logged):
        return _describe([delay], schedule, logged), 0.0
    lags = [*dict.fromkeys([track.offset + track.skipped, *OFFSETS])]
    ties = []
    if (again := _second_restart(logged, bad)) < len(logged):
        ties = _best_fits(_misuses(schedule, plan, logged[:again], bad), lags)
    if {fit.mistake for fit in ties} != {"restarted"}:
        ties = _best_fits(_misuses(schedule, plan, logged, bad), lags)
    if not any(fit.exact for fit in ties) and (cause := _bad_resume(schedule, plan, logged, track)):
        return cause, 0.0
    if not ties:
        return UNKNOWN, np.inf
    return _describe(ties, schedule, logged), ties[0].misfit


def _bad_resume(schedule: Schedule, plan: Rates, logged: Logged, track: Track) -> Cause | None:
    """From the first bad entry on, the plan at another height or from another step."""
    bad, lag = len(track.lags), track.offset + track.skipped
    if not 0 < bad <= len(logged) - 3:
        return None
    step = int(logged.steps[bad])
    # The first update after a resume may still have the checkpoint's rate, or a stale one.
    rest = Misuses(schedule, plan, logged[bad + 1 :].sample(_SAMPLE), 0, 0)
    factor, jump = rest.factor(lag), rest.jump(lag)
    if factor.exact and abs(factor.value - 1) > 1e-3:
        return Cause(
            "factor",
            f"From step {step:,} on, the rate is {factor.value:.4g} times the plan.",
            "Resume with the same peak, batch size and number of processes as before.",
            factor.value,
        )
    if jump.exact and abs(jump.value) > 1 and np.ptp(rest.logged.rates):
        way = "ahead" if jump.value > 0 else "back"
        return Cause(
            "jumped",
            f"At step {step:,} the schedule jumped {abs(jump.value):,.0f} steps {way}.",
            "Load the scheduler's state from the same checkpoint as the step counter. If the "
            "position is worked out from the epoch, see that an epoch still has as many steps.",
            jump.value,
        )
    return None


def _is_plain_delay(schedule: Schedule, logged: Logged) -> bool:
    """If a plan opens flat, a delay looks the same as a longer first phase."""
    return schedule(0) != schedule(1) and len(np.unique(logged.rates)) > 2


def _best_fits(misuses: Misuses, lags: list[int]) -> list[Explanation]:
    """Those that are equally good, if they explain nearly all that the plan does not."""
    fits = [fit for lag in lags for fit in misuses.fits(lag)]
    unexplained = min(misuses.none(lag).misfit for lag in lags)
    if min(fit.misfit for fit in fits) > 1e-3 * unexplained:  # Skips on top of a mistake?
        fits += [fit for lag in _SKIPS_TRIED for fit in misuses.fits(lag)]
        fits += [misuses.factor(lag) for lag in range(2, EARLY_SKIPS)]
    least = min(fit.misfit for fit in fits)
    return [fit for fit in fits if fit.misfit <= min(1.2 * least + 1e-9, 0.15 * unexplained)]


def better_than_skips(
    schedule: Schedule, plan: Rates, logged: Logged, track: Track, least: float
) -> Cause | None:
    """A mistake of over the share `least` that explains every entry with no skipped update."""
    first, stalled = int(track.slips[0]), _stall(logged)
    if track.lags[-1] - track.lags[stalled] >= 3 and (cause := _frozen(schedule, logged, stalled)):
        return cause
    misuses = _misuses(schedule, plan, logged, first)
    planned = {"factor": 1, "total": schedule.total or 0, "warmup": warmup_of(schedule)}

    def is_plain(fit: Explanation) -> bool:
        if fit.mistake in ("stairs", "end"):  # Skips look like these only by chance.
            return False
        if fit.mistake == "restarted":  # Until the rate has been seen to move, it is just a lag.
            return fit.value > 16 and len(np.unique(logged.rates[logged.steps < fit.value])) > 1
        meant = planned.get(fit.mistake, 0)
        return abs(fit.value - meant) > least * meant

    fits = [fit for lag in OFFSETS for fit in misuses.fits(lag) if fit.exact and is_plain(fit)]
    return _describe(fits, schedule, logged) if fits else None


def _misuses(schedule: Schedule, plan: Rates, logged: Logged, bad: int) -> Misuses:
    # A restart stays hidden for as long as the plan is flat, so look back to where that began.
    # An entry or two after it may match the plan by chance.
    flat = _stall(logged[: bad - 2]) if bad > 2 else 0
    last_good = int(logged.steps[flat]) if flat else 0
    return Misuses(schedule, plan, logged.sample(_SAMPLE, bad), last_good, int(logged.steps[bad]))


def _stall(logged: Logged) -> int:
    """The entry from which the rate never changes again."""
    changes = np.flatnonzero(logged.rates != logged.rates[-1])
    return int(changes[-1]) + 1 if len(changes) else 0


def _second_restart(logged: Logged, bad: int) -> int:
    """Where the jump at the first bad entry comes again, as when a run is resumed many times."""
    jumps = np.diff(logged.rates)
    if not 0 < bad < len(jumps) - 4:
        return len(logged)
    jump = jumps[bad - 1 : bad + 1][np.abs(jumps[bad - 1 : bad + 1]).argmax()]
    usual = np.median(np.abs(jumps[bad:]))
    again = np.flatnonzero(jumps[bad + 3 :] * np.sign(jump) > max(abs(jump) / 4, 5 * usual))
    is_jump = abs(jump) > max(5 * usual, 0.02 * logged.peak) and np.ptp(logged.rates[:bad]) > 0
    return bad + 4 + int(again[0]) if is_jump and len(again) else len(logged)


def _rises_after_end(schedule: Schedule, logged: Logged, bad: int) -> Cause | None:
    total = schedule.total
    if not (bad and total and logged.steps[bad] >= total):
        return None
    # A decay that is still falling there had a longer total instead.
    if logged.rates[bad:].max() <= max(logged.rates[bad - 1 : bad + 1].min(), schedule(total)):
        return None
    return Cause(
        "rises-after-end",
        f"The rate rises again after the end of the schedule, at step {total:,}.",
        "The run is longer than its scheduler's total, and many cosine schedulers climb back up "
        "from there. Give the scheduler the true length, or use one that holds its last rate.",
        total,
    )


def _frozen(schedule: Schedule, logged: Logged, bad: int) -> Cause | None:
    start = _stall(logged)
    steps, rate = logged.steps[start:], float(logged.rates[-1])
    if start > bad or len(steps) < 2 or np.ptp(schedule(steps)) <= 2 * logged.tolerance[-1]:
        return None
    # It must have stopped at a rate of the plan's, or never have started.
    passed = schedule(
        np.maximum(np.linspace(logged.steps[start - 1] - 2, steps[0] + 1, 50), 0) // 1
    )
    slack = logged.tolerance[-1]
    if start and not passed.min() - slack <= rate <= passed.max() + slack:
        return None
    since = f"from step {steps[0]:,} on" if start else "throughout"
    return Cause(
        "frozen",
        f"The rate is frozen at {rate:.4g} {since}.",
        "Call scheduler.step() after every update (once an epoch can look frozen too). See that "
        "the scheduler holds the optimizer in use: one that is built again needs a new scheduler.",
        int(steps[0]),
    )


def _describe(ties: list[Explanation], schedule: Schedule, logged: Logged) -> Cause:
    """Put the likeliest of equally good fits into words."""
    likelier: tuple[str, ...] = (
        "factor",
        "too-fast",
        "total",
        "warmup",
        "once-per-epoch",
        "stairs",
    )
    likelier += ("late", "restarted", "end")
    ties = sorted(ties, key=lambda fit: (likelier.index(fit.mistake), fit.misfit))
    fit, also = ties[0], ""
    same = next((tie for tie in ties if tie.mistake == "total"), None)
    if fit.mistake == "too-fast" and same:
        if 0.9 * same.value <= logged.steps[-1] + 1 <= same.value + 2:  # The run ended with it.
            fit = same
        else:
            also = f" A total of {same.value:,.0f} would look the same."
    if fit.mistake == "total" and fit.value > 8 * (schedule.total or 0):
        fit = next((tie for tie in ties if tie.mistake == "once-per-epoch"), fit)
    value, count = fit.value, f"{fit.value:,.0f}"
    per_epoch = (
        'Call scheduler.step() after every update, not every epoch. In Lightning, set "interval": '
        '"step".'
    )
    text, fix = {
        "factor": (
            f"The rate is off by a constant factor: {value:.7g} times the plan."
            if abs(value - 1) < 1e-3
            else f"The rate is off by a constant factor: {value:.4g} times the plan.",
            "Compare the optimizer's own rate with the peak. Look for scaling by batch size or "
            "number of processes, a group's multiplier, or an old rate from a checkpoint.",
        ),
        "too-fast": (
            f"The schedule advanced {count} times too fast.{also}",
            "Step the scheduler once per optimizer update, not once per micro-batch or process. "
            "Accelerate steps a prepared scheduler once for each process.",
        ),
        "total": (
            f"Wrong total: the run's schedule lasts {count} steps, not {schedule.total or 0:,}.",
            "Give the scheduler the number of optimizer updates: epochs times batches, divided by "
            "gradient accumulation and by the number of processes.",
        ),
        "warmup": (
            f"Wrong warmup: the run's lasts {count} steps, not {warmup_of(schedule):,}.",
            "Count the warmup in optimizer updates, and see that no other setting overrides it.",
        ),
        "end": (
            f"Wrong end: the run's decay heads for {value:.3g}.",
            "Set the scheduler's lowest rate (eta_min, min_lr) to the plan's end.",
        ),
        "once-per-epoch": (
            f"The schedule advanced only once per epoch: one step in every {count}.",
            f"{per_epoch} If the plan counts epochs, write them as 30ep and add .stairs(1ep).",
        ),
        "stairs": (
            f"The rate changed only once per epoch: every {count} steps.",
            f"{per_epoch} If it was meant, add .stairs({value:.0f}) to the plan.",
        ),
        "late": (
            f"The schedule is late: it stays {count} behind the log's counter.",
            "See that the scheduler is stepped from the first update on, and with the number of "
            f"the update or epoch to come. If it was meant, add .shift(-{value:.0f}) to the plan.",
        ),
        "restarted": (
            f"The schedule restarted from its beginning at step {count}, as at a resume.",
            "Save the scheduler's state_dict() with each checkpoint, and load it on resuming.",
        ),
    }[fit.mistake]
    return Cause("once-per-epoch" if fit.mistake == "stairs" else fit.mistake, text, fix, value)
