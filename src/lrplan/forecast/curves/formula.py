"""The loss as a function of the rates so far. docs/evidence/forecasting.md derives it.

    loss = level + gain * (progress**-alpha - 1) / alpha + transient * fade + noise * recent_rate

Progress adds up the effective rates. The recent rate is their average, under a memory that fades
as a power. The effective rate is the rate over the weights' norm, which updates raise and weight
decay lowers. The first steps fall faster than the power law that follows them; without a term of
their own they would steepen it, and every long forecast would come out too high.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lrplan.forecast.curves.profile import Floats, RateProfile, Steps

BLOCKS = 64
FIRST_BLOCK = 2
TINY = 1e-12
FADE_FLOOR = 0.12
"""Keeps the transient finite at step 0."""


class Units(NamedTuple):
    """The scales of the fitted runs. In these, one set of priors serves any model."""

    rate: float
    steps: int
    loss: float
    lowest_loss: float
    start: float
    """The first fitted step, as a share of `steps`."""


class RateHistory:
    """What each of some steps looks back on, in blocks that grow geometrically with their age.

    Age is the sum of the rates since. Blocks make the sum over the past cost the same at step
    1,000 and at step 1,000,000.
    """

    def __init__(self, profile: RateProfile, steps: Steps, units: Units) -> None:
        self.profile, self.steps, self.units = profile, steps, units
        self.rates = np.maximum(profile.rates / units.rate, TINY)
        self.widths = np.diff(profile.edges) / units.steps
        cells = np.arange(len(profile.edges))
        clock = np.append(0, np.cumsum(self.rates * np.diff(profile.edges)))
        now = np.interp(steps, profile.edges, clock)[:, None]
        log_ages = np.linspace(0, 1, BLOCKS + 1) * np.log1p(now / FIRST_BLOCK)
        ages = FIRST_BLOCK * np.expm1(log_ages)
        place = np.interp(now - ages, clock, cells)
        place[:, 0] = np.interp(steps, profile.edges, cells)  # the clock stands still at rate 0
        self._cell = np.minimum(place.astype(np.int64), len(self.rates) - 1)
        self._unspent = 1 - (place - self._cell)

    def sums(self, values: Floats, edges: int | slice = slice(None)) -> Floats:
        """The integral of one value per cell, from step 0 to each block's edge, latest first."""
        areas, cell = values * self.widths, self._cell[:, edges]
        whole: Floats = areas.cumsum(axis=-1).take(cell, axis=-1)
        whole -= areas.take(cell, axis=-1) * self._unspent[:, edges]
        return whole

    def recent_rate(self, rates: Floats, power: Floats, memory: Floats, tail: Floats) -> Floats:
        """The fading average of `rates ** power`. Each row of the arguments gives a row of it."""
        clock = self.sums(rates)
        time_scale = (self.units.steps / memory / tail)[..., None]
        ages = np.maximum(clock[..., :1] - clock, 0) * time_scale
        weights = np.diff(np.exp(-tail[..., None] * np.log1p(ages)))
        means = np.diff(self.sums(rates ** (1 + power))) / np.minimum(np.diff(clock), -TINY)
        recent_rate: Floats = -(weights * means).sum(axis=-1)
        return recent_rate


def loss(parameters: Floats, history: RateHistory) -> Floats:
    """The loss at each step of `history` (columns), for each set of `parameters` (rows)."""
    columns = parameters.T[..., None]
    level, gain, alpha, head_start, progress_power, transient, noise, noise_power, *logs = columns
    memory, tail, decay, first_norm = np.exp(logs)
    rates = history.rates / _norm(history, decay, first_norm / history.units.steps)
    progress = history.sums(rates**progress_power, 0) + head_start
    power_law = (progress**-alpha - 1) / alpha
    fade = 1 / (FADE_FLOOR + (progress / history.units.start) ** 2)
    recent_rate = history.recent_rate(rates, noise_power, memory, tail)
    losses: Floats = level + gain * power_law + transient * fade + noise * recent_rate
    return losses


def _norm(history: RateHistory, decay: Floats, first: Floats) -> Floats:
    """The weights' norm in each cell, as a share of where a constant run would leave it.

    Its square follows d(square) = (rate² - decay * rate * square) dt, solved in logarithms
    because the decay can add up to more than a float holds.
    """
    shrinks = decay * history.rates * history.widths
    shrunk = shrinks.cumsum(axis=1)
    added = np.log(history.rates / decay * -np.expm1(-shrinks)) + shrunk
    logs = np.logaddexp.accumulate(np.hstack([np.log(first), added]), axis=1)
    logs[:, 1:] -= shrunk
    constant_run = first * np.exp(-decay) - np.expm1(-decay) / decay
    norm: Floats = np.exp((logs[:, 1:] + logs[:, :-1]) / 4) / np.sqrt(constant_run)
    return norm


def loss_and_slopes(parameters: Floats, history: RateHistory) -> tuple[Floats, Floats]:
    """The loss at each step, and its derivative by each parameter."""
    nudge = 1e-6
    nudges = nudge * np.eye(len(parameters) + 1, len(parameters), k=-1)
    losses = loss(parameters + nudges, history)
    return losses[0], (losses[1:] - losses[0]).T / nudge
