"""Phases to build any schedule from."""

from __future__ import annotations

from operator import lt
from typing import Any

from lrplan.core.arguments import Length, Lengths, Level, Period, Rates, Shape
from lrplan.core.calls import Traits
from lrplan.core.durations import WHOLE_RUN, RunFacts
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.layout import Chain, Context, CustomPlan, HoldPlan, RampPlan
from lrplan.core.engine.pieces import Flat, Points
from lrplan.core.engine.transforms import WarmedUp
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Part, Schedule, builder_with, from_plan, plan_of
from lrplan.families.common import explained, family

_LISTED_POINTS = 1000  # up to this many, each line is a phase of its own


@family
def chain(*parts: Part, total: Period = WHOLE_RUN) -> Schedule:
    """Run phases or schedules one after another, each on its own clock.

    One of them may have no length. It takes the steps that the others leave.

    >>> chain(ramp(0, 1, over=2), hold(), ramp(to=0, over=2), total=6).values().tolist()
    [0.0, 0.5, 1.0, 1.0, 1.0, 0.5]
    """
    if not parts:
        raise ScheduleError("chain needs at least one phase.")
    return from_plan(Chain([plan_of(part) for part in parts], total))


@family
def ramp(
    start: Level | None = None,
    to: Level | None = None,
    *,
    over: Length | None = None,
    shape: Shape = "linear",
) -> Schedule:
    """Move from `start` (by default, where the last phase ended) to `to`.

    >>> ramp(1, 0, over=4, shape="sqrt")(1)
    0.5
    """
    if to is None:
        raise ScheduleError("ramp needs to=, the rate that it moves to.")
    return from_plan(RampPlan(start, to, over, shape, "ramp"))


@family
def hold(value: Level | None = None, *, over: Length | None = None) -> Schedule:
    """Stay at `value` (by default, where the last phase ended).

    >>> chain(hold(1, over=2), hold("50%", over=1)).values().tolist()
    [1.0, 1.0, 0.5]
    """
    return from_plan(HoldPlan(value, over))


@explained
@builder_with(Traits(named=("then",)))
def warmup(
    over: Length, then: Part, *, start: Level | None = None, shape: Shape = "linear"
) -> Schedule:
    """Rise to `then(0)`, and start the clock of `then` at 0 from there.

    >>> warmup(2, then=lp.linear(1, total=2)).values().tolist()
    [0.5, 1.0, 1.0, 0.5]
    """
    return from_plan(WarmedUp(plan_of(then), over, start, shape))


@family
def interpolate(steps: Lengths, values: Rates) -> Schedule:
    """Straight lines through the points. It ends at the last of them.

    >>> interpolate([0, 2, 6], [0, 1, 0]).values().tolist()
    [0.0, 0.5, 1.0, 0.75, 0.5, 0.25]
    """
    points: tuple[Any, ...] = tuple(steps)
    rates = tuple(values)
    if len(points) != len(rates) or len(points) < 2:
        raise ScheduleError(
            "interpolate needs two points or more, and a value for each step, "
            f"but it has {len(points):,} steps and {len(rates):,} values."
        )
    has_units = str in set(map(type, points))

    def resolve(context: Context) -> Curve:
        at = [context.run.measure(step, "steps") for step in points] if has_units else points
        if not all(map(lt, at, at[1:])):
            i = next(i for i in range(len(at)) if at[i] >= at[i + 1])
            raise ScheduleError(
                f"steps must increase, but {at[i]:,} is followed by {at[i + 1]:,}. "
                "Sort the points, and give each step once."
            )
        wait = Curve.of(Flat(rates[0]), "hold").until(at[0])
        lines = Curve.of(Points(at, rates), "interpolate").until(at[-1]).after(at[0])
        if len(at) <= _LISTED_POINTS:
            lines.marks = [(step - at[0], "line") for step in at[:-1]]
        return Curve.joined([wait, lines])

    def length(run: RunFacts) -> int:
        return run.measure(points[-1], "steps")

    return from_plan(CustomPlan("interpolate", resolve, max(rates), length))
