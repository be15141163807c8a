"""Families that can run for ever. Given a total, they stop there."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable

from lrplan.core.arguments import Count, Level, Milestones, Period, Positive, Rate, Shape, Timescale
from lrplan.core.durations import MAX_STEPS, Length
from lrplan.core.engine import layout
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.layout import WHOLE_RUN, Place, Plan, chain, hold
from lrplan.core.engine.pieces import Drops, Exponential, Flat, Piece, PowerLaw, Segment
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import builder

_MOST_GROWTH = math.log(1e30)


def _decay(lay: Callable[[Place], Curve], peak: float | None) -> Plan:
    return Plan("decay", lay, peak=peak)


def _geometric(piece: Piece, peak: float, slope: float) -> Curve:
    """A rate that changes by e^slope a step. If it grows, it stops before it overflows."""
    if slope == 0:
        return Curve.of(Flat(peak), "hold")
    if slope < 0:
        return Curve.of(piece, "decay")
    growth = Curve.of(piece, "growth").until(max(int(min(_MOST_GROWTH / slope, MAX_STEPS)), 1))
    return Curve(growth.segments, growth.marks, None)


@builder
def constant(
    peak: Rate,
    *,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    total: Period = WHOLE_RUN,
) -> Plan:
    """Warm up, then stay at the peak.

    >>> constant(1, warmup=2).values(4).tolist()
    [0.5, 1.0, 1.0, 1.0]
    """
    rise = layout.rise(peak, warmup, warmup_from, warmup_shape)
    return chain([rise, hold(peak)], total, "constant")


@builder
def step_decay(
    peak: Rate,
    *,
    every: Period,
    gamma: Positive = 0.1,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    total: Period = WHOLE_RUN,
) -> Plan:
    """Multiply the rate by `gamma` every so many steps, counted from the start of the run.

    >>> step_decay(1, every=2, gamma=0.5).values(5).tolist()
    [1.0, 1.0, 0.5, 0.5, 0.25]
    """

    def lay(place: Place) -> Curve:
        steps = place.run.measure_positive(every, "every")
        drops = _geometric(Drops(peak, gamma, steps), peak, math.log(gamma) / steps)
        return drops.after(place.elapsed)

    rise = layout.rise(peak, warmup, warmup_from, warmup_shape)
    return chain([rise, _decay(lay, peak if gamma <= 1 else None)], total, "step_decay")


@builder
def multistep(
    peak: Rate,
    *,
    milestones: Milestones,
    gamma: Positive = 0.1,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    total: Period = WHOLE_RUN,
) -> Plan:
    """Multiply the rate by `gamma` at each milestone. One that is given twice counts twice.

    >>> multistep(1, milestones=[1, 3], gamma=0.5).values(4).tolist()
    [1.0, 0.5, 0.5, 0.25]
    """
    if len(tuple(milestones)) * math.log(gamma) > _MOST_GROWTH:
        raise ScheduleError(f"gamma={gamma} makes the rate overflow at these milestones. Lower it.")

    def lay(place: Place) -> Curve:
        drops_at = Counter(place.run.measure(step, "milestones") for step in milestones)
        segments, drops = [], 0
        for step in sorted({0, *drops_at}):
            drops += drops_at[step]
            segments.append(Segment(step, Flat(peak * gamma**drops), step))
        return Curve(segments, [(s.start, "hold") for s in segments], None).after(place.elapsed)

    rise = layout.rise(peak, warmup, warmup_from, warmup_shape)
    return chain([rise, _decay(lay, peak if gamma <= 1 else None)], total, "multistep")


@builder
def exponential(
    peak: Rate,
    *,
    gamma: Positive | None = None,
    every: Period = 1,
    rate: Rate | None = None,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    total: Period = WHOLE_RUN,
) -> Plan:
    """Shrink smoothly, by a factor of `gamma` (or e^-rate) every so many steps.

    >>> round(exponential(1, gamma=0.25, every=2)(1), 12)
    0.5
    """
    if (gamma is None) == (rate is None):
        raise ScheduleError("exponential needs either gamma= or rate=, and not both.")
    change = math.log(gamma) if gamma else -(rate or 0.0)

    def lay(place: Place) -> Curve:
        slope = change / place.run.measure_positive(every, "every")
        return _geometric(Exponential(peak, slope), peak, slope)

    rise = layout.rise(peak, warmup, warmup_from, warmup_shape)
    return chain([rise, _decay(lay, peak if change <= 0 else None)], total, "exponential")


@builder
def inverse_time(
    peak: Rate,
    *,
    timescale: Timescale,
    power: Positive = 1.0,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    total: Period = WHOLE_RUN,
) -> Plan:
    """Fall as `peak / (1 + t / timescale) ** power`.

    >>> inverse_time(1, timescale=10)(30)
    0.25
    """

    def lay(place: Place) -> Curve:
        has_unit = isinstance(timescale, str)
        scale = place.run.measure_positive(timescale, "timescale") if has_unit else float(timescale)
        return Curve.of(PowerLaw(peak, scale, power), "decay")

    rise = layout.rise(peak, warmup, warmup_from, warmup_shape)
    return chain([rise, _decay(lay, peak)], total, "inverse_time")


def _inverse_sqrt(peak: float, warmup: Length, start: Level | None, shape: Shape) -> list[Plan]:
    def lay(place: Place) -> Curve:
        # The default warmup tops out on its last step, so the decay is one step further along.
        ahead = start is None and place.elapsed > 0
        return Curve.of(PowerLaw(peak, max(place.elapsed, 1), 0.5), "decay", -ahead)

    return [layout.rise(peak, warmup, start, shape), _decay(lay, peak)]


@builder
def inverse_sqrt(
    peak: Rate,
    *,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    total: Period = WHOLE_RUN,
) -> Plan:
    """Warm up to the peak, then fall as one over the square root of the step.

    >>> inverse_sqrt(1, warmup=4)(15)
    0.5
    """
    return chain(_inverse_sqrt(peak, warmup, warmup_from, warmup_shape), total, "inverse_sqrt")


@builder
def noam(
    d_model: Count,
    *,
    warmup: Length = 4000,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    total: Period = WHOLE_RUN,
) -> Plan:
    """The first Transformer's schedule: `inverse_sqrt`, peaking at 1 / sqrt(d_model * warmup).

    >>> round(noam(512, warmup=4000).peak, 10)
    0.0006987712
    """

    def lay(place: Place) -> Curve:
        peak = (int(d_model) * max(place.run.measure(warmup, "warmup"), 1)) ** -0.5
        return chain(_inverse_sqrt(peak, warmup, warmup_from, warmup_shape)).lay(place)

    return chain([_decay(lay, None)], total, "noam")
