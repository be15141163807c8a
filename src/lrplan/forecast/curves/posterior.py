"""What the fitted runs say of any schedule: its loss, and the uncertainty in that."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy

from lrplan.forecast.curves import formula, scatter
from lrplan.forecast.curves.formula import RateHistory
from lrplan.forecast.curves.likelihood import Evidence, Sizes
from lrplan.forecast.curves.profile import Floats, RateProfile, Steps
from lrplan.forecast.curves.scatter import Places, column, places_of


class _Moments(NamedTuple):
    mean: Floats
    places: Places
    explained: Floats
    """A root of the covariance that the fitted runs explain away."""
    from_parameters: Floats
    """A root of the covariance that comes from the parameters' uncertainty."""


class Posterior:
    """Gaussian beliefs about the loss of any schedule, in the losses' own unit."""

    def __init__(self, evidence: Evidence, parameters: Floats, sizes: Sizes) -> None:
        self.evidence, self.parameters, self.sizes = evidence, parameters, sizes
        self.units = evidence.units
        self._whiten = evidence.whitener(sizes)
        self._errors = self._whiten @ evidence.errors(parameters)
        self._slopes = self._whiten @ evidence.slopes(parameters)
        precision = self._slopes.T @ self._slopes + np.diag(evidence.calibration.deviations**-2)
        self._parameter_root = np.linalg.inv(scipy.linalg.cholesky(precision))

    def _misfit(self, a: Places, b: Places) -> Floats:
        return self.sizes.misfit**2 * scatter.misfit(a, b, self.evidence.calibration.scatter)

    def _run_noise(self, places: Places) -> Floats:
        """The variance of a new run's own noise at each place."""
        drift = scatter.drift(places, places, self.evidence.calibration.scatter)
        return self.evidence.run_noise(self.sizes, drift)

    def _end(self, profile: RateProfile) -> RateHistory:
        return RateHistory(profile, np.array([profile.length]), self.units)

    def _explained(self, places: Places) -> Floats:
        """The covariance of the misfit at `places` with the whitened errors of the runs."""
        shared = self._misfit(column(places), self.evidence.places)
        return shared @ self._whiten.T

    def _moments(self, histories: list[RateHistory]) -> _Moments:
        losses, slopes = zip(
            *(formula.loss_and_slopes(self.parameters, h) for h in histories), strict=True
        )
        places = places_of(histories)
        explained = self._explained(places)
        mean = (np.hstack(losses) + explained @ self._errors) * self.units.loss
        from_parameters = (np.vstack(slopes) - explained @ self._slopes) @ self._parameter_root
        return _Moments(mean + self.units.lowest_loss, places, explained, from_parameters)

    def along(self, profile: RateProfile, steps: Steps) -> tuple[Floats, Floats]:
        """The mean and standard deviation of one new run's loss at each step."""
        means, variances = [], []
        for some in np.array_split(steps, len(steps) // 250 + 1):  # to bound the memory
            mean, places, explained, from_parameters = self._moments(
                [RateHistory(profile, some, self.units)]
            )
            means.append(mean)
            variances.append(
                self._misfit(places, places)
                + self._run_noise(places)
                + (from_parameters**2).sum(axis=1)
                - (explained**2).sum(axis=1)
            )
        return np.hstack(means), np.sqrt(np.hstack(variances)) * self.units.loss

    def final(self, profile: RateProfile) -> float:
        """The mean of a run's final loss, at a fraction of the cost of `finals`."""
        end = self._end(profile)
        mean = (
            formula.loss(self.parameters[None], end)[0]
            + self._explained(places_of([end])) @ self._errors
        )
        return float(mean[0]) * self.units.loss + self.units.lowest_loss

    def finals(self, profiles: list[RateProfile]) -> tuple[Floats, Floats]:
        """The mean and covariance of the final losses of several new runs."""
        ends = [self._end(profile) for profile in profiles]
        mean, places, explained, from_parameters = self._moments(ends)
        covariance = (
            self._misfit(column(places), places)
            + np.diag(self._run_noise(places))
            + from_parameters @ from_parameters.T
            - explained @ explained.T
        )
        return mean, covariance * self.units.loss**2
