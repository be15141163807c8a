"""A schedule as the `learning_rate` of a Keras optimizer."""

from __future__ import annotations

import sys
from typing import Any

import keras

from lrplan.core import arguments
from lrplan.core import schedule as core
from lrplan.core.errors import MissingFact, ScheduleError
from lrplan.keras.progress import Progress
from lrplan.spec.data import from_dict


@keras.saving.register_keras_serializable(package="lrplan")
class Schedule(keras.optimizers.schedules.LearningRateSchedule):  # type: ignore[misc]
    """A schedule, or its text form, as an optimizer's `learning_rate`.

    Keras counts micro-batches, so `accumulation` must be the optimizer's
    `gradient_accumulation_steps`. The `FromFit` callback sets it, and the run's length.
    """

    __module__ = "lrplan.keras"  # saved files name it

    def __init__(self, schedule: core.Part, accumulation: int = 1) -> None:
        self.plan = self.schedule = core.as_schedule(schedule)  # as written, and as in use
        self.accumulation = arguments.count("accumulation", accumulation)
        self.progress = Progress()
        self.was_loaded = False

    def __call__(self, step: Any) -> Any:
        # Without FromFit, only the caller can tell of a mismatch: Keras passes just the step.
        caller = sys._getframe(1).f_locals.get("self")
        if isinstance(caller, keras.Optimizer) and accumulation_of(caller) != self.accumulation:
            raise ScheduleError(
                f"the optimizer makes an update every {accumulation_of(caller)} batches, but the "
                f"schedule has accumulation={self.accumulation}. Make them equal, or pass "
                "`callbacks=[lrplan.keras.FromFit()]` to fit."
            )
        return self.planned(step) * self.progress.scale

    def planned(self, count: Any) -> Any:
        """The plan's rate, as a tensor, when the optimizer has counted so many batches."""
        position = keras.ops.convert_to_tensor(count) + self.progress.offset
        try:
            rate = self.schedule(position // self.accumulation)
        except MissingFact as missing:
            raise ScheduleError(
                f"{missing} Or pass `callbacks=[lrplan.keras.FromFit()]` to fit, with sized data."
            ) from None
        return keras.ops.cast(rate, rate_dtype())

    def get_config(self) -> dict[str, Any]:
        config = {
            "plan": self.plan.to_dict(),
            "schedule": self.schedule.to_dict(),
            "accumulation": self.accumulation,
        }
        if self.progress.fit:
            config["progress"] = self.progress.to_json()
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Schedule:
        loaded = cls(from_dict(config["plan"]), config["accumulation"])
        loaded.schedule = from_dict(config["schedule"])
        loaded.was_loaded = True
        if "progress" in config:
            loaded.progress = Progress.from_json(config["progress"])
        return loaded


def accumulation_of(optimizer: Any) -> int:
    return optimizer.gradient_accumulation_steps or 1


def rate_dtype() -> str:
    """Never less than float32: a half-precision rate would move in coarse jumps."""
    return "float64" if keras.config.floatx() == "float64" else "float32"
