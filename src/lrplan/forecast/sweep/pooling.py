"""Priors from whole sweeps. `priors.PUBLIC` is made this way."""

from __future__ import annotations

import numpy as np

from lrplan.forecast.sweep import priors
from lrplan.forecast.sweep.estimation import estimate
from lrplan.forecast.sweep.surface import Surface
from lrplan.forecast.sweep.trials import Trials
from lrplan.forecast.sweep.uncertainty import OFFSETS, PARAMETERS


def pool(sweeps: list[Trials]) -> Surface:
    """The prior that whole sweeps give for the next one. The textbook counts as one more."""
    between = np.diag(np.square(priors.SPREAD))
    weights, values = [np.linalg.inv(between)], [np.array(priors.TEXTBOOK)]
    for trials in sweeps:
        fitted = estimate(trials, priors.TEXTBOOK)
        weights.append(np.linalg.inv(between + fitted.covariance[:PARAMETERS, :PARAMETERS]))
        values.append(fitted.mode[:PARAMETERS])
    mean = np.linalg.solve(np.sum(weights, axis=0), np.einsum("sij,sj->i", weights, values))
    mean[:OFFSETS] = 0  # these are measured from each sweep's own middle
    return Surface(*mean.tolist())
