"""From a raw log to a few dozen averaged points, or to the reason why it cannot be used."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Part
from lrplan.forecast.curves.formula import RateHistory, Units
from lrplan.forecast.curves.profile import Floats, RateProfile, Steps, profile_of
from lrplan.forecast.curves.scatter import typical_recent_rate

TRANSIENT = 0.05
"""The share of a run, at its start, where no power law holds yet."""
MAX_RUNS = 60
MIN_POINTS = 8
DENSE = 2_000
"""A log with more points is first averaged down to about this many."""


class Run(NamedTuple):
    """A finished run. `losses[i]` was measured after `steps[i]` updates under `schedule`."""

    schedule: Part
    steps: ArrayLike
    losses: ArrayLike
    name: str = ""
    """What messages call it; by default "run 1", "run 2" and so on."""


class LossCurve(NamedTuple):
    """A run's losses after the early transient, each with the variance of its logging noise."""

    name: str
    profile: RateProfile
    steps: Steps
    losses: Floats
    variances: Floats

    def fall_since(self, share: float) -> float:
        """How far the loss gets below where it was after `share` of the run."""
        then = np.interp(share * self.steps[-1], self.steps, self.losses)
        return float(then - self.losses.min())

    def roughness(self) -> float:
        """The standard deviation of one point about the line through its two neighbours."""
        if len(self.steps) < 3:
            return 0.0
        times, losses = np.log(self.steps), self.losses
        share = (times[1:-1] - times[:-2]) / (times[2:] - times[:-2])
        misses = losses[1:-1] - (losses[:-2] + share * (losses[2:] - losses[:-2]))
        return float(1.2 * np.median(np.abs(misses)))  # 1.2 is exact for normal noise

    def only(self, kept: NDArray[np.bool_]) -> LossCurve:
        return self._replace(
            steps=self.steps[kept], losses=self.losses[kept], variances=self.variances[kept]
        )


class Unusable(ScheduleError):
    """The run is well formed, but a law can learn nothing from it."""


def _numbers(name: str, values: Any) -> Floats:
    try:
        return np.atleast_1d(np.asarray(values, dtype=float))
    except (TypeError, ValueError, OverflowError):
        raise ScheduleError(f"{name} must be numbers, not {quoted(values)}.") from None


def whole_steps(values: ArrayLike) -> Steps:
    steps = _numbers("steps", values)
    if steps.ndim > 1 or not steps.size:
        raise ScheduleError(f"steps must be a flat list of one or more, not {quoted(values)}.")
    bad = ~((steps >= 0) & (steps < 2**53) & (steps == steps.round()))
    if bad.any():
        raise ScheduleError(f"steps must be whole and 0 or more, but one is {steps[bad][0]:g}.")
    return steps.astype(np.int64)


def curve_of(run: Run) -> LossCurve:
    steps, losses = whole_steps(run.steps), _numbers("losses", run.losses)
    if steps.shape != losses.shape:
        raise ScheduleError(f"it has {steps.size:,} steps but {losses.size:,} losses.")
    order = np.argsort(steps, kind="stable")
    steps, losses = steps[order], losses[order]
    finite = np.abs(losses) < 1e30
    if _ends_in_failure(finite):
        start = steps[len(finite) - np.argmax(finite[::-1])] if finite.any() else steps[0]
        raise Unusable(f"it diverged: the loss is not finite from step {start:,}")
    profile = profile_of(run.schedule, max(int(steps[-1]), 1))
    kept = finite & (steps >= max(profile.warmup, TRANSIENT * steps[-1]))
    if (count := len(np.unique(steps[kept]))) < MIN_POINTS:
        raise Unusable(f"it has {count} losses after its warmup, and a fit needs {MIN_POINTS}")
    curve = LossCurve(run.name, profile, steps[kept], losses[kept], _jitter(losses[kept]))
    curve = averaged(_without_spikes(curve, 3), np.sqrt(curve.steps), DENSE)
    if not profile.rises:  # Otherwise the loss rightly has humps.
        curve = _without_spikes(curve, max(3, len(curve.steps) // 20))
    return curve


def _ends_in_failure(finite: NDArray[np.bool_]) -> bool:
    """Gaps between finite losses are steps with no entry. A longer one at the end is not."""
    found = np.flatnonzero(finite)
    if not len(found):
        return True
    return bool(len(finite) - found[-1] > np.median(np.diff(found, prepend=-1)))


def _jitter(losses: Floats) -> Floats:
    """The local variance of the logging noise, from second differences."""
    bends = np.pad(np.diff(losses, 2), 1, mode="edge") ** 2 / 6
    typical = np.median(bends) / 0.455  # the median of a squared standard normal
    variances = scipy.ndimage.uniform_filter1d(
        np.minimum(bends, 16 * typical), max(15, len(losses) // 10)
    )
    floored: Floats = np.maximum(variances, typical / 16)
    return floored


def _without_spikes(curve: LossCurve, reach: int) -> LossCurve:
    """Pull in spikes of up to `reach` points. A running median leaves a falling curve as it is."""
    # Mirroring through the last points keeps a steep end from looking like a spike.
    padded = np.pad(curve.losses, reach, mode="reflect", reflect_type="odd")
    around = scipy.ndimage.median_filter(padded, 2 * reach + 1)[reach:-reach]
    spikes = np.abs(curve.losses - around) > 5 * np.sqrt(curve.variances)
    return curve._replace(losses=np.where(spikes, around, curve.losses))


def averaged(curve: LossCurve, path: Floats, bins: int) -> LossCurve:
    """Average the points over equal stretches of `path`."""
    stretch = ((path - path[0]) / (path[-1] - path[0]) * (bins - 1e-6)).astype(np.int64)
    _, which, counts = np.unique(stretch, return_inverse=True, return_counts=True)
    steps, losses, variances = (
        np.bincount(which, values) / counts
        for values in (curve.steps, curve.losses, curve.variances)
    )
    return curve._replace(
        steps=steps.round().astype(np.int64), losses=losses, variances=variances / counts
    )


def condensed(curve: LossCurve, points: int) -> LossCurve:
    """About `points` averages, closer together where the loss moves fast."""
    last = int(curve.steps[-1])
    units = Units(curve.profile.peak, last, loss=1, lowest_loss=0, start=1)
    recent_rate = typical_recent_rate(RateHistory(curve.profile, curve.steps, units))
    moves = np.cumsum(np.abs(np.diff(recent_rate, prepend=recent_rate[0])))
    path = np.log(curve.steps) / np.log(last / curve.steps[0]) + curve.steps / last + moves
    return averaged(curve, path, points)


def without_repeats(curves: list[LossCurve]) -> tuple[LossCurve, ...]:
    """A branch's log repeats its trunk's. Taken twice, the same noise would look like a law."""
    seen: set[tuple[int, float]] = set()
    distinct = []
    for curve in curves:
        points = list(zip(curve.steps.tolist(), curve.losses.tolist(), strict=True))
        new = np.array([point not in seen for point in points])
        new[[0, -1]] = True  # so that it still spans its run
        seen.update(points)
        distinct.append(curve.only(new))
    return tuple(distinct)
