"""How real losses stray from the formula, as Gaussian processes.

Errors along a curve are far from independent. Saying so keeps hundreds of logged points from
passing for hundreds of experiments, both in the fit and in the interval.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lrplan.forecast.curves.calibration import Scatter
from lrplan.forecast.curves.formula import TINY, RateHistory
from lrplan.forecast.curves.profile import Floats


class Places(NamedTuple):
    """Where points lie, in terms that tell whether the formula would err alike at two of them."""

    progress: Floats
    recent_rate: Floats
    mean_rate: Floats
    peak: Floats
    warmup: Floats
    time: Floats
    rises: Floats


def places_of(histories: list[RateHistory]) -> Places:
    return Places(*np.hstack([_coordinates(history) for history in histories]))


def _coordinates(history: RateHistory) -> Floats:
    peak = history.profile.peak / history.units.rate
    time = np.maximum(history.steps, 1) / history.units.steps
    return np.array(
        np.broadcast_arrays(
            np.log(history.sums(history.rates**0.8, 0) + TINY),
            typical_recent_rate(history),
            history.sums(history.rates / peak, 0) / time,
            np.log(peak),
            np.log(history.profile.warmup + 10),
            np.log(time),
            history.profile.rises,
        )
    )


def typical_recent_rate(history: RateHistory) -> Floats:
    """The recent rate under typical parameters, from 0 to 1 at the schedule's own peak."""
    shares = history.rates[None] * history.units.rate / history.profile.peak
    power, memory, tail = (np.full((1, 1), typical) for typical in (0.9, 100.0, 0.5))
    recent_rate: Floats = history.recent_rate(shares, power, memory, tail)[0]
    return recent_rate


def _matern(squared_distance: Floats) -> Floats:
    """The Matérn 3/2 kernel."""
    distance = np.sqrt(3 * squared_distance)
    correlation: Floats = (1 + distance) * np.exp(-distance)
    return correlation


def _earliness(places: Places) -> Floats:
    """Curves are steep at the start, so a small lead or lag there is a large loss."""
    return np.exp(-0.75 * np.clip(places.progress, -9, 0))


def misfit(a: Places, b: Places, usual: Scatter) -> Floats:
    """The covariance of the formula's own error, which all runs share.

    The arguments broadcast: see `column` for every pair, or pass one twice for the variances.
    """
    progress, recent_rate, mean_rate, peak, warmup, *_ = (
        np.square(x - y) for x, y in zip(a, b, strict=True)
    )
    peak = peak / 1.5**2
    beyond = np.maximum(np.minimum(a.time, b.time), 0)
    covariance: Floats = (
        usual.trend**2 * _earliness(a) * _earliness(b) * _matern(progress + peak)
        + usual.shape**2 * _matern(progress / 4 + 4 * recent_rate + 4 * mean_rate + peak)
        + usual.peak**2 * _matern(peak)
        + usual.warmup**2 * _matern(warmup / 9)
        + usual.horizon**2 * beyond * np.maximum(a.time, 0) * np.maximum(b.time, 0)
    )
    return covariance


def drift(a: Places, b: Places, usual: Scatter) -> Floats:
    """The covariance, within one run, of its wandering about what a rerun would do."""
    wander: Floats = np.exp(-np.abs(a.time - b.time) / 0.4)
    early = _earliness(a) * _earliness(b)
    return usual.drift**2 * early * wander + usual.rise**2 * a.rises * b.rises


def column(places: Places) -> Places:
    return Places(*(coordinate[:, None] for coordinate in places))
