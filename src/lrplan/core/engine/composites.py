"""Curves made from other curves: rescaled, multiplied, clipped, repeated or stepped."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lrplan.core.engine.curve import Curve
from lrplan.core.engine.maths import SCALAR, Formula, Maths
from lrplan.core.engine.periods import Cycles
from lrplan.core.engine.pieces import VANISHES, Piece, Segment


class Pointwise(Piece):
    """`combine(xp, *rates)` of other curves' rates at the same step."""

    def __init__(self, curves: list[Curve], combine: Callable[..., Any], tail: float | None):
        self.curves, self.combine, self.tail = curves, combine, tail

    def formula(self, xp: Maths, origin: int) -> Formula:
        combine, first = self.combine, self.curves[0].formula(xp, origin)
        if len(self.curves) == 1:
            return lambda t: combine(xp, first(t))
        second = self.curves[1].formula(xp, origin)
        return lambda t: combine(xp, first(t), second(t))

    def reach(self, clock: int) -> float:
        return float(self.combine(SCALAR, *(curve.reach(clock) for curve in self.curves)))

    def next_cycle_end(self, clock: int) -> int | None:
        ends = (curve.next_cycle_end(clock) for curve in self.curves)
        return min((end for end in ends if end is not None), default=None)

    def curve(self, total: int | None) -> Curve:
        names = {start: name for curve in reversed(self.curves) for start, name in curve.marks}
        endless = Curve([Segment(0, self, 0)], sorted(names.items()), None)
        return endless if total is None else endless.until(total)


def rescaled(curve: Curve, gain: float, pivot: float = 0.0) -> Curve:
    """The curve's distance from `pivot`, times `gain`."""
    tail = curve.tail if gain else VANISHES
    if pivot:
        tail = 0.0
    return Pointwise([curve], lambda _, x: pivot + gain * (x - pivot), tail).curve(curve.total)


def multiplied(a: Curve, b: Curve) -> Curve:
    tail = None if a.tail is None or b.tail is None else a.tail + b.tail
    if a.total is not None and b.total is not None:
        total: int | None = max(a.total, b.total)
    else:  # an endless factor keeps it changing, unless the other has reached 0
        ended = (c.total for c in (a, b) if c.total is not None and c.rate(c.total) == 0)
        total = next(ended, None)
    return Pointwise([a, b], lambda _, x, y: x * y, tail).curve(total)


def clipped(curve: Curve, low: float, high: float | None) -> Curve:
    def clip(xp: Maths, x: Any) -> Any:
        return xp.maximum(x if high is None else xp.minimum(x, high), low)

    tail = VANISHES if high == 0 else curve.tail
    if low:
        tail = 0.0
    return Pointwise([curve], clip, tail).curve(curve.total)


class Repeat(Piece):
    """A finite curve, begun again with each cycle."""

    def __init__(self, curve: Curve, cycles: Cycles) -> None:
        self.curve, self.cycles = curve, cycles
        self.length = curve.horizon()
        self.tail = 0.0 if any(map(curve.rate, curve.landmarks(self.length, 16))) else VANISHES

    def formula(self, xp: Maths, origin: int) -> Formula:
        once, position = self.curve.formula(xp), self.cycles.position(xp, origin)

        def rate(t: Any) -> Any:
            _, done, _ = position(t)
            return once(done)

        return rate

    def reach(self, clock: int) -> float:
        if self.cycles.ends_at(clock):
            return self.curve.reach(self.length)
        return self.curve.reach(clock - self.cycles.start_of(clock))

    def next_cycle_end(self, clock: int) -> int:
        return self.cycles.next_end(clock)


class Stairs(Piece):
    """Another curve, read only at the start of each stair."""

    def __init__(self, curve: Curve, stairs: Cycles) -> None:
        self.curve, self.stairs, self.tail = curve, stairs, curve.tail

    def formula(self, xp: Maths, origin: int) -> Formula:
        smooth, position = self.curve.formula(xp), self.stairs.position(xp, origin)
        start = xp.whole(origin)

        def rate(t: Any) -> Any:
            _, done, _ = position(t)
            return smooth(t - start - done)

        return rate

    def reach(self, clock: int) -> float:
        return super().reach(clock - 1)

    def next_cycle_end(self, clock: int) -> int | None:
        end = self.curve.next_cycle_end(self.stairs.start_of(clock))
        return None if end is None else self.stairs.round_up(end)


def stepped(curve: Curve, stairs: Cycles) -> Curve:
    names = {stairs.round_up(start): name for start, name in curve.marks}
    endless = Curve([Segment(0, Stairs(curve, stairs), 0)], list(names.items()), None)
    if curve.total is None:
        return endless
    whole = endless.until(stairs.round_up(curve.total))
    return Curve.joined([whole, Curve.empty(curve.rate(curve.total))])
