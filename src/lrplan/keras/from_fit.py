"""The callback that ties a plan to `fit`."""

from __future__ import annotations

from typing import Any

import keras

from lrplan.control.plateau import Plateau
from lrplan.control.resume import check_on_change
from lrplan.core import arguments
from lrplan.core import schedule as core
from lrplan.core.errors import ScheduleError
from lrplan.keras import binding
from lrplan.keras.epochs import EpochTracker
from lrplan.keras.live_rate import LiveRate, attach
from lrplan.keras.monitoring import MetricMonitor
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
        has_plateau = plateau is not None or monitor is not None
        self.metric = MetricMonitor(plateau, monitor) if has_plateau else None
        self.rates: list[LiveRate] = []
        self._trackers: list[EpochTracker] = []
        self._executions = 0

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
        self._trackers, self._executions = [], 0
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
        if not self._trackers:
            self._begin(epoch)
        for tracker in self._trackers:
            tracker.begin_epoch(epoch)

    def _begin(self, epoch: int) -> None:
        was_restored = any(live.was_restored for live in self.rates)
        fit = FitCall(epoch, self.params["epochs"], self.params["steps"], epoch > 0 or was_restored)
        is_placed = self.start is not None and not was_restored
        if self.metric:
            self.metric.begin(self.rates, fit, is_placed=is_placed)
        for live in self.rates:
            plan = self.new_plan or live.rate.plan
            binding.bind(live, plan, fit, self.on_change, is_placed=is_placed)
        self._trackers = [EpochTracker(live, fit) for live in self.rates]

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self._executions == 0:
            for live in self.rates:
                live.was_read = False
        elif self._executions == 1 and batch:
            self._sync()
            for tracker in self._trackers:
                tracker.check_first_execution(batch)
        self._executions += 1
        for tracker in self._trackers:
            tracker.begin_execution(batch)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.metric:
            self.metric.note(logs, batch)

    def on_test_end(self, logs: Any = None) -> None:
        if self.metric:
            self.metric.note_validation(logs)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._sync()
        logs = {} if logs is None else logs
        for tracker in self._trackers:
            tracker.end_epoch(epoch, was_stopped=self.model.stop_training)
            suffix = f"_{tracker.live.name}" if len(self._trackers) > 1 else ""
            logs[f"learning_rate{suffix}"] = tracker.last_rate
        if self.metric:
            self.metric.report(logs, is_last=epoch + 1 == self.params["epochs"])

    def _sync(self) -> None:
        """On JAX, reading `model` brings the optimizer's variables up to date."""
        _ = self.model
