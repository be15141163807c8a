"""The callback that ties a plan to `fit`."""

from __future__ import annotations

import warnings
from typing import Any

import keras

from lrplan.control.plateau import Plateau
from lrplan.control.resume import check_on_change
from lrplan.core import arguments
from lrplan.core import schedule as core
from lrplan.core.errors import ScheduleError
from lrplan.keras import binding
from lrplan.keras.live_rate import LiveRate, attach
from lrplan.keras.monitoring import PlateauFeed
from lrplan.keras.progress import FitCall, Progress


class FromFit(keras.callbacks.Callback):  # type: ignore[misc]
    """Gives each optimizer's `Schedule` the length and accumulation of the run, and logs its rate.

    Args:
        schedule: A new plan, for a model that was loaded with an old one.
        on_change: What to do if the plan now differs on updates already made:
            "error", "extend", "new" or "saved".
        start: The step of the plan at which this fit begins. A backup restored in fit wins.
        plateau: Scales the rate down when `monitor` stops improving.
        monitor: The name of a metric in the logs, such as "val_loss".
    """

    async_safe = True  # or else Keras would wait for the device after every batch

    def __init__(
        self,
        schedule: core.Part | None = None,
        *,
        on_change: str = "error",
        start: int | None = None,
        plateau: Plateau | None = None,
        monitor: str | None = None,
    ) -> None:
        super().__init__()
        self.new_plan = None if schedule is None else core.as_schedule(schedule)
        self.on_change = check_on_change(on_change)
        self.start = None if start is None else arguments.whole("start", start)
        self.feed = None if plateau is monitor is None else PlateauFeed(plateau, monitor)
        self.rates: list[LiveRate] = []

    def set_model(self, model: Any) -> None:
        super().set_model(model)
        self.rates = attach(self.model)  # now, because a backup is restored in `on_train_begin`

    def on_train_begin(self, logs: Any = None) -> None:
        if not self.rates:
            raise ScheduleError("FromFit needs `learning_rate=lrplan.keras.Schedule(...)`.")
        if self.new_plan and len(self.rates) > 1:
            raise ScheduleError(
                "the model has several schedules, so FromFit cannot tell which to replace. "
                "Set `optimizer.learning_rate = lrplan.keras.Schedule(...)` on the one you mean."
            )
        self._fit: FitCall | None = None
        for live in self.rates:
            self._prepare(live)

    def _prepare(self, live: LiveRate) -> None:
        """Make the rate readable, for callbacks that come before this one in the first epoch."""
        accumulation = live.rate.accumulation
        if not live.was_restored:
            if self.start == 0 or not live.count:
                live.rate.progress = Progress()
                live.rescale()
            if self.start is not None:
                live.move_to(self.start * accumulation + live.count % accumulation)
        if not live.schedule.is_complete:
            plan, batches = self.new_plan or live.rate.plan, self.params["steps"]
            length = live.position + self.params["epochs"] * (batches or 0)
            live.rate.schedule = binding.fitted(plan, length, batches, accumulation)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # Only now is the first epoch's number known, and any backup restored.
        if self._fit is None:
            self._begin(epoch)
        for live in self.rates:
            live.progress.epoch, live.progress.epoch_start = epoch, live.position
            live.progress.batches_left, live.progress.metric = self.params["steps"] or 0, None

    def _begin(self, epoch: int) -> None:
        resumes = epoch > 0 or any(live.was_restored for live in self.rates)
        fit = FitCall(epoch, self.params["epochs"], self.params["steps"], resumes)
        is_placed = self.start is not None and not self.rates[0].was_restored
        if self.feed:
            self.feed.begin(self.rates, fit, is_placed=is_placed)
        for live in self.rates:
            plan = self.new_plan or live.rate.plan
            binding.bind(live, plan, fit, self.on_change, is_placed=is_placed)
        self._fit, self._executions = fit, 0

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self._executions == 1 and batch:
            self._check_first_batches(batch)
        self._executions += 1
        begun = batch + self._model.steps_per_execution
        self._scales = [live.progress.scale for live in self.rates]
        for live in self.rates:
            live.was_read = live.was_read and self._executions > 1
            live.progress.batches_left = max((self.params["steps"] or 0) - begun, 0)

    def _check_first_batches(self, batches: int) -> None:
        _ = self.model  # on JAX, reading this brings the optimizer's variables up to date
        assert self._fit
        for live in self.rates:
            applied = _applied(live)
            if applied > batches and not live.rate.plan.is_complete:
                raise binding.wrong_pace(live, self._fit, applied, batches)
            if applied >= live.rate.accumulation and not live.was_read:
                raise ScheduleError(
                    "the train step was compiled on its own, and still holds the last fit's rates. "
                    "Take the `tf.function` off it: `fit` compiles it anyway."
                )

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.feed:
            self.feed.note(logs, batch)

    def on_test_end(self, logs: Any = None) -> None:
        if self.feed:
            self.feed.note_validation(logs)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        model = self.model  # on JAX, reading this brings the optimizer's variables up to date
        logs = {} if logs is None else logs
        for live, scale in zip(self.rates, self._scales, strict=True):
            key = "learning_rate" if len(self.rates) == 1 else f"learning_rate_{live.name}"
            logs[key] = live.schedule(max(live.updates - 1, 0)) * scale
            if not (live.rate.plan.is_complete or model.stop_training):
                self._keep_pace(live, epoch)
            live.progress.epoch_start, live.progress.batches_left = None, 0
        if self.feed:
            self.feed.report(logs, is_last=epoch + 1 == self.params["epochs"])

    def _keep_pace(self, live: LiveRate, epoch: int) -> None:
        """A plan that took its length from `fit` must end when the run does."""
        assert self._fit and self._fit.batches
        applied, planned = _applied(live), self._fit.batches
        epochs_left = self._fit.epochs - epoch - 1
        if applied == planned or (live.skips and applied < planned):
            return
        rounded_up = planned + -planned % self.model.steps_per_execution
        if planned < applied <= rounded_up:  # Keras finishes an execution if the data allows
            total = (live.position + epochs_left * applied) // live.rate.accumulation
            if epochs_left and total > (live.schedule.total or total):
                live.follow(live.rate.plan, live.schedule.extend(at=live.updates, total=total))
        elif epochs_left:
            raise binding.wrong_pace(live, self._fit, applied, planned)
        else:  # an error now would only lose the trained model
            warnings.warn(str(binding.wrong_pace(live, self._fit, applied, planned)), stacklevel=2)


def _applied(live: LiveRate) -> int:
    """The batches that the optimizer has applied in this epoch."""
    return live.position - (live.progress.epoch_start or 0)
