"""The plans behind a schedule's operators and methods."""

from __future__ import annotations

import math
from fractions import Fraction

from lrplan.core.durations import MAX_STEPS, WHOLE_RUN, Length, Level, RunFacts
from lrplan.core.engine import composites
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.layout import (
    Chain,
    Context,
    HoldPlan,
    Plan,
    RampPlan,
    WarmupPlan,
    warmup_curve,
)
from lrplan.core.engine.periods import Cycles
from lrplan.core.engine.pieces import Flat
from lrplan.core.engine.shapes import ShapeLike
from lrplan.core.errors import ScheduleError


class Transform(Plan):
    """A plan made from one other. By default it has the same name, length and curve."""

    def __init__(self, inner: Plan) -> None:
        self.inner, self.name = inner, inner.name

    def apply(self, curve: Curve, run: RunFacts) -> Curve:
        """This plan's curve, given the inner plan's."""
        return curve

    def _length(self, run: RunFacts) -> int | None:
        return self.inner.length(run)

    def _resolve(self, context: Context) -> Curve:
        return self.apply(self.inner.resolve(context), context.run)


class Bound(Transform):
    def __init__(self, inner: Plan, facts: RunFacts) -> None:
        super().__init__(inner)
        self.facts, self.peak = facts, inner.peak

    def inner_run(self, run: RunFacts) -> RunFacts:
        return run._replace(**self.facts.known())

    def _length(self, run: RunFacts) -> int | None:
        own = self.inner.length(self.inner_run(run))
        return self.facts.steps if own is None else own

    def _resolve(self, context: Context) -> Curve:
        run, steps = self.inner_run(context.run), self.facts.steps
        curve = self.inner.resolve(context._replace(run=run, available=steps or context.available))
        if steps is None or self.inner.length(run) is not None:
            return curve
        cut = curve.until(steps)
        cut.tail = curve.tail  # the end of a run does not change what form the tail has
        return cut


class Scaled(Transform):
    def __init__(self, inner: Plan, factor: float) -> None:
        super().__init__(inner)
        self.factor = factor
        self.peak = None if inner.peak is None else factor * inner.peak

    def apply(self, curve: Curve, run: RunFacts) -> Curve:
        return composites.rescaled(curve, self.factor)


class Product(Plan):
    name = "product"

    def __init__(self, a: Plan, b: Plan) -> None:
        self.a, self.b = a, b

    def _length(self, run: RunFacts) -> int | None:
        first, second = self.a.length(run), self.b.length(run)
        return None if first is None or second is None else max(first, second)

    def _resolve(self, context: Context) -> Curve:
        a, b = self.a.resolve_operand(context), self.b.resolve_operand(context)
        return composites.multiplied(a, b)


class Clipped(Transform):
    def __init__(self, inner: Plan, low: Level, high: Level | None) -> None:
        super().__init__(inner)
        self.low, self.high = low, high
        if inner.peak:
            floor, ceiling = self._bounds(inner.peak)
            self.peak = max(floor, inner.peak if ceiling is None else min(inner.peak, ceiling))

    def apply(self, curve: Curve, run: RunFacts) -> Curve:
        has_shares = isinstance(self.low, str) or isinstance(self.high, str)
        peak = self.inner.peak or (curve.highest() if has_shares else None)
        return composites.clipped(curve, *self._bounds(peak))

    def _bounds(self, peak: float | None) -> tuple[float, float | None]:
        context = Context(RunFacts(), peak=peak)
        floor = context.level(self.low, "low")
        ceiling = None if self.high is None else context.level(self.high, "high")
        if ceiling is not None and floor > ceiling:
            raise ScheduleError(f"low ({self.low}) is above high ({self.high}). Swap them.")
        return floor, ceiling


class Shifted(Transform):
    def __init__(self, inner: Plan, steps: int) -> None:
        super().__init__(inner)
        self.steps = steps
        self.peak = inner.peak if steps <= 0 else None

    def apply(self, curve: Curve, run: RunFacts) -> Curve:
        if self.steps < 0:
            wait = Curve.of(Flat(curve.rate(0)), "hold").until(-self.steps)
            return Curve.joined([wait, curve])
        rest = curve.after(self.steps)
        return rest.until(1) if rest.total == 0 else rest

    def _length(self, run: RunFacts) -> int | None:
        own = self.inner.length(run)
        return None if own is None else max(own - self.steps, 1)

    def _resolve(self, context: Context) -> Curve:
        return self.apply(self.inner.resolve_operand(context), context.run)


class Stepped(Transform):
    def __init__(self, inner: Plan, every: Length, round_period: bool) -> None:
        super().__init__(inner)
        self.every, self.round_period = every, round_period

    def apply(self, curve: Curve, run: RunFacts) -> Curve:
        return composites.stepped(curve, self._stairs(run))

    def _stairs(self, run: RunFacts) -> Cycles:
        return Cycles(run.measure_period(self.every, "every", self.round_period))

    def _length(self, run: RunFacts) -> int | None:
        own, stairs = self.inner.length(run), self._stairs(run)
        return None if own is None else stairs.round_up(own)

    def _resolve(self, context: Context) -> Curve:
        return self.apply(self.inner.resolve_operand(context), context.run)


class Truncated(Transform):
    def __init__(self, inner: Plan, total: Length) -> None:
        super().__init__(inner)
        self.total = total

    def _length(self, run: RunFacts) -> int:
        return run.measure_positive(self.total, "total")

    def _resolve(self, context: Context) -> Curve:
        return self.inner.resolve_trunk(context).until(self._length(context.run))


class WarmedUp(Transform):
    """A warmup that rises to the first rate of `main`."""

    def __init__(self, main: Plan, over: Length, start: Level | None, shape: ShapeLike) -> None:
        # That rate is known only once `main` is resolved, so a flat warmup stands in until then.
        super().__init__(Chain([WarmupPlan(0.0, over, None, "linear"), main], name=main.name))
        self.over, self.start, self.shape, self.peak = over, start, shape, main.peak

    def apply(self, curve: Curve, run: RunFacts) -> Curve:
        steps = run.measure(self.over, "warmup")
        main = curve.after(steps)
        return Curve.joined([warmup_curve(main.rate(0), steps, self.start, self.shape), main])


class Repeated(Transform):
    def __init__(self, inner: Plan, times: int | None, round_period: bool) -> None:
        super().__init__(inner)
        self.name, self.peak = "repeat", inner.peak
        self.times, self.round_period = times, round_period

    def piece(self, context: Context) -> composites.Repeat:
        length, period = self.inner.length(context.run), self._own_period(context.run)
        if period is None and self.times and context.available is not None:
            share = Fraction(max(context.available, self.times), self.times)
            period = round(share) if self.round_period else share
            length = math.ceil(period)
        once = self.inner.resolve(context._replace(available=length))
        length = once.total if length is None else length
        if not length:
            raise ScheduleError("repeat needs a schedule that has a length. Give it total=.")
        return composites.Repeat(once.until(length), Cycles(period or length))

    def _own_period(self, run: RunFacts) -> Fraction | int | None:
        period = self.inner.length(run) if self.round_period else _exact_length(self.inner, run)
        return period and max(Fraction(period), Fraction(1))

    def _length(self, run: RunFacts) -> int | None:
        period = self._own_period(run)
        return None if period is None or self.times is None else round(period * self.times)

    def _resolve(self, context: Context) -> Curve:
        piece = self.piece(context)
        curve = Curve.of(piece, "repeat")
        if self.times is None:
            return curve
        total = round(piece.cycles.period * self.times)
        if total > MAX_STEPS:
            raise ScheduleError(f"times={self.times:,} makes more than the limit of 10^18 steps.")
        return curve.until(total)


def _exact_length(plan: Plan, run: RunFacts) -> Fraction | int | None:
    """A plan's length before it is rounded, where it comes straight from lengths with units."""
    if plan.fixed:
        return plan.length(run)
    match plan:
        case Chain() if plan.total != WHOLE_RUN:
            return run.measure_period(plan.total, "total", rounded=False)
        case Chain():
            lengths = [_exact_length(part, run) for part in plan.parts]
            return None if None in lengths else sum(filter(None, lengths))
        case RampPlan() | HoldPlan() | WarmupPlan() if plan.over is not None:
            return run.measure_exactly(plan.over, "over")
        case Scaled() | Clipped() | WarmedUp():
            return _exact_length(plan.inner, run)
    return plan.length(run)
