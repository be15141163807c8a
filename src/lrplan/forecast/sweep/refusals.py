"""When advice would only be a guess."""

from __future__ import annotations

import numpy as np

from lrplan.core.errors import ScheduleError
from lrplan.forecast.sweep import caveats
from lrplan.forecast.sweep.best_settings import BestSettings
from lrplan.forecast.sweep.target import BigRun
from lrplan.forecast.sweep.trials import Trials, varies
from lrplan.forecast.sweep.uncertainty import Estimate

# Standard deviations of the best log peak: in the middle of the sweep, and at the target.
MOST_DOUBT_WITHIN, MOST_DOUBT_BEYOND = 0.8, 1.6
FEWEST_SCATTERED = 10  # runs, for a fit that rests on no comparison within a cell
MOST_UNEXPLAINED = 0.5
LEAST_STEEPNESS = 1e-4
_MORE = "The command's --next, or `Sweep.suggest`, names the runs to add."


class TooLittleEvidence(ScheduleError):
    """Advice from these runs would be a guess."""


def refuse_to_guess(
    trials: Trials, tuned: bool, best: BestSettings, target: BigRun, log_batch: float | None
) -> None:
    if not tuned and not _compares_peaks(trials):
        raise TooLittleEvidence(
            "no two runs of one size and length differ in their peak, so they do not show which "
            f"is best. If each was already tuned, give `tuned=True`. {_MORE}"
        )
    if not _has_bowl(trials, best.estimate):
        raise TooLittleEvidence(
            "the losses form no bowl in the peak. Check the columns, and that the runs differ "
            "only in size, length, batch and peak: `where=` keeps some of them."
        )
    within = BestSettings(best.estimate, best.cliff, size=0.0, length=0.0)
    if within.peak_doubt(0.0) > MOST_DOUBT_WITHIN and not within.held_by_cliff(0.0):
        problem = "these runs do not show where the best peak lies, even at their own size."
        raise TooLittleEvidence(" ".join([problem, *caveats.edges(trials), _MORE]))
    if best.peak_doubt(log_batch) > MOST_DOUBT_BEYOND:
        raise TooLittleEvidence(
            f"a run of {target.describe(trials.unit)} is too far from these to advise. Check "
            f"that it is counted as the table is, or add runs nearer to it. {_MORE}"
        )


def _compares_peaks(trials: Trials) -> bool:
    peaks = trials.logs.peak
    scattered = varies(peaks) and len(peaks) >= FEWEST_SCATTERED
    return scattered or any(varies(peaks[rows]) for rows in trials.cells())


def _has_bowl(trials: Trials, estimate: Estimate) -> bool:
    """Whether the fit is not flat, and explains most of how the losses differ."""
    if np.exp(estimate.surface.steepness) < LEAST_STEEPNESS:
        return False
    if len(trials.loss) < FEWEST_SCATTERED:
        return True
    sound = ~trials.diverged
    loss = np.log(trials.loss[sound])
    fitted = estimate.log_loss(estimate.surface, estimate.centred(trials.logs))[sound]
    spread = np.quantile(np.abs(loss - np.median(loss)), 0.7)
    return bool(np.median(np.abs(loss - fitted)) < MOST_UNEXPLAINED * spread)
