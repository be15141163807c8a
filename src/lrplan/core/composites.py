"""Curves made from other curves: rescaled, multiplied, clipped, repeated or stepped."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lrplan.core.engine.curve import Curve
from lrplan.core.engine.maths import SCALAR, Formula, Maths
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
    tail = 0.0 if pivot else curve.tail if gain else VANISHES
    return Pointwise([curve], lambda _, x: pivot + gain * (x - pivot), tail).curve(curve.total)


def multiplied(a: Curve, b: Curve) -> Curve:
    tail = None if a.tail is None or b.tail is None else a.tail + b.tail
    if a.total is not None and b.total is not None:
        total: int | None = max(a.total, b.total)
    else:  # an endless factor keeps it changing, unless the other has reached 0
        total = next((c.total for c in (a, b) if c.total is not None and not c.rate(c.total)), None)
    return Pointwise([a, b], lambda _, x, y: x * y, tail).curve(total)


def clipped(curve: Curve, low: float, high: float | None) -> Curve:
    def clip(xp: Maths, x: Any) -> Any:
        return xp.maximum(x if high is None else xp.minimum(x, high), low)

    tail = 0.0 if low else VANISHES if high == 0 else curve.tail
    return Pointwise([curve], clip, tail).curve(curve.total)


class Repeat(Piece):
    def __init__(self, curve: Curve, period: int) -> None:
        self.curve, self.period = curve, period
        self.tail = 0.0 if any(map(curve.rate, curve.landmarks(period, 16))) else VANISHES

    def formula(self, xp: Maths, origin: int) -> Formula:
        rate, start, period = self.curve.formula(xp), xp.whole(origin), xp.whole(self.period)
        return lambda t: rate((t - start) % period)

    def reach(self, clock: int) -> float:
        return self.curve.reach((clock - 1) % self.period + 1)

    def next_cycle_end(self, clock: int) -> int:
        return (clock // self.period + 1) * self.period


class Stairs(Piece):
    """Another curve, read once every so many steps."""

    def __init__(self, curve: Curve, every: int) -> None:
        self.curve, self.every, self.tail = curve, every, curve.tail

    def formula(self, xp: Maths, origin: int) -> Formula:
        rate, start, every = self.curve.formula(xp), xp.whole(origin), xp.whole(self.every)
        return lambda t: rate((t - start) // every * every)

    def reach(self, clock: int) -> float:
        return super().reach(clock - 1)

    def next_cycle_end(self, clock: int) -> int | None:
        end = self.curve.next_cycle_end(clock // self.every * self.every)
        return None if end is None else self._next_stair(end)

    def _next_stair(self, step: int) -> int:
        return -(-step // self.every) * self.every

    def stepped(self) -> Curve:
        curve = self.curve
        names = {self._next_stair(start): name for start, name in curve.marks}
        endless = Curve([Segment(0, self, 0)], list(names.items()), None)
        if curve.total is None:
            return endless
        whole = endless.until(self._next_stair(curve.total))
        return Curve.joined([whole, Curve.empty(curve.rate(curve.total))])
