"""Tells an update from the other reasons why an optimizer's step hooks fire."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from lrplan.core.errors import ScheduleError


class Updates:
    """The optimizers' steps since `scheduler.step()` was last called."""

    def __init__(self) -> None:
        self.is_nesting = False
        """Whether a subclass has called its parent's `step()`, which fires the hooks again."""
        self.is_empty = False
        """Whether a trainer has said that the step under way has no gradients."""
        self._opening_rounds: list[set[int]] = []
        self._first_weights: dict[int, int] = {}
        self.clear()

    def clear(self) -> None:
        self.depth = 0
        self._stepped: set[int] = set()
        self._overflows: list[Any] = []

    def begin(self, index: int, optimizer: Optimizer, is_uncounted: bool) -> bool:
        """A step of optimizer number `index` begins. Is it a second update?"""
        self.depth += 1
        if self.depth > 1:
            self.is_nesting = True
            return False
        weight = _first_weight(optimizer)
        # With no step noted, the uncounted update took the quick way, which has one optimizer.
        has_stepped = is_uncounted and (index in self._stepped or not self._stepped)
        if not has_stepped:
            self._first_weights[index] = weight
            return False
        # DeepSpeed makes one update in several steps, each over a part of the weights.
        if weight != self._first_weights.get(index, weight):
            return False
        self._stepped.clear()
        return True

    def end(self, index: int, optimizer: Optimizer) -> None:
        self.depth = max(self.depth - 1, 0)
        self._stepped.add(index)
        self._overflows.append(self.is_empty or getattr(optimizer, "found_inf", None))

    def refuse_taking_turns(self) -> None:
        """With a call after each optimizer, a round of updates could be one step or several."""
        if self._stepped and len(self._opening_rounds) < 2:
            if self._opening_rounds and self._stepped.isdisjoint(self._opening_rounds[0]):
                raise ScheduleError(
                    "scheduler.step() was called after one optimizer, and then after another. Call "
                    "it once, after all have stepped. For each call to be a step of the schedule, "
                    'give count="calls".'
                )
            self._opening_rounds.append(set(self._stepped))

    def were_all_skipped(self) -> bool:
        """Under a gradient scaler, a fused optimizer steps even on overflow, and does nothing."""
        overflows, self._overflows = self._overflows, []
        skipped = bool(overflows) and all(overflows)
        if overflows and not skipped:
            self._overflows = [None]
        return skipped


def _first_weight(optimizer: Optimizer) -> int:
    return id(next((w for group in optimizer.param_groups for w in group["params"]), None))


def is_priming(optimizer: Optimizer) -> bool:
    """`torch.distributed.checkpoint` creates the state by a step with no rate and no gradient."""
    groups = optimizer.param_groups
    rates = (group["lr"] for group in groups)
    if any((isinstance(rate, Tensor) and not rate.is_cpu) or rate for rate in rates):
        return False
    gradients = [w.grad for group in groups for w in group["params"] if w.grad is not None]
    return bool(gradients) and not any(_is_nonzero(gradient) for gradient in gradients)


def past_training(optimizer: Optimizer) -> tuple[bool, int | None]:
    """Whether the optimizer's state shows updates, and how many if it counts them."""
    states = [state for state in optimizer.state.values() if isinstance(state, dict)]
    counts = [int(state["step"]) for state in states if "step" in state]
    made = max(counts, default=None)
    if made is not None and made != 1:
        return made > 1, made
    buffers = (value for state in states for key, value in state.items() if key != "step")
    has_trained = any(
        isinstance(value, Tensor) and value.ndim and _is_nonzero(value) for value in buffers
    )
    return has_trained, made if has_trained else None


def _is_nonzero(values: Tensor) -> bool:
    local = values.to_local() if hasattr(values, "to_local") else values
    return bool(local.any())
