"""When `training_step` returns None, Lightning still steps the optimizer. That is no update."""

from __future__ import annotations

from typing import Any

from lrplan.lightning.callback import Follower
from lrplan.torch.scheduler import Scheduler


class SkippedBatches(Follower):
    def __init__(self, scheduler: Scheduler) -> None:
        self.driver = scheduler.driver
        self._has_gradient = False
        self._has_stepped = False

    def after_backward(self) -> None:
        self._has_gradient = True

    def before_update(self, optimizer: Any) -> None:
        self._has_stepped = True
        self.driver.declare_empty(not self._has_gradient)

    def after_batch(self, trainer: Any, index: int) -> None:
        if self._has_stepped:
            self._has_gradient = self._has_stepped = False
            self.driver.declare_empty(False)
