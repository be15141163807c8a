"""The scheduler as a trainer, or its DeepSpeed engine, steps it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lrplan.torch.scheduler import Scheduler


class TrainerScheduler(Scheduler):
    updates_in_backward = False
    """LOMO's updates never go through `optimizer.step()`, so each call stands for one."""
    was_loaded = False
    rate_used: float | None = None
    """By the first group, in the last update."""

    def step(self, epoch: int | None = None, seen: float | None = None) -> None:
        if seen is None:
            self.rate_used = float(self.get_last_lr()[0])
        if seen is None and self._clock.count == "tokens":
            return  # the trainer's call does not know them; the attachment makes one that does
        if self.updates_in_backward:
            self._clock.updates = 1
        super().step(epoch, seen)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.was_loaded = True

    @property
    def share_done(self) -> float:
        total = self.schedule.total
        return self.last_epoch / total if total else 0.0
