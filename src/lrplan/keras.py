"""lrplan for Keras 3, on the JAX and torch backends."""

from __future__ import annotations

import sys
from typing import Any

from lrplan.control.resume import check_on_change, completed, reconcile
from lrplan.core import arguments
from lrplan.core import schedule as core
from lrplan.core.durations import RunFacts
from lrplan.core.errors import MissingFact, ScheduleError
from lrplan.core.extras import require
from lrplan.spec.data import from_dict

require("keras", extra="keras")

import keras  # noqa: E402


@keras.saving.register_keras_serializable(package="lrplan")
class Schedule(keras.optimizers.schedules.LearningRateSchedule):  # type: ignore[misc]
    """A schedule as an optimizer's `learning_rate`.

    Keras counts micro-batches, so `accumulation` must be the optimizer's
    `gradient_accumulation_steps`. The `FromFit` callback sets it, and the run's length.
    """

    def __init__(self, schedule: core.Part, accumulation: int = 1) -> None:
        if keras.backend.backend() == "tensorflow":
            raise ScheduleError("lrplan runs on Keras's jax and torch backends. Set KERAS_BACKEND.")
        self.plan = self.schedule = core.as_schedule(schedule)  # as written, and as in use
        self.accumulation = arguments.count("accumulation", accumulation)

    def __call__(self, step: Any) -> Any:
        # Keras tells a schedule nothing of its optimizer, and a mismatch would go unnoticed.
        caller = sys._getframe(1).f_locals.get("self")
        if isinstance(caller, keras.Optimizer) and _accumulation(caller) != self.accumulation:
            raise ScheduleError(
                f"the optimizer makes an update every {_accumulation(caller)} batches, but the "
                f"schedule has accumulation={self.accumulation}. Make them equal, or pass "
                "callbacks=[lrplan.keras.FromFit()] to fit."
            )
        update = keras.ops.convert_to_tensor(step) // self.accumulation
        try:
            rate = self.schedule(update)
        except MissingFact as missing:
            raise ScheduleError(
                f"{missing} Or pass callbacks=[lrplan.keras.FromFit()] to fit, with sized data."
            ) from None
        return keras.ops.cast(rate, "float64" if keras.config.floatx() == "float64" else "float32")

    def get_config(self) -> dict[str, Any]:
        forms = {"plan": self.plan.to_dict(), "schedule": self.schedule.to_dict()}
        return {**forms, "accumulation": self.accumulation}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Schedule:
        loaded = cls(from_dict(config["plan"]), config["accumulation"])
        loaded.schedule = from_dict(config["schedule"])
        return loaded


def _accumulation(optimizer: Any) -> int:
    return optimizer.gradient_accumulation_steps or 1


class FromFit(keras.callbacks.Callback):  # type: ignore[misc]
    """Gives the optimizer's `Schedule` the length and accumulation of the run, and logs its rate.

    Args:
        schedule: A new plan, for a model that was loaded with an old one.
        on_change: What to do if the plan now differs on updates already made:
            "error", "extend", "new" or "saved".
    """

    def __init__(self, schedule: core.Part | None = None, *, on_change: str = "error") -> None:
        super().__init__()
        self.new_plan = None if schedule is None else core.as_schedule(schedule)
        self.on_change = check_on_change(on_change)

    def on_train_begin(self, logs: Any = None) -> None:
        self.optimizer = getattr(self.model.optimizer, "inner_optimizer", self.model.optimizer)
        self.rate, self.is_bound = self.optimizer._learning_rate, False
        if not isinstance(self.rate, Schedule):
            raise ScheduleError("FromFit needs learning_rate=lrplan.keras.Schedule(...).")

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # Only now is the first epoch's number known, and any backup restored.
        if self.is_bound:
            return
        rate, accumulation = self.rate, _accumulation(self.optimizer)
        made, batches, run = int(self.optimizer.iterations), self.params["steps"], RunFacts()
        if batches:
            # Counting epochs from 0 again on a trained model asks for that many more.
            earlier = 0 if epoch else int(self.optimizer._iterations.numpy())
            steps = (earlier + batches * self.params["epochs"]) // accumulation
            run = RunFacts(steps or None, batches / accumulation)
        plan = self.new_plan or rate.plan
        schedule = completed(plan, run)
        if made and rate.schedule.is_complete:
            schedule = reconcile(rate.schedule, schedule, made, self.on_change, "lr")
        if (schedule, accumulation) != (rate.schedule, rate.accumulation):
            rate.schedule, rate.accumulation = schedule, accumulation
            self.model.make_train_function(force=True)  # a compiled one holds the old rates
        rate.plan, self.is_bound = plan, True

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        optimizer = self.model.optimizer  # on JAX, reading `model` brings its variables up to date
        if logs is not None:
            logs["learning_rate"] = self.rate.schedule(max(int(optimizer.iterations) - 1, 0))
