"""Families that arrive at an end value, and so need the length of the run."""

from __future__ import annotations

from lrplan.core.arguments import Level, Period, Positive, Rate, Shape
from lrplan.core.durations import Length
from lrplan.core.engine import layout
from lrplan.core.engine.layout import WHOLE_RUN, Plan, below, chain, hold, ramp
from lrplan.core.schedule import builder


def _decay(peak: float, end: Level, shape: Shape, over: Length | None = None) -> Plan:
    floor = below(peak, end, "end")
    layout.ramp_curve(peak, floor, 0, shape, "decay")  # refuse a geometric fall to 0 before binding
    return ramp(peak, floor, over, shape, "decay")


@builder
def cosine(
    peak: Rate,
    *,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    end: Level = 0.0,
    total: Period = WHOLE_RUN,
) -> Plan:
    """Warm up, then follow half a cosine wave down to `end`.

    >>> round(cosine(0.1, total=100)(50), 12)
    0.05
    """
    rise = layout.rise(peak, warmup, warmup_from, warmup_shape)
    return chain([rise, _decay(peak, end, "cosine")], total, "cosine")


@builder
def linear(
    peak: Rate,
    *,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    end: Level = 0.0,
    total: Period = WHOLE_RUN,
) -> Plan:
    """Warm up, then fall in a straight line to `end`.

    >>> linear(1, warmup=2, total=6).values().tolist()
    [0.5, 1.0, 1.0, 0.75, 0.5, 0.25]
    """
    rise = layout.rise(peak, warmup, warmup_from, warmup_shape)
    return chain([rise, _decay(peak, end, "linear")], total, "linear")


@builder
def polynomial(
    peak: Rate,
    *,
    power: Positive = 1.0,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    end: Level = 0.0,
    total: Period = WHOLE_RUN,
) -> Plan:
    """Warm up, then fall to `end` as a power of the share of steps left.

    >>> polynomial(1, power=2, total=4)(2)
    0.25
    """
    rise = layout.rise(peak, warmup, warmup_from, warmup_shape)
    return chain([rise, _decay(peak, end, power)], total, "polynomial")


@builder
def wsd(
    peak: Rate,
    *,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    decay: Length = "20%",
    shape: Shape = "linear",
    end: Level = 0.0,
    total: Period = WHOLE_RUN,
) -> Plan:
    """Warm up, hold the peak, then cool down over the last `decay` of the run.

    >>> wsd(1, warmup=2, decay=2, total=6).values().tolist()
    [0.5, 1.0, 1.0, 1.0, 1.0, 0.5]
    """
    rise = layout.rise(peak, warmup, warmup_from, warmup_shape)
    return chain([rise, hold(peak, name="stable"), _decay(peak, end, shape, decay)], total, "wsd")


@builder
def one_cycle(
    peak: Rate,
    *,
    rise: Length = "50%",
    start: Level = "4%",
    shape: Shape = "linear",
    end: Level = 0.0,
    total: Period = WHOLE_RUN,
) -> Plan:
    """Go up from `start` to the peak over `rise`, then down to `end`.

    >>> one_cycle(1, start=0, total=4).values().tolist()
    [0.0, 0.5, 1.0, 0.5]
    """
    up = ramp(below(peak, start, "start"), peak, rise, shape, "rise")
    return chain([up, _decay(peak, end, shape)], total, "one_cycle")
