"""Reports a logged metric to a plateau: after each validation that logs it, or else each epoch."""

from __future__ import annotations

from typing import Any

from lrplan.control.plateau import Plateau
from lrplan.core.errors import ScheduleError, unknown
from lrplan.lightning.callback import Follower


class PlateauFeed(Follower):
    def __init__(self, plateau: Plateau, monitor: str | None) -> None:
        self.plateau = plateau
        self.monitor = monitor
        self._reports_at_start = plateau.reports
        self._before_validation: Any = None
        self._has_trained = False
        self._has_validated = False
        self._is_from_validation = False
        self._is_logged_late = False
        """In the module's `on_train_epoch_end`, which runs after a callback's."""
        self._is_epoch_over = False

    def after_batch(self, trainer: Any, index: int) -> None:
        self._has_trained = True

    def before_validation(self, trainer: Any) -> None:
        self._before_validation = self._metric(trainer)

    def after_validation(self, trainer: Any) -> None:
        self._has_validated = True
        if self._metric(trainer) is not self._before_validation:
            self._is_from_validation = True
            self._report(trainer)

    def after_epoch(self, trainer: Any) -> None:
        self._is_epoch_over = self._has_trained
        if not self._is_logged_late and self._is_epoch_metric(trainer):
            self._report(trainer)
            self._is_epoch_over = False

    def before_batch(self, trainer: Any, index: int) -> None:
        if self._is_epoch_over:
            if self._is_epoch_metric(trainer):
                self._is_logged_late = True
                self._report(trainer)
            self._is_epoch_over = False
            if self._has_validated or not trainer.enable_validation:
                self._refuse_if_unfed(trainer)

    def after_training(self, trainer: Any) -> None:
        if self._has_trained and not trainer.should_stop and self._metric(trainer) is None:
            self.before_batch(trainer, 0)

    def _metric(self, trainer: Any) -> Any:
        return trainer.callback_metrics.get(self.monitor)

    def _is_epoch_metric(self, trainer: Any) -> bool:
        return (
            self._has_trained and not self._is_from_validation and self._metric(trainer) is not None
        )

    def _report(self, trainer: Any) -> None:
        # Each process may have logged a value of its own, and all must use the same rate.
        self.plateau.step(trainer.strategy.broadcast(float(self._metric(trainer))))

    def _refuse_if_unfed(self, trainer: Any) -> None:
        if self.plateau.reports > self._reports_at_start:
            return
        if self.monitor is not None:
            raise unknown("metric for monitor=", self.monitor, trainer.callback_metrics)
        raise ScheduleError(
            'nothing feeds the plateau. Give monitor=, such as "val_loss", to '
            "lrplan.lightning.configure."
        )
