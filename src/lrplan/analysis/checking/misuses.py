"""Each usual mistake as a curve with one unknown, and the value of it that fits a log best."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lrplan.analysis.checking.logged import Floats, Logged
from lrplan.analysis.checking.tracking import Rates
from lrplan.core.schedule import Schedule

Model = Callable[[Floats, Floats], Floats]
"""The rates, given the logged steps less their lag (a row) and values of the unknown (a column)."""

_LONGEST_OVERLAID = 10**6


class Explanation(NamedTuple):
    mistake: str
    value: float
    misfit: float
    """The mean error beyond rounding, as a share of the highest logged rate."""
    exact: bool


def warmup_of(schedule: Schedule) -> int:
    """The length of the opening rise, whatever its phase is called."""
    for phase in schedule.phases[:2]:
        # A warmup of one step from 0 has no second rate to rise to.
        rises = (phase.last or 0) > phase.first or (phase.name == "warmup" and not phase.first)
        if rises and phase.stop and phase.start <= 1:
            return phase.stop
    return 0


class Misuses:
    """Fits mistakes to `logged`, which leaves the schedule between `last_good` and `first_bad`."""

    def __init__(
        self, schedule: Schedule, plan: Rates, logged: Logged, last_good: int, first_bad: int
    ) -> None:
        self.schedule, self.plan, self.logged = schedule, plan, logged
        self.last_good, self.first_bad = last_good, first_bad
        self.total, self.warmup = schedule.total, warmup_of(schedule)
        self.scale = logged.peak or schedule.peak or 1.0
        # A cosine levels off at its end: of its last two steps, the first falls three times as far.
        falls = np.diff(self._rates((self.total or 0) - np.arange(3.0)))
        self.rebounds = bool(falls[1] > 2 * falls[0])

    def none(self, lag: int) -> Explanation:
        return self._best("none", lambda t, _: self._rates(t), lag, 0, 0)

    def factor(self, lag: int) -> Explanation:
        return self._stretched("factor", lag, lambda t: 0 * t)

    def fits(self, lag: int) -> Iterator[Explanation]:
        """The best fit of each mistake."""
        best, span = partial(self._best, lag=lag), int(self.logged.steps[-1]) + 2
        yield self.factor(lag)
        # A whole schedule between two entries would swing back to any rate at all.
        gap = max(int(np.diff(self.logged.steps).min(initial=span)), 1)
        fastest = max(self.total // gap, 2) if self.total else 10**6
        for early in (0, 1):  # A micro-batch may be logged before its own scheduler step.
            yield best("too-fast", partial(self._too_fast, early), low=2, high=fastest)
        if self.total and self.schedule(self.total) != self.schedule(self.warmup):
            low, high = self.warmup + min(gap, self.total // 2 + 1), 1000 * max(self.total, span)
            yield from self.other_totals(lag, low, high)
            yield from self._other_end(lag, self.schedule(self.warmup), self.schedule(self.total))
        yield self.other_warmup(lag, (self.total or 1000 * span) - 1)
        if 1 < self.warmup <= _LONGEST_OVERLAID:
            yield best("warmup", self._overlaid_warmup, low=self.warmup, high=self.total or span)
        if not self.warmup:
            yield best("warmup", lambda t, n: self._other_warmup(t, n, 1), low=1, high=span)
        # Stairs fit only near the right width, which the first changes of the rate give away.
        changes = self.logged.steps[1:][np.diff(self.logged.rates) != 0][:4]
        widths: dict[str, Any] = {"low": 2, "high": span, "hints": [*changes, *np.diff(changes)]}
        yield best("once-per-epoch", lambda t, n: self._rates(t // n), **widths)
        yield best("stairs", lambda t, n: self._rates(t // n * n), **widths)
        yield best("restarted", self._restarted, low=self.last_good - 2, high=self.first_bad + 2)

    def other_totals(self, lag: int, low: int, high: int) -> Iterator[Explanation]:
        """The best total from `low` to `high`, for each thing that may have kept its length."""
        kept = ["warmup"]
        if self.warmup:
            kept.append("nothing")
        if self.schedule.phases[-1].start > self.warmup:
            kept.append("last phase")
        for keeps in kept:
            yield self._best("total", partial(self._other_total, keeps), lag, low, high)

    def other_warmup(self, lag: int, longest: int) -> Explanation:
        return self._best("warmup", self._other_warmup, lag, 0, longest)

    def delay(self, lag: int) -> Explanation:
        longest = int(self.logged.steps[-1]) * 2 // 3
        return self._best("late", lambda t, n: self._rates(t - n), lag, 1, longest)

    def jump(self, lag: int) -> Explanation:
        """How far ahead of the log's counter the plan runs. Behind is negative."""
        behind = self.delay(lag)
        furthest = self.total or int(self.logged.steps[-1])
        ahead = self._best("late", lambda t, n: self._rates(t + n), lag, 1, furthest)
        return ahead if ahead.misfit < behind.misfit else behind._replace(value=-behind.value)

    def _rates(self, updates: Floats) -> Floats:
        """The plan between its steps too."""
        updates = np.clip(updates, 0, 2.0**60)
        below = np.floor(updates + 1e-9)
        part, whole = updates - below, below.astype(np.int64)
        rates: Floats = self.plan(whole.ravel()).reshape(whole.shape)
        if part.max() > 1e-9:
            rates = rates + part * (self.plan(whole.ravel() + 1).reshape(whole.shape) - rates)
        return rates

    def _rates_or_rebound(self, updates: Floats) -> Floats:
        """Past its end, a peer's cosine may hold or swing back up: take whichever is nearer."""
        held = self._rates(updates)
        if not (self.total and self.rebounds and updates.max() > self.total):
            return held
        length = max(self.total - self.warmup, 1)
        mirrored = self.total - np.abs((updates - self.warmup) % (2 * length) - length)
        swung = self._rates(np.where(updates > self.total, mirrored, updates))
        logged = self.logged.rates
        return np.where(np.abs(swung - logged) < np.abs(held - logged), swung, held)

    def _too_fast(self, early: int, t: Floats, speed: Floats) -> Floats:
        return self._rates_or_rebound(speed * t - early)

    def _other_total(self, keeps: str, t: Floats, total: Floats) -> Floats:
        planned, warmup = self.total or 1, self.warmup
        if keeps == "nothing":
            return self._rates_or_rebound(t * planned / total)
        # The last phase keeps its length, or its share of the run.
        last = self.schedule.phases[-1].start
        moved: Any = last + total - planned if keeps == "last phase" else last * total / planned
        if last <= warmup:
            last = moved = warmup
        later = last + (t - moved) * (planned - last) / np.maximum(total - moved, 1)
        middle = warmup + (t - warmup) * (last - warmup) / np.maximum(moved - warmup, 1)
        return self._rates_or_rebound(np.where(t < warmup, t, np.where(t < moved, middle, later)))

    def _other_end(self, lag: int, top: float, end: float) -> Iterator[Explanation]:
        fit = self._stretched("end", lag, lambda t: np.where(t < self.warmup, self._rates(t), top))
        other = top + fit.value * (end - top)
        if other > -1e-3 * top:
            yield fit._replace(value=other if other > 1e-6 * top else 0.0)

    def _other_warmup(self, t: Floats, warmup: Floats, ahead: int = 0) -> Floats:
        planned, phases = self.warmup, self.schedule.phases
        share = np.maximum(t + ahead, 0) / np.maximum(warmup, 1)
        if not planned:
            rise = share * self.schedule(0)
        elif np.ptp(self.plan(np.array([planned - 1, planned]))) < 1e-9 * self.scale:  # (t + 1) / W
            share = (t + 1) / np.maximum(warmup, 1) * planned
            rise = self._rates(share - 1) * np.clip(share, 0, 1)
        else:
            rise = self._rates(share * planned)
        # The phase after the warmup gives up, or gains, the steps.
        stop = next((phase.stop for phase in phases if phase.start >= planned), None)
        rest = t - warmup + planned
        if stop is not None and self.schedule(planned) == self.schedule(stop - 1):
            rest = np.maximum(t, planned)
        elif stop is not None:
            fitted = planned + (t - warmup) * (stop - planned) / np.maximum(stop - warmup, 1)
            rest = np.where(t < stop, fitted, t)
        return np.where(t < warmup, rise, self._rates(rest))

    def _overlaid_warmup(self, t: Floats, warmup: Floats) -> Floats:
        """A longer warmup that hides more of the decay, as timm's does."""
        start, slope = self._opening
        return np.where(t < warmup, start + slope * self.warmup * t / warmup, self._rates(t))

    @cached_property
    def _opening(self) -> tuple[float, float]:
        """The first rate and the slope of the plan's warmup, which may rise in stairs."""
        rates = self.plan(np.arange(self.warmup))
        return float(rates[0]), float(np.ptp(rates)) / max(int(rates.argmax()), 1)

    def _restarted(self, t: Floats, resume: Floats) -> Floats:
        """The plan from its start again. torch's recursive schedulers go on from the old rate."""
        before, again = self._rates(t), self._rates(t - resume)
        shrunk = again * self._rates(resume) / (self.schedule(0) or 1.0)
        # The first update after a resume may still have the checkpoint's rate.
        old = (t < resume) | ((t == resume) & (self._excess(before) == 0))
        fresh, carried = (np.where(old, before, after) for after in (again, shrunk))
        return np.where((self._misfit(carried) < self._misfit(fresh))[:, None], carried, fresh)

    def _stretched(self, mistake: str, lag: int, pivot: Callable[[Floats], Floats]) -> Explanation:
        """The plan's distance from `pivot` times an unknown factor."""
        t = (self.logged.steps - lag).astype(np.float64)
        base = pivot(t)
        arm = self._rates(t) - base
        factor = float(arm @ (self.logged.rates - base) / (arm @ arm or 1.0))
        return self._fit(mistake, factor, base + factor * arm)

    def _excess(self, rates: Floats) -> Floats:
        return np.maximum(np.abs(rates - self.logged.rates) - self.logged.tolerance, 0) / self.scale

    def _misfit(self, rates: Floats) -> Floats:
        misfit: Floats = self._excess(rates).mean(axis=-1)
        return misfit

    def _fit(self, mistake: str, value: float, rates: Floats) -> Explanation:
        excess = self._excess(rates)
        return Explanation(mistake, value, float(excess.mean()), not excess.any())

    def _best(
        self, mistake: str, model: Model, lag: int, low: int, high: int, hints: Sequence[int] = ()
    ) -> Explanation:
        """Search the whole numbers from `low` to `high`, zooming in on the best few dips."""
        t = (self.logged.steps - lag).astype(np.float64)
        low = max(low, 0)
        spread = np.rint(np.geomspace(1, max(high - low, 0) + 1, 80)) + low - 1
        values = np.unique([*spread, *(max(hint - lag, low) for hint in hints)])
        for dips in (3, 2, *[1] * 20):
            rates = np.broadcast_to(model(t, values[:, None]), (len(values), len(t)))
            # The plain error breaks ties between values that all fit within rounding.
            errors = np.abs(rates - self.logged.rates).mean(axis=-1) / self.scale
            scores = np.pad(self._misfit(rates) + 1e-3 * errors, 1, constant_values=np.inf)
            lows = np.flatnonzero((scores[1:-1] < scores[:-2]) & (scores[1:-1] <= scores[2:]))
            lows = lows[np.argsort(scores[lows + 1])[:dips]]
            fit = self._fit(mistake, float(values[lows[0]]), rates[lows[0]])
            left, right = (
                values[np.maximum(lows - 1, 0)],
                values[np.minimum(lows + 1, len(values) - 1)],
            )
            if (right - left).max() <= 2:
                break
            values = np.unique(np.rint([*np.linspace(left, right, 17).ravel(), *values[lows]]))
        return fit
