"""Changes of plan that keep the steps already taken."""

from __future__ import annotations

from lrplan.core.arguments import Level
from lrplan.core.composites import clipped, rescaled
from lrplan.core.durations import Length, RunFacts
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.layout import Place, Plan, ramp_curve
from lrplan.core.engine.pieces import Flat
from lrplan.core.engine.shapes import ShapeLike
from lrplan.core.errors import ScheduleError


def _as_planned(plan: Plan, run: RunFacts) -> RunFacts:
    """The run that shares such as "60%" refer to."""
    return run._replace(steps=plan.length(run) or run.steps)


def cooled(plan: Plan, at: Length, over: Length, to: Level, shape: ShapeLike) -> Plan:
    def lengths(run: RunFacts) -> tuple[int, int]:
        run = _as_planned(plan, run)
        return run.measure(at, "at"), run.measure_positive(over, "over")

    def lay(place: Place) -> Curve:
        start, steps = lengths(place.run)
        if place.stretch and place.room is not None:
            start = max(place.room - steps, 0)
        trunk = plan.lay_as_trunk(place)
        peak = plan.peak or (trunk.highest() if isinstance(to, str) else None)
        first, last = trunk.rate(start), place._replace(peak=peak).level(to, "to")
        if last > first:
            raise ScheduleError(
                f"to ({to}) is above the rate at step {start:,} ({first:.4g}), "
                "so this would not cool down. Lower it."
            )
        return Curve.joined([trunk.until(start), ramp_curve(first, last, steps, shape, "cooldown")])

    return Plan("cooldown", lay, lambda run: sum(lengths(run)))


def extended(plan: Plan, at: Length, total: Length, rewarm: Length) -> Plan:
    def length(run: RunFacts) -> int:
        return _as_planned(plan, run).measure_positive(total, "total")

    def lay(place: Place) -> Curve:
        if place.stretch:
            return plan.lay(place)
        old, steps = plan.lay_as_trunk(place), length(place.run)
        new_run = place.run._replace(steps=steps)
        start = _as_planned(plan, place.run).measure(at, "at")
        joins = start + new_run.measure(rewarm, "rewarm")
        if joins >= steps:
            raise ScheduleError(
                f"total ({steps:,}) must be past at{' plus rewarm' if rewarm else ''} ({joins:,}). "
                "It is the length of the whole run, not the steps to add."
            )
        longer = plan.lay(place._replace(run=new_run, room=steps, stretch=True)).until(steps)
        if not rewarm:
            return Curve.joined([old.until(start), _carry_on(old, longer, start, steps)])
        rise = ramp_curve(old.rate(start), longer.rate(joins), joins - start, "linear", "rewarm")
        return Curve.joined([old.until(start), rise, longer.after(joins)])

    return Plan("extend", lay, length)


def _carry_on(old: Curve, longer: Curve, at: int, total: int) -> Curve:
    """From `at`, the longer run's curve, scaled so that it starts at the rate in use."""
    if at and not old.rate(at) and old.total is not None and at >= old.total:
        raise ScheduleError(
            f"the rate is already 0 at step {at:,}, so the added steps would train nothing. "
            'Give rewarm=, such as "1%", or extend from an earlier checkpoint.'
        )
    if old.rate(at) == longer.rate(at) and (at or old.rate(0)):
        return longer.after(at)
    # A warmup under way finishes as planned, and its peak is held until the longer one's is over.
    warm = min(max(at, old.top()), total - 1)
    joins = min(max(warm, longer.top()), total - 1)
    rate, there, end = old.rate(warm), longer.rate(joins), longer.rate(total)
    if rate == there:
        rest = longer.after(joins)
    elif there <= end or rate < end:
        rest = ramp_curve(rate, end, total - joins, "linear", "decay")
    else:
        rest = rescaled(longer.after(joins), (rate - end) / (there - end), pivot=end)
        if rate > there:
            rest = clipped(rest, 0.0, old.highest())
    waiting = Curve.of(Flat(rate), "hold").until(joins - warm)
    return Curve.joined([old.after(at).until(warm - at), waiting, rest])
