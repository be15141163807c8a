"""Families that can run for ever. Given a total, they stop there."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable

from lrplan.core.arguments import (
    Count,
    Flag,
    Length,
    Level,
    Milestones,
    NonNegative,
    Period,
    Positive,
    Rate,
    Shape,
    Timescale,
)
from lrplan.core.calls import Traits
from lrplan.core.durations import MAX_STEPS, WHOLE_RUN
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.layout import Chain, Context, CustomPlan, HoldPlan, Plan, WarmupPlan
from lrplan.core.engine.periods import Cycles
from lrplan.core.engine.pieces import Drops, Exponential, Flat, Piece, PowerLaw, Segment
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule, builder_with, from_plan
from lrplan.families.common import explained, family

_MOST_GROWTH = math.log(1e30)


def _decay(resolve: Callable[[Context], Curve], peak: float | None) -> Plan:
    return CustomPlan("decay", resolve, peak)


def _geometric(piece: Piece, peak: float, slope: float) -> Curve:
    """A rate that changes by e^slope a step. If it grows, it stops before it overflows."""
    if slope == 0:
        return Curve.of(Flat(peak), "hold")
    if slope < 0:
        return Curve.of(piece, "decay")
    steps = int(min(_MOST_GROWTH / slope, MAX_STEPS))
    growth = Curve.of(piece, "growth").until(max(steps, 1))
    return Curve(growth.segments, growth.marks, None)


@family
def constant(
    peak: Rate,
    *,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    total: Period = WHOLE_RUN,
) -> Schedule:
    """Warm up, then stay at the peak.

    >>> constant(1, warmup=2).values(4).tolist()
    [0.5, 1.0, 1.0, 1.0]
    """
    rise = WarmupPlan(peak, warmup, warmup_from, warmup_shape)
    return from_plan(Chain([rise, HoldPlan(peak)], total, "constant"))


@family
def step_decay(
    peak: Rate,
    *,
    every: Period,
    gamma: Positive = 0.1,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    total: Period = WHOLE_RUN,
    round_period: Flag = False,
) -> Schedule:
    """Multiply the rate by `gamma` every so many steps, counted from the start of the run.

    >>> step_decay(1, every=2, gamma=0.5).values(5).tolist()
    [1.0, 1.0, 0.5, 0.5, 0.25]
    """

    def resolve(context: Context) -> Curve:
        steps = context.run.measure_period(every, "every", round_period)
        drops = _geometric(Drops(peak, gamma, Cycles(steps)), peak, math.log(gamma) / steps)
        return drops.after(context.elapsed)

    rise = WarmupPlan(peak, warmup, warmup_from, warmup_shape)
    return from_plan(
        Chain([rise, _decay(resolve, peak if gamma <= 1 else None)], total, "step_decay")
    )


@family
def multistep(
    peak: Rate,
    *,
    milestones: Milestones,
    gamma: Positive = 0.1,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    total: Period = WHOLE_RUN,
) -> Schedule:
    """Multiply the rate by `gamma` at each milestone. One that is given twice counts twice.

    >>> multistep(1, milestones=[1, 3], gamma=0.5).values(4).tolist()
    [1.0, 0.5, 0.5, 0.25]
    """
    if len(tuple(milestones)) * math.log(gamma) > _MOST_GROWTH:
        raise ScheduleError(f"gamma={gamma} makes the rate overflow at these milestones. Lower it.")

    def resolve(context: Context) -> Curve:
        drops_at = Counter(context.run.measure(step, "milestones") for step in milestones)
        segments, drops = [], 0
        for step in sorted({0, *drops_at}):
            drops += drops_at[step]
            segments.append(Segment(step, Flat(peak * gamma**drops), step))
        return Curve(segments, [(s.start, "hold") for s in segments], None).after(context.elapsed)

    rise = WarmupPlan(peak, warmup, warmup_from, warmup_shape)
    return from_plan(
        Chain([rise, _decay(resolve, peak if gamma <= 1 else None)], total, "multistep")
    )


@family
def exponential(
    peak: Rate,
    *,
    gamma: Positive | None = None,
    every: Period = 1,
    rate: NonNegative | None = None,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    total: Period = WHOLE_RUN,
) -> Schedule:
    """Shrink smoothly, by a factor of `gamma` (or e^-rate) every so many steps.

    >>> round(exponential(1, gamma=0.25, every=2)(1), 12)
    0.5
    """
    if (gamma is None) == (rate is None):
        raise ScheduleError("exponential needs either gamma= or rate=, and not both.")
    change = math.log(gamma) if gamma else -(rate or 0.0)

    def resolve(context: Context) -> Curve:
        slope = change / context.run.measure_positive(every, "every")
        return _geometric(Exponential(peak, slope), peak, slope)

    rise = WarmupPlan(peak, warmup, warmup_from, warmup_shape)
    return from_plan(
        Chain([rise, _decay(resolve, peak if change <= 0 else None)], total, "exponential")
    )


@family
def inverse_time(
    peak: Rate,
    *,
    timescale: Timescale,
    power: Positive = 1.0,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    total: Period = WHOLE_RUN,
) -> Schedule:
    """Fall as `peak / (1 + t / timescale) ** power`.

    >>> inverse_time(1, timescale=10)(30)
    0.25
    """

    def resolve(context: Context) -> Curve:
        has_unit = isinstance(timescale, str)
        scale = (
            context.run.measure_positive(timescale, "timescale") if has_unit else float(timescale)
        )
        return Curve.of(PowerLaw(peak, scale, power), "decay")

    rise = WarmupPlan(peak, warmup, warmup_from, warmup_shape)
    return from_plan(Chain([rise, _decay(resolve, peak)], total, "inverse_time"))


def _inverse_sqrt(peak: float, warmup: Length, start: Level | None, shape: Shape) -> list[Plan]:
    def resolve(context: Context) -> Curve:
        # The default warmup tops out on its last step, so the decay is one step further along.
        ahead = start is None and context.elapsed > 0
        return Curve.of(PowerLaw(peak, max(context.elapsed, 1), 0.5), "decay", -ahead)

    return [WarmupPlan(peak, warmup, start, shape), _decay(resolve, peak)]


@family
def inverse_sqrt(
    peak: Rate,
    *,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    total: Period = WHOLE_RUN,
) -> Schedule:
    """Warm up to the peak, then fall as one over the square root of the step.

    >>> inverse_sqrt(1, warmup=4)(15)
    0.5
    """
    return from_plan(
        Chain(_inverse_sqrt(peak, warmup, warmup_from, warmup_shape), total, "inverse_sqrt")
    )


@explained
@builder_with(Traits(fixed_height=True))
def noam(
    d_model: Count,
    *,
    warmup: Length = 4000,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    total: Period = WHOLE_RUN,
) -> Schedule:
    """The first Transformer's schedule: `inverse_sqrt`, peaking at 1 / sqrt(d_model * warmup).

    >>> round(noam(512, warmup=4000).peak, 10)
    0.0006987712
    """

    def resolve(context: Context) -> Curve:
        peak = (int(d_model) * max(context.run.measure(warmup, "warmup"), 1)) ** -0.5
        return Chain(_inverse_sqrt(peak, warmup, warmup_from, warmup_shape)).resolve(context)

    return from_plan(Chain([_decay(resolve, None)], total, "noam"))
