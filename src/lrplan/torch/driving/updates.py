"""Tells an update from the other reasons why an optimizer's step hooks fire."""

from __future__ import annotations

from typing import Any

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
