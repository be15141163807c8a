"""Where cycles begin and end. This is all integer arithmetic, so no cycle starts late."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Any

from lrplan.core.engine.maths import LAST_STEP, SCALAR, Maths
from lrplan.core.errors import ScheduleError

MAX_CYCLES = 100_000

Position = Callable[[Any], tuple[Any, Any, Any]]
"""From steps: the number of the cycle, the steps done in it, and its length."""


class Cycles:
    """Cycle `i` lasts `period * growth**i` steps. Nothing is asked of it past step `stop`.

    Where the period is not whole, each cycle's end is rounded on its own. So four cycles of 25%
    end with the run, whatever its length.
    """

    def __init__(self, period: Fraction | int, growth: float = 1.0, stop: int = LAST_STEP) -> None:
        self.period = max(Fraction(period), Fraction(1)).limit_denominator(MAX_CYCLES)
        self.growth, self.stop = growth, stop
        if growth > 1 and math.log1p(stop * (growth - 1) / period) > MAX_CYCLES * math.log(growth):
            raise ScheduleError(
                f"growth={growth} makes more than {MAX_CYCLES:,} cycles of different lengths. "
                "Use growth=1, or 1.001 or more."
            )

    def until(self, stop: int) -> Cycles:
        return Cycles(self.period, self.growth, min(stop, self.stop))

    def position(self, xp: Maths, origin: int) -> Position:
        first = xp.whole(origin)
        if self.growth == 1 and self.period.denominator == 1:
            period = xp.whole(int(self.period))

            def by_division(t: Any) -> tuple[Any, Any, Any]:
                cycle = (t - first) // period
                return cycle, t - first - cycle * period, period

            return by_division

        *starts, span = self._edges
        locate, start_of = xp.locate(starts[1:]), xp.column(starts, whole=True)
        length_of = xp.column([end - start for start, end in pairwise(self._edges)])
        repeats = span <= min(self.stop, xp.limit)

        def by_table(t: Any) -> tuple[Any, Any, Any]:
            laps = (t - first) // span if repeats else 0
            clock = t - first - laps * span if repeats else t - first
            row = locate(clock)
            return laps * len(starts) + row, clock - start_of[row], length_of[row]

        return by_table

    def start_of(self, clock: int) -> int:
        _, done, _ = self._position(clock)
        return int(clock - done)

    def next_end(self, clock: int) -> int:
        """The end of the cycle that step `clock` is in."""
        _, done, length = self._position(clock)
        return int(clock - done + length)

    def round_up(self, clock: int) -> int:
        """The first start of a cycle that is not before `clock`."""
        return self.next_end(clock - 1) if clock else 0

    def ends_at(self, clock: int) -> bool:
        return self.round_up(clock) == clock

    @cached_property
    def _position(self) -> Position:
        return self.position(SCALAR, 0)

    @cached_property
    def _edges(self) -> list[int]:
        """The cycles' starts, until they pass `stop` or the pattern of their lengths repeats."""
        # A tie goes to the even step, so it takes twice the denominator to come round.
        most = 2 * self.period.denominator if self.growth == 1 else math.inf
        edges = [0]
        while edges[-1] <= self.stop and len(edges) <= most:
            edges.append(self._end(len(edges) - 1, edges[-1]))
        return edges

    def _end(self, cycle: int, start: int) -> int:
        growth = int(self.growth) if self.growth % 1 == 0 else self.growth
        if self.period.denominator == 1:
            return start + round(int(self.period) * growth**cycle)
        return round(self.period * periods_in(cycle + 1, growth))


def periods_in(cycles: int, growth: float) -> Fraction:
    """How many times as long as the first cycle so many cycles are."""
    if growth == 1:
        return Fraction(cycles)
    return Fraction(growth**cycles - 1) / Fraction(growth - 1)
