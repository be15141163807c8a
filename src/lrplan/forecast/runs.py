"""From a raw log to a few dozen averaged points, or to the reason why it cannot be used."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import median_filter, uniform_filter1d

from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Part
from lrplan.forecast.formula import History, Units
from lrplan.forecast.profile import WOBBLE, Floats, Profile, Steps, profile_of
from lrplan.forecast.scatter import typical_heat

TRANSIENT = 0.05
"""The share of a run, at its start, where no power law holds yet."""
MIN_POINTS = 8
DENSE = 2_000
"""A log with more points is first averaged down to about this many."""
BLOW_UP = 0.3
"""A loss that gives back more than this share of its whole fall has diverged."""


class Run(NamedTuple):
    """A finished run. `losses[i]` was measured after `steps[i]` updates under `schedule`."""

    schedule: Part
    steps: ArrayLike
    losses: ArrayLike
    name: str = ""
    """What messages call it; by default "run 1", "run 2" and so on."""


class Curve(NamedTuple):
    """A run's losses after the early transient, each with the variance of its logging noise."""

    name: str
    profile: Profile
    steps: Steps
    losses: Floats
    variances: Floats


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


def curve_of(run: Run) -> Curve:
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
    curve = Curve(run.name, profile, steps[kept], losses[kept], _jitter(losses[kept]))
    curve = _averaged(_without_spikes(curve, 3), np.sqrt(curve.steps), DENSE)
    if not profile.rises:  # Otherwise the loss rightly has humps.
        curve = _without_spikes(curve, max(3, len(curve.steps) // 20))
    _check_descent(curve)
    return curve


def _ends_in_failure(finite: np.typing.NDArray[np.bool_]) -> bool:
    """Gaps between finite losses are steps with no entry. A longer one at the end is not."""
    found = np.flatnonzero(finite)
    if not len(found):
        return True
    return bool(len(finite) - found[-1] > np.median(np.diff(found, prepend=-1)))


def _jitter(losses: Floats) -> Floats:
    """The local variance of the logging noise, from second differences."""
    bends = np.pad(np.diff(losses, 2), 1, mode="edge") ** 2 / 6
    typical = np.median(bends) / 0.455  # the median of a squared standard normal
    variances = uniform_filter1d(np.minimum(bends, 16 * typical), max(15, len(losses) // 10))
    floored: Floats = np.maximum(variances, typical / 16)
    return floored


def _without_spikes(curve: Curve, reach: int) -> Curve:
    """Pull in spikes of up to `reach` points. A running median leaves a falling curve as it is."""
    # Mirroring through the last points keeps a steep end from looking like a spike.
    padded = np.pad(curve.losses, reach, mode="reflect", reflect_type="odd")
    around = median_filter(padded, 2 * reach + 1)[reach:-reach]
    spikes = np.abs(curve.losses - around) > 5 * np.sqrt(curve.variances)
    return curve._replace(losses=np.where(spikes, around, curve.losses))


def _averaged(curve: Curve, path: Floats, bins: int) -> Curve:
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


def _check_descent(curve: Curve) -> None:
    coarse = _averaged(curve, np.arange(len(curve.steps), dtype=float), 20)
    losses, jitter = coarse.losses, 5 * np.sqrt(np.median(coarse.variances))
    fall = losses[0] - losses.min()
    rates = np.interp(coarse.steps, curve.profile.edges[1:], curve.profile.rates)
    best = losses[0]
    for step, loss, (earlier, rate) in zip(
        coarse.steps[1:], losses[1:], pairwise(rates), strict=True
    ):
        raised = (
            rate - earlier > WOBBLE * curve.profile.peak
        )  # the loss rightly follows the rate up
        best = loss if raised else min(best, loss)
        if loss - best > BLOW_UP * fall + jitter:
            raise Unusable(
                f"it diverged or overfitted: the loss climbs from {best:.4g} to {loss:.4g} "
                f"by step {step:,}"
            )
    if fall <= jitter:
        raise Unusable("its loss never falls by more than its noise")


def condensed(curve: Curve, points: int) -> Curve:
    """About `points` averages, closer together where the loss moves fast."""
    last = int(curve.steps[-1])
    heat = typical_heat(History(curve.profile, curve.steps, Units(curve.profile.peak, last, 1, 0)))
    moves = np.cumsum(np.abs(np.diff(heat, prepend=heat[0])))
    path = np.log(curve.steps) / np.log(last / curve.steps[0]) + curve.steps / last + moves
    return _averaged(curve, path, points)


def without_repeats(curves: list[Curve]) -> tuple[Curve, ...]:
    """A branch's log repeats its trunk's. Taken twice, the same noise would look like a law."""
    seen: set[tuple[int, float]] = set()
    distinct = []
    for curve in curves:
        points = list(zip(curve.steps.tolist(), curve.losses.tolist(), strict=True))
        new = np.array([point not in seen for point in points])
        new[[0, -1]] = True  # so that it still spans its run
        seen.update(points)
        distinct.append(Curve(curve.name, curve.profile, *(column[new] for column in curve[2:])))
    return tuple(distinct)
