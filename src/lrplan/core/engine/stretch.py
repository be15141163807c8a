"""The curve that a plan would have had in a run of another length. `extend` follows it."""

from __future__ import annotations

from functools import partial

from lrplan.core.durations import MAX_STEPS
from lrplan.core.engine import composites
from lrplan.core.engine.changes import Cooldown, PlanChange
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.layout import Chain, Context, CustomPlan, HoldPlan, Plan, RampPlan
from lrplan.core.engine.transforms import (
    Bound,
    Product,
    Repeated,
    Shifted,
    Transform,
    Truncated,
)


def stretch(plan: Plan, context: Context) -> Curve:
    """Resolve `plan` to fill the steps that are available, even if it has a length of its own."""
    steps = context.steps_for(plan.name)
    match plan:
        case Chain():
            return _chain(plan, context, steps)
        case RampPlan():
            return RampPlan(plan.start, plan.to, steps, plan.shape, plan.name).resolve(context)
        case HoldPlan() if plan.over is not None:
            return HoldPlan(plan.value, steps, plan.name).resolve(context)
        case Bound():
            run = plan.inner_run(context.run)
            if plan.facts.steps:
                run = run._replace(steps=steps)
            return stretch(plan.inner, context._replace(run=run))
        case Product():
            return _product(plan, context)
        case Shifted():
            ahead = context._replace(available=max(steps + plan.steps, 1))
            return plan.apply(stretch(plan.inner, ahead), context.run)
        case Repeated():
            return Curve.of(plan.piece(context), "repeat")
        case Truncated() if _is_long_enough(plan.inner, context):
            return plan.inner.resolve_trunk(context)
        case PlanChange():
            return _changed(plan, context, steps)
        case Transform():
            return plan.apply(stretch(plan.inner, context), context.run)
    return plan.resolve(context)


def _is_long_enough(trunk: Plan, context: Context) -> bool:
    """A plan that was cut short is stretched only if even its whole length is too little."""
    return (trunk.length(context.run) or 0) >= (context.available or 0)


def _chain(chain: Chain, context: Context, steps: int) -> Curve:
    """The open part takes the new steps. If there is none, the last part does."""
    if not steps:
        return chain.resolve_operand(context).until(0)
    run = chain.run_of_parts(context.run, steps)
    *parts, last = chain.parts
    if all(part.length(run) is not None for part in chain.parts):
        last = CustomPlan(last.name, partial(stretch, last), last.peak)
    return Chain([*parts, last]).resolve(context._replace(run=run)).until(steps)


def _product(product: Product, context: Context) -> Curve:
    """Only the factor that sets the length is stretched: the other may be a warmup."""
    factors = (product.a, product.b)
    lengths = [factor.length(context.run) or MAX_STEPS for factor in factors]
    a, b = (
        stretch(factor, context) if length == max(lengths) else factor.resolve_operand(context)
        for factor, length in zip(factors, lengths, strict=True)
    )
    return composites.multiplied(a, b)


def _changed(plan: Plan, context: Context, steps: int) -> Curve:
    """Earlier extensions are forgotten, and cooldowns move to the new end."""
    cooldowns: list[tuple[Cooldown, int]] = []  # with their starts, the latest change first
    trunk = None
    while isinstance(plan, PlanChange) and trunk is None:
        if isinstance(plan, Cooldown):
            start = max(steps - plan.steps(context.run), 0)
            # One that starts no sooner than a later cooldown is hidden by it.
            if not cooldowns or start < cooldowns[-1][1]:
                cooldowns.append((plan, start))
            if _is_long_enough(plan.inner, context):
                trunk = plan.inner.resolve_trunk(context)
        plan = plan.inner
    curve = trunk or stretch(plan, context)
    for cooldown, start in reversed(cooldowns):
        curve = cooldown.cool(curve, start, context)
    return curve
