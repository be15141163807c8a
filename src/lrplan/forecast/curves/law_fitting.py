"""From runs to a law."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from lrplan.core.errors import ScheduleError
from lrplan.forecast.curves import turns
from lrplan.forecast.curves.calibration import calibration_for
from lrplan.forecast.curves.law import Law
from lrplan.forecast.curves.law_file import Remarks
from lrplan.forecast.curves.likelihood import MAX_POINTS, OWN_LEVELS, Evidence, Sizes, units_of
from lrplan.forecast.curves.logged_runs import LogOptions, Source, gather_runs
from lrplan.forecast.curves.posterior import Posterior
from lrplan.forecast.curves.runs import (
    MIN_POINTS,
    LossCurve,
    Run,
    Unusable,
    condensed,
    curve_of,
    without_repeats,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

POINTS_PER_RUN = 36
WORST_SIZES = Sizes(misfit=25, drift=25, offset=15)
"""Runs that stray this many times more than usual do not follow one law."""


class LeftOutWarning(UserWarning):
    """A run could not be used."""


def fit(runs: Iterable[Source], **options: Unpack[LogOptions]) -> Law:
    """Fit a law to finished runs of one model, with the same data, batch size and optimizer.

    Each run is a log's path, a `Log`, or a `Run(schedule, steps, losses)`. Give the losses as
    logged: the first steps are dropped and noise is averaged out. A run that diverged is left
    out, with a warning that `Law.left_out` repeats. One that overfits limits the law's reach.
    """
    given = gather_runs(runs, options)
    curves, left_out = _usable(given.runs)
    curves, too_short, turn = _while_falling(curves)
    left_out += too_short
    if not curves:
        raise ScheduleError(f"{' '.join(left_out)} Add a finished run whose loss falls.")
    for reason in left_out:
        warnings.warn(reason, LeftOutWarning, stacklevel=2)
    remarks = Remarks(tuple(left_out), turn, given.loss_columns, given.notes)
    posterior = _posterior(curves)
    law = Law(posterior, remarks)
    if np.greater(posterior.sizes, WORST_SIZES).any():
        raise ScheduleError(_no_one_law(law, posterior.sizes))
    return law


def _no_one_law(law: Law, sizes: Sizes) -> str:
    worst = max(law.runs, key=lambda run: run.error)
    if sizes.offset > WORST_SIZES.offset:
        return (
            f"the runs do not follow one law: {worst.name} lies further from the rest than its "
            "schedule explains. Give runs of one model, with the same data, batch size and kind "
            "of loss, each with its own schedule."
        )
    return (
        f"the runs do not follow one law: {worst.name} is furthest from it. Check that each run "
        "has its own schedule. A training loss that drops at each epoch follows no law: give the "
        "validation loss."
    )


def _posterior(curves: list[LossCurve]) -> Posterior:
    points = min(POINTS_PER_RUN, MAX_POINTS // len(curves))
    distinct = without_repeats([condensed(curve, points) for curve in curves])
    units = units_of(distinct)
    roughness = float(np.mean([curve.roughness() for curve in distinct])) / units.loss
    evidence = Evidence(distinct, units, calibration_for(roughness))
    # Made to share a level from the start, runs of two models would bend the law to fit them.
    parameters = evidence.best_parameters(OWN_LEVELS)
    sizes = evidence.best_sizes(parameters)
    return Posterior(evidence, evidence.best_parameters(sizes, parameters), sizes)


def _usable(runs: list[Run]) -> tuple[list[LossCurve], list[str]]:
    """The runs that a law can learn from, and a sentence on each of the others."""
    curves, left_out = [], []
    for run in runs:
        try:
            curve = curve_of(run)
            turns.check_falls(curve)
            curves.append(curve)
        except Unusable as reason:
            left_out.append(f"{run.name} is left out: {reason}.")
        except ScheduleError as error:
            raise ScheduleError(f"{run.name}: {error}") from None
    kept = []
    for curve in curves:
        if any(_stranded(curve, other) for other in curves) and not turns.upturn(curve):
            left_out.append(
                f"{curve.name} is left out: it diverged, and stays far above the other runs."
            )
        else:
            kept.append(curve)
    return kept, left_out


def _stranded(curve: LossCurve, other: LossCurve) -> bool:
    """Whether, by the last step they share, `curve` has not reached where `other` began."""
    end = min(curve.steps[-1], other.steps[-1])
    if end < 3 * max(curve.steps[0], other.steps[0]):
        return False
    late = np.interp(np.linspace(0.8 * end, end), curve.steps, curve.losses).mean()
    return bool(late > other.losses[: max(1, len(other.losses) // 20)].mean())


def _while_falling(curves: list[LossCurve]) -> tuple[list[LossCurve], list[str], str | None]:
    """Each run up to where it overfits; the runs too short for that; and what stopped the fall."""
    kept, left_out, signs = [], [], []
    for curve in curves:
        upturn = turns.upturn(curve)
        if upturn is None:
            kept.append(curve)
            continue
        signs.append(f"{curve.name} overfits: its loss {upturn}")
        before = curve.only(curve.steps <= upturn.step)
        if len(before.steps) >= MIN_POINTS and before.losses[0] > upturn.lowest:
            kept.append(before._replace(profile=curve.profile.until(int(before.steps[-1]))))
        else:
            left_out.append(f"{curve.name} is left out: it overfits early, and its loss {upturn}.")
    if kept and (stalled := turns.stalled(kept)):
        signs.append(f"the loss of {stalled.name} has stopped falling, and may turn upward")
    return kept, left_out, signs[0] if signs else None
