"""The best smooth schedule under a law.

The search is over warmup, hold, and a decay that is a power of the steps left: three numbers.
A search over free knots finds staircases, which gain only what the formula gets wrong.
"""

from __future__ import annotations

from itertools import product

import numpy as np
import scipy

from lrplan.core.schedule import Schedule
from lrplan.families.annealed import wsd
from lrplan.forecast.curves.limits import DECAYED, Limits
from lrplan.forecast.curves.posterior import Posterior
from lrplan.forecast.curves.profile import Floats, RateProfile

BOUNDS = ((0.05, 1.0), (0.5, 3.0), (0.0, 0.3))
"""The decay's share of the steps after the warmup, its power, and its end over the peak."""
STARTS = tuple(product((0.2, 0.5, 0.9), (1.0, 1.8), (0.02,)))
INSIDE_LIMIT = 0.93
"""The search stays this far inside the limit of overfitting, so that rounding does not cross it."""


def best_schedule(
    posterior: Posterior, limits: Limits, total: int, peak: float, warmup: int
) -> Schedule:
    def final(choice: Floats) -> float:
        profile = _sketch(total, peak, warmup, *choice)
        too_far = max(limits.overshoot(profile, total) - INSIDE_LIMIT, 0)
        return posterior.final(profile) / posterior.units.loss + 100 * too_far**2

    start = min(np.array(STARTS), key=final)
    share, power, end = scipy.optimize.minimize(
        final,
        start,
        method="L-BFGS-B",
        bounds=BOUNDS,
        options={"eps": 1e-4, "ftol": 1e-7, "maxfun": 150},
    ).x
    best = _sketch(total, peak, warmup, share, power, end)
    if posterior.final(best) >= posterior.final(_sketch(total, peak, warmup, share, power, end=1)):
        raise limits.refusal(
            "the runs do not show that decay lowers the loss, so no best decay can be found. "
            + _why_no_decay(limits, best)
        )
    decay = min(max(round(float(f"{share * (total - warmup):.2g}")), 1), total - warmup)
    return wsd(
        peak,
        warmup=warmup,
        decay=decay,
        shape=round(power, 1),
        end=f"{100 * end:.0f}%",
        total=total,
    )


def _why_no_decay(limits: Limits, best: RateProfile) -> str:
    """Why the law may see no gain in decay, with the run that would tell."""
    if limits.turn:
        return f"They say little of it, since {limits.turn}."
    if limits.left_out:
        return "Some could not be used."
    if all(curve.profile.lowest() <= DECAYED for curve in limits.curves):
        return (
            "None of the runs holds its peak, to set the others against. "
            f"Add one, such as constant({best.peak:.4g}, warmup={best.warmup})."
        )
    lowest = min(limits.curves, key=lambda curve: curve.losses[-1])
    if lowest.profile.lowest() <= DECAYED:
        return (
            f"{lowest.name} decays and does end lowest, but the law puts that down to its length "
            "or chance. Keep its schedule, or repeat the runs with other seeds and add them."
        )
    return (
        f"{lowest.name} holds its peak and ends lowest, which is the mark of a peak that is too "
        f"low. Add a run at a higher one, such as linear({2 * best.peak:.4g}, "
        f"warmup={best.warmup}, total={best.length})."
    )


def _sketch(
    total: int, peak: float, warmup: int, share: float, power: float, end: float
) -> RateProfile:
    """The profile of a candidate, in cells that move smoothly with it, whatever the length."""
    start = total - share * (total - warmup)
    left = np.linspace(1, 0, 300) ** 1.5
    edges = np.hstack(
        [np.linspace(0, warmup, 30), np.linspace(warmup, start, 60), total - (total - start) * left]
    )
    edges = np.unique(edges)
    middles = (edges[1:] + edges[:-1]) / 2
    rise = np.minimum(middles / max(warmup, 1), 1)
    fall = np.minimum((total - middles) / (total - start), 1) ** power
    return RateProfile(edges, peak * rise * (end + (1 - end) * fall), peak, max(warmup, 1), False)
