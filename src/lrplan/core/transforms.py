"""The plans behind the schedule's operators and methods."""

from __future__ import annotations

from lrplan.core import composites
from lrplan.core.arguments import Level
from lrplan.core.durations import MAX_STEPS, Length, RunFacts
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.layout import Place, Plan
from lrplan.core.engine.pieces import Flat
from lrplan.core.errors import ScheduleError


def bound(plan: Plan, facts: RunFacts) -> Plan:
    def length(run: RunFacts) -> int | None:
        own = plan.length(run._replace(**facts.known()))
        return facts.steps if own is None else own

    def lay(place: Place) -> Curve:
        run = place.run._replace(**facts.known())
        if facts.steps is None:
            return plan.lay(place._replace(run=run))
        if place.stretch:
            return plan.lay(place._replace(run=run._replace(steps=place.room)))
        curve = plan.lay(place._replace(run=run, room=facts.steps))
        if plan.length(run) is not None:
            return curve
        # The end of a run does not change what form the schedule's tail has.
        cut = curve.until(facts.steps)
        cut.tail = curve.tail
        return cut

    return plan._replace(lay=lay, length=length)


def scaled(plan: Plan, factor: float) -> Plan:
    return plan._replace(
        lay=lambda place: composites.rescaled(plan.lay(place), factor),
        peak=None if plan.peak is None else factor * plan.peak,
    )


def multiplied(a: Plan, b: Plan) -> Plan:
    def length(run: RunFacts) -> int | None:
        first, second = a.length(run), b.length(run)
        return None if first is None or second is None else max(first, second)

    def lay(place: Place) -> Curve:
        if not place.stretch:
            return composites.multiplied(a.lay_inside(place), b.lay_inside(place))
        # Only the factor that sets the length is stretched: the other may be a warmup.
        longest = max(a.length(place.run) or MAX_STEPS, b.length(place.run) or MAX_STEPS)
        curves = [
            plan.lay_inside(place._replace(stretch=plan.length(place.run) in (None, longest)))
            for plan in (a, b)
        ]
        return composites.multiplied(*curves)

    return Plan("product", lay, length)


def clipped(plan: Plan, low: Level, high: Level | None) -> Plan:
    def bounds(peak: float | None) -> tuple[float, float | None]:
        place = Place(RunFacts(), peak=peak)
        floor, ceiling = (
            place.level(low, "low"),
            None if high is None else place.level(high, "high"),
        )
        if ceiling is not None and floor > ceiling:
            raise ScheduleError(f"low ({low}) is above high ({high}). Swap them.")
        return floor, ceiling

    def lay(place: Place) -> Curve:
        curve = plan.lay(place)
        shares = isinstance(low, str) or isinstance(high, str)
        peak = plan.peak or (curve.highest() if shares else None)
        return composites.clipped(curve, *bounds(peak))

    if not plan.peak:
        return plan._replace(lay=lay, peak=None)
    floor, ceiling = bounds(plan.peak)
    peak = plan.peak if ceiling is None else min(plan.peak, ceiling)
    return plan._replace(lay=lay, peak=max(peak, floor))


def shifted(plan: Plan, steps: int) -> Plan:
    def length(run: RunFacts) -> int | None:
        own = plan.length(run)
        return None if own is None else max(own - steps, 1)

    def lay(place: Place) -> Curve:
        if place.stretch and place.room is not None:
            place = place._replace(room=max(place.room + steps, 1))
        curve = plan.lay_inside(place)
        if steps < 0:
            return Curve.joined([Curve.of(Flat(curve.rate(0)), "hold").until(-steps), curve])
        rest = curve.after(steps)
        return rest.until(1) if rest.total == 0 else rest

    return Plan(plan.name, lay, length, plan.peak if steps <= 0 else None)


def repeated(plan: Plan, times: int | None) -> Plan:
    def length(run: RunFacts) -> int | None:
        own = plan.length(run)
        return None if own is None or times is None else own * times

    def lay(place: Place) -> Curve:
        period = plan.length(place.run)
        if period is None and times is not None and place.room is not None:
            period = max(round(place.room / times), 1)
        once = plan.lay(place._replace(room=period, stretch=False))
        period = once.total if period is None else period
        if not period:
            raise ScheduleError("repeat needs a schedule that has a length. Give it total=.")
        endless = Curve.of(composites.Repeat(once.until(period), period), "repeat")
        if times is None or place.stretch:
            return endless
        if period * times > MAX_STEPS:
            raise ScheduleError(f"times={times:,} makes more than the limit of 10^18 steps.")
        return endless.until(period * times)

    return Plan("repeat", lay, length, plan.peak)


def stepped(plan: Plan, every: Length) -> Plan:
    def length(run: RunFacts) -> int | None:
        own, stair = plan.length(run), run.measure_positive(every, "every")
        return None if own is None else -(-own // stair) * stair

    def lay(place: Place) -> Curve:
        stair = place.run.measure_positive(every, "every")
        return composites.Stairs(plan.lay_inside(place), stair).stepped()

    return Plan(plan.name, lay, length)


def cut(plan: Plan, total: Length) -> Plan:
    def length(run: RunFacts) -> int:
        return run.measure_positive(total, "total")

    def lay(place: Place) -> Curve:
        curve = plan.lay_as_trunk(place)
        return curve if place.stretch else curve.until(length(place.run))

    return Plan(plan.name, lay, length)
