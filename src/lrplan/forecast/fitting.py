"""From runs to a law."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

import numpy as np

from lrplan.core.errors import ScheduleError, quoted
from lrplan.forecast import support
from lrplan.forecast.law import Law
from lrplan.forecast.posterior import MAX_POINTS, MAX_RUNS, Evidence, Posterior, Sizes
from lrplan.forecast.runs import Curve, Run, Unusable, condensed, curve_of, without_repeats

POINTS_PER_RUN = 36
WORST_SIZE = 20
"""Runs that stray this many times more than usual do not follow one law."""


def fit(runs: Iterable[Run]) -> Law:
    """Fit a law to finished runs of one model, with the same data, batch size and optimizer.

    Give the losses as logged. The early transient is dropped and noise is averaged out. A run
    that diverged is left out, with a warning that `Law.left_out` repeats.
    """
    curves, left_out = _usable(_named(runs))
    if not curves:
        raise ScheduleError(f"{' '.join(left_out)} Add a finished run whose loss falls.")
    for reason in left_out:
        warnings.warn(reason, stacklevel=2)
    support.check_runs(curves)
    points = min(POINTS_PER_RUN, MAX_POINTS // len(curves))
    evidence = Evidence(without_repeats([condensed(curve, points) for curve in curves]))
    parameters = evidence.best_parameters(Sizes())
    sizes = evidence.best_sizes(parameters)
    law = Law(Posterior(evidence, evidence.best_parameters(sizes, parameters), sizes), left_out)
    if max(sizes) > WORST_SIZE:
        worst = max(law.runs, key=lambda run: run.error)
        raise ScheduleError(
            f"the runs do not follow one law: {worst.name} is furthest from it. Give runs of one "
            "model, with the same data, batch size and kind of loss, each with its own schedule. "
            "A training loss that drops at each epoch follows none: give the validation loss."
        )
    return law


def _named(runs: Iterable[Run]) -> list[Run]:
    given = list(runs) if isinstance(runs, Iterable) else []
    if not given or not all(isinstance(run, Run) for run in given):
        raise ScheduleError(
            f"fit needs a list of Run(schedule, steps, losses), not {quoted(runs)}."
        )
    if len(given) > MAX_RUNS:
        raise ScheduleError(f"{len(given):,} runs are more than the limit of {MAX_RUNS}.")
    return [run._replace(name=str(run.name or f"run {i}")) for i, run in enumerate(given, 1)]


def _usable(runs: list[Run]) -> tuple[tuple[Curve, ...], tuple[str, ...]]:
    curves, left_out = [], []
    for run in runs:
        try:
            curves.append(curve_of(run))
        except Unusable as reason:
            left_out.append(f"{run.name} is left out: {reason}.")
        except ScheduleError as error:
            raise ScheduleError(f"{run.name}: {error}") from None
    kept = []
    for curve in curves:
        if any(_stranded(curve, other) for other in curves):
            left_out.append(
                f"{curve.name} is left out: it diverged, and stays far above the other runs."
            )
        else:
            kept.append(curve)
    return tuple(kept), tuple(left_out)


def _stranded(curve: Curve, other: Curve) -> bool:
    """Whether, by the last step they share, `curve` has not reached where `other` began."""
    end = min(curve.steps[-1], other.steps[-1])
    if end < 3 * max(curve.steps[0], other.steps[0]):
        return False
    late = np.interp(np.linspace(0.8 * end, end), curve.steps, curve.losses).mean()
    return bool(late > other.losses[: max(1, len(other.losses) // 20)].mean())
