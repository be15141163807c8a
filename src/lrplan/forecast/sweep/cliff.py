"""The peak above which runs diverge. It is a power law of size, length and batch."""

from __future__ import annotations

import numpy as np

from lrplan.forecast.sweep.surface import Array, Point, Value
from lrplan.forecast.sweep.trials import Mask

# The prior on the three powers: like the best peak, the cliff drops as models grow.
POWERS, POWER_SPREAD = (-0.5, 0.0, 0.15), (0.3, 0.1, 0.15)
STRAY = 0.03  # the odds of a run on the wrong side: one that crashed below it, or survived above
RAGGEDNESS = 0.1
CANDIDATES, DRAWS = 1000, 200
MOST_ON_A_SIDE = 300


class Cliff:
    """Draws from the posterior over cliffs."""

    def __init__(self, runs: Point, diverged: Mask) -> None:
        runs, diverged = _nearest_the_edge(runs, diverged)
        random = np.random.default_rng(0)
        powers = random.normal(POWERS, POWER_SPREAD, (CANDIDATES, 3))
        # Given its powers, a cliff is a threshold on the runs' heights, in one of the gaps.
        heights = runs.peak - powers @ np.array(runs[:3])
        order = heights.argsort(axis=1)
        heights = np.take_along_axis(heights, order, axis=1)
        gaps = np.diff(heights, axis=1, append=heights[:, -1:] + 2)
        # The runs on the wrong side of each gap, less a constant.
        strays = np.where(diverged[order], 1, -1).cumsum(axis=1)
        extra_strays = np.maximum(strays - strays[gaps > 0].min(), 0)
        odds = (gaps * STRAY**extra_strays).ravel()
        chosen = random.choice(odds.size, DRAWS, p=odds / odds.sum())
        within = random.uniform(size=DRAWS) * gaps.ravel()[chosen]
        self._powers = powers[chosen // len(diverged)]
        self._heights = heights.ravel()[chosen] + within + random.normal(0, RAGGEDNESS, DRAWS)

    def limit(self, size: Value, length: Value, batch: Value, risk: float) -> Array:
        """The peak that has this chance of lying over the cliff."""
        settings = np.stack(np.broadcast_arrays(size, length, batch), axis=-1)
        limit: Array = np.quantile(self._heights + settings @ self._powers.T, risk, axis=-1)
        return limit


def _nearest_the_edge(runs: Point, diverged: Mask) -> tuple[Point, Mask]:
    """The lowest runs that diverged and the highest that did not. The rest add only work."""
    order = np.argsort(runs.peak - np.array(POWERS) @ np.array(runs[:3]))
    lost, sound = order[diverged[order]], order[~diverged[order]]
    kept = np.concatenate([lost[:MOST_ON_A_SIDE], sound[-MOST_ON_A_SIDE:]])
    return Point(*np.array(runs)[:, kept]), diverged[kept]
