"""Tells real updates from the other reasons why `scheduler.step()` gets called."""

from __future__ import annotations

import sys
import warnings
from typing import Any

import torch
from torch.optim import Optimizer

from lrplan.core.errors import ScheduleError

_SCALER_FLAG = "_step_supports_amp_scaling"
_IDLE_CALLS = 16  # in a row with no sign of training, beyond one for each process
_MICRO_BATCHES = 65_536


class ScalerProbe:
    """Stands in for the flag that `GradScaler.step` reads, and notes that it was read.

    When a scaler skips an update, that read is all that the optimizer sees of it.
    """

    def __init__(self, flag: bool) -> None:
        self.flag, self.read = flag, False

    def __bool__(self) -> bool:
        self.read = True
        return self.flag


class Updates:
    """What the optimizer has done since the last call of `step()`."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        flag = getattr(optimizer, _SCALER_FLAG, False)
        self.scaler = flag if isinstance(flag, ScalerProbe) else ScalerProbe(bool(flag))
        setattr(optimizer, _SCALER_FLAG, self.scaler)
        self.watched: torch.Tensor = torch.empty(0)  # the weight whose gradient is looked at
        self.warned = False
        self.reset()

    def reset(self) -> None:
        self.pending = False  # the optimizer has stepped
        self.found_inf: Any = None  # ... but a fused kernel did nothing, if this is nonzero
        self.training = False
        self.previewing = False
        self.idle = self.stalled = self.unseen = 0
        self.signs: tuple[Any, ...] = ()
        self.scaler.read = False

    def made(self) -> bool:
        """Whether an update has changed the weights, and has not yet been counted."""
        return self.pending and (self.found_inf is None or not self.found_inf)

    def is_preview(self) -> bool:
        """For a call that follows no update: should it advance all the same?

        Yes before training has begun, for a preview or a fast-forward. After that it is a skipped
        update, a micro-batch or Accelerate's repeat for each process; too many are an error.
        """
        if self.scaler.read:
            self.scaler.read, self.training, self.stalled = False, True, 0
        elif self.previewing and not self.training and self.watched.grad is None:
            return True
        weights = [p for group in self.optimizer.param_groups for p in group["params"]]
        self.watched = next((p for p in reversed(weights) if p.grad is not None), weights[-1])
        self.training = self.training or self.watched.grad is not None
        self.previewing = not self.training
        if self.training:
            self._refuse_to_freeze(self.watched)
        return self.previewing

    def _refuse_to_freeze(self, weight: torch.Tensor) -> None:
        gradient = weight.grad
        signs = (weight._version, id(gradient), -1 if gradient is None else gradient._version)
        if not self.idle:
            self.signs, self.stalled, self.unseen = signs, 0, 0
        self.unseen += signs[0] != self.signs[0]
        self.stalled = 0 if signs != self.signs else self.stalled + 1
        self.signs, self.idle = signs, self.idle + 1
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        processes = torch.distributed.get_world_size() if distributed else 1
        if self.unseen > 1 or self.stalled > _IDLE_CALLS + processes or self.idle > _MICRO_BATCHES:
            raise ScheduleError(
                f"scheduler.step() was called {self.idle:,} times in a row with no update seen, "
                "so the schedule is standing still. If the updates bypass the optimizer's "
                'hooks, as a replayed CUDA graph does, build the Scheduler with count="calls". '
                "To jump to a step, call scheduler.seek(step)."
            )
        if self.stalled == processes + 4 and not self.warned:
            self.warned = True
            warnings.warn(
                "scheduler.step() is being called with no update in between, so the schedule does "
                "not advance. To jump to a step, call scheduler.seek(step).",
                stacklevel=4,
            )


def is_nested_step(optimizer: Optimizer) -> bool:
    """Whether a hook is firing again because a subclass called its parent's `step()`."""
    frame, depth = sys._getframe(), 0
    while frame.f_back:
        frame = frame.f_back
        if frame.f_code.co_name == "wrapper" and frame.f_locals.get("self") is optimizer:
            depth += 1
    return depth > 1
