"""A model of the final loss at any peak and length, fitted to a dozen short runs.

Four things shape the loss. Progress grows with the sum of the rates, ever more slowly. Past some
sum the model may overfit. A higher peak leaves more noise, and near a cliff it does harm. A dozen
runs cannot fix all of that, so the fit is a crowd of landscapes that agree with the runs and with
the priors. docs/evidence/tuning.md says how the constants were settled.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrplan.lab.tuning.trial import Trial

Array = NDArray[Any]

NO_CHANGE = 0.005
"""A smaller change in the logarithm of the loss does not count as learning, or as harm."""

_RUINED = 0.4  # heights are 0 before training and -1 at the best run; above this, all is one
_NEARLY_AS_GOOD = 0.015
_CROWD, _STAGES, _MOVES = 300, 40, 2
_CAUTION = 0.8  # regret counts to this power; less would suit the typical task, and risk more
_TAILS = 8  # the degrees of freedom of the errors


class Parameters(NamedTuple):
    """Of one landscape, or of a crowd. Peaks, lengths and sums of rates are natural logarithms."""

    ruin: Any
    """The peak that undoes all progress in a whole run, less the shortest runs' best peak."""
    ruin_drift: Any
    """How that peak moves with the length."""
    log_steepness: Any
    """Of the harm, as the peak nears ruin."""
    saturation: Any
    """The peak beyond which progress is no faster, less the ruinous one."""
    reach: Any
    """How far the sum of a whole run at that peak lies beyond the first visible progress."""
    log_power: Any
    """Of the law by which progress slows."""
    log_onset: Any
    """How sharply progress begins."""
    overfitting: Any
    """The sum at which overfitting begins, less that of a whole run at the saturating peak."""
    log_overfitting_slope: Any
    noisy: Any
    """The peak above which a whole run ends in its gradients' noise, less the saturating one."""
    log_noise_slope: Any
    length_matters: Any
    """Cut to between 0 and 1. It is 1 but for the rare task that ends the same at any length."""
    log_depth: Any
    untrained: Any


_PRIORS = Parameters(  # the mean and the standard deviation of each
    ruin=(2.3, 2.0),
    ruin_drift=(0.1, 0.28),
    log_steepness=(0.7, 0.7),
    saturation=(-2.2, 2.0),
    reach=(6.5, 2.5),
    log_power=(-1.3, 0.6),
    log_onset=(0.3, 0.5),
    overfitting=(1.5, 3.4),
    log_overfitting_slope=(-1.3, 0.8),
    noisy=(0.0, 2.0),
    log_noise_slope=(-5.5, 1.0),
    length_matters=(7.0, 4.5),
    log_depth=(0.35, 0.6),
    untrained=(0.0, 0.05),
)
# Overfitting begins at once where the gap is 0.35 of the fall, and much later where it is 0.07.
_GAPS, _OVERFITTING_AFTER, _OVERFITTING_SPREAD = (0.07, 0.35), (5.0, 0.0), 1.7
_STALLED = -0.96
_FALLS, _LOG_NOISE_SLOPES = (3, 5), (-5.5, -2.8)


def _softplus(x: Array) -> Array:
    softened: Array = np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    return softened


def _hinge(x: Array, log_slope: Array) -> Array:
    """About 0 below 0, and a straight line above."""
    rise: Array = np.exp(log_slope) * _softplus(2 * x) / 2
    return rise


def _heights(crowd: Array, peak: Array, length: Array | float) -> Array:
    """A row for each landscape, and a column for each peak."""
    p = Parameters(*crowd.T[..., None])
    length = length * np.clip(p.length_matters, 0, 1)
    past_ruin = peak - p.ruin
    rate_sum = length - _softplus(p.saturation - past_ruin)
    onset = np.exp(p.log_onset)
    unlearnt = np.exp(-np.exp(p.log_power) / onset * _softplus(onset * (rate_sum + p.reach)))
    overfit = _hinge(rate_sum - p.overfitting, p.log_overfitting_slope)
    noise = _hinge(past_ruin - p.saturation + 0.6 * length - p.noisy, p.log_noise_slope)
    harm = np.exp(np.minimum(np.exp(p.log_steepness) * (past_ruin - p.ruin_drift * length), 3))
    heights: Array = p.untrained + np.exp(p.log_depth) * (unlearnt + overfit + noise + harm - 1)
    return np.minimum(heights, _RUINED)


def log_losses(losses: Sequence[float]) -> tuple[Array, float]:
    """Logarithms of the losses' heights above a floor, which is 0 if they are all positive."""
    finite = [loss for loss in losses if math.isfinite(loss)]
    floor = 0.0
    if finite and min(finite) <= 0:
        floor = min(finite) - (float(np.median(finite)) - min(finite) or 1.0)
    return np.log(np.array(losses) - floor), floor


class Landscape:
    """Fitted to `trials`, for whole runs of `steps`. `centre` is the shortest runs' best peak."""

    def __init__(self, trials: Sequence[Trial], steps: int, centre: float) -> None:
        self._steps, self._centre = steps, centre
        self._peak = np.log([trial.peak / centre for trial in trials]).astype(np.float32)
        self._length = np.log([trial.steps / steps for trial in trials]).astype(np.float32)
        logs, self._floor = log_losses([trial.loss for trial in trials])
        least_trained = np.argmin(np.where(np.isfinite(logs), self._peak + self._length, np.inf))
        self._untrained = float(logs[least_trained])
        self._fall = max(self._untrained - float(logs.min()), NO_CHANGE)
        self.untrained_loss = trials[least_trained].loss
        self.has_learnt = self._fall > NO_CHANGE
        self._height = np.minimum((logs - self._untrained) / self._fall, _RUINED)
        self._candidates = np.arange(-8, 5, 0.05, dtype=np.float32)

        covariance = self._misfit(self._peak, self._length) + np.diag(self._noise() ** 2)
        self._precision = np.linalg.inv(covariance)
        mean, spread = self._prior(trials, trials[least_trained])
        whitening = np.linalg.cholesky(self._precision)

        def log_likelihood(scores: Array) -> Array:
            squares = np.square(self._residuals(mean + spread * scores) @ whitening).sum(axis=1)
            likelihood: Array = -(_TAILS + len(trials)) / 2 * np.log1p(squares / _TAILS)
            return likelihood

        self._crowd = mean + spread * _sample(log_likelihood, len(mean))

    def best_peak(self, steps: int) -> float:
        """The peak with the least expected regret in a run of so many steps."""
        regret = np.mean(self._regrets(steps) ** _CAUTION, axis=0)
        return self._centre * math.exp(self._candidates[regret.argmin()])

    def nearly_as_good(self, peak: float) -> tuple[float, float]:
        """The peaks around `peak` at which a whole run is expected to lose little more."""
        at = int(np.abs(self._candidates - math.log(peak / self._centre)).argmin())
        regret = self._regrets(self._steps).mean(axis=0)
        worse = np.flatnonzero(regret > regret[at] + _NEARLY_AS_GOOD / max(self._fall, 1))
        low = max(worse[worse < at], default=-1) + 1
        high = min(worse[worse > at], default=len(regret)) - 1
        peaks = self._centre * np.exp(self._candidates)
        return min(float(peaks[low]), peak), max(float(peaks[high]), peak)

    def losses(self, steps: int) -> tuple[Array, Array]:
        """Many peaks, and the median loss that is expected at each. It is NaN where ruined."""
        height = np.median(self._forecast(steps), axis=0)
        losses = self._floor + np.exp(self._untrained + self._fall * height)
        return self._centre * np.exp(self._candidates), np.where(
            height < _RUINED / 2, losses, np.nan
        )

    def _regrets(self, steps: int) -> Array:
        heights = self._forecast(steps)
        regrets: Array = heights - heights.min(axis=1, keepdims=True)
        return regrets

    def _forecast(self, steps: int) -> Array:
        """Each landscape's heights, bent toward the runs that it misses."""
        length = math.log(steps / self._steps)
        misfit = self._misfit(self._candidates, np.full(len(self._candidates), length))
        correction = self._residuals(self._crowd) @ self._precision @ misfit
        heights: Array = _heights(self._crowd, self._candidates, length) + correction
        return heights

    def _residuals(self, crowd: Array) -> Array:
        residuals: Array = self._height - _heights(crowd, self._peak, self._length)
        return residuals

    def _shortness(self, length: Array) -> Array:
        """0 for the longest runs, and 1 for those 20 times shorter, which mislead more."""
        shortness: Array = np.maximum(self._length.max() - length, 0) / 3
        return shortness

    def _misfit(self, peak: Array, length: Array) -> Array:
        """The covariance of the model's own error, between the runs and other points."""
        sizes = [0.03 + 0.05 * self._shortness(at) for at in (self._length, length)]
        apart_in_peak = np.subtract.outer(self._peak, peak) / 1.5
        apart_in_length = np.subtract.outer(self._length, length) / 1.1
        smooth = np.outer(*sizes) * np.exp(-(apart_in_peak**2 + apart_in_length**2) / 2)
        covariance: Array = smooth + 0.015**2 * (np.abs(apart_in_length) < 1e-4)
        return covariance

    def _noise(self) -> Array:
        """Each run's own error. It is greater on a bowl's walls, and greatest past the cliff."""
        bottoms = np.array([self._height[self._length == length].min() for length in self._length])
        has_learnt = self._height < -0.03
        on_wall = 0.2 * (self._height - bottoms) * has_learnt
        past_cliff = 0.1 * (~has_learnt & (self._peak > 0))
        noise: Array = 0.012 + 0.035 * self._shortness(self._length) + on_wall + past_cliff
        return noise

    def _prior(self, trials: Sequence[Trial], untrained: Trial) -> tuple[Array, Array]:
        """The means and standard deviations, moved toward what the runs plainly show."""
        # Only a loss that can fall most of the way to 0 ends up being mostly noise.
        noise = np.interp(self._fall, _FALLS, _LOG_NOISE_SLOPES)
        priors = _PRIORS._replace(log_noise_slope=(noise, 1.0))
        # A gap to the training loss opens before overfitting does harm, and so foretells it.
        same_measure = 0.6 < (untrained.training_loss or 0) / (untrained.loss or math.inf) < 1.6
        telling = (self._shortness(self._length) < 0.5) & (self._height < -0.5)
        gaps = [
            (math.log(trial.loss / trial.training_loss) / self._fall, length)
            for trial, length, tells in zip(trials, self._length, telling, strict=True)
            if tells and trial.training_loss and min(trial.loss, trial.training_loss) > 0
        ]
        if same_measure and gaps:
            gap, length = np.mean(gaps, axis=0)
            onset = length + np.interp(gap, _GAPS, _OVERFITTING_AFTER)
            priors = priors._replace(overfitting=(onset, _OVERFITTING_SPREAD))
        shorter = self._length < self._length.max()
        if (stalled := shorter & (self._height < _STALLED)).any():  # longer runs did no better
            onset = self._length[stalled].min()
            priors = priors._replace(overfitting=(onset, 3.0), length_matters=(1.0, 4.5))
        mean, spread = np.array(priors, np.float32).T
        return mean, spread


def _sample(log_likelihood: Callable[[Array], Array], size: int) -> Array:
    """Draws from the posterior under a standard normal prior, by sequential Monte Carlo."""
    random = np.random.default_rng(0)
    crowd = random.standard_normal((_CROWD, size), np.float32)
    fit = log_likelihood(crowd)
    trusts = np.linspace(0, 1, _STAGES + 1) ** 2
    for trust, added in zip(trusts[1:], np.diff(trusts), strict=True):
        weights = np.cumsum(np.exp(added * (fit - fit.max())))
        survivors = np.searchsorted(weights / weights[-1], (np.arange(_CROWD) + 0.5) / _CROWD)
        crowd, fit = crowd[survivors], fit[survivors]
        for _ in range(_MOVES):  # Metropolis steps, along the differences between members
            direction = random.permutation(crowd) - random.permutation(crowd)
            moved = crowd + 0.3 * direction + 0.03 * random.standard_normal(crowd.shape, np.float32)
            moved_fit = log_likelihood(moved)
            prior_gain = (crowd**2 - moved**2).sum(axis=1) / 2
            taken = -random.exponential(size=_CROWD) < trust * (moved_fit - fit) + prior_gain
            crowd[taken], fit[taken] = moved[taken], moved_fit[taken]
    return crowd
