"""Families that arrive at an end value, and so need the length of the run."""

from __future__ import annotations

from lrplan.core.arguments import Length, Level, Period, Positive, Rate, Shape
from lrplan.core.durations import WHOLE_RUN
from lrplan.core.engine.layout import Chain, HoldPlan, Plan, RampPlan, WarmupPlan, below, ramp_curve
from lrplan.core.schedule import Schedule, from_plan
from lrplan.families.common import family


def _decay(peak: float, end: Level, shape: Shape, over: Length | None = None) -> Plan:
    floor = below(peak, end, "end")
    ramp_curve(peak, floor, 0, shape, "decay")  # refuse a geometric fall to 0 before binding
    return RampPlan(peak, floor, over, shape, "decay")


@family
def cosine(
    peak: Rate,
    *,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    end: Level = 0.0,
    total: Period = WHOLE_RUN,
) -> Schedule:
    """Warm up, then follow half a cosine wave down to `end`.

    >>> round(cosine(0.1, total=100)(50), 12)
    0.05
    """
    rise = WarmupPlan(peak, warmup, warmup_from, warmup_shape)
    return from_plan(Chain([rise, _decay(peak, end, "cosine")], total, "cosine"))


@family
def linear(
    peak: Rate,
    *,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    end: Level = 0.0,
    total: Period = WHOLE_RUN,
) -> Schedule:
    """Warm up, then fall in a straight line to `end`.

    >>> linear(1, warmup=2, total=6).values().tolist()
    [0.5, 1.0, 1.0, 0.75, 0.5, 0.25]
    """
    rise = WarmupPlan(peak, warmup, warmup_from, warmup_shape)
    return from_plan(Chain([rise, _decay(peak, end, "linear")], total, "linear"))


@family
def polynomial(
    peak: Rate,
    *,
    power: Positive = 1.0,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    end: Level = 0.0,
    total: Period = WHOLE_RUN,
) -> Schedule:
    """Warm up, then fall to `end` as a power of the share of steps left.

    >>> polynomial(1, power=2, total=4)(2)
    0.25
    """
    rise = WarmupPlan(peak, warmup, warmup_from, warmup_shape)
    return from_plan(Chain([rise, _decay(peak, end, power)], total, "polynomial"))


@family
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
) -> Schedule:
    """Warm up, hold the peak, then cool down over the last `decay` of the run.

    >>> wsd(1, warmup=2, decay=2, total=6).values().tolist()
    [0.5, 1.0, 1.0, 1.0, 1.0, 0.5]
    """
    rise = WarmupPlan(peak, warmup, warmup_from, warmup_shape)
    stable = HoldPlan(peak, name="stable")
    return from_plan(Chain([rise, stable, _decay(peak, end, shape, decay)], total, "wsd"))


@family
def one_cycle(
    peak: Rate,
    *,
    rise: Length = "50%",
    start: Level = "4%",
    shape: Shape = "linear",
    end: Level = 0.0,
    total: Period = WHOLE_RUN,
) -> Schedule:
    """Go up from `start` to the peak over `rise`, then down to `end`.

    >>> one_cycle(1, start=0, total=4).values().tolist()
    [0.0, 0.5, 1.0, 0.5]
    """
    up = RampPlan(below(peak, start, "start"), peak, rise, shape, "rise")
    return from_plan(Chain([up, _decay(peak, end, shape)], total, "one_cycle"))
