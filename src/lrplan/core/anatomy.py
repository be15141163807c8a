"""What a schedule was built from, and the same schedule built again with a change."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from lrplan.core.calls import Builder, Call, build

if TYPE_CHECKING:
    from lrplan.core.schedule import Schedule


def family_of(schedule: Schedule) -> tuple[str, dict[str, Any]]:
    """The name and arguments of the call underneath those that leave its phases where they are.

    >>> family_of(0.5 * lp.cosine(1, warmup=5).bind(steps=100))
    ('cosine', {'peak': 1.0, 'warmup': 5})
    """
    call = schedule._call
    while call.builder.traits.keeps_timing:
        call = next(call.operands())._call
    return call.name, dict(call.arguments)


def lengths_in(schedule: Schedule) -> Iterator[tuple[str, int | float | str]]:
    """Every length above 0 in the schedule, defaults too, with the name of its argument."""
    for call in _calls_in(schedule._call):
        given = dict(call.arguments)
        for name, parameter in call.builder.parameters.items():
            if call.builder.kinds[name].role == "length":
                value = given.get(name, parameter.default)
                items = value if isinstance(value, tuple) else [value]
                yield from ((name, item) for item in items if item)


def argument_in_steps(schedule: Schedule) -> str | None:
    """The name of an argument that is a plain number of steps, if there is one.

    >>> argument_in_steps(lp.cosine(1, warmup=500, total="2B tok"))
    'warmup'
    """
    return next((name for name, size in lengths_in(schedule) if not isinstance(size, str)), None)


def period_may_be_fractional(call: Call) -> bool:
    """Whether `round_period` could make a difference to this call."""
    if "round_period" not in call.builder.parameters:
        return False
    given = dict(call.arguments)
    if period := given.get("period") or given.get("every"):
        return isinstance(period, str)
    return any(operand.total is None for operand in call.operands())


def has_exact_periods(schedule: Schedule) -> bool:
    calls = filter(period_may_be_fractional, _calls_in(schedule._call))
    return any("round_period" not in dict(call.arguments) for call in calls)


def with_rounded_periods(schedule: Schedule) -> Schedule:
    """What the same call meant to lrplan 0.1.0, which rounded every period to whole steps."""
    if not has_exact_periods(schedule):
        return schedule

    def edit(builder: Builder, name: str, value: Any) -> Any:
        return with_rounded_periods(value) if builder.kinds[name].role == "schedule" else value

    extra = {"round_period": True} if period_may_be_fractional(schedule._call) else {}
    return _edited(schedule._call, edit, **extra)


def with_rates_moved(schedule: Schedule, old: float, new: float) -> Schedule:
    """Every rate that is written in the schedule, times `new / old`."""
    if schedule._call.builder.traits.fixed_height:
        return new / old * schedule

    def edit(builder: Builder, name: str, value: Any) -> Any:
        role = builder.kinds[name].role
        if role == "schedule" and name != "other":  # of a product, only the first factor
            return with_rates_moved(value, old, new)
        if role == "rate" and not isinstance(value, str):
            # Fifteen digits drop the noise of the division: 3e-5 becomes 1e-4, not 9.99...e-5.
            return new if value == old else float(f"{value * new / old:.15g}")
        return value

    return _edited(schedule._call, edit)


def _edited(call: Call, edit: Callable[[Builder, str, Any], Any], **extra: Any) -> Schedule:
    """Make the call again, with each argument (or each item of a list) passed through `edit`."""

    def edited_arguments(call: Call) -> dict[str, Any]:
        arguments = {}
        for name, value in call.arguments:
            if isinstance(value, tuple):
                arguments[name] = [edit(call.builder, name, item) for item in value]
            else:
                arguments[name] = edit(call.builder, name, value)
        return arguments

    arguments = edited_arguments(call)
    for change in call.earlier:
        changed = build(change.name, {"self": arguments["self"], **edited_arguments(change)})
        arguments["self"] = changed
    return build(call.name, {**arguments, **extra})


def _calls_in(call: Call) -> Iterator[Call]:
    yield call
    yield from call.earlier
    for operand in call.operands():
        yield from _calls_in(operand._call)
