"""Changes of plan, which keep the steps already taken: what they share, and the cooldown.

A run may be changed thousands of times, so nothing here recurses from one change to the next.
"""

from __future__ import annotations

from copy import copy

from lrplan.core.durations import Length, Level, RunFacts
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.layout import Context, Plan, ramp_curve
from lrplan.core.engine.shapes import ShapeLike
from lrplan.core.engine.transforms import Transform
from lrplan.core.errors import ScheduleError


class PlanChange(Transform):
    """A subclass defines `_new_total` and `_branch`."""

    def planned_run(self, run: RunFacts) -> RunFacts:
        """The run as it was planned before the change: what shares such as "60%" refer to."""
        return run._replace(steps=self.inner.length(run) or run.steps)

    def _new_total(self, planned: RunFacts) -> int:
        raise NotImplementedError

    def _branch(self, context: Context) -> Curve:
        raise NotImplementedError

    def _length(self, run: RunFacts) -> int | None:
        changes = self._unresolved()
        total = changes[0].inner.length(run)
        for change in changes:
            total = change._new_total(run._replace(steps=total or run.steps))
        return total

    def _resolve(self, context: Context) -> Curve:
        changes = self._unresolved()
        plan = changes[0].inner
        for change in changes:
            resolved = copy(change)  # the original may be bound to other facts elsewhere
            resolved.inner = plan
            resolved.fixed = resolved._branch(context)
            plan = resolved
        return plan.resolve(context)

    def _unresolved(self) -> list[PlanChange]:
        """The changes that still depend on the context, oldest first. The last is this one."""
        changes = [self]
        while isinstance(inner := changes[-1].inner, PlanChange) and not inner.fixed:
            changes.append(inner)
        return changes[::-1]


class Cooldown(PlanChange):
    def __init__(self, inner: Plan, at: Length, over: Length, to: Level, shape: ShapeLike) -> None:
        super().__init__(inner)
        self.name, self.at, self.over, self.to, self.shape = "cooldown", at, over, to, shape

    def steps(self, run: RunFacts) -> int:
        return self.planned_run(run).measure_positive(self.over, "over")

    def cool(self, trunk: Curve, start: int, context: Context) -> Curve:
        """`trunk` until `start`, and then the cooldown."""
        peak = self.inner.peak or (trunk.highest() if isinstance(self.to, str) else None)
        first = trunk.rate(start)
        last = context._replace(peak=peak).level(self.to, "to")
        if last > first:
            raise ScheduleError(
                f"to ({self.to}) is above the rate at step {start:,} ({first:.4g}), "
                "so this would not cool down. Lower it."
            )
        fall = ramp_curve(first, last, self.steps(context.run), self.shape, "cooldown")
        return Curve.joined([trunk.until(start), fall])

    def _new_total(self, planned: RunFacts) -> int:
        return planned.measure(self.at, "at") + planned.measure_positive(self.over, "over")

    def _branch(self, context: Context) -> Curve:
        start = self.planned_run(context.run).measure(self.at, "at")
        return self.cool(self.inner.resolve_trunk(context), start, context)
