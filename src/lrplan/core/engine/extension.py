"""Making a run longer, with no jump in the rate."""

from __future__ import annotations

from lrplan.core.durations import Length, RunFacts
from lrplan.core.engine.changes import PlanChange
from lrplan.core.engine.composites import clipped, rescaled
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.layout import Context, Plan, ramp_curve
from lrplan.core.engine.pieces import Flat
from lrplan.core.engine.stretch import stretch
from lrplan.core.errors import ScheduleError


class Extension(PlanChange):
    def __init__(self, inner: Plan, at: Length, total: Length, rewarm: Length) -> None:
        super().__init__(inner)
        self.name, self.at, self.total, self.rewarm = "extend", at, total, rewarm

    def _new_total(self, planned: RunFacts) -> int:
        return planned.measure_positive(self.total, "total")

    def _branch(self, context: Context) -> Curve:
        old = self.inner.resolve_trunk(context)
        planned = self.planned_run(context.run)
        at, total = planned.measure(self.at, "at"), self._new_total(planned)
        new_run = context.run._replace(steps=total)
        joins = at + new_run.measure(self.rewarm, "rewarm")
        if joins >= total:
            what = "at plus rewarm" if self.rewarm else "at"
            raise ScheduleError(
                f"total ({total:,}) must be past {what} ({joins:,}). "
                "It is the length of the whole run, not the steps to add."
            )
        longer = stretch(self.inner, context._replace(run=new_run, available=total)).until(total)
        if not self.rewarm:
            return Curve.joined([old.until(at), _carry_on(old, longer, at, total)])
        rise = ramp_curve(old.rate(at), longer.rate(joins), joins - at, "linear", "rewarm")
        return Curve.joined([old.until(at), rise, longer.after(joins)])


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
    warm = min(_end_of_rise(old, at), total - 1)
    joins = min(max(warm, longer.top), total - 1)
    in_use, planned, end = old.rate(warm), longer.rate(joins), longer.rate(total)
    if in_use == planned:
        rest = longer.after(joins)
    elif planned <= end or in_use < end:
        rest = ramp_curve(in_use, end, total - joins, "linear", "decay")
    else:
        rest = rescaled(longer.after(joins), (in_use - end) / (planned - end), pivot=end)
        if in_use > planned:  # scaled up, a later cycle could pass the peak
            rest = clipped(rest, 0.0, old.highest())
    waiting = Curve.of(Flat(in_use), "hold").until(joins - warm)
    return Curve.joined([old.after(at).until(warm - at), waiting, rest])


def _end_of_rise(curve: Curve, at: int) -> int:
    """The step of the curve's top, or `at` if that is behind."""
    # The top is nearly always at the start of an early phase, which saves searching a long past.
    seen = max(curve.rate(start) for start, _ in curve.marks[:8] if start <= at)
    return at if curve.after(at).highest() <= seen else max(at, curve.top)
