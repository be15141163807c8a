"""Looks at the weights while `scheduler.step()` is being called with no update in between."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from lrplan.control.clock import Clock
from lrplan.core.errors import ScheduleError

_UNSEEN_MOVES = 3
_QUIET_ROUNDS = 32


def world_size() -> int:
    distributed = torch.distributed
    return (
        distributed.get_world_size()
        if distributed.is_available() and distributed.is_initialized()
        else 1
    )


class IdleCalls:
    """Such calls are skipped batches or micro-batches, and rightly move nothing. But they could
    also be a fast-forward, or come from updates that bypass the optimizer's hooks.

    A look may wait for the device, so only a streak longer than any before it gets one, each time
    that its length doubles.
    """

    def __init__(self) -> None:
        self._longest = 0
        self._calls = 0
        self._handles: list[RemovableHandle] = []
        self.end_streak()

    def end_streak(self) -> None:
        self._longest = max(self._longest, self._calls)
        self._calls = 0
        self._moves = 0
        self._sample: list[Tensor] = []
        self._gradients: list[tuple[weakref.ref[Tensor], int]] = []
        self._has_backward = False
        for handle in self._handles:
            handle.remove()
        self._handles = []

    def note(self, optimizers: Sequence[Optimizer], clock: Clock) -> None:
        if not self._calls:
            _refuse_replaced(optimizers)
        self._calls += 1
        # Accelerate repeats each call for each process.
        earlier, repeat = divmod(self._calls - 1, world_size())
        rounds = earlier + 1
        is_due = not repeat and rounds.bit_count() == 1
        if not is_due or (clock.is_certain and self._calls <= self._longest):
            return
        weights = [
            weight
            for optimizer in optimizers
            for group in optimizer.param_groups
            for weight in group["params"]
            if weight.requires_grad or weight.grad is not None
        ]
        is_first_look = not self._handles and not self._sample
        self._refuse_unseen_updates(weights)
        if is_first_look:
            self._watch(weights)
        elif not (self._has_backward or self._has_new_gradient(weights)):
            clock.check_calls_before_training()
            if rounds == _QUIET_ROUNDS and clock.start is None:
                warnings.warn(
                    "scheduler.step() is being called with no update in between, so the schedule "
                    "does not advance. To jump to a step, call scheduler.seek(step).",
                    stacklevel=5,
                )

    def _watch(self, weights: Sequence[Tensor]) -> None:
        """Gradients may be cleared again before the next call, so a hook notes them too."""
        trained: list[Any] = [
            weight for weight in weights if weight.requires_grad and weight.is_leaf
        ]
        self._handles = [w.register_post_accumulate_grad_hook(self._on_backward) for w in trained]
        self._gradients = [(weakref.ref(grad), grad._version) for grad in _gradients(weights)]

    def _on_backward(self, weight: Tensor) -> None:
        self._has_backward = True

    def _has_new_gradient(self, weights: Sequence[Tensor]) -> bool:
        before = {(id(gradient()), version) for gradient, version in self._gradients}
        if any((id(grad), grad._version) not in before for grad in _gradients(weights)):
            self._has_backward = True
        return self._has_backward

    def _refuse_unseen_updates(self, weights: Sequence[Tensor]) -> None:
        before, self._sample = self._sample, [_corner(w) for w in (*weights[:4], *weights[-4:])]
        self._moves += not all(map(torch.equal, before, self._sample))
        if self._moves >= _UNSEEN_MOVES:
            raise ScheduleError(
                f"the weights keep changing, but no update was seen in the last {self._calls:,} "
                "calls of scheduler.step(), so the schedule is standing still. If the updates "
                "bypass the optimizer's hooks, as a replayed CUDA graph does, build the Scheduler "
                'with count="calls". If another optimizer moves these weights, call step() only '
                "after this one's updates."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return IdleCalls, ()


def _refuse_replaced(optimizers: Sequence[Optimizer]) -> None:
    """DeepSpeed's optimizer for offloading takes over the groups, and leaves a key in them."""
    key = "bias_correction"
    if any(key in o.param_groups[0] and key not in o.defaults for o in optimizers):
        raise ScheduleError(
            "Accelerate replaced this optimizer by DeepSpeed's, to offload it. Build the Scheduler "
            "after accelerator.prepare(), from the optimizer that it returns, with start=0."
        )


def _gradients(weights: Sequence[Tensor]) -> list[Tensor]:
    return [weight.grad for weight in weights if weight.grad is not None]


def _corner(weight: Tensor) -> Tensor:
    """A copy of a few values, from this process's own shard."""
    values = weight.detach()
    if hasattr(values, "to_local"):
        values = values.to_local()
    return values.flatten()[:256].nan_to_num()
