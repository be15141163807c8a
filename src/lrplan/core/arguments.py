"""What each kind of argument may be: a check, and the `Annotated` type that carries it.

Every check returns the one normal form of its value, so equal schedules have equal arguments.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable
from itertools import islice
from numbers import Integral, Real
from typing import Annotated, Any, Literal, NamedTuple

from lrplan.core import durations
from lrplan.core.durations import MAX_STEPS, read_amount, write_amount
from lrplan.core.engine.shapes import ShapeLike, ShapeName, check_shape
from lrplan.core.errors import ScheduleError, quoted

MAX_POINTS = 5_000_000
MAX_NUMBER = 1e30


class Kind(NamedTuple):
    """How an argument is checked, and what it stands for."""

    check: Callable[[str, Any], Any]
    role: Literal["rate", "length", "schedule", "other"] = "other"


def _bad(name: str, value: object, wanted: str) -> ScheduleError:
    return ScheduleError(f"{name} must be {wanted}, but it is {quoted(value)}.")


def is_traced(value: object) -> bool:
    """Whether this is a JAX value under `jit` or `vmap`, which has no number yet."""
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.core.Tracer)


def _number(name: str, value: Any, wanted: str = "a number") -> float:
    if type(value) is not float:
        if is_traced(value):
            raise ScheduleError(
                f"{name} is traced by JAX, but a schedule is built from plain numbers. To trace "
                "its height, build it with a peak of 1.0 and multiply: `peak * schedule`."
            )
        if getattr(value, "ndim", None) == 0:  # a NumPy, torch or JAX scalar
            value = value.item()
        if isinstance(value, bool) or not isinstance(value, Real):
            raise _bad(name, value, wanted)
    if not abs(value) <= MAX_NUMBER:
        raise _bad(name, value, "a finite number (at most 1e30)")
    return float(value) + 0.0


def rate(name: str, value: object) -> float:
    number = _number(name, value)
    if number < 0:
        raise _bad(name, value, "0 or more")
    return number


def positive(name: str, value: object) -> float:
    number = _number(name, value)
    if number <= 0:
        raise _bad(name, value, "above 0")
    return number


def shrink(name: str, value: object) -> float:
    number = positive(name, value)
    if number > 1:
        raise _bad(name, value, "at most 1")
    return number


def level(name: str, value: object) -> durations.Level:
    if not isinstance(value, str):
        return rate(name, value)
    parsed = read_amount(value)
    if parsed is None or parsed[1] != "%" or parsed[0] > MAX_STEPS:
        raise _bad(name, value, 'a rate, or a share of the peak such as "10%"')
    return write_amount(*parsed) if parsed[0] else 0.0


def length(name: str, value: Any) -> int | str:
    wanted = 'whole steps, or text such as "1%", "5ep", "100k", "2B tok", "1M samples" or "2h"'
    unit = ""
    if type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool)):
        amount: Any = int(value)
    elif not isinstance(value, str):
        amount = _number(name, value, wanted)
    elif parsed := read_amount(value):
        amount, unit = parsed
    else:
        raise _bad(name, value, wanted)
    if amount < 0:
        raise _bad(name, value, "0 or more")
    if amount > MAX_STEPS:
        raise _bad(name, value, "at most 10^18")
    if unit and amount:
        return write_amount(amount, unit)
    if amount % 1:
        share = f'"{float(amount) * 100:.10g}%" for a share of the run'
        hint = share if amount < 1 else "a whole number"
        raise ScheduleError(f"{name}={quoted(value)} is not a whole number of steps. Write {hint}.")
    return int(amount)


def period(name: str, value: object) -> int | str:
    negative = isinstance(value, Real) and value < 0
    steps = 0 if negative else length(name, value)
    if not steps:
        raise _bad(name, value, "above 0")
    return steps


def timescale(name: str, value: object) -> durations.Length:
    if isinstance(value, float) and value > 1 and value % 1 > 0:
        return float(value)
    return period(name, value)


def count(name: str, value: object) -> int:
    if isinstance(value, float) and value > 1 and value % 1 > 0:  # it need not count steps
        raise _bad(name, value, "a whole number")
    number = period(name, value)
    if isinstance(number, str):
        raise _bad(name, value, "a whole number")
    return number


def average(name: str, value: object) -> float:
    if isinstance(value, float) and value % 1:
        return positive(name, value)
    return count(name, value)


def whole(name: str, value: object) -> int:
    number = offset(name, value)
    if number < 0:
        raise _bad(name, value, "0 or more")
    return number


def offset(name: str, value: Any) -> int:
    number = _number(name, value, "a whole number")
    if number % 1 or abs(number) > MAX_STEPS:
        raise _bad(name, value, "a whole number, at most 10^18")
    return int(value)


def bad_step(value: object) -> ScheduleError:
    error = _bad("a step", value, "a whole number of updates, 0 or more")
    if type(value) is int and "optax" in sys.modules:
        return ScheduleError(f"{error} If optax.join_schedules made it so, give that a JAX array.")
    return error


def step(value: Any) -> int:
    if isinstance(value, bool) or not value >= 0 or value % 1 != 0:
        raise bad_step(value)
    return int(value)


def _items(name: str, values: Any) -> tuple[Any, ...]:
    if hasattr(values, "tolist") and values.ndim == 1:
        values = values[: MAX_POINTS + 1].tolist()
    if isinstance(values, str | bytes | dict) or not isinstance(values, Iterable):
        raise _bad(name, values, "a list")
    items = tuple(islice(values, MAX_POINTS + 1))
    if len(items) > MAX_POINTS:
        raise ScheduleError(f"{name} has more than the limit of {MAX_POINTS:,} items.")
    return items


def lengths(name: str, values: object) -> tuple[int | str, ...]:
    items = _items(name, values)
    # Millions of points are checked at C speed; the loop runs only to convert or to name a fault.
    if set(map(type, items)) == {int} and min(items) >= 0 and max(items) <= MAX_STEPS:
        return items
    return tuple(length(f"{name}[{i}]", item) for i, item in enumerate(items))


def milestones(name: str, values: object) -> tuple[int | str, ...]:
    return tuple(sorted(lengths(name, values), key=_by_unit_and_size))


def _by_unit_and_size(value: int | str) -> tuple[str, Any]:
    parsed = read_amount(value) if isinstance(value, str) else None
    return ("", value) if parsed is None else (parsed[1], parsed[0])


def rates(name: str, values: object) -> tuple[float, ...]:
    items = _items(name, values)
    if set(map(type, items)) == {float} and min(items) >= 0 and math.fabs(sum(items)) <= MAX_NUMBER:
        return items
    return tuple(rate(f"{name}[{i}]", item) for i, item in enumerate(items))


def shape(name: str, value: object) -> ShapeLike:
    if isinstance(value, str) or callable(value):
        return check_shape(name, value)
    return positive(name, value)  # a power


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise _bad(name, value, "True or False")
    return value


Rate = Annotated[float, Kind(rate, "rate")]
"""A learning rate: 0 or more."""
Rates = Annotated[Iterable[float], Kind(rates, "rate")]
Level = Annotated[durations.Level, Kind(level, "rate")]
"""A rate, or a share of the peak such as "10%"."""

Length = Annotated[durations.Length, Kind(length, "length")]
"""Whole steps, or text with a unit: "1%", "5ep", "100k", "2B tok", "1M samples", "2h"."""
Period = Annotated[durations.Length, Kind(period, "length")]
"""A length above 0."""
Timescale = Annotated[durations.Length, Kind(timescale, "length")]
"""A length above 0, which need not be whole steps."""
Lengths = Annotated[Iterable[durations.Length], Kind(lengths, "length")]
Milestones = Annotated[Iterable[durations.Length], Kind(milestones, "length")]
StepCount = Annotated[int | float | str, Kind(count, "length")]
"""Whole steps, above 0 and with no unit."""
Offset = Annotated[int, Kind(offset, "length")]
"""Whole steps, of either sign."""

Count = Annotated[int | float | str, Kind(count)]
"""A whole number above 0, such as 4096 or "4M"."""
Average = Annotated[int | float | str, Kind(average)]
"""A count that need not be whole: 7 batches in twos make 3.5 updates an epoch."""
NonNegative = Annotated[float, Kind(rate)]
Positive = Annotated[float, Kind(positive)]
Shrink = Annotated[float, Kind(shrink)]
"""A factor above 0 and at most 1."""
Flag = Annotated[bool, Kind(flag)]
Shape = Annotated[ShapeName | ShapeLike, Kind(shape)]
"""A shape's name, a power, or a function decorated with `@lrplan.shape`."""
