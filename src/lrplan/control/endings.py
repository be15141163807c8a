"""Reports the end of each cycle, and a run that goes past the end of its schedule."""

from __future__ import annotations

import warnings
from collections.abc import Callable

from lrplan.control.timetable import Timetable
from lrplan.core.engine.pieces import LAST_STEP


class Endings:
    def __init__(self, timetable: Timetable, on_cycle_end: Callable[[int], object] | None) -> None:
        self.timetable = timetable
        self.on_cycle_end = on_cycle_end
        self._has_warned = False

    def report(self, before: int, position: int) -> None:
        """The clock has moved from `before` to `position`."""
        timetable = self.timetable
        # A count of tokens seldom lands on the end. Only an update after that one is an overrun.
        if before >= self._end():
            self._has_warned = True
            last = timetable.first(position // timetable.step_size)
            warnings.warn(
                f"The schedule ended after {timetable.total:,} steps, and now holds its last rate "
                f"({last:.4g}). To train for longer, use .extend().",
                stacklevel=3,
            )
        if self.on_cycle_end and self._cycle_end_after(before) <= position:
            self.on_cycle_end(position // timetable.step_size)

    def next_after(self, position: int) -> int:
        """Before this position there is nothing to report."""
        return min(self._end(), self._cycle_end_after(position))

    def _end(self) -> int:
        total = self.timetable.total
        return LAST_STEP if total is None or self._has_warned else total * self.timetable.step_size

    def _cycle_end_after(self, position: int) -> int:
        if self.on_cycle_end is None:
            return LAST_STEP
        size = self.timetable.step_size
        end = self.timetable.first.curve.next_cycle_end(max(position, 0) // size)
        return end * size if end else LAST_STEP
