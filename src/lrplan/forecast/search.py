"""The best smooth schedule under a law.

The search is over warmup, hold, and a decay that is a power of the steps left: three numbers.
A search over free knots finds staircases, which gain only what the formula gets wrong.
"""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy.optimize import minimize

from lrplan.core.schedule import Schedule
from lrplan.families.annealed import wsd
from lrplan.forecast.posterior import Posterior
from lrplan.forecast.profile import Floats, Profile

BOUNDS = ((0.05, 1.0), (0.5, 3.0), (0.0, 0.3))
"""The decay's share of the steps after the warmup, its power, and its end over the peak."""
STARTS = tuple(product((0.2, 0.5, 0.9), (1.0, 1.8), (0.02,)))


def best_schedule(posterior: Posterior, total: int, peak: float, warmup: int) -> Schedule:
    def final(choice: Floats) -> float:
        return posterior.final(_sketch(total, peak, warmup, *choice)) / posterior.units.loss

    start = min(np.array(STARTS), key=final)
    share, power, end = minimize(
        final,
        start,
        method="L-BFGS-B",
        bounds=BOUNDS,
        options={"eps": 1e-4, "ftol": 1e-7, "maxfun": 150},
    ).x
    decay = min(max(round(float(f"{share * (total - warmup):.2g}")), 1), total - warmup)
    return wsd(
        peak,
        warmup=warmup,
        decay=decay,
        shape=round(power, 1),
        end=f"{100 * end:.0f}%",
        total=total,
    )


def _sketch(
    total: int, peak: float, warmup: int, share: float, power: float, end: float
) -> Profile:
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
    return Profile(edges, peak * rise * (end + (1 - end) * fall), peak, max(warmup, 1), False)
