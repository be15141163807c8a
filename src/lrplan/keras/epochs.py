"""Watches one optimizer through a fit, so that a plan with the fit's length ends with it."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING

from lrplan.core.errors import ScheduleError

if TYPE_CHECKING:
    from lrplan.keras.live_rate import LiveRate
    from lrplan.keras.progress import FitCall


class EpochTracker:
    """Keeps the run's progress up to date, and compares it with what `fit` said it would do."""

    def __init__(self, live: LiveRate, fit: FitCall) -> None:
        self.live, self.fit = live, fit
        self.batches = fit.batches or 0
        self.per_execution: int = live.model.steps_per_execution
        self.has_own_length = live.rate.plan.is_complete
        self.epoch_start = live.position
        self.scale_in_use = live.progress.scale
        live.was_restored = False

    @property
    def applied(self) -> int:
        """The batches that the optimizer has applied in this epoch."""
        return self.live.position - self.epoch_start

    @property
    def last_rate(self) -> float:
        return self.live.schedule(max(self.live.updates - 1, 0)) * self.scale_in_use

    def begin_epoch(self, epoch: int) -> None:
        self._go_on_after_a_load()
        progress, self.epoch_start = self.live.progress, self.live.position
        progress.epoch, progress.epoch_start = epoch, self.epoch_start
        progress.batches_left, progress.metric = self.batches, None

    def begin_execution(self, batch: int) -> None:
        self.live.progress.batches_left = max(self.batches - batch - self.per_execution, 0)
        self.scale_in_use = self.live.progress.scale

    def check_first_execution(self, batches: int) -> None:
        if self.applied > batches and not self.has_own_length:
            raise self._wrong_pace(batches)
        if self.applied >= self.live.rate.accumulation and not self.live.was_read:
            raise ScheduleError(
                "the train step was compiled on its own, and still holds the last fit's rates. "
                "Take the `tf.function` off it: `fit` compiles it anyway."
            )

    def end_epoch(self, epoch: int, *, was_stopped: bool) -> None:
        self._go_on_after_a_load()
        progress = self.live.progress
        progress.epoch, progress.epoch_start, progress.batches_left = epoch, None, 0
        if self.has_own_length or was_stopped or self.applied == self.batches:
            return
        if self.live.skips and self.applied < self.batches:
            return
        epochs_left = self.fit.epochs - epoch - 1
        whole_executions = math.ceil(self.batches / self.per_execution) * self.per_execution
        if self.batches < self.applied <= whole_executions:
            self._stretch(epochs_left)
        elif epochs_left:
            raise self._wrong_pace(self.batches)
        else:  # an error now would only lose the trained model
            warnings.warn(str(self._wrong_pace(self.batches)), stacklevel=2)

    def _go_on_after_a_load(self) -> None:
        """A callback may go back to earlier weights, but the epochs go on, and so must the plan."""
        live = self.live
        if live.was_restored and not self.has_own_length:
            live.move_to(self.epoch_start + self.batches)
            live.follow(live.rate.plan, live.schedule)
        live.was_restored = False

    def _stretch(self, epochs_left: int) -> None:
        """Keras finishes an execution if the data allows, which only the first epoch can show."""
        live = self.live
        total = (live.position + epochs_left * self.applied) // live.rate.accumulation
        if epochs_left and live.schedule.total and total > live.schedule.total:
            live.follow(live.rate.plan, live.schedule.extend(at=live.updates, total=total))

    def _wrong_pace(self, planned: int) -> ScheduleError:
        per_epoch = self.applied / planned * self.batches / self.live.rate.accumulation
        steps = math.floor(per_epoch * (self.fit.epochs - self.fit.first_epoch))
        facts = f"steps={steps}, steps_per_epoch={per_epoch:g}" if steps else "steps=..."
        return ScheduleError(
            f"the plan took its length from fit, at one optimizer step to a batch, but "
            f"{self.live.name} took {self.applied:,} where {planned:,} were planned. If the data "
            "ran out, correct `steps_per_epoch=`. If not, give the plan this optimizer's length: "
            f"`.bind({facts})`."
        )
