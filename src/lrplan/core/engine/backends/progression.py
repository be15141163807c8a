"""Consecutive steps as NumPy sees them, for whole curves.

A formula gets a `Progression` in place of an array. It stays three numbers while it is shifted and
scaled, and its sine or exponential then comes from the addition theorem, at a multiplication or two
for each step. Any other operation turns it into the array that it stands for.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

# The theorem can differ from the plain function in the last bit, so it is kept for long curves.
_SLOW = 1.2e-5


def _is_whole(x: Any) -> bool:
    return isinstance(x, int | float | np.integer) and bool(x % 1 == 0 and -(2**61) < x < 2**61)


@lru_cache(maxsize=8)
def _table(function: np.ufunc, slope: float, count: int) -> Any:
    return function(slope * np.arange(count))


class Progression(NDArrayOperatorsMixin):
    """`scale * (first + direction * i)` for `i` below `count`. Unscaled, `scale` is None."""

    def __init__(self, first: int, count: int, direction: int = 1, scale: Any = None) -> None:
        self.first, self.count, self.direction, self.scale = first, count, direction, scale
        self.last = first + direction * (count - 1)

    @property
    def is_steps(self) -> bool:
        return self.direction == 1 and self.scale is None

    def __len__(self) -> int:
        return self.count

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        whole = np.arange(self.first, self.last + self.direction, self.direction)
        array: NDArray[Any] = whole if self.scale is None else self.scale * whole
        return array

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        plain = method == "__call__" and not options
        result = self._shortcut(function, inputs[0], inputs[-1]) if plain else None
        if result is not None:
            return result
        arrays = (x.__array__() if isinstance(x, Progression) else x for x in inputs)
        return getattr(function, method)(*arrays, **options)

    def _shortcut(self, function: np.ufunc, a: Any, b: Any) -> Any:
        first, count, direction, scale = self.first, self.count, self.direction, self.scale
        if scale is None:
            if function is np.subtract and _is_whole(b):
                return Progression(first - int(b), count, direction)
            if function is np.subtract and _is_whole(a):
                return Progression(int(a) - first, count, -direction)
            if function is np.multiply and isinstance(a, float):
                return Progression(first, count, direction, a)
            if function is np.floor_divide and isinstance(b, int) and first // b == self.last // b:
                return first // b
        elif abs(scale) < _SLOW:
            at, slope = scale * first, scale * direction
            if function is np.exp:
                return np.exp(at) * _table(np.exp, slope, count)
            # Close to a zero of the sine, the two terms would cancel.
            if function is np.sin and abs(first) > 40_000 > count:
                sines = np.sin(at) * _table(np.cos, slope, count)
                sines += np.cos(at) * _table(np.sin, slope, count)
                return sines
        return None
