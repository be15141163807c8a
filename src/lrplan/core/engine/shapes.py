"""How a ramp gets from one rate to another.

A shape measures from the ramp's low end. That keeps tiny rates accurate in float32, where
`1 + cos` would reach zero several steps early.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args

from lrplan.core.engine.maths import SCALAR, Formula, Maths
from lrplan.core.errors import ScheduleError, quoted, unknown

OwnShape = Callable[[Any, Any, Maths], Any]
ShapeName = Literal["linear", "cosine", "sqrt", "log", "geometric", "exponential", "tanh"]
ShapeLike = str | float | OwnShape


class Span(NamedTuple):
    """One ramp. The fields are numbers, or arrays with an entry for each step asked for."""

    start: Any
    foot: Any  # the step at the low end
    run: Any  # steps from the foot to the high end; negative for a fall
    first: Any
    low: Any
    rise: Any
    rising: bool


def _linear(xp: Maths, span: Span) -> Formula:
    _, foot, run, _, low, rise, _ = span
    return lambda t: low + rise * ((t - foot) / run)


def _cosine(xp: Maths, span: Span) -> Formula:
    _, foot, run, _, low, rise, _ = span
    sin, angle = xp.sin, math.pi / 2 / run

    def rate(t: Any) -> Any:
        sine = sin(angle * (t - foot))
        return low + rise * (sine * sine)

    return rate


def power_ramp(xp: Maths, span: Span, power: float) -> Formula:
    _, foot, run, _, low, rise, _ = span
    return lambda t: low + rise * xp.power((t - foot) / run, power)


def _sqrt(xp: Maths, span: Span) -> Formula:
    start, foot, run, _, low, rise, rising = span
    sqrt = xp.sqrt
    if rising:
        return lambda t: low + rise * sqrt((t - foot) / run)
    # 1 - sqrt(done), without the cancellation
    return lambda t: low + rise * ((t - foot) / run / (1 + sqrt((start - t) / run)))


def _log(xp: Maths, span: Span) -> Formula:
    start, foot, run, _, low, rise, rising = span
    log1p, whole = xp.log1p, xp.log1p(abs(run))
    if rising:
        return lambda t: low + rise * (log1p(t - foot) / whole)
    return lambda t: low + rise * (log1p((foot - t) / (t - start + 1)) / whole)


def _geometric(xp: Maths, span: Span, last: Any) -> Formula:
    start, _, run, first, *_, rising = span
    exp, length = xp.exp, abs(run)
    slope = (math.log(last) - math.log(first)) / length
    if not rising:
        return lambda t: first * exp(slope * (t - start))
    # Measured from the top, where float32 has least to spare. The first step stays exact.
    return lambda t: xp.where(t == start, first, last * exp(slope * (t - start - length)))


def _own(xp: Maths, span: Span, ahead: OwnShape, last: Any) -> Formula:
    start, _, run, first, *_ = span
    length = abs(run)

    def rate(t: Any) -> Any:
        done = t - start
        share = ahead(done / length, (length - done) / length, xp)
        return first * share + last * (1 - share)

    return rate


PLAIN = {"linear": _linear, "cosine": _cosine, "sqrt": _sqrt, "log": _log}
"""The shapes that need nothing but a `Span`, so one formula can serve many ramps."""
PROFILES: dict[str, Callable[[Any, Maths], Any]] = {
    "cosine": lambda x, xp: xp.sin(math.pi / 2 * (1 - x)) ** 2,
    "sqrt": lambda x, xp: 1 - xp.sqrt(x),
    "exponential": lambda x, xp: 2 * xp.exp(-math.log(2) * x) - 1,
    "tanh": lambda x, xp: (1 - xp.tanh(10 * x - 7)) / 2,
}
"""Falling curves over `x` from 0 to 1. "cosine[0.25:1]" is the last three quarters of one."""
BUILT_IN: tuple[str, ...] = get_args(ShapeName)
_PART = r"(\w+)(?:\[(\d+\.?\d*(?:e-\d+)?):(\d+\.?\d*(?:e-\d+)?)\])?"
_registered: dict[str, OwnShape] = {}


@lru_cache(maxsize=1024)
def _part(text: str) -> OwnShape | None:
    """A part of a profile, scaled to make the whole move. None if `text` names no such thing."""
    match = re.fullmatch(_PART, text, re.ASCII) if len(text) <= 100 else None
    if match is None or match[1] not in PROFILES:
        return None
    profile, begin, end = PROFILES[match[1]], float(match[2] or 0), float(match[3] or 1)
    furthest = 1 if match[1] == "cosine" else 100  # a cosine turns there
    if max(begin, end) > furthest or profile(begin, SCALAR) == profile(end, SCALAR):
        raise ScheduleError(
            f"shape {quoted(text)} needs two different places between 0 and {furthest}."
        )
    foot = profile(end, SCALAR)
    height = profile(begin, SCALAR) - foot

    def ahead(done: Any, left: Any, xp: Maths) -> Any:
        share = (profile(begin * left + end * done, xp) - foot) / height
        return xp.minimum(xp.maximum(share, 0.0), 1.0)

    return ahead


def formula(shape: ShapeLike, xp: Maths, span: Span, last: float) -> Formula:
    if shape == "geometric":
        return _geometric(xp, span, last)
    if isinstance(shape, str):
        ahead = None if shape in PLAIN else _part(shape)
        return _own(xp, span, ahead, last) if ahead else PLAIN[shape](xp, span)
    return _own(xp, span, shape, last) if callable(shape) else power_ramp(xp, span, shape)


def shape(ahead: OwnShape) -> OwnShape:
    """Register a shape of your own, for any ramp, backend or text form.

    The function gets the shares of the ramp's steps that are `done` and `left`, and a maths
    namespace. It returns the share of the move still ahead: 1 at the start and 0 at the end.

    >>> @shape
    ... def smoothstep(done, left, xp):
    ...     return left**2 * (3 - 2 * left)
    >>> lp.ramp(1.0, 0.0, over=4, shape=smoothstep)(1)
    0.84375
    """
    name = getattr(ahead, "__name__", "")
    if name in BUILT_IN or not (name.isidentifier() and name.isascii()):
        raise ScheduleError(f"a shape needs a plain name of its own, not {quoted(name)}.")
    shares = [ahead(i / 64, 1 - i / 64, SCALAR) for i in range(65)]
    if abs(shares[0] - 1) > 1e-9 or abs(shares[-1]) > 1e-9:
        raise ScheduleError(
            f"shape {name} must go from 1 to 0, but it goes from {shares[0]} to {shares[-1]}."
        )
    if not all(-1e-9 <= share <= 1 + 1e-9 for share in shares):
        raise ScheduleError(f"shape {name} must stay between 0 and 1.")
    _registered[name] = ahead
    return ahead


def check_shape(name: str, value: str | OwnShape) -> ShapeLike:
    if isinstance(value, str):
        if value not in BUILT_IN and value not in _registered and not _part(value):
            raise unknown(name, value, [*BUILT_IN, *_registered])
        return _registered.get(value, value)
    if getattr(value, "__name__", None) not in _registered:
        raise ScheduleError(f"{name} is a function, so decorate it with @lrplan.shape.")
    return value
