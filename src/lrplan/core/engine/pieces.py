"""The formulas that curves are made of. Each is written once, for every backend."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from lrplan.core.engine import shapes
from lrplan.core.engine.maths import SCALAR, Formula, Maths
from lrplan.core.errors import ScheduleError, quoted

LAST_STEP = 2**63 - 1
MAX_CYCLES = 100_000

VANISHES = math.inf
"""The `tail` of a rate that reaches 0, or falls faster than any power of the step."""


class Piece:
    """A rate as a function of its own clock, which reads 0 at step `origin` of the run."""

    tail: float | None = 0.0
    """p, if the piece goes like 1 / t^p when left to run for ever. None if that is unknown."""

    def formula(self, xp: Maths, origin: int) -> Formula:
        raise NotImplementedError

    def until(self, clock: int) -> Piece:
        """The same piece, told that it will not be read past `clock`."""
        return self

    def reach(self, clock: int) -> float:
        """The rate that the piece arrives at by `clock`, before any jump there."""
        return float(self.formula(SCALAR, 0)(clock))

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
    """Multiplies the rate by `gamma` every so many steps."""

    tail = VANISHES

    def __init__(self, first: float, gamma: float, every: int) -> None:
        self.first, self.gamma, self.every = first, gamma, every

    def formula(self, xp: Maths, origin: int) -> Formula:
        first, power = self.first, xp.powers(self.gamma)
        start, every = xp.whole(origin), xp.whole(self.every)
        return lambda t: first * power((t - start) // every)

    def reach(self, clock: int) -> float:
        return super().reach(clock - 1)


class PowerLaw(Piece):
    def __init__(self, first: float, timescale: float, power: float) -> None:
        self.first, self.timescale, self.power = first, timescale, power
        self.tail = power if first else VANISHES

    def formula(self, xp: Maths, origin: int) -> Formula:
        first, scale, power, start = self.first, float(self.timescale), self.power, xp.whole(origin)
        return lambda t: first * (scale / (scale + (t - start))) ** power


class Restarts(Piece):
    """Cosine cycles. Their boundaries are found with integers, so no restart comes late."""

    def __init__(
        self,
        peak: float,
        end: float,
        period: int,
        growth: float,
        decay: float,
        stop: int = LAST_STEP,
    ) -> None:
        self.peak, self.end, self.period, self.decay = peak, end, period, decay
        self.growth, self.stop = growth, stop
        if growth > 1 and math.log1p(stop * (growth - 1) / period) / math.log(growth) > MAX_CYCLES:
            raise ScheduleError(
                f"growth={growth} makes more than {MAX_CYCLES:,} cycles of different lengths. "
                "Use growth=1, or 1.001 or more."
            )
        if not end and not peak:
            self.tail = VANISHES
        elif not end and decay < 1:
            self.tail = -math.log(decay) / math.log(growth) if growth > 1 else VANISHES

    def until(self, clock: int) -> Piece:
        return Restarts(self.peak, self.end, self.period, self.growth, self.decay, clock)

    @cached_property
    def cycles(self) -> tuple[list[int], list[int]]:
        """The starts and the lengths of cycles that grow."""
        factor = int(self.growth) if self.growth % 1 == 0 else self.growth
        starts: list[int] = []
        lengths: list[int] = []
        start = 0
        while factor > 1 and start <= self.stop:
            starts.append(start)
            lengths.append(round(self.period * factor ** len(lengths)))
            start += lengths[-1]
        return starts, lengths

    def formula(self, xp: Maths, origin: int) -> Formula:
        peak, end, sin, first = self.peak, self.end, xp.sin, xp.whole(origin)
        period, quarter_turn = xp.whole(self.period), math.pi / 2
        shrunk = xp.powers(self.decay) if self.decay < 1 else None
        locate = xp.locate(self.cycles[0][1:]) if self.growth > 1 else None
        starts, lengths = xp.column(self.cycles[0], whole=True), xp.column(self.cycles[1])

        def rate(t: Any) -> Any:
            clock = t - first
            if locate:
                cycle = locate(clock)
                length, done = lengths[cycle], clock - starts[cycle]
            else:
                cycle = clock // period
                length, done = period, clock - cycle * period
            sine = sin(quarter_turn / length * (length - done))
            height = sine * sine
            rates = (peak * shrunk(cycle) if shrunk else peak) * height
            return rates + end * (1.0 - height) if end else rates

        return rate

    def reach(self, clock: int) -> float:
        return self.end if self.next_cycle_end(clock - 1) == clock else super().reach(clock)

    def next_cycle_end(self, clock: int) -> int:
        if self.growth == 1:
            return (clock // self.period + 1) * self.period
        starts, lengths = self.cycles
        cycle = bisect_right(starts, clock) - 1
        return starts[cycle] + lengths[cycle]


class Triangles(Piece):
    def __init__(self, low: float, peak: float, period: int, decay: float) -> None:
        self.low, self.peak, self.period, self.decay = low, peak, period, decay
        self.tail = 0.0 if low or (peak and decay == 1) else VANISHES

    def formula(self, xp: Maths, origin: int) -> Formula:
        low, peak, half, minimum = self.low, self.peak, self.period / 2, xp.minimum
        start, period = xp.whole(origin), xp.whole(self.period)
        shrunk = xp.powers(self.decay) if self.decay < 1 else None

        def rate(t: Any) -> Any:
            clock = t - start
            cycle = clock // period
            done = clock - cycle * period
            height = minimum(done, period - done) / half
            if shrunk:
                height = height * shrunk(cycle)
            return peak * height + low * (1.0 - height)

        return rate

    def next_cycle_end(self, clock: int) -> int:
        return (clock // self.period + 1) * self.period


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
            step, value, after = steps[before], values[before], before + 1
            return value + (values[after] - value) * ((clock - step) / (steps[after] - step))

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
