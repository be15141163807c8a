"""The formulas that curves are made of. Each is written once, for every backend."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from lrplan.core.engine import shapes
from lrplan.core.engine.maths import LAST_STEP as LAST_STEP
from lrplan.core.engine.maths import SCALAR, Formula, Maths
from lrplan.core.engine.periods import Cycles
from lrplan.core.errors import ScheduleError, quoted

VANISHES = math.inf
"""The `tail` of a rate that reaches 0, or falls faster than any power of the step."""


class Piece:
    """A rate as a function of its own clock, which reads 0 at step `origin` of the run."""

    tail: float | None = 0.0
    """p, if the piece goes like 1 / t^p when left to run for ever. None if that is unknown."""

    def formula(self, xp: Maths, origin: int) -> Formula:
        raise NotImplementedError

    @cached_property
    def rate(self) -> Formula:
        """The formula for one Python integer on the piece's own clock."""
        return self.formula(SCALAR, 0)

    def until(self, clock: int) -> Piece:
        """The same piece, told that it will not be read past `clock`."""
        return self

    def reach(self, clock: int) -> float:
        """The rate that the piece arrives at by `clock`, before any jump there."""
        return float(self.rate(clock))

    def next_cycle_end(self, clock: int) -> int | None:
        """The first time after `clock` at which a cycle is complete."""
        return None


class Segment(NamedTuple):
    """A piece, in force from step `start` until the next segment."""

    start: int
    piece: Piece
    origin: int

    def moved(self, steps: int) -> Segment:
        return Segment(self.start + steps, self.piece, self.origin + steps)

    def formula(self, xp: Maths) -> Formula:
        return self.piece.formula(xp, self.origin)


class Flat(Piece):
    def __init__(self, value: float) -> None:
        self.value = value
        self.tail = 0.0 if value else VANISHES

    def formula(self, xp: Maths, origin: int) -> Formula:
        return xp.flat(self.value)


class Ramp(Piece):
    def __init__(self, first: float, last: float, length: int, shape: shapes.ShapeLike) -> None:
        self.first, self.last, self.length, self.shape = first, last, length, shape

    def span(self, xp: Maths, origin: int) -> shapes.Span:
        first, start, rise = self.first, xp.whole(origin), abs(self.last - self.first)
        if self.last > first:
            return shapes.Span(start, start, float(self.length), first, first, rise, True)
        # `first - rise` is within an ulp of `last`, and makes the first step exact.
        foot = xp.whole(origin + self.length)
        return shapes.Span(start, foot, -float(self.length), first, first - rise, rise, False)

    def formula(self, xp: Maths, origin: int) -> Formula:
        return shapes.formula(self.shape, xp, self.span(xp, origin), self.last)

    def reach(self, clock: int) -> float:
        return self.last if clock >= self.length else super().reach(clock)


class Exponential(Piece):
    tail = VANISHES

    def __init__(self, first: float, slope: float) -> None:
        self.first, self.slope = first, slope

    def formula(self, xp: Maths, origin: int) -> Formula:
        first, slope, exp, start = self.first, self.slope, xp.exp, xp.whole(origin)
        return lambda t: first * exp(slope * (t - start))


class Drops(Piece):
    """Multiplies the rate by `gamma` at the end of each cycle."""

    tail = VANISHES

    def __init__(self, first: float, gamma: float, cycles: Cycles) -> None:
        self.first, self.gamma, self.cycles = first, gamma, cycles

    def until(self, clock: int) -> Piece:
        return Drops(self.first, self.gamma, self.cycles.until(clock))

    def formula(self, xp: Maths, origin: int) -> Formula:
        first, power, position = self.first, xp.powers(self.gamma), self.cycles.position(xp, origin)

        def rate(t: Any) -> Any:
            drops, _, _ = position(t)
            return first * power(drops)

        return rate

    def reach(self, clock: int) -> float:
        return super().reach(clock - 1)


class PowerLaw(Piece):
    def __init__(self, first: float, timescale: float, power: float) -> None:
        self.first, self.timescale, self.power = first, timescale, power
        self.tail = power if first else VANISHES

    def formula(self, xp: Maths, origin: int) -> Formula:
        first, scale, power, start = self.first, float(self.timescale), self.power, xp.whole(origin)
        return lambda t: first * xp.power(scale / (scale + (t - start)), power)


class Restarts(Piece):
    """Cosine cycles from `peak` down to `end`. Each starts `decay` times as high as the last."""

    def __init__(self, peak: float, end: float, decay: float, cycles: Cycles) -> None:
        self.peak, self.end, self.decay, self.cycles = peak, end, decay, cycles
        growth = cycles.growth
        if not end and not peak:
            self.tail = VANISHES
        elif not end and decay < 1:
            self.tail = -math.log(decay) / math.log(growth) if growth > 1 else VANISHES

    def until(self, clock: int) -> Piece:
        return Restarts(self.peak, self.end, self.decay, self.cycles.until(clock))

    def formula(self, xp: Maths, origin: int) -> Formula:
        position = self.cycles.position(xp, origin)
        decayed = xp.powers(self.decay) if self.decay < 1 else None

        def rate(t: Any) -> Any:
            cycle, done, length = position(t)
            top = self.peak * decayed(cycle) if decayed else self.peak
            sine = xp.sin(math.pi / 2 / length * (length - done))
            height = sine * sine
            return top * height + self.end * (1.0 - height)

        return rate

    def reach(self, clock: int) -> float:
        return self.end if self.cycles.ends_at(clock) else super().reach(clock)

    def next_cycle_end(self, clock: int) -> int:
        return self.cycles.next_end(clock)


class Triangles(Piece):
    def __init__(self, low: float, peak: float, decay: float, cycles: Cycles) -> None:
        self.low, self.peak, self.decay, self.cycles = low, peak, decay, cycles
        self.tail = 0.0 if low or (peak and decay == 1) else VANISHES

    def until(self, clock: int) -> Piece:
        return Triangles(self.low, self.peak, self.decay, self.cycles.until(clock))

    def formula(self, xp: Maths, origin: int) -> Formula:
        position = self.cycles.position(xp, origin)
        decayed = xp.powers(self.decay) if self.decay < 1 else None

        def rate(t: Any) -> Any:
            cycle, done, length = position(t)
            height = xp.minimum(done, length - done) / (length / 2)
            if decayed:
                height = height * decayed(cycle)
            return self.peak * height + self.low * (1.0 - height)

        return rate

    def next_cycle_end(self, clock: int) -> int:
        return self.cycles.next_end(clock)


class Points(Piece):
    """Straight lines through points."""

    def __init__(self, steps: Sequence[int], values: Sequence[float]) -> None:
        self.steps, self.values = steps, values

    def formula(self, xp: Maths, origin: int) -> Formula:
        start, locate = xp.whole(origin), xp.locate(self.steps[1:-1])
        steps, values = xp.column(self.steps, whole=True), xp.column(self.values)

        def rate(t: Any) -> Any:
            clock = t - start
            before = locate(clock)
            after = before + 1
            share = (clock - steps[before]) / (steps[after] - steps[before])
            return values[before] + (values[after] - values[before]) * share

        return rate

    def reach(self, clock: int) -> float:
        return self.values[-1] if clock >= self.steps[-1] else super().reach(clock)


class Function(Piece):
    """A user's plain function of the step."""

    tail = None

    def __init__(self, function: Callable[[int], float]) -> None:
        self.function = function

    def formula(self, xp: Maths, origin: int) -> Formula:
        def rate(t: int) -> float:
            value = float(self.function(t - origin))
            if not 0 <= value < math.inf:
                raise ScheduleError(
                    f"the function gave {quoted(value)} at step {t - origin:,}. "
                    "A rate must be finite, and 0 or more."
                )
            return value

        return xp.each(rate)

    def reach(self, clock: int) -> float:
        return super().reach(clock - 1)  # it may not be defined past its end
