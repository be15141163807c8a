"""The runs' points, and the parameters and sizes of error that explain them best."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy  # its parts load when first used, which spares `lrplan scale` a third of a second

from lrplan.forecast.curves import formula, scatter
from lrplan.forecast.curves.calibration import HIGH, LOW, MEANS, Calibration
from lrplan.forecast.curves.formula import RateHistory, Units
from lrplan.forecast.curves.profile import Floats
from lrplan.forecast.curves.runs import LossCurve
from lrplan.forecast.curves.scatter import column, places_of

MAX_POINTS = 720
"""Of all runs together, after averaging. The work grows with its cube."""
LEAST_JITTER = 0.0005


class Sizes(NamedTuple):
    """How much more than usual these runs stray, in the ways that `scatter` describes."""

    misfit: float = 1.0
    drift: float = 1.0
    offset: float = 1.0


OWN_LEVELS = Sizes(offset=30)
"""Sizes under which each run may lie at any level."""


def units_of(curves: tuple[LossCurve, ...]) -> Units:
    """A unit of loss is about three times the fall over the last three quarters of a run.

    The longest runs count most, since a forecast goes on from where they end.
    """
    falls = [max(curve.fall_since(1 / 4), np.ptp(curve.losses) / 8) for curve in curves]
    spans = [float(np.ptp(curve.steps)) for curve in curves]
    steps = max(curve.profile.length for curve in curves)
    return Units(
        rate=max(curve.profile.peak for curve in curves),
        steps=steps,
        loss=2.8 * float(np.average(falls, weights=np.square(spans))),
        lowest_loss=min(float(curve.losses.min()) for curve in curves),
        start=min(int(curve.steps[0]) for curve in curves) / steps,
    )


class Evidence:
    """The points of all runs, in `Units`, and how their errors go together."""

    def __init__(
        self, curves: tuple[LossCurve, ...], units: Units, calibration: Calibration
    ) -> None:
        self.curves, self.units, self.calibration = curves, units, calibration
        self.histories = [RateHistory(curve.profile, curve.steps, units) for curve in curves]
        self.places = places = places_of(self.histories)
        losses = np.hstack([curve.losses for curve in curves])
        self.losses: Floats = (losses - units.lowest_loss) / units.loss
        run = np.repeat(np.arange(len(curves)), [len(curve.steps) for curve in curves])
        self._same_run = run[:, None] == run
        self._misfit = scatter.misfit(column(places), places, calibration.scatter)
        self._drift = scatter.drift(column(places), places, calibration.scatter)
        jitter = np.hstack([curve.variances for curve in curves]) / units.loss**2
        self._jitter = np.diag(jitter + LEAST_JITTER**2)

    def run_noise(self, sizes: Sizes, drift: Floats) -> Floats:
        """The covariance within one run, given the usual covariance of its drift."""
        return sizes.drift**2 * drift + (sizes.offset * self.calibration.scatter.offset) ** 2

    def covariance(self, sizes: Sizes) -> Floats:
        run_noise = self.run_noise(sizes, self._drift) * self._same_run
        covariance: Floats = sizes.misfit**2 * self._misfit + run_noise + self._jitter
        return covariance

    def whitener(self, sizes: Sizes) -> Floats:
        """The matrix that turns errors at the points into independent standard ones."""
        root = scipy.linalg.cholesky(self.covariance(sizes), lower=True)
        inverse: Floats = scipy.linalg.solve_triangular(root, np.eye(len(root)), lower=True)
        return inverse

    def errors(self, parameters: Floats) -> Floats:
        fitted = [formula.loss(parameters[None], history)[0] for history in self.histories]
        errors: Floats = self.losses - np.hstack(fitted)
        return errors

    def slopes(self, parameters: Floats) -> Floats:
        return np.vstack([formula.loss_and_slopes(parameters, h)[1] for h in self.histories])

    def best_parameters(self, sizes: Sizes, start: Floats = MEANS) -> Floats:
        whiten, deviations = self.whitener(sizes), self.calibration.deviations
        found: Floats = scipy.optimize.least_squares(
            lambda at: np.hstack([whiten @ self.errors(at), (MEANS - at) / deviations]),
            start,
            jac=lambda at: -np.vstack([whiten @ self.slopes(at), np.diag(1 / deviations)]),
            bounds=(LOW, HIGH),
            x_scale="jac",
            ftol=1e-4,
            max_nfev=60,
        ).x
        return found

    def best_sizes(self, parameters: Floats) -> Sizes:
        """The likeliest sizes, with the parameters integrated out around their best values."""
        slopes = self.slopes(parameters)
        errors = self.errors(parameters) + slopes @ (parameters - MEANS)
        from_parameters = (slopes * self.calibration.deviations**2) @ slopes.T

        def negative_log_posterior(logs: Floats) -> float:
            root = scipy.linalg.cholesky(
                self.covariance(Sizes(*np.exp(logs))) + from_parameters, lower=True
            )
            white = scipy.linalg.solve_triangular(root, errors, lower=True)
            # The last term is a Pareto prior: larger sizes are less likely, but not ruled out.
            return float(np.log(root.diagonal()).sum() + white @ white / 2 + logs.sum())

        # Never below the usual: a close fit to these runs says little of runs unlike them.
        searches = (
            scipy.optimize.minimize(
                negative_log_posterior,
                np.log(start),
                bounds=[(0, 6)] * 3,
                tol=1e-4,
                options={"eps": 1e-4},
            )
            for start in (Sizes(), OWN_LEVELS)
        )
        best = min(searches, key=lambda found: float(found.fun))
        return Sizes(*np.exp(best.x).tolist())
