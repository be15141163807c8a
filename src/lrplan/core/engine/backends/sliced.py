"""NumPy arrays. The steps are sliced, so that each segment sees only its own."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from lrplan.core.arguments import bad_step
from lrplan.core.engine.backends.arrays import ArrayMaths
from lrplan.core.engine.backends.progression import Progression
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.maths import Formula
from lrplan.core.engine.pieces import Segment

_BLOCK = 32_768  # steps at a time, so that a formula's temporaries stay in cache
_MANY = 8  # segments in a block, above which they are too short for a progression to pay


def _consecutive(steps: Any) -> bool:
    return isinstance(steps, Progression) and steps.is_steps


class NumPyMaths(ArrayMaths):
    def __init__(self) -> None:
        super().__init__(np)

    def minimum(self, a: Any, b: Any) -> Any:
        return np.minimum(a, b)

    def maximum(self, a: Any, b: Any) -> Any:
        return np.maximum(a, b)

    def each(self, function: Callable[[int], float]) -> Formula:
        return lambda t: np.array([function(step) for step in np.ravel(t).tolist()])

    def powers(self, base: float) -> Formula:
        def power(n: Any) -> Any:
            low, high = int(np.min(n)), int(np.max(n))
            if high - low >= np.size(n):
                return np.power(base, n)
            return np.array([base**i for i in range(low, high + 1)])[n - low]

        return power

    def locate(self, starts: Sequence[int]) -> Formula:
        column = self.column(starts, whole=True)

        def index(t: Any) -> Any:
            if not _consecutive(t):
                return column.searchsorted(t, side="right")
            first, last = column.searchsorted([t.first, t.last], side="right").tolist()
            if first == last:
                return first
            edges = np.concatenate([[t.first], column[first:last], [t.last + 1]])
            return np.arange(first, last + 1).repeat(edges[1:] - edges[:-1])

        return index

    def piecewise(self, segments: Sequence[Segment]) -> Formula:
        starts = [segment.start for segment in segments[1:]]
        formulas = [segment.formula(self) for segment in segments]

        def rate(t: Any) -> Any:
            t = t if (consecutive := _consecutive(t)) else np.ravel(t)
            low, high = (t.first, t.last) if consecutive else (int(t.min()), int(t.max()))
            first, last = bisect_right(starts, low), bisect_right(starts, high)
            if first == last:
                return formulas[first](t)
            if last - first > _MANY:
                t, consecutive = np.asarray(t), False
            order = None if consecutive or (t[:-1] <= t[1:]).all() else t.argsort()
            t, rates, inner = t if order is None else t[order], np.empty(len(t)), starts[first:last]
            cuts = [step - low for step in inner] if consecutive else t.searchsorted(inner).tolist()
            for index, (begin, end) in enumerate(pairwise([0, *cuts, len(t)]), first):
                if begin < end:
                    part = Progression(low + begin, end - begin) if consecutive else t[begin:end]
                    rates[begin:end] = formulas[index](part)
            if order is not None:
                rates[order] = rates.copy()
            return rates

        return rate


def numpy_formula(curve: Curve) -> Formula:
    """The curve for anything that NumPy can read as an array of steps, or a `range`."""
    formula = curve.formula(NumPyMaths())

    def rate(steps: Any) -> Any:
        if isinstance(steps, range) and steps.step == 1 and steps.start >= 0:
            flat, shape = steps, (len(steps),)
        else:
            array = _whole_steps(np.asarray(steps))
            flat, shape = array.reshape(-1), array.shape
        rates = np.empty(len(flat))
        for low in range(0, len(flat), _BLOCK):
            rates[low : low + _BLOCK] = formula(_block(flat[low : low + _BLOCK]))
        return rates.reshape(shape)

    return rate


def _block(steps: Any) -> Any:
    first, count = int(steps[0]), len(steps)
    rising = steps[-1] - first == count - 1 and first < 2**61
    if rising and (isinstance(steps, range) or (steps[:-1] < steps[1:]).all()):
        return Progression(first, count)
    return np.asarray(steps)


def _whole_steps(steps: Any) -> Any:
    if steps.size and steps.dtype.kind not in "iuf":
        raise bad_step(steps.ravel()[:1].tolist()[0])
    with np.errstate(invalid="ignore"):
        whole = steps.astype(np.int64, copy=False)
    if steps.size and (whole.min() < 0 or (steps.dtype.kind == "f" and (whole != steps).any())):
        raise bad_step(steps[(whole < 0) | (whole != steps)].flat[0].item())
    return whole
