"""Families that go round in cycles."""

from __future__ import annotations

from lrplan.core.arguments import Level, Period, Positive, Rate, Shape, Shrink
from lrplan.core.durations import Length
from lrplan.core.engine import layout
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.layout import WHOLE_RUN, Place, Plan, below, chain
from lrplan.core.engine.pieces import Restarts, Triangles
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import builder


@builder
def restarts(
    peak: Rate,
    *,
    period: Period,
    growth: Positive = 1.0,
    decay: Shrink = 1.0,
    warmup: Length = 0,
    warmup_from: Level | None = None,
    warmup_shape: Shape = "linear",
    end: Level = 0.0,
    total: Period = WHOLE_RUN,
) -> Plan:
    """SGDR. Cosine cycle `i` lasts `period * growth**i` steps and starts at `peak * decay**i`.

    >>> restarts(1, period=10, growth=2, decay=0.5)([0, 10, 30]).tolist()
    [1.0, 0.5, 0.25]
    """
    if growth < 1:
        raise ScheduleError(f"growth must be 1 or more, but it is {growth}: cycles would vanish.")
    floor = below(peak, end, "end")

    def lay(place: Place) -> Curve:
        steps = place.run.measure_positive(period, "period")
        return Curve.of(Restarts(peak, floor, steps, growth, decay), "restarts")

    rise = layout.rise(peak, warmup, warmup_from, warmup_shape)
    return chain([rise, Plan("restarts", lay, peak=peak)], total, "restarts")


@builder
def cyclic(
    low: Level, peak: Rate, *, period: Period, decay: Shrink = 1.0, total: Period = WHOLE_RUN
) -> Plan:
    """Triangles from `low` up to the peak and back, once a period. Their height shrinks by `decay`.

    >>> cyclic(0, 1, period=4, decay=0.5).values(8).tolist()
    [0.0, 0.5, 1.0, 0.5, 0.0, 0.25, 0.5, 0.25]
    """
    floor = below(peak, low, "low")

    def lay(place: Place) -> Curve:
        steps = place.run.measure(period, "period")
        if steps < 2:
            raise ScheduleError(f"period must be 2 steps or more to go up and down, not {steps}.")
        return Curve.of(Triangles(floor, peak, steps, decay), "cycles")

    return chain([Plan("cycles", lay, peak=peak)], total, "cyclic")
