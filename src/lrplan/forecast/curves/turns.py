"""Where a loss stops falling. The law only knows losses that fall, so it must stop there too.

A sudden rise is a divergence, which says something of that run's peak alone. A slow one is
overfitting, and every run of the model that trains as far will meet it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lrplan.forecast.curves.profile import WOBBLE, Floats
from lrplan.forecast.curves.runs import LossCurve, Unusable, averaged

BINS = 20
WINDOW = 4
"""The bins that are averaged, to see a slow rise through the noise."""
SURE = 4.5
"""Standard errors. It is high because the largest of many differences is tested."""
BLOW_UP = 0.3
"""A loss that suddenly gives back more than this share of its whole fall has diverged."""
LEAST_RISE = 0.03
"""A slow rise counts from this share of the whole fall."""
STALLED = 0.08
"""The fall over the last doubling, as a share of that over the two before. A power law has 0.3."""
CONVERGED = 1 / 3
"""A loss that is down to this share of where it began has little noise left to memorise."""


class Upturn(NamedTuple):
    step: int
    """Where the loss was lowest."""
    lowest: float
    later: float

    def __str__(self) -> str:
        return f"climbs from {self.lowest:.4g} near step {self.step:,} to {self.later:.4g}"


def check_falls(curve: LossCurve) -> None:
    """Raise `Unusable` for a run that diverged, or that never improved."""
    coarse = _coarse(curve)
    losses, noise = coarse.losses, SURE * np.sqrt(np.median(coarse.variances))
    fall = losses[0] - losses.min()
    jumps = np.where(_rate_rises(coarse), 0, np.diff(losses))
    worst = int(jumps.argmax())
    stands_out = jumps[worst] > 5 * np.median(np.abs(jumps))
    if stands_out and jumps[worst] > BLOW_UP * fall + 2 * noise:
        raise Unusable(
            f"it diverged: the loss climbs from {losses[worst]:.4g} to {losses[worst + 1]:.4g} "
            f"by step {coarse.steps[worst + 1]:,}"
        )
    if fall <= noise and not upturn(curve):
        raise Unusable("its loss never falls by more than its noise")


def upturn(curve: LossCurve) -> Upturn | None:
    """A slow rise that lasts into the run's last two fifths."""
    coarse = _coarse(curve)
    fall = coarse.losses[0] - coarse.losses.min()
    # The loss rightly follows the rate up, so only the last cycle is looked at.
    first = np.flatnonzero(_rate_rises(coarse)).max(initial=-2) + 2
    losses, steps = coarse.losses[first:], coarse.steps[first:]
    width = min(WINDOW, len(losses) // 4)
    if width < 2:
        return None
    means = sliding_window_view(losses, width).mean(axis=1)
    rises = means - np.minimum.accumulate(means)
    rises[: len(rises) * 3 // 5] = 0
    top = int(rises.argmax())
    error = _noise(losses) * np.sqrt(2 / width)
    if rises[top] <= max(SURE * error, LEAST_RISE * fall):
        return None
    bottom = int(means[:top].argmin())
    step = round(steps[bottom : bottom + width].mean())
    return Upturn(step, float(means[bottom]), float(means[top]))


def stalled(curves: Sequence[LossCurve]) -> LossCurve | None:
    """The run that trained furthest, if its loss is flat from half way.

    Such a loss may be at its floor or about to turn upward, and the runs cannot tell which.
    """
    furthest = max(curves, key=lambda curve: float(curve.profile.summed(curve.steps[-1])))
    coarse = _coarse(furthest)
    summed = furthest.profile.summed(coarse.steps)
    shares = summed / summed[-1]
    lowest = min(_coarse(curve).losses[-2:].mean() for curve in curves)
    starts_too_late = shares[0] > 1 / 4
    if starts_too_late or lowest < CONVERGED * furthest.losses[0]:
        return None
    early = np.interp(1 / 8, shares, coarse.losses)
    half_way = np.interp(np.linspace(0.4, 0.6), shares, coarse.losses).mean()
    late = coarse.losses[-3:].mean()
    return furthest if half_way - late < STALLED * (early - half_way) else None


def _coarse(curve: LossCurve) -> LossCurve:
    return averaged(curve, np.arange(len(curve.steps), dtype=float), BINS)


def _rate_rises(curve: LossCurve) -> NDArray[np.bool_]:
    """Whether the rate goes up between each point and the next."""
    rates = np.interp(curve.steps, curve.profile.edges[1:], curve.profile.rates)
    return np.diff(rates) > WOBBLE * curve.profile.peak


def _noise(losses: Floats) -> float:
    """The standard deviation of one loss about a smooth curve, past the steep first quarter."""
    bends = np.diff(losses[len(losses) // 4 :], 2)
    return float(np.mean(np.abs(bends)) * np.sqrt(np.pi / 12))
