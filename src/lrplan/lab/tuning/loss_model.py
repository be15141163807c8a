"""A model of the final loss at any peak and length, with its priors.

Four things shape the loss. Progress grows with the sum of the rates, ever more slowly. Past some
sum the model may overfit. A higher peak leaves more noise, and near a cliff it does harm.

The model gives heights: logarithms of the loss, scaled to be 0 before training and -1 at the best
run. docs/evidence/tuning.md says how the constants were settled.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

RUINED = 0.4
"""The height above which all runs count as equally bad."""


class Parameters(NamedTuple):
    """Each is a number, a prior or an array. Peaks, lengths and sums of rates are logarithms."""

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
    """How far the height could fall in an endless run."""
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


def priors_given(
    fall: float, gap: tuple[float, float] | None, stalled_at: float | None
) -> Parameters:
    """The priors, moved toward what the runs plainly show.

    Args:
        fall: Of the loss's logarithm, from the least trained run to the best.
        gap: The height of the loss above the training loss, and the length at which it was seen.
        stalled_at: The length beyond which runs did no better.
    """
    # Only a loss that can fall most of the way to 0 ends up being mostly noise.
    priors = _PRIORS._replace(log_noise_slope=(np.interp(fall, [3, 5], [-5.5, -2.8]), 1.0))
    if stalled_at is not None:
        return priors._replace(overfitting=(stalled_at, 3.0), length_matters=(1.0, 4.5))
    if gap is not None:  # it opens before overfitting does harm, and so foretells it
        height, length = gap
        delay = np.interp(height, [0.07, 0.35], [5.0, 0.0])
        return priors._replace(overfitting=(length + delay, 1.7))
    return priors


def model_heights(particles: Array, peak: Array, length: Array | float) -> Array:
    """A row for each particle, which is one set of parameters; a column for each peak."""
    p = Parameters(*particles.T[..., None])
    length = length * np.clip(p.length_matters, 0, 1)
    past_ruin = peak - p.ruin
    rate_sum = length - _softplus(p.saturation - past_ruin)
    onset = np.exp(p.log_onset)
    unlearnt = np.exp(-np.exp(p.log_power) / onset * _softplus(onset * (rate_sum + p.reach)))
    overfit = _hinge(rate_sum - p.overfitting, p.log_overfitting_slope)
    noise = _hinge(past_ruin - p.saturation + 0.6 * length - p.noisy, p.log_noise_slope)
    harm = np.exp(np.minimum(np.exp(p.log_steepness) * (past_ruin - p.ruin_drift * length), 3))
    heights: Array = p.untrained + np.exp(p.log_depth) * (unlearnt + overfit + noise + harm - 1)
    return np.minimum(heights, RUINED)


def _softplus(x: Array) -> Array:
    softened: Array = np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    return softened


def _hinge(x: Array, log_slope: Array) -> Array:
    """About 0 below 0, and a straight line above."""
    rise: Array = np.exp(log_slope) * _softplus(2 * x) / 2
    return rise
