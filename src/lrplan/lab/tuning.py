"""Finds each schedule's own best peak, with the same number of runs for each."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import pairwise

from lrplan.core import arguments
from lrplan.core.calls import SIGNATURES, rebuild
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.lab.runner import Runner

_SEEDS = 2
_STRIDE = 3.0


def runs_each(trials: int) -> int:
    if arguments.count("tune", trials) < 3:
        raise ScheduleError(f"tune is the number of peaks to try: 3 or more, not {trials}.")
    return trials * _SEEDS


def tuned(
    named: Mapping[str, Schedule], runner: Runner, trials: int, first_seed: int
) -> dict[str, Schedule]:
    """Judged on validation loss and on seeds of its own, so that no luck carries over."""
    tried: dict[str, dict[float, float]] = {name: {} for name in named}
    for _ in range(trials):
        peaks = {name: _next_peak(named[name].peak, tried[name]) for name in named}
        schedules = [with_peak(named[name], peak) for name, peak in peaks.items()]
        outcomes = runner.run(schedules, range(first_seed, first_seed + _SEEDS))
        for (name, peak), runs in zip(peaks.items(), outcomes, strict=True):
            losses = (
                run.loss if run.validation_loss is None else run.validation_loss for run in runs
            )
            loss = sum(losses)
            tried[name][peak] = math.inf if math.isnan(loss) else loss
    return {name: with_peak(named[name], _best(tried[name])) for name in named}


def _best(losses: Mapping[float, float]) -> float:
    return min(losses, key=lambda peak: (losses[peak], peak))


def _next_peak(start: float, losses: Mapping[float, float]) -> float:
    """Stride outward until the best peak has a worse one on each side, then halve the gaps."""
    if not losses:
        return start
    peaks, best = sorted(losses), _best(losses)
    if best == peaks[0]:
        peak = best / _STRIDE ** (1 if math.isfinite(losses[best]) else 2)
    elif best == peaks[-1]:
        peak = best * _STRIDE
    else:
        low, high = max((gap for gap in pairwise(peaks) if best in gap), key=lambda g: g[1] / g[0])
        peak = math.sqrt(low * high)
    return float(f"{peak:.3g}")


def with_peak(schedule: Schedule, peak: float) -> Schedule:
    """A bound schedule at another height, written as a plain family where that is the same."""
    if not schedule.peak:
        raise ScheduleError(f"{schedule} is 0 throughout, so it has no peak to tune.")
    family = next(schedule._call.operands(), schedule)  # what was bound
    name, named = family._call.name, dict(family._call.arguments)
    kinds = SIGNATURES[name].kinds
    absolute = any(kinds.get(k) == "Level" and v and isinstance(v, float) for k, v in named.items())
    if named.get("peak") == schedule.peak and not absolute:
        moved: Schedule = rebuild(name, {**named, "peak": peak})
    else:
        moved = peak / schedule.peak * family
    return moved.bind(**schedule.run.known())
