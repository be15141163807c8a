"""The maths that every array library shares."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from lrplan.core.engine.maths import Formula, Maths


class ArrayMaths(Maths):
    def where(self, condition: Any, a: Any, b: Any) -> Any:
        return self.library.where(condition, a, b)

    def minimum(self, a: Any, b: Any) -> Any:
        return self.library.clip(a, None, b)

    def maximum(self, a: Any, b: Any) -> Any:
        return self.library.clip(a, b, None)

    def whole(self, steps: int) -> Any:
        return steps if abs(steps) <= self.limit else float(steps)

    def powers(self, base: float) -> Formula:
        exp, log = self.exp, math.log(base)  # rounding the base to float32 would compound
        return lambda n: exp(log * n)

    def column(self, values: Sequence[float], *, whole: bool = False) -> Any:
        fits = whole and max(values, default=0) <= self.limit
        return self.place(np.asarray(values, dtype=np.int64 if fits else np.float64))

    def place(self, array: Any) -> Any:
        """A NumPy array in this library."""
        return self.library.asarray(array)

    def locate(self, starts: Sequence[int]) -> Formula:
        reachable = self.column(starts[: bisect_right(starts, self.limit)], whole=True)
        return lambda t: self.library.searchsorted(reachable, t, side="right")
