"""The loss model, fitted to a search's runs.

A dozen runs cannot fix its parameters, so the fit is many sets of them, the particles, which all
agree with the runs and with the priors.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lrplan.lab.tuning.loss_model import RUINED, Array, model_heights, priors_given
from lrplan.lab.tuning.monte_carlo import posterior_draws
from lrplan.lab.tuning.trial import Trial

NO_CHANGE = 0.005
"""A smaller change in the logarithm of the loss does not count as learning, or as harm."""

_NEARLY_AS_GOOD = 0.015
_CAUTION = 0.8  # regret counts to this power; less would suit the typical task, and risk more
_TAILS = 8  # the degrees of freedom of the errors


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
        rate_sums = np.where(np.isfinite(logs), self._peak + self._length, np.inf)
        least_trained = int(rate_sums.argmin())
        self._untrained = float(logs[least_trained])
        self._fall = max(self._untrained - float(logs.min()), NO_CHANGE)
        self.untrained_loss = trials[least_trained].loss
        self.has_learnt = self._fall > NO_CHANGE
        self._height = np.minimum((logs - self._untrained) / self._fall, RUINED)
        self._candidates = np.arange(-8, 5, 0.05, dtype=np.float32)

        covariance = self._misfit(self._peak, self._length) + np.diag(self._noise() ** 2)
        self._precision = np.linalg.inv(covariance)
        gap = self._gap(trials, trials[least_trained])
        mean, spread = np.array(priors_given(self._fall, gap, self._stalled_at()), np.float32).T
        whitening = np.linalg.cholesky(self._precision)

        def log_likelihood(scores: Array) -> Array:
            squares = np.square(self._residuals(mean + spread * scores) @ whitening).sum(axis=1)
            likelihood: Array = -(_TAILS + len(trials)) / 2 * np.log1p(squares / _TAILS)
            return likelihood

        self._particles = mean + spread * posterior_draws(log_likelihood, len(mean))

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
        losses[height > RUINED / 2] = np.nan
        return self._centre * np.exp(self._candidates), losses

    def _regrets(self, steps: int) -> Array:
        heights = self._forecast(steps)
        regrets: Array = heights - heights.min(axis=1, keepdims=True)
        return regrets

    def _forecast(self, steps: int) -> Array:
        """Each particle's heights, bent toward the runs that it misses."""
        length = math.log(steps / self._steps)
        misfit = self._misfit(self._candidates, np.full(len(self._candidates), length))
        correction = self._residuals(self._particles) @ self._precision @ misfit
        heights: Array = model_heights(self._particles, self._candidates, length) + correction
        return heights

    def _residuals(self, particles: Array) -> Array:
        residuals: Array = self._height - model_heights(particles, self._peak, self._length)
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

    def _gap(self, trials: Sequence[Trial], untrained: Trial) -> tuple[float, float] | None:
        """The good long runs' mean height above their training losses, and their mean length."""
        ratio = (untrained.training_loss or 0) / (untrained.loss or math.inf)
        if not 0.6 < ratio < 1.6:  # the two losses measure different things
            return None
        good_and_long = (self._height < -0.5) & (self._shortness(self._length) < 0.5)
        gaps = [
            (math.log(trial.loss / trial.training_loss) / self._fall, length)
            for trial, length, counts in zip(trials, self._length, good_and_long, strict=True)
            if counts and trial.training_loss and min(trial.loss, trial.training_loss) > 0
        ]
        return tuple(np.mean(gaps, axis=0)) if gaps else None

    def _stalled_at(self) -> float | None:
        """The first length, if it is not the last, at which a run was about as good as the best."""
        first = float(self._length[self._height < -0.96].min(initial=self._length.max()))
        return first if first < self._length.max() else None
