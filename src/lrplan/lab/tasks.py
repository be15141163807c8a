"""What a training task is, and how one is found by name."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError, quoted, unknown
from lrplan.core.schedule import Schedule

BUILT_IN = ("digits", "quadratic", "prose")


class Outcome(NamedTuple):
    """The result of one training run."""

    loss: float
    """The final loss, best measured on test data. Schedules are ranked by it."""
    losses: Sequence[float] = ()
    """The training loss of each step."""
    validation_loss: float | None = None
    """The final loss on other data than the test data. Peaks are tuned by it."""
    accuracy: float | None = None

    @property
    def tuning_loss(self) -> float:
        return self.loss if self.validation_loss is None else self.validation_loss

    def __repr__(self) -> str:
        fields = {**self._asdict(), "losses": f"<{len(self.losses):,} values>"}
        return f"Outcome({', '.join(f'{name}={value}' for name, value in fields.items())})"


class CurveOutcome(Outcome):
    """From a task that returned only a list of losses. Its `loss` is the level at their end."""


def end_of(losses: Sequence[float], share: float = 0.05) -> float:
    """The mean of a curve's last `share`: one batch's loss alone is mostly luck."""
    return float(np.mean(losses[-math.ceil(share * len(losses)) :]))


def read_outcome(returned: Any) -> Outcome:
    """Read what a task returned: a loss, a list of losses, a dict or an Outcome."""
    fields = returned._asdict() if isinstance(returned, Outcome) else returned
    try:
        if isinstance(fields, Mapping):
            loss, losses, *others = Outcome(**fields)
            extras = (None if value is None else float(value) for value in others)
            return Outcome(float(loss), [float(value) for value in losses], *extras)
        if not isinstance(returned, list | tuple) and not np.ndim(returned):
            return Outcome(float(returned))
        if curve := [float(loss) for loss in returned]:
            return CurveOutcome(end_of(curve), curve)
    except (TypeError, ValueError):
        pass
    raise ScheduleError(
        f"the task returned {quoted(returned)}. It must return the final loss, a list of losses, "
        f"or a dict with the keys {', '.join(Outcome._fields)} (only loss is needed)."
    )


def loss_name(outcome: Outcome) -> str:
    """What `outcome.loss` is known to be. Only beside a validation loss is it a test loss."""
    if isinstance(outcome, CurveOutcome):
        return "training loss"
    return "loss" if outcome.validation_loss is None else "test loss"


class Task(NamedTuple):
    """A function that trains a model under a schedule and a seed, and what is known about it."""

    name: str
    train: Callable[[Schedule, int], Any]
    steps: int | None = None
    peak: float | None = None
    """A rate that works, for the standard schedules."""
    steps_per_epoch: int | None = None
    samples_per_step: int | None = None

    @property
    def run(self) -> RunFacts:
        return RunFacts(self.steps, self.steps_per_epoch, None, self.samples_per_step)

    def bind(self, schedules: Sequence[Schedule], steps: int | None) -> list[Schedule]:
        """Bind to this task's facts and to one length: `steps`, the schedules' or the task's."""
        facts = self.run._replace(steps=None).known()
        own = [schedule.bind(**{**facts, **schedule.run.known()}) for schedule in schedules]
        totals = {schedule.run.steps or schedule.total for schedule in own} - {None}
        if steps is None and len(totals) > 1:
            raise ScheduleError(
                "the schedules have different totals, and the runs need one length. Give `steps=`."
            )
        if steps is None:
            steps = next(iter(totals), self.steps)
        if steps is None:
            raise ScheduleError("the runs need a length. Give `steps=`.")
        bound = [schedule.bind(steps=steps) for schedule in own]
        for schedule in bound:
            _ = schedule.curve  # names a missing fact before any training
        return bound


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
