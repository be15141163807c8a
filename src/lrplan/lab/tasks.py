"""What a training task is, and how one is found by name."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError, quoted, unknown
from lrplan.core.schedule import Schedule

BUILT_IN = ("digits", "quadratic")


class Outcome(NamedTuple):
    """The result of one training run."""

    loss: float
    """The final loss on test data. Schedules are ranked by it."""
    losses: Sequence[float] = ()
    """The training loss of each step."""
    validation_loss: float | None = None
    """The final loss on other data than the test data. Peaks are tuned by it."""
    accuracy: float | None = None

    @classmethod
    def of(cls, result: Any) -> Outcome:
        """Read what a user's function returned: a loss, a list of losses, a dict or an Outcome."""
        fields = result._asdict() if isinstance(result, Outcome) else result
        try:
            if not isinstance(fields, Mapping):
                curve = [float(loss) for loss in result] if np.ndim(result) else None
                fields = {"loss": result if curve is None else curve[-1], "losses": curve or ()}
            loss, losses, *others = cls(**fields)
            extras = (None if value is None else float(value) for value in others)
            return cls(float(loss), [float(value) for value in losses], *extras)
        except (TypeError, ValueError, IndexError):
            raise ScheduleError(
                f"the task returned {quoted(result)}. It must return the final loss, a list of "
                f"losses, or a dict with the keys {', '.join(cls._fields)} (only loss is needed)."
            ) from None


class Task(NamedTuple):
    """A function that trains a model under a schedule and a seed, and what is known about it."""

    name: str
    train: Callable[[Schedule, int], Any]
    steps: int | None = None
    peak: float | None = None
    """A rate that works, for the standard schedules and as the start of a search."""
    steps_per_epoch: int | None = None
    samples_per_step: int | None = None

    @property
    def run(self) -> RunFacts:
        return RunFacts(self.steps, self.steps_per_epoch, None, self.samples_per_step)


TaskLike = Task | str | Callable[[Schedule, int], Any]


def resolve(task: TaskLike) -> Task:
    """A task from its name, from "module:function", or from the function itself."""
    if isinstance(task, str):
        if task in BUILT_IN:
            return resolve(import_module(f"lrplan.lab.{task}").TASK)
        if ":" not in task:
            raise unknown("task", task, [*BUILT_IN, "module:function"])
        return resolve(_imported(*task.rsplit(":", 1)))._replace(name=task)
    if isinstance(task, Task):
        return task
    if not callable(task):
        raise ScheduleError(f"a task is a function of a schedule and a seed, not {quoted(task)}.")
    return Task(getattr(task, "__name__", "task"), task)


def _imported(module: str, name: str) -> Any:
    module = module.removesuffix(".py").replace("/", ".")
    if not all(part.isidentifier() for part in module.split(".")):
        raise ScheduleError(f"{quoted(module)} is not a module's name. Run from the task's folder.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())  # as `python -m` does
    try:
        loaded = import_module(module)
    except ModuleNotFoundError as error:
        raise ScheduleError(f"cannot import the task's module {module!r}: {error}.") from None
    if not hasattr(loaded, name):
        raise unknown(f"function in {module}", name, filter(str.isidentifier, vars(loaded)))
    return getattr(loaded, name)
