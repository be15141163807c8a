"""Families that go round in cycles."""

from __future__ import annotations

import math
from fractions import Fraction

from lrplan.core.arguments import Count, Flag, Length, Level, Period, Positive, Rate, Shape, Shrink
from lrplan.core.durations import WHOLE_RUN
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.layout import Chain, Context, CustomPlan, WarmupPlan, below
from lrplan.core.engine.periods import MAX_CYCLES, Cycles, periods_in
from lrplan.core.engine.pieces import Restarts, Triangles
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule, from_plan
from lrplan.families.common import family


@family
def restarts(
    peak: Rate,
    *,
    period: Period | None = None,
    cycles: Count | None = None,
    growth: Positive = 1.0,
    decay: Shrink = 1.0,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    end: Level = 0.0,
    total: Period = WHOLE_RUN,
    round_period: Flag = False,
) -> Schedule:
    """SGDR. Cosine cycle `i` lasts `period * growth**i` steps and starts at `peak * decay**i`.

    Give `period`, or `cycles`: so many then share the steps after the warmup.

    >>> restarts(1, period=10, growth=2, decay=0.5)([0, 10, 30]).tolist()
    [1.0, 0.5, 0.25]
    >>> restarts(0.1, cycles=3, warmup=100, total=1000).cycle_ends()
    [400, 700, 1000]
    """
    if (period is None) == (cycles is None):
        raise ScheduleError("restarts needs period= or cycles=, and not both.")
    if growth < 1:
        raise ScheduleError(f"growth must be 1 or more, but it is {growth}: cycles would vanish.")
    floor = below(peak, end, "end")

    def resolve(context: Context) -> Curve:
        if period is not None:
            first = context.run.measure_period(period, "period", round_period)
            return Curve.of(Restarts(peak, floor, decay, Cycles(first, growth)), "restarts")
        steps = context.steps_for("last cycle")
        first = _first_period(int(cycles or 1), growth, steps)
        first = round(first) if round_period else first
        piece = Restarts(peak, floor, decay, Cycles(first, growth, steps))
        return Curve.of(piece, "restarts").until(steps)

    rise = WarmupPlan(peak, warmup, warmup_from, warmup_shape)
    return from_plan(Chain([rise, CustomPlan("restarts", resolve, peak)], total, "restarts"))


def _first_period(cycles: int, growth: float, steps: int) -> Fraction:
    """The length of the first of so many cycles that fill `steps`."""
    if cycles > MAX_CYCLES:
        raise ScheduleError(f"cycles={cycles:,} is over the limit of {MAX_CYCLES:,}. Give period=.")
    overflows = (cycles - 1) * math.log(growth) > math.log(steps + 1)
    if overflows or periods_in(cycles, growth) > steps:
        raise ScheduleError(
            f"cycles={cycles:,} do not fit the {steps:,} steps after the warmup: the first would "
            "be shorter than a step. Lower cycles, or raise total."
        )
    return steps / periods_in(cycles, growth)


@family
def cyclic(
    low: Level,
    peak: Rate,
    *,
    period: Period,
    decay: Shrink = 1.0,
    total: Period = WHOLE_RUN,
    round_period: Flag = False,
) -> Schedule:
    """Triangles from `low` up to the peak and back, once a period. Their height shrinks by `decay`.

    >>> cyclic(0, 1, period=4, decay=0.5).values(8).tolist()
    [0.0, 0.5, 1.0, 0.5, 0.0, 0.25, 0.5, 0.25]
    """
    floor = below(peak, low, "low")

    def resolve(context: Context) -> Curve:
        steps = context.run.measure(period, "period")
        if steps < 2:
            raise ScheduleError(f"period must be 2 steps or more to go up and down, not {steps}.")
        cycles = Cycles(max(context.run.measure_period(period, "period", round_period), 2))
        return Curve.of(Triangles(floor, peak, decay, cycles), "cycles")

    return from_plan(Chain([CustomPlan("cycles", resolve, peak)], total, "cyclic"))
