"""Calling a schedule: on one step, or on an array by way of the backends."""

from __future__ import annotations

from bisect import bisect_right
from numbers import Real
from typing import TYPE_CHECKING, Any, overload

from lrplan.core import arguments
from lrplan.core.arguments import Count
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.maths import LAST_STEP, Formula
from lrplan.core.errors import MissingFact, ScheduleError, quoted

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MAX_VALUES = 10**9


class RateFunction:
    """A function of the step. Its formulas are prepared when they are first needed."""

    _starts: list[int]
    _formulas: list[tuple[Formula, int]]  # each segment's, with the origin of its clock
    _on_numpy: Formula
    __slots__ = (*__annotations__, "__weakref__")

    @property
    def curve(self) -> Curve:
        raise NotImplementedError

    @overload
    def __call__(self, step: float | np.integer[Any]) -> float: ...
    @overload
    def __call__(self, step: list[int] | range) -> NDArray[np.float64]: ...
    @overload
    def __call__(self, step: Any) -> Any: ...
    def __call__(self, step: Any) -> Any:
        """The rate of update number `step`: a float, or an array for an array of steps."""
        if type(step) is int and 0 <= step <= LAST_STEP and self._formulas:
            rate, origin = self._formulas[bisect_right(self._starts, step)]
            return rate(step - origin)
        return self._evaluate(step)

    def _evaluate(self, step: Any) -> Any:
        curve = self.curve
        if not isinstance(step, Real):
            from lrplan.core.engine.backends import evaluate

            return evaluate(curve, self._numpy_formula, step)
        number = arguments.step(step)
        if number > LAST_STEP and curve.total is None:
            raise ScheduleError(f"step {quoted(step)} is past the limit of 2^63.")
        if not self._formulas:
            self._set(_starts=[segment.start for segment in curve.segments[1:]])
            self._set(_formulas=[(piece.rate, origin) for _, piece, origin in curve.segments])
        return self(min(number, LAST_STEP))

    def _numpy_formula(self) -> Formula:
        if not hasattr(self, "_on_numpy"):
            from lrplan.core.engine.backends.sliced import numpy_formula

            self._set(_on_numpy=numpy_formula(self.curve))
        return self._on_numpy

    def values(self, steps: Count | None = None) -> NDArray[np.float64]:
        """The rates of the first `steps` updates; by default, of all of them."""
        from lrplan.core.engine.backends.sliced import first_rates

        count = self.curve.total if steps is None else arguments.length("steps", steps)
        if not isinstance(count, int):
            raise MissingFact("steps", "values() needs a number of steps, and this has no end")
        if count > MAX_VALUES:
            raise ScheduleError(
                f"{count:,} rates are more than the limit of {MAX_VALUES:,}. "
                "Call the schedule on the steps that you need."
            )
        rates: NDArray[np.float64] = first_rates(self.curve, count)
        return rates

    def _set(self, **values: object) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)
