"""The small namespace that every formula is written against, here for Python numbers."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lrplan.core.engine.pieces import Segment

Formula = Callable[[Any], Any]
"""Steps in, rates out: a number or an array of whichever library `Maths` wraps."""

LAST_STEP = 2**63 - 1
FUNCTIONS = ("sin", "cos", "tanh", "exp", "log", "log1p", "sqrt")


class Maths:
    """Works on Python numbers. Its subclasses in `backends` work on arrays and tracers."""

    sin: Formula
    cos: Formula
    tanh: Formula
    exp: Formula
    log: Formula
    log1p: Formula
    sqrt: Formula
    limit = LAST_STEP
    """The last step that this library's integers can hold."""

    def __init__(self, library: Any = math) -> None:
        self.library = library
        for name in FUNCTIONS:
            setattr(self, name, getattr(library, name))

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        return a if condition else b

    def minimum(self, a: Any, b: Any) -> Any:
        return a if a < b else b

    def maximum(self, a: Any, b: Any) -> Any:
        return a if a > b else b

    def power(self, base: Any, exponent: float) -> Any:
        return base**exponent

    def whole(self, steps: int) -> Any:
        """A number of steps in a form that can be subtracted from this library's steps."""
        return steps

    def flat(self, value: float) -> Formula:
        return lambda _: value

    def each(self, function: Callable[[int], float]) -> Formula:
        """A formula from a function that takes one Python integer."""
        return function

    def powers(self, base: float) -> Formula:
        """`n -> base ** n`."""
        return base.__pow__

    def column(self, values: Sequence[float], *, whole: bool = False) -> Any:
        """A table that the result of `locate` can index."""
        return values

    def locate(self, starts: Sequence[int]) -> Formula:
        """`t ->` how many of the sorted `starts` are at or before `t`."""
        return partial(bisect_right, starts)

    def piecewise(self, segments: Sequence[Segment]) -> Formula:
        """One formula from several, each in force from its start."""
        starts = [segment.start for segment in segments[1:]]
        formulas = [segment.formula(self) for segment in segments]
        return lambda t: formulas[bisect_right(starts, t)](t)


SCALAR = Maths()
