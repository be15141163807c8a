"""When advice would only be a guess."""

from __future__ import annotations

import numpy as np

from lrplan.core.errors import ScheduleError
from lrplan.forecast.sweep import caveats
from lrplan.forecast.sweep.best_settings import BestSettings
from lrplan.forecast.sweep.surface import Array
from lrplan.forecast.sweep.target import BigRun
from lrplan.forecast.sweep.trials import SAME, Trials, varies
from lrplan.forecast.sweep.uncertainty import Estimate

# Standard deviations of the best log peak: in the middle of the sweep, and at the target.
MOST_DOUBT_WITHIN, MOST_DOUBT_BEYOND = 0.8, 1.6
FEWEST_SCATTERED = 10  # runs, for a fit that rests on no comparison within a cell
FEWEST_TO_JUDGE = 4  # runs, to tell a bowl from chance
MOST_UNEXPLAINED = 0.5
CLOSE_FIT = 0.003  # in the log loss
MOST_STRAYS = 0.1  # the share of runs that may end far too high where a higher peak did not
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
    if not tuned and not _has_bowl(trials, best.estimate):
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
    if _strays(trials) > max(MOST_STRAYS * len(trials.loss), 1):
        return False
    sound = ~trials.diverged
    if sound.sum() < FEWEST_TO_JUDGE:
        return True
    loss = np.log(trials.loss[sound])
    fitted = estimate.log_loss(estimate.surface, estimate.centred(trials.logs))[sound]
    # The worst tenth is left out of both, so that one odd run decides nothing.
    errors, spread = (_trimmed_size(loss - centre) for centre in (fitted, np.median(loss)))
    is_close = len(loss) < FEWEST_SCATTERED and errors < CLOSE_FIT
    return is_close or errors < MOST_UNEXPLAINED * spread


def _trimmed_size(errors: Array) -> float:
    kept = np.sort(errors**2)[: len(errors) - len(errors) // 10]
    return float(np.sqrt(kept.mean()))


def _strays(trials: Trials) -> int:
    """The runs that ended far too high, though a like run at a higher peak did not."""
    _, _, batch, peak = trials.logs
    count = 0
    for run in np.flatnonzero(trials.diverged & np.isfinite(trials.loss)):
        alike = (trials.cell == trials.cell[run]) & (np.abs(batch - batch[run]) < SAME)
        count += bool(np.any(~trials.diverged & alike & (peak > peak[run] + SAME)))
    return count
