"""Search the families for the simplest schedule that gives a log's rates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import log2
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lrplan.analysis.checking.logged import Floats, Logged
from lrplan.analysis.checking.tracking import OFFSETS, best_track, lag_notes
from lrplan.analysis.identifying import spelling
from lrplan.analysis.identifying.fitting import Fit, fit, rounded
from lrplan.analysis.identifying.forms import RISES, Body, Form, Rise
from lrplan.analysis.identifying.guesses import bodies, top_of
from lrplan.core.schedule import Schedule
from lrplan.families.endless import constant

NEAR_ENOUGH = 0.01
"""A schedule fits if it is within this share of the peak at every entry."""

_SAMPLE = 300


@dataclass(frozen=True, eq=False)
class Identified:
    """The schedule that a log followed. Without one, `problem` says why."""

    schedule: Schedule | None
    problem: str | None = None
    error: float | None = None
    """The largest difference from a logged rate, as a share of the peak."""
    exact: bool = False
    """Whether every difference is within the rounding of the log."""
    offset: int = 0
    skipped: int = 0
    notes: tuple[str, ...] = ()


class _Candidate(NamedTuple):
    schedule: Schedule
    offset: int
    skipped: int
    exact: bool
    error: float
    cost: float
    unknowns: int


def identify(steps: ArrayLike, rates: ArrayLike) -> Identified:
    """The simplest schedule that gives the logged `rates` at `steps`.

    >>> print(identify([0, 20, 40, 60, 80], [0.5, 0.4, 0.3, 0.2, 0.1]).schedule)
    linear(0.5, total=100)
    """
    logged = Logged.of(steps, rates)
    if len(logged) < 3:
        return Identified(None, f"Too few points to decide: the log has only {len(logged)}.")
    if logged.rates.min() < -1e-6 * logged.peak:
        return Identified(None, "Nothing fits: some of the rates are negative.")
    if not logged.peak:
        return Identified(constant(0), error=0.0, exact=True)
    with np.errstate(all="ignore"):
        found = _candidates(logged, logged, stretch=1)
        if not any(c.exact for c in found) and (epochs := _epochs(logged)):
            found += _candidates(logged, *epochs)
    return _conclude(found, logged)


def _candidates(logged: Logged, fitted: Logged, stretch: int) -> list[_Candidate]:
    """Schedules fitted to `fitted`, whose steps are `stretch` of the log's, and judged on the log."""
    sample, judged = fitted.sample(_SAMPLE), logged.sample(4 * _SAMPLE)
    found: dict[tuple[Schedule, int], _Candidate] = {}

    def add(schedules: Iterator[Schedule], unknowns: int, lag: int, may_skip: bool = False) -> None:
        for schedule, offset in product(schedules, OFFSETS if stretch > 1 else [lag]):
            if may_skip or (schedule, offset) not in found:
                found[schedule, offset] = _judge(schedule, offset, unknowns, judged, may_skip)

    fits = _likely_fits(fitted, sample, ahead_allowed=stretch == 1)
    for best in fits:
        plain = rounded(best, sample, loosely=False)
        add(spelling.schedules(plain, stretch), len(best.values) - 1, round(best.values["lag"]))
    if not any(c.exact for c in found.values()):
        for best in fits[:4]:
            for near in _neighbours(best, sample):
                lag = round(best.values["lag"])
                add(spelling.schedules(near, stretch), len(best.values) - 1, lag, may_skip=True)
    for lag in OFFSETS if stretch == 1 else ():
        add(spelling.levels(logged, lag), 1, lag)
    # A sample can miss a slip, so those that may win face the whole log.
    ranked = sorted(found.values(), key=_rank)
    if len(judged) < len(logged):
        ranked = [_judge(c.schedule, c.offset, c.unknowns, logged, True) for c in ranked[:4]]
    return ranked


def _likely_fits(logged: Logged, sample: Logged, ahead_allowed: bool) -> list[Fit]:
    """Pick bodies by the entries after the top, then warmups by all, then fit each at each lag."""
    top = top_of(logged)
    top_step = float(logged.steps[top])
    after = sample[int(np.searchsorted(sample.steps, top_step, "right")) :]
    after = after if top and len(after) > 4 else sample
    firsts = [
        _fit_all(form, start, after if "warmup" in start else sample)
        for body in bodies(logged, top)
        for form, start in _starts(body, logged, top, [Rise(ahead=ahead_allowed)])
    ]
    fits = _best_of(firsts, 10)
    if top:
        rises = [rise for rise in RISES if ahead_allowed or not rise.ahead]
        wholes = [
            _fit_all(form, start, sample)
            for first in _best_of(firsts, 6, within=30)
            for form, start in _starts(_refined(first), logged, top, rises)
        ]
        fits = _best_of(wholes, 10)
    fixed = []
    for best in fits:
        free = [name for name in best.values if name != "lag"]
        lags = {*OFFSETS, max(round(best.values["lag"]), 0)} if ahead_allowed else {0, 1}
        fixed += [fit(best.form, {**best.values, "lag": lag}, free, sample) for lag in sorted(lags)]
    return _best_of(fixed, 18)


def _refined(first: Fit) -> Body:
    body = first.form.body
    return body._replace(
        guess={name: first.values[name] for name in body.guess} | {"peak": body.guess["peak"]}
    )


def _starts(
    body: Body, logged: Logged, top: int, rises: list[Rise]
) -> Iterator[tuple[Form, dict[str, float]]]:
    start, first = {**body.guess, "lag": 0.0}, float(logged.steps[0])
    if not top or body.family == "cyclic" or body.guess.get("rate", 0) < 0:
        yield Form(body, Rise()), start
        # A warmup that ended before the first entry still moves what follows it.
        if not top and first > 1 and body.family not in ("constant", "staircase", "wsd"):
            yield Form(body, rises[0]), {**start, "warmup": first / 2}
        return
    start["warmup"] = (logged.steps[top - 1] + 3 * logged.steps[top]) / 4 + 0.5
    for rise in rises:
        shaped = {**start, "warmup_shape": 1.5} if rise.shape == "power" else start
        if rise.shape != "geometric":
            yield Form(body, rise), shaped
        if not rise.ahead and len(rises) > 1:
            low = max(logged.rates[0] / 2, 1e-6 * logged.peak)
            yield Form(body, rise), {**shaped, "warmup_from": low}


def _fit_all(form: Form, start: dict[str, float], logged: Logged) -> Fit:
    # Only a rise from 0 shows the lag. Anywhere else the other parameters make up for it.
    seen = "warmup" in start and "warmup_from" not in start and logged.steps[0] < start["warmup"]
    return fit(form, start, [name for name in start if seen or name != "lag"], logged)


def _best_of(fits: list[Fit], count: int, within: float = 4) -> list[Fit]:
    """Of those nearly as good as the best, the ones with the fewest parameters."""
    least = min(fit.error for fit in fits)
    good = [
        fit for fit in fits if fit.within_rounding or fit.error <= within * least + 0.01 * within
    ]
    return sorted(good, key=lambda fit: log2(fit.error + 0.01) + 2 * len(fit.values))[:count]


def _neighbours(best: Fit, sample: Logged) -> Iterator[Fit]:
    """Skipped updates make the lengths look longer, so try shorter and rounder ones too."""
    near = rounded(best, sample, loosely=True)
    last = int(sample.steps[-1])
    choices = []
    for name in ("warmup", "total"):
        length = round(near.values.get(name, 0))
        slack = 48 + length // 200
        rounder = (
            spelling.roundest(length - slack, length + 1),
            spelling.roundest(length - 8, length),
        )
        lengths = {
            *range(length - 3, length + 2),
            *rounder,
            *([last] * (abs(length - last) < slack)),
        }
        choices.append([{name: float(n)} for n in lengths if n > 0] if length else [{}])
    for warmup, total in product(*choices):
        yield near._replace(values={**near.values, **warmup, **total})


def _judge(
    schedule: Schedule, lag: int, unknowns: int, logged: Logged, may_skip: bool
) -> _Candidate:
    offset = min(lag, 1)
    track = best_track(schedule, logged, (offset,), may_skip or lag > 1)
    lags = track.lags if track.complete else lag
    differences: Floats = np.abs(schedule(np.maximum(logged.steps - lags, 0)) - logged.rates)
    if track.complete:  # Zeros before the first update say nothing of the schedule.
        differences = differences[np.argmax(logged.rates != 0) :]
    skipped = track.skipped if track.complete else lag - offset
    # Counting from 1 is common. A run is likely to stop where its schedule does.
    cost = spelling.cost(schedule.to_dict()) + min(skipped, 6)
    cost += 0 if offset == 0 else 1 if offset == 1 and logged.steps[0] else 3
    cost -= 2 * (
        schedule.total == logged.steps[-1] + 1 - offset or schedule.total == logged.steps[-1]
    )
    error = float(differences.max()) / logged.peak
    return _Candidate(schedule, offset, skipped, track.complete, error, cost, unknowns)


def _rank(candidate: _Candidate) -> tuple[int, float, str]:
    text = str(candidate.schedule)
    if candidate.exact:
        return 0, candidate.cost, text
    return (
        1 + (candidate.error > NEAR_ENOUGH),
        candidate.cost + 5 * log2(candidate.error + 2e-4),
        text,
    )


def _epochs(logged: Logged) -> tuple[Logged, int] | None:
    """One entry for each epoch and the epoch's length, if the rate changes only between epochs."""
    changes = np.flatnonzero(np.diff(logged.rates))
    if not 3 <= len(changes) <= 0.7 * len(logged):
        return None
    for lag in OFFSETS:
        before, at = (logged.steps[entries] - float(lag) for entries in (changes, changes + 1))
        gaps = np.diff(at)
        usual = gaps[gaps < 1.5 * np.median(gaps)].mean() if np.ptp(gaps) else gaps[0]
        epochs = np.cumsum(np.maximum(np.rint(np.diff(at, prepend=0) / usual - 0.01), 1))
        length = spelling.common_period(before, at, epochs)
        if length and length > 1:
            numbers, entries = np.unique(
                np.maximum(logged.steps - lag, 0) // length, return_index=True
            )
            return Logged(numbers, logged.rates[entries], logged.tolerance[entries]), length
    return None


def _conclude(found: list[_Candidate], logged: Logged) -> Identified:
    count, top = len(logged), top_of(logged)
    ranked = sorted(found, key=_rank)
    # Any curve goes through as many points as it has unknowns; only more points can confirm it.
    confirmed = [c for c in ranked if count >= c.unknowns + (1 if c.exact else 3)]
    best = confirmed[0] if confirmed else None
    coarse = float(logged.tolerance.max()) / logged.peak
    if top == count - 1 and not (best and best.exact and not best.schedule.to_dict().get("warmup")):
        return Identified(None, "Too few points to decide: the log ends within its warmup.")
    if best is None or not (best.exact or best.error <= NEAR_ENOUGH + coarse):
        if count < 8:
            return Identified(
                None, f"Too few points to decide: no simple schedule fits these {count}."
            )
        nearest = min(found, key=lambda c: c.error, default=None)
        hint = (
            f" The nearest, {nearest.schedule}, is off by {nearest.error:.1%} of the peak."
            if nearest
            else ""
        )
        return Identified(None, f"Nothing fits to within {NEAR_ENOUGH:.0%} of the peak.{hint}")
    notes = [*lag_notes(best.offset, best.skipped)]
    if "warmup" in best.schedule.to_dict() and not top:
        notes.append("No entry falls within the warmup, so its shape is a guess.")
    if rival := _rival(best, confirmed, logged):
        notes.append(f"The log cannot tell it from {rival}, which fits as well.")
    return Identified(
        best.schedule, None, best.error, best.exact, best.offset, best.skipped, tuple(notes)
    )


def _rival(best: _Candidate, ranked: list[_Candidate], logged: Logged) -> Schedule | None:
    """A schedule of another family that fits as well, is about as simple, and goes another way."""
    steps = np.linspace(0, best.schedule.total or 2 * logged.steps[-1], 200).astype(np.int64)
    for other in ranked[1:]:
        if other.exact and other.cost <= best.cost + 2:
            gap = np.abs(other.schedule(steps) - best.schedule(steps))
            if np.count_nonzero(gap > 0.02 * logged.peak) > 10:
                return other.schedule
    return None
