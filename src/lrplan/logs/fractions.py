"""Exact steps for a log that counts only rounded fractions of an epoch, as Trainer prints them."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from lrplan.logs.columns import Columns, Floats, Ints
from lrplan.logs.names import OUT_OF, PROGRESS


def from_fractions(epochs: Floats, rows: Ints, per_epoch: float) -> tuple[Floats, float]:
    """The step of every row, and how far those of `rows` may be off: 0 if evenly spaced."""
    rows = rows[np.isfinite(epochs[rows])]
    error = per_epoch * _rounding(epochs[rows])
    steps = np.minimum(epochs * per_epoch, 2**53)
    if error < 0.5:
        return np.rint(steps), 0.0
    is_exact = True
    attempts = [0, *(np.flatnonzero(np.diff(steps[rows]) < 0) + 1), len(rows)]
    for start, stop in pairwise(attempts):
        rough = steps[rows[start:stop]]
        even = _evenly_spaced(rough, error)
        is_exact &= even is not None
        steps[rows[start:stop]] = _spread(rough, error) if even is None else even
    return np.rint(steps), 0.0 if is_exact else 2 * error


def from_progress_bar(columns: Columns, epochs: Floats, rows: Ints) -> tuple[Floats, int] | None:
    """The step of every row and the run's total, if the progress bar of training gives them."""
    rows = rows[np.isfinite(epochs[rows])]
    if PROGRESS + OUT_OF not in columns.filled or len(rows) < 3:
        return None
    counts, totals = columns.dense(PROGRESS), columns.dense(PROGRESS + OUT_OF)
    # The bar of an evaluation comes and goes. That of training is drawn again below every entry.
    below = np.flatnonzero(np.isfinite(totals) & np.isfinite(counts))
    if not len(below) or below[-1] < rows[-1]:
        return None
    drawn = below[np.searchsorted(below, rows)]
    total, last_epoch = totals[drawn[-1]], epochs[rows[-1]]
    spacing = np.diff(counts[drawn])
    if last_epoch > 0 and (totals[drawn] == total).all() and spacing.min() > 0:
        per_epoch = counts[drawn[-1]] / last_epoch
        slack = 2 * per_epoch * _rounding(epochs[rows]) + 1
        if (np.abs(epochs[rows] * per_epoch - counts[drawn]) <= slack).all():
            steps = np.rint(epochs * per_epoch)
            steps[rows] = counts[drawn]
            return steps, int(total)
    # Where the entries were buffered apart from the bar, its end still gives an epoch's length.
    whole_epochs = np.nanmax(epochs)
    if whole_epochs >= 1 and whole_epochs % 1 == 0 and counts[drawn[-1]] == total:
        steps, error = from_fractions(epochs, rows, total / whole_epochs)
        is_even = len(np.unique(np.diff(steps[rows])[1:])) == 1
        return (steps, int(total)) if is_even and not error else None
    return None


def _rounding(epochs: Floats) -> float:
    kept = (n for n in range(1, 9) if np.allclose(epochs.round(n), epochs, 1e-12, 0))
    return 10.0 ** -next(kept, 9) / 2


def _evenly_spaced(rough: Floats, error: float) -> Floats | None:
    """The one run of multiples of some interval that rounds to `rough`, if there is just one."""
    if len(rough) < 3:
        return None
    index = np.arange(len(rough))
    interval = round(np.polyfit(index[1:], rough[1:], 1)[0])
    fits = []
    for every in range(max(interval - 3, 1), interval + 4):
        middle = round(np.median(rough / every - index))
        for first in range(max(middle - 2, 0), middle + 3):
            # Trainer's `logging_first_step` logs step 1.
            steps = np.maximum((first + index) * float(every), 1)
            if (np.abs(steps - rough) <= error * (1 + 1e-6)).all():
                fits.append(steps)
    return fits[0] if len(fits) == 1 else None


def _spread(rough: Floats, error: float) -> Floats:
    """Rows with one rounded epoch, spaced out over the steps that round to it."""
    _, first, which, counts = np.unique(
        rough, return_index=True, return_inverse=True, return_counts=True
    )
    share = (np.arange(len(rough)) - first[which] + 0.5) / counts[which]
    low = np.maximum(rough - error, 0)
    spread: Floats = low + share * (rough + error - low)
    return spread
