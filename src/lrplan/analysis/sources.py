"""What `check` and `identify` take for a log: a path, a `Log`, or arrays."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lrplan import logs
from lrplan.core.errors import ScheduleError, quoted
from lrplan.logs import Log, Series

if TYPE_CHECKING:
    from lrplan.logs.reading import ReadOptions

LogSource = str | os.PathLike[str] | Log


def runs_of(
    log: Any,
    rates: ArrayLike | None,
    by_epoch: bool,
    steps_per_epoch: float | None,
    options: ReadOptions,
) -> list[Log]:
    if rates is None and isinstance(log, str | os.PathLike):
        if by_epoch:
            raise ScheduleError("`by_epoch=` is for arrays. For a file, give `epoch_column=`.")
        return logs.read_runs(log, steps_per_epoch=steps_per_epoch, **options)
    if given := [name for name, value in options.items() if value]:
        raise ScheduleError(f"`{given[0]}=` is for a log that is given by its path.")
    if rates is not None:
        log = Log((_series(log, rates),), unit="epoch" if by_epoch else "step")
    if not isinstance(log, Log):
        raise ScheduleError(f"expected a path, a Log, or steps and rates, not {quoted(log)}.")
    if not log.groups:
        raise ScheduleError("the log has no rates.")
    return [replace(log, steps_per_epoch=steps_per_epoch or log.steps_per_epoch)]


def _series(steps: ArrayLike, rates: ArrayLike) -> Series:
    try:
        at, values = np.asarray(steps, np.float64), np.asarray(rates, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ScheduleError("steps and rates must be sequences of numbers.") from None
    if at.ndim != 1 or at.shape != values.shape or not len(at):
        raise ScheduleError(
            f"give one rate for each step, not {values.size:,} rates for {at.size:,} steps."
        )
    is_step = (at == np.floor(at)) & (at >= 0) & (at <= 2**53)
    if not is_step.all() or (np.diff(at) <= 0).any():
        raise ScheduleError("steps must be whole numbers that rise, from 0 up to 2^53.")
    return Series("the rate", at.astype(np.int64), values)
