"""What is believed of a law before any run is seen. docs/evidence/forecasting.md tests it.

A saved law carries its own calibration, so a change here leaves its forecasts as they were.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lrplan.forecast.curves.profile import Floats


class ParameterPrior(NamedTuple):
    mean: float
    deviation: float
    low: float
    high: float


PRIORS = {
    "level": ParameterPrior(0.0, 10.0, -100.0, 100.0),
    "gain": ParameterPrior(0.1, 2.0, 0.0, 100.0),
    "alpha": ParameterPrior(0.5, 0.04, 0.02, 2.0),
    "head_start": ParameterPrior(0.003, 0.05, 1e-4, 10.0),
    "progress_power": ParameterPrior(0.92, 0.18, 0.25, 1.5),
    "transient": ParameterPrior(0.0, 0.3, 0.0, 100.0),
    "noise": ParameterPrior(0.35, 0.35, 0.0, 100.0),
    "noise_power": ParameterPrior(0.87, 0.11, 0.25, 1.5),
    "log_memory": ParameterPrior(3.5, 1.5, 0.0, 14.0),
    "log_tail": ParameterPrior(-0.7, 0.7, -3.0, 2.0),
    "log_decay": ParameterPrior(1.5, 1.4, -5.0, 7.0),
    "log_first_norm": ParameterPrior(6.5, 1.5, 0.0, 18.0),
}
"""The formula's parameters, in order."""
MEANS, DEVIATIONS, LOW, HIGH = np.array(list(PRIORS.values())).T


class Scatter(NamedTuple):
    """How far real losses usually stray from the formula, as standard deviations in `Units`."""

    # The formula's own error, by what it varies with:
    trend: float = 0.003
    shape: float = 0.0035
    peak: float = 0.01
    warmup: float = 0.02
    horizon: float = 0.003
    # One run's own noise:
    drift: float = 0.0018
    """The part that wanders."""
    offset: float = 0.0025
    """The part that lasts."""
    rise: float = 0.005
    """More that lasts, where the rate rises again: one restart says little of another."""


class Calibration(NamedTuple):
    """The part of the above that depends on the runs, and that a fitted law still needs."""

    deviations: Floats
    scatter: Scatter


SMOOTH = 0.003
"""The roughness, in `Units`, of the large runs on which the numbers above were set."""
LOOSER = {"alpha": 6, "progress_power": 1.4, "noise_power": 1.4}
"""How many times wider these priors get, at most."""


def calibration_for(roughness: float) -> Calibration:
    """Trust the usual numbers less, the more the runs' losses jump about.

    Rough curves come from small models and small data. Those reach a floor sooner than a power
    law does, differ more from seed to seed, and hide both under their noise.
    """
    times = max(roughness / SMOOTH, 1)
    looser = np.minimum(times, [LOOSER.get(name, 1) for name in PRIORS])
    usual = Scatter()
    scatter = usual._replace(
        horizon=usual.horizon * times**1.25,
        drift=usual.drift * times**0.5,
        offset=usual.offset * max(times / 2, 1),
    )
    return Calibration(DEVIATIONS * looser, scatter)
