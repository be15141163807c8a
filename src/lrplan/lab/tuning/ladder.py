"""Which runs a search makes: many very short ones, then fewer and longer."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.annealed import cosine, linear, wsd
from lrplan.lab.tuning.landscape import NO_CHANGE, Landscape, log_losses
from lrplan.lab.tuning.trial import Trial

Train = Callable[[Sequence[Schedule], int], list[Trial]]
"""Trains under each schedule, squeezed into so many steps."""

FEWEST_STEPS = 20
SHAPE_BUDGET = 3
"""From this budget on, the default shape is tuned too."""


class Rung(NamedTuple):
    share: float
    """Of the steps that the peak may cost, for each run."""
    factors: tuple[float, ...]
    """Each run's peak, over the best that is expected at this length."""


_FIRST_PEAKS = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
_FIRST_SHARE = 1 / 70
_MOST_DECADES = 14
_BLOWN_UP = 10  # a run has failed if it adds so many times the untrained loss
_UNDER_THE_CLIFF = 1.3
_RUNGS = (Rung(1 / 30, (1 / 3, 1, 3)), Rung(1 / 14, (0.55, 1.8)), Rung(1, (0.6, 1.9)))
_LATER_FACTORS = (0.6, 1.7, 0.8, 1.25, 1, 0.45, 2.2)
_WARMUP, _OTHER_WARMUPS = "10%", ("2%", "25%")
_SHAPE_RUNS = 5


def default_shape() -> Schedule:
    return linear(1, warmup=_WARMUP)


def rounded(peak: float) -> float:
    return float(f"{peak:.2g}")


class Ladder:
    """A search for the peak of the bound `schedule`, which never spends more than `allowance`."""

    def __init__(self, train: Train, schedule: Schedule, allowance: int) -> None:
        self._train, self.schedule, self.allowance = train, schedule, allowance
        self.steps = schedule.run.steps or 1
        self.trials: list[Trial] = []
        self.shape_trials: list[Trial] = []

    @property
    def spent(self) -> int:
        return sum(trial.steps for trial in {*self.trials, *self.shape_trials})

    def climb(self, keep_back: int = 0) -> Landscape:
        """Spend the allowance, but for `keep_back`, on the peak."""
        limit = self.allowance - keep_back
        scale = min(limit, 3 * self.steps)  # at which the last rung's runs are whole
        centre = self._scout(max(int(_FIRST_SHARE * scale), 1), limit)
        landscape = self._fitted(centre)
        later = (Rung(1, (factor,)) for factor in _LATER_FACTORS)
        for rung in (*_RUNGS, *later):
            affordable = (limit - self.spent) // len(rung.factors)
            steps = min(math.ceil(rung.share * scale), affordable, self.steps)
            if steps < max(self.trials[-1].steps / 2, 1):
                continue
            best = min(landscape.best_peak(steps), self.ceiling() / max(rung.factors))
            self._try_peaks([best * factor for factor in rung.factors], steps)
            landscape = self._fitted(centre)
        return landscape

    def _try_peaks(self, peaks: Sequence[float], steps: int) -> None:
        tried = {trial.peak for trial in self.trials if trial.steps == steps}
        new = [peak for peak in map(rounded, peaks) if peak not in tried]
        self.trials += self._train([self.schedule.with_peak(peak) for peak in new], steps)

    def _scout(self, steps: int, limit: int) -> float:
        """Find the right decade. Returns the best peak of these shortest runs."""
        self._try_peaks(_FIRST_PEAKS, steps)
        if all(trial.error for trial in self.trials) or _are_alike(self.trials):
            # Perhaps the task needs longer runs, such as whole epochs.
            steps = max(min((limit - self.spent) // 12, self.steps), steps)
            self._try_peaks(_FIRST_PEAKS, steps)
        while True:
            tried = sorted((t for t in self.trials if t.steps == steps), key=lambda t: t.peak)
            best = _most_promising(tried)
            if self.spent + steps > limit / 2 or len(tried) == _MOST_DECADES:
                break
            if best == len(tried) - 1:
                self._try_peaks([tried[-1].peak * 10], steps)
            elif best <= 1:  # the lowest peak must be one that learns next to nothing
                self._try_peaks([tried[0].peak / 10], steps)
            else:
                break
        if math.isinf(tried[best].loss):
            raise ScheduleError(
                f"every run failed, at peaks from {tried[0].peak:g} to {tried[-1].peak:g}. "
                f"The one at the lowest peak, of {steps:,} steps, {tried[0].outcome()}"
            )
        if _are_alike(tried):
            raise ScheduleError(
                f"every peak from {tried[0].peak:g} to {tried[-1].peak:g} gave the same loss. "
                f"The task must use the schedule's rates, also in a run of {steps:,} steps."
            )
        return tried[best].peak

    def _fitted(self, centre: float) -> Landscape:
        return Landscape([t for t in self.trials if not self._is_accident(t)], self.steps, centre)

    def _is_accident(self, trial: Trial) -> bool:
        """Whether a run raised for another cause than its peak, since a bolder one worked."""
        return bool(trial.error) and any(
            other.peak >= trial.peak and other.steps >= trial.steps and math.isfinite(other.loss)
            for other in self.trials
        )

    def ceiling(self) -> float:
        """The highest peak to try or to advise: under any failed one above the best."""
        best = min(self.trials, key=lambda trial: trial.loss)
        untrained = min(self.trials, key=lambda trial: (math.isinf(trial.loss), trial.peak))
        blown_up = untrained.loss + _BLOWN_UP * abs(untrained.loss)
        failed = (t for t in self.trials if t.loss > blown_up and not self._is_accident(t))
        return min(
            (t.peak / _UNDER_THE_CLIFF for t in failed if t.peak > best.peak), default=math.inf
        )

    def best_shape(self, landscape: Landscape) -> Schedule:
        """Spend the rest on the warmup, and then the decay. Returns the best at a peak near 1."""
        steps = min((self.allowance - self.spent) // _SHAPE_RUNS, self.steps)
        peak = min(landscape.best_peak(steps), self.ceiling())
        losses: dict[Schedule, float] = {}

        def best_after(shapes: Sequence[Schedule]) -> Schedule:
            bound = [shape.bind(**self.schedule.run.known()) for shape in shapes]
            trials = self._train([s.with_peak(rounded(s.peak * peak)) for s in bound], steps)
            self.shape_trials += trials
            losses.update(zip(shapes, (trial.loss for trial in trials), strict=True))
            return min(losses, key=losses.__getitem__)

        warmups = {linear(1, warmup=warmup): warmup for warmup in (_WARMUP, *_OTHER_WARMUPS)}
        warmup = warmups[best_after(list(warmups))]
        # WSD's peak is lower so that its rates add up to about the same.
        best = best_after([cosine(1, warmup=warmup), wsd(0.7, warmup=warmup, decay="40%")])
        return best.bind(**self.schedule.run.known())


def steps_for_shape(allowance: int, steps: int) -> int:
    return min(allowance // 2, _SHAPE_RUNS * steps)


def _are_alike(trials: Sequence[Trial]) -> bool:
    return all(trial.loss == trials[0].loss < math.inf for trial in trials)


def _most_promising(trials: Sequence[Trial]) -> int:
    """The index of the best of some rising peaks. If none has learnt, of the last harmless one."""
    logs, _ = log_losses([trial.loss for trial in trials])
    finished = [value for value in logs if math.isfinite(value)]
    if not finished:
        return 0
    if logs.min() < finished[0] - NO_CHANGE:
        return int(logs.argmin())
    return max(index for index, value in enumerate(logs) if value < finished[0] + NO_CHANGE)
