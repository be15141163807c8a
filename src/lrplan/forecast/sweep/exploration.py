"""Which runs to make next: those that cut the target's expected regret most for their compute."""

from __future__ import annotations

from itertools import product

import numpy as np

from lrplan.forecast.sweep import uncertainty
from lrplan.forecast.sweep.cliff import Cliff
from lrplan.forecast.sweep.surface import Array, Point
from lrplan.forecast.sweep.trials import SAME, Trials, group, varies
from lrplan.forecast.sweep.uncertainty import OFFSETS, PARAMETERS, Estimate

DOUBLING = np.log(2)
PEAK_MOVES = DOUBLING * np.array([-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5])
BATCH_MOVES = DOUBLING * np.array([-2, -1, 0, 1, 2])
GROWTH = 3  # a new size or length is this many times the greatest so far
MOST_LEVELS = 8
FEWEST_STEPS = 100
NEW_RUN = 0.1  # a run that is nearer than this to one that was made would only repeat it
# Any run takes some trouble: this share of the compute so far. Without that, the cheapest cell
# would be chosen long after it had anything to teach.
OVERHEAD = 0.02


def choose_runs(
    trials: Trials, estimate: Estimate, cliff: Cliff | None, target: Point, count: int
) -> Point:
    """Greedy Bayesian design, on the surface made linear. `target.batch` may be None."""
    made = estimate.centred(trials.logs)
    runs, cell = _candidates(trials, estimate, cliff, target)
    covariance, by_unknown = _linear_model(estimate, runs, cell)
    noise = 2 * estimate.surface.scatter(estimate.surface.excess(runs)) ** 2  # Student's variance
    by_optimum = _optimum_slopes(estimate, target)
    cost = np.exp(runs.size + runs.length) + OVERHEAD * np.exp(made.size + made.length).sum()

    # How each candidate's loss covaries with the unknowns. Choosing a run explains part of it away.
    covaries = by_unknown @ covariance
    settings = np.column_stack(runs)
    is_new = _distance_to_nearest(settings, np.column_stack(made)) > NEW_RUN
    chosen: list[int] = []
    while len(chosen) < count and is_new.any():
        variance = np.sum(covaries * by_unknown, axis=1) + noise
        taught = np.sum((covaries[:, :PARAMETERS] @ by_optimum.T) ** 2, axis=1) / variance
        best = int(np.where(is_new, taught / cost, -1).argmax())
        covaries -= np.outer(covaries @ by_unknown[best], covaries[best]) / variance[best]
        is_new[best] = False
        chosen.append(best)
    return Point(*settings[chosen].T)


def _distance_to_nearest(candidates: Array, made: Array) -> Array:
    """For each candidate, in the setting in which it differs most from the nearest run."""
    return np.array([np.abs(made - run).max(axis=1).min() for run in candidates])


def _levels(logs: Array, target: float) -> Array:
    """The sizes or lengths that were run, and one greater, since a slope needs two."""
    rising = np.sort(logs)
    _, first_of_each = np.unique(group(rising), return_index=True)
    evenly_spread = np.linspace(0, len(first_of_each) - 1, MOST_LEVELS).round().astype(int)
    levels = rising[first_of_each[np.unique(evenly_spread)]]
    greater = min(levels[-1] + np.log(GROWTH), target)
    return np.append(levels, greater) if greater > levels[-1] + SAME else levels


def _candidates(
    trials: Trials, estimate: Estimate, cliff: Cliff | None, target: Point
) -> tuple[Point, Array]:
    """Runs around the best settings of each size and length, and the number of each one's cell."""
    made, surface = estimate.centred(trials.logs), estimate.surface
    keeps_batch = target.batch is not None and not varies(np.append(made.batch, target.batch))
    fewest_steps = min(np.log(FEWEST_STEPS), np.min(trials.logs.length - trials.logs.batch))
    largest_batch = estimate.origin.length - estimate.origin.batch - fewest_steps
    rows = []
    for cell, (size, length) in enumerate(_affordable_cells(made, target)):
        # Whole doublings from a batch that was run, as those are known to suit the hardware.
        doublings = round((surface.best_batch(size, length) - made.batch[0]) / DOUBLING)
        batches = made.batch[0] + doublings * DOUBLING + BATCH_MOVES
        allowed = (batches >= -estimate.origin.batch) & (batches <= length + largest_batch + SAME)
        for batch in [target.batch] if keeps_batch else batches[allowed]:
            peaks = surface.best_peak(size, length, batch) + PEAK_MOVES
            highest = made.peak.max() + 2 * DOUBLING
            if cliff:
                highest = min(highest, cliff.limit(size, length, batch, 0.5))
            peaks -= max(peaks[-1] - highest, 0)
            rows += [(size, length, batch, peak, cell) for peak in peaks]
    *settings, numbers = np.array(rows).T
    return Point(*settings), numbers.astype(int)


def _affordable_cells(made: Point, target: Point) -> list[tuple[float, float]]:
    """No run may cost much more than the costliest so far, nor a good part of the target."""
    costs = made.size + made.length
    limit = min(costs.max() + np.log(GROWTH), target.size + target.length - 1)
    limit = max(limit, costs.min()) + SAME
    cells = product(_levels(made.size, target.size), _levels(made.length, target.length))
    return [(size, length) for size, length in cells if size + length <= limit]


def _linear_model(estimate: Estimate, runs: Point, cell: Array) -> tuple[Array, Array]:
    """The unknowns' covariance, with offsets for new cells, and the candidates' slopes in them."""
    known_cells = len(estimate.cells)
    matches = map(estimate.cell_at, runs.size, runs.length)
    owner = np.array(
        [known_cells + new if old is None else old for old, new in zip(matches, cell, strict=True)]
    )
    cells = known_cells + cell.max() + 1
    fresh = np.concatenate([np.zeros(PARAMETERS), np.tile(estimate.cell_spread**2, cells)])
    covariance = np.diag(fresh)
    known = PARAMETERS + OFFSETS * known_cells
    covariance[:known, :known] = estimate.covariance
    slopes = uncertainty.slopes(estimate.log_loss(uncertainty.nudged(estimate.mode), runs))
    return covariance, uncertainty.with_offsets(slopes, owner, cells)


def _optimum_slopes(estimate: Estimate, target: Point) -> Array:
    """How the parameters move the target's best settings, scaled so that squares are regret."""
    nudged, surface = uncertainty.nudged(estimate.mode), estimate.surface
    best_batch = nudged.best_batch(target.size, target.length)
    batch = best_batch[0] if target.batch is None else target.batch
    by_peak = uncertainty.slopes(nudged.best_peak(target.size, target.length, batch))
    weight = np.exp(surface.batch_steepness / 2) if target.batch is None else 0
    return np.vstack([by_peak, weight * uncertainty.slopes(best_batch)])
