"""Fit the surface to a sweep's runs, and say how well they pin it down.

Errors and priors are Student's t. The posterior is taken to be normal around its mode, which
Fisher scoring finds.
"""

from __future__ import annotations

import numpy as np

from lrplan.forecast.sweep import priors
from lrplan.forecast.sweep.surface import Array, Point, Surface
from lrplan.forecast.sweep.trials import Trials, varies
from lrplan.forecast.sweep.uncertainty import (
    OFFSETS,
    PARAMETERS,
    Estimate,
    nudged,
    slopes,
    with_offsets,
)

OF_BATCH = [index for index, name in enumerate(Surface._fields) if name.startswith("batch")]
OF_STEEPNESS = [Surface._fields.index(name) for name in ("steepness", "steepness_by_length")]
FLOOR_POWER = Surface._fields.index("floor_power")
ERROR_FREEDOM, PRIOR_FREEDOM, CELL_FREEDOM = 4, 3, 3


def estimate(trials: Trials, prior: Surface, tuned: bool = False) -> Estimate:
    """With `tuned`, the best run of each cell is taken to be near the bottom of its bowl."""
    problem = _Problem(trials, prior, tuned)
    unknowns = problem.prior_mean
    # Heavy tails have many modes. Starting as if the runs were noisier leads to the main one.
    for blur in (12.0, 3.0):
        unknowns, _ = problem.descend(unknowns, blur, steps=4)
    problem.prior_spread[PARAMETERS::OFFSETS] *= Surface(*unknowns[:PARAMETERS]).roughness
    problem.spread = problem.prior_spread
    # Alternate between the fit and the priors' widths, until those settle.
    for _ in range(12):
        unknowns, covariance = problem.descend(unknowns, 1.0, steps=5)
        if problem.adapt_spreads(unknowns, covariance) < 0.03:
            break
    cell_spread = problem.spread[-OFFSETS:].copy()
    problem.lean_on_usual_laws(unknowns)
    unknowns, covariance = problem.descend(unknowns, 1.0, steps=30)
    if problem.one_batch:
        unmeasured = priors.SPREAD._replace(batch=priors.TUNED_SPREAD[1])
        covariance[OF_BATCH, OF_BATCH] += np.square(unmeasured)[OF_BATCH]
    runs = np.column_stack(trials.logs[:2]) - problem.origin[:2]
    finished = runs[~trials.diverged]
    return Estimate(
        mode=unknowns,
        covariance=covariance,
        cell_spread=cell_spread,
        origin=problem.origin,
        origin_loss=problem.origin_loss,
        overtraining=problem.overtraining,
        one_batch=problem.one_batch,
        covered=(finished.min(axis=0), finished.max(axis=0)),
        cells=np.array([runs[rows].mean(axis=0) for rows in trials.cells()]),
    )


def _middle(logs: Point, loss: Array, prior: Surface) -> tuple[Point, float]:
    """The mean size and length, with the batch, peak and loss that the better runs suggest."""
    size, length = logs.size - logs.size.mean(), logs.length - logs.length.mean()
    level = loss + np.exp(prior.floor_slope) / 2 * (size + length)
    better = level <= np.quantile(level, 0.3)
    batch = logs.batch - prior.batch_by_size * size - prior.batch_by_length * length
    peak = logs.peak - prior.peak_by_size * size - prior.peak_by_length * length
    middle = Point(logs.size.mean(), logs.length.mean(), batch[better].mean(), peak[better].mean())
    return middle, float(level[better].mean())


class _Problem:
    """The runs that did not diverge, and the priors, as a function to minimise."""

    def __init__(self, trials: Trials, prior: Surface, tuned: bool) -> None:
        kept = ~trials.diverged
        logs, loss = Point(*np.array(trials.logs)[:, kept]), np.log(trials.loss[kept])
        self.origin, self.origin_loss = _middle(logs, loss, prior)
        self.at = Point(*(np.array(logs).T - self.origin).T)
        per_parameter = self.origin.length - self.origin.size
        self.overtraining = per_parameter - np.log(20) if trials.unit == "tokens" else 0.0
        self.cell = trials.cell[kept]
        self.cells = cells = trials.cell.max() + 1

        best_of_cell = [
            np.where(self.cell == cell, loss, np.inf).argmin() for cell in set(self.cell)
        ]
        self.tuned = np.array(best_of_cell if tuned else [], dtype=np.intp)
        # What is observed: every run's loss, then the peak and the batch of those that are tuned.
        tuned_settings = self.at.peak[self.tuned], self.at.batch[self.tuned]
        self.observed = np.concatenate([loss - self.origin_loss, *tuned_settings])
        tuned_cell = self.cell[self.tuned]
        self.observed_cell = np.concatenate([self.cell, tuned_cell, tuned_cell])

        self.prior_mean = np.concatenate([prior, np.zeros(cells * OFFSETS)])
        self.prior_spread = np.concatenate([priors.SPREAD, np.tile(priors.CELL_SPREAD, cells)])
        self.prior_spread[FLOOR_POWER] = priors.OPEN_FLOOR_POWER
        self.one_batch = not varies(logs.batch)
        if self.one_batch:  # any sign of a better batch would be the floor's misfit in disguise
            self.prior_spread[OF_BATCH] = 1e-3
        if len(self.tuned) == len(loss) > 1:  # with no run on its walls, the bowl would seem flat
            self.prior_spread[OF_STEEPNESS] = 1e-3
        self.spread = self.prior_spread

    def predict(self, surface: Surface, unknowns: Array) -> tuple[Array, Array]:
        """The expected value and the log scatter of all that was observed, for each surface."""
        level, peak, batch = unknowns[PARAMETERS:].reshape(-1, OFFSETS)[self.cell].T
        surface = surface._replace(
            level=surface.level + level, peak=surface.peak + peak, batch=surface.batch + batch
        )
        size, length = self.at.size, self.at.length
        excess = surface.excess(self.at)
        expected = [surface.floor(size, length, self.overtraining) + excess]
        scatter = [surface.scatter(excess)]
        if len(self.tuned):
            best = surface.best_peak(size, length, self.at.batch), surface.best_batch(size, length)
            expected += [setting[:, self.tuned] for setting in best]
            scatter += [np.full_like(expected[-1], spread) for spread in priors.TUNED_SPREAD]
        return np.hstack(expected), np.log(np.hstack(scatter))

    def cost(self, unknowns: Array, blur: float) -> float:
        """The negative log posterior."""
        expected, log_scatter = self.predict(Surface.of(unknowns[None, :PARAMETERS]), unknowns)
        errors = (self.observed - expected) / (blur * np.exp(log_scatter))
        misfit = (ERROR_FREEDOM + 1) / 2 * np.log1p(errors**2 / ERROR_FREEDOM) + log_scatter
        return float(misfit.sum() + np.sum(((unknowns - self.prior_mean) / self.spread) ** 2) / 2)

    def newton_step(self, unknowns: Array, blur: float) -> tuple[Array, Array]:
        """The step toward the mode, and the information that the runs and priors hold."""
        expected, log_scatter = self.predict(nudged(unknowns), unknowns)
        scatter = blur * np.exp(log_scatter[0])
        errors = (self.observed - expected[0]) / scatter
        weights = (ERROR_FREEDOM + 1) / (ERROR_FREEDOM + errors**2)
        by_mean = with_offsets(slopes(expected) / scatter[:, None], self.observed_cell, self.cells)
        by_scatter = with_offsets(slopes(log_scatter), self.observed_cell, self.cells)
        if blur > 1:
            by_scatter[:] = 0  # or the fitted noise would shrink to undo the blur

        downhill = by_mean.T @ (weights * errors) + by_scatter.T @ (weights * errors**2 - 1)
        downhill -= (unknowns - self.prior_mean) / self.spread**2
        by_mean *= np.sqrt(weights * (ERROR_FREEDOM + 1) / (ERROR_FREEDOM + 3))[:, None]
        by_scatter *= np.sqrt(2 * ERROR_FREEDOM / (ERROR_FREEDOM + 3))
        information = by_mean.T @ by_mean + by_scatter.T @ by_scatter + np.diag(self.spread**-2)
        return np.linalg.solve(information, downhill), information

    def descend(self, unknowns: Array, blur: float, steps: int) -> tuple[Array, Array]:
        """Better unknowns, and their covariance."""
        cost = self.cost(unknowns, blur)
        for _ in range(steps):
            step, information = self.newton_step(unknowns, blur)
            step /= max(1, np.abs(step).max())  # no factor moves by more than e at once
            for share in 0.5 ** np.arange(8):
                gain = cost - self.cost(unknowns + share * step, blur)
                if gain > 0:
                    unknowns, cost = unknowns + share * step, cost - gain
                    break
            if gain < 0.01:
                break
        return unknowns, np.asarray(np.linalg.inv(information))

    def adapt_spreads(self, unknowns: Array, covariance: Array) -> float:
        """Refit the priors' widths, which gives them heavy tails. Returns the greatest change."""
        squares = (unknowns - self.prior_mean) ** 2
        measured = 1 - np.diag(covariance) / self.spread**2  # 1 where the runs decide it alone
        for shared in (squares, measured):  # the cells have one width for each kind of offset
            offsets = shared[PARAMETERS:].reshape(-1, OFFSETS)
            offsets[:] = offsets.sum(axis=0)
        freedom = np.where(np.arange(len(unknowns)) < PARAMETERS, PRIOR_FREEDOM, CELL_FREEDOM)
        spread = np.sqrt((freedom * self.prior_spread**2 + squares) / (freedom + measured))
        change = np.abs(np.log(spread / self.spread)).max()
        self.spread = spread
        return float(change)

    def lean_on_usual_laws(self, unknowns: Array) -> None:
        """Give the cells less say in the power laws, unless they show plainly unusual ones.

        The cells of one size stray together, so a slope measured over a few sizes holds less well
        beyond them than their scatter suggests.
        """
        gap = Surface(*(unknowns - self.prior_mean)[:PARAMETERS])
        of_peak = np.hypot(gap.peak_by_size, gap.peak_by_length)
        of_batch = np.hypot(gap.batch_by_size, gap.batch_by_length)
        surprise = np.array([gap.floor_power, of_peak, of_batch]) / priors.UNUSUAL
        usual = np.exp(-(surprise**4))  # near 1 within the limits, and near 0 beyond them
        shared = usual * priors.SHARED_SPREAD
        shared[0] *= Surface(*unknowns[:PARAMETERS]).roughness
        of_cells = self.spread[PARAMETERS:].reshape(-1, OFFSETS)
        of_cells[:] = np.maximum(of_cells, shared)
        narrowing = priors.SPREAD.floor_power / self.spread[FLOOR_POWER]
        self.spread[FLOOR_POWER] *= narrowing ** usual[0]
