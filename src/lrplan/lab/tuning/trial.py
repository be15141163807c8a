"""One run of a search: how it is shortened, and what is kept of it."""

from __future__ import annotations

import math
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lrplan.core.errors import ScheduleError, shorten
from lrplan.core.schedule import Schedule
from lrplan.families.phases import interpolate
from lrplan.lab.tasks import Task, end_of, read_outcome

_MOST_POINTS = 1000


class Trial(NamedTuple):
    """A run of `schedule`, squeezed into `steps`."""

    schedule: str
    peak: float
    steps: int
    loss: float
    """The validation loss if the task gives one. Infinite if the run diverged or raised."""
    training_loss: float | None = None
    """The level at the end of the task's `losses`."""
    error: str | None = None

    def outcome(self) -> str:
        if self.error:
            return f"raised {self.error}"
        return f"{self.loss:.4g}" if math.isfinite(self.loss) else "diverged"


def run_trial(task: Task, schedule: Schedule, steps: int, seed: int) -> Trial:
    failed = Trial(str(schedule), schedule.peak, steps, math.inf)
    short = squeezed(schedule, steps)
    try:
        with np.errstate(all="ignore"):
            outcome = read_outcome(task.train(short, seed))
    except ScheduleError:  # a mistake in the set-up, which no other peak would cure
        raise
    except (FloatingPointError, OverflowError):
        return failed
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = shorten(f"{type(error).__name__}: {error}")
        return failed._replace(error=f"{cause} ({Path(frame.filename).name}, line {frame.lineno})")
    if len(outcome.losses) > 2 * steps + 1:
        raise ScheduleError(
            f"the task gave {len(outcome.losses):,} losses for a run of {steps:,} steps. "
            "It must train for schedule.total updates, and give at most one loss for each."
        )
    if not math.isfinite(outcome.loss + outcome.tuning_loss):
        return failed
    training_loss = end_of(outcome.losses, share=0.1) if len(outcome.losses) else math.nan
    return failed._replace(
        loss=outcome.tuning_loss,
        training_loss=training_loss if math.isfinite(training_loss) else None,
    )


def squeezed(schedule: Schedule, steps: int) -> Schedule:
    """A bound schedule's whole shape, in fewer steps.

    >>> print(squeezed(lp.linear(1, warmup="10%").bind(steps=1000), 50))
    linear(1, warmup=10%).bind(steps=50)
    >>> squeezed(lp.multistep(1, milestones=[500]).bind(steps=1000), 4).values().tolist()
    [1.0, 1.0, 0.1, 0.1]
    """
    length = schedule.run.steps or steps
    if steps == length:
        return schedule
    points = np.linspace(0, steps - 1, min(steps, _MOST_POINTS)).round().astype(np.int64)
    rates = schedule(((points + 0.5) * (length / steps)).astype(np.int64))
    with suppress(ScheduleError):
        rebound = schedule.bind(steps=steps)  # right if every length is a share of the run
        gap = np.abs(rebound(points) - rates).mean() / schedule.peak
        if rebound.total == steps and gap <= min(1 / steps, 0.1):
            return rebound
    rates[rates.argmax()] = schedule.peak
    sampled = interpolate([*points.tolist(), steps], [*rates.tolist(), float(schedule(length))])
    return sampled.bind(**schedule.run._replace(steps=steps).known())
