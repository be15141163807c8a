"""NumPy arrays. The steps are sorted and sliced, so that each segment sees only its own."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from lrplan.core.arguments import bad_step
from lrplan.core.engine.backends.arrays import ArrayMaths
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.maths import Formula
from lrplan.core.engine.pieces import Segment

_BLOCK = 8192  # steps at a time, so that a formula's temporaries stay in cache


class NumPyMaths(ArrayMaths):
    """Gives the same bits as Python's numbers do. `ArrayMaths(np)` is faster, to within an ulp."""

    def __init__(self) -> None:
        super().__init__(np)
        for name in ("exp", "log", "log1p", "tanh"):  # NumPy's own vary with the processor
            setattr(self, name, np.vectorize(getattr(math, name), otypes=[float]))

    def power(self, base: Any, exponent: float) -> Any:
        return np.float_power(base, exponent)

    def each(self, function: Callable[[int], float]) -> Formula:
        return lambda t: np.array([function(step) for step in t.tolist()])

    def powers(self, base: float) -> Formula:
        return lambda exponents: np.float_power(base, exponents)

    def piecewise(self, segments: Sequence[Segment]) -> Formula:
        starts = [segment.start for segment in segments[1:]]
        formulas = [segment.formula(self) for segment in segments]

        def rate(t: Any) -> Any:
            first, last = bisect_right(starts, t.min()), bisect_right(starts, t.max())
            if first == last:
                return formulas[first](t)
            order = t.argsort(kind="stable")
            cuts = t[order].searchsorted(starts[first:last]).tolist()
            rates = np.empty(len(t))
            for index, (begin, end) in enumerate(pairwise([0, *cuts, len(t)]), first):
                if begin < end:
                    rows = order[begin:end]
                    rates[rows] = formulas[index](t[rows])
            return rates

        return rate


def numpy_formula(curve: Curve) -> Formula:
    """The curve for anything that NumPy can read as an array of steps."""
    formula = curve.formula(NumPyMaths())

    def rate(steps: Any) -> Any:
        array = _whole_steps(np.asarray(steps))
        flat, rates = array.reshape(-1), np.empty(array.size)
        for low in range(0, array.size, _BLOCK):
            block = slice(low, low + _BLOCK)
            rates[block] = formula(flat[block])
        return rates.reshape(array.shape)

    return rate


def first_rates(curve: Curve, count: int) -> Any:
    """The rates of steps 0 to `count - 1`, which need no checking or sorting."""
    xp, rates = NumPyMaths(), np.empty(count)
    stops = [min(segment.start, count) for segment in curve.segments[1:]]
    for segment, stop in zip(curve.segments, [*stops, count], strict=True):
        if segment.start >= count:
            break
        formula = segment.formula(xp)
        for low in range(segment.start, stop, _BLOCK):
            high = min(low + _BLOCK, stop)
            rates[low:high] = formula(np.arange(low, high))
    return rates


def _whole_steps(steps: Any) -> Any:
    if steps.size and steps.dtype.kind not in "iuf":
        raise bad_step(steps.ravel()[:1].tolist()[0])
    with np.errstate(invalid="ignore"):
        whole = steps.astype(np.int64, copy=False)
    is_bad = (whole < 0) | (whole != steps) if steps.dtype.kind == "f" else whole < 0
    if is_bad.any():
        raise bad_step(steps[is_bad].flat[0].item())
    return whole
