"""Calling a schedule: the fast path for one step, and the way to the array backends."""

from __future__ import annotations

from bisect import bisect_right
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn, overload

from lrplan.core import arguments
from lrplan.core.arguments import Count
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.maths import SCALAR, Formula
from lrplan.core.engine.pieces import LAST_STEP
from lrplan.core.errors import MissingFact, ScheduleError, quoted

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MAX_VALUES = 10**9


class RateFunction:
    """An immutable function of the step. Its formulas are prepared when they are first needed."""

    _low: int
    _high: int
    _last: int
    _main: Formula
    _starts: list[int]
    _formulas: list[Formula]
    _on_numpy: Formula
    __slots__ = (*__annotations__, "__weakref__")

    def __init__(self) -> None:
        self._set(_low=0, _high=0, _last=-1)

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
        if type(step) is int:
            if self._low <= step and step < self._high:  # the longest segment needs no search
                main = self._main  # called as a method, it would be looked up the slow way
                return main(step)
            if step >= 0 and step <= self._last:
                return self._formulas[bisect_right(self._starts, step)](step)
        return self._evaluate(step)

    def _evaluate(self, step: Any) -> Any:
        curve = self.curve
        if not isinstance(step, Real):
            from lrplan.core.engine.backends import evaluate

            return evaluate(curve, self._numpy_formula, step)
        number = arguments.step(step)
        if number > LAST_STEP and curve.total is None:
            raise ScheduleError(f"step {quoted(step)} is past the limit of 2^63.")
        if self._last < 0:
            self._prepare_for_numbers(curve)
        return self(min(number, LAST_STEP))

    def _prepare_for_numbers(self, curve: Curve) -> None:
        edges = [*(segment.start for segment in curve.segments), curve.total or LAST_STEP]
        formulas = [segment.formula(SCALAR) for segment in curve.segments]
        longest = max(range(len(formulas)), key=lambda i: edges[i + 1] - edges[i])
        self._set(_starts=edges[1:-1], _formulas=formulas, _main=formulas[longest])
        self._set(_low=edges[longest], _high=edges[longest + 1], _last=LAST_STEP)

    def _numpy_formula(self) -> Formula:
        if not hasattr(self, "_on_numpy"):
            from lrplan.core.engine.backends.sliced import numpy_formula

            self._set(_on_numpy=numpy_formula(self.curve))
        return self._on_numpy

    def values(self, steps: Count | None = None) -> NDArray[np.float64]:
        """The rates of the first `steps` updates; by default, of all of them."""
        count = self.curve.total if steps is None else arguments.length("steps", steps)
        if not isinstance(count, int):
            raise MissingFact("steps", "values() needs a number of steps, and this has no end")
        if count > MAX_VALUES:
            raise ScheduleError(
                f"{count:,} rates are more than the limit of {MAX_VALUES:,}. "
                "Call the schedule on the steps that you need."
            )
        rates: NDArray[np.float64] = self._numpy_formula()(range(count))
        return rates

    def _set(self, **values: object) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a schedule is immutable. Build a new one.")

    __delattr__ = __setattr__
