"""Runs a curve on arrays. The library is found from the type of the steps."""

from __future__ import annotations

import math
import sys
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from lrplan.core import shapes
from lrplan.core.arguments import bad_step
from lrplan.core.curve import Curve
from lrplan.core.errors import ScheduleError
from lrplan.core.maths import FUNCTIONS, SCALAR, Formula, Maths
from lrplan.core.pieces import LAST_STEP, Flat, Ramp, Segment

_BLOCK = 8192  # steps at a time, so that a formula's temporaries stay in cache
_FEW = 8  # with more ramps than this, a tracer looks up their numbers instead of trying each


class ArrayMaths(Maths):
    limit = LAST_STEP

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
        import numpy as np

        fits = whole and max(values, default=0) <= self.limit
        return self.place(np.asarray(values, dtype=np.int64 if fits else np.float64))

    def place(self, array: Any) -> Any:
        """A NumPy array in this library."""
        return self.library.asarray(array)

    def locate(self, starts: Sequence[int]) -> Formula:
        reachable = self.column(starts[: bisect_right(starts, self.limit)], whole=True)
        return lambda t: self.library.searchsorted(reachable, t, side="right")


class NumPyMaths(ArrayMaths):
    """Slices the steps, so that each segment sees only its own."""

    def minimum(self, a: Any, b: Any) -> Any:
        return self.library.minimum(a, b)

    def maximum(self, a: Any, b: Any) -> Any:
        return self.library.maximum(a, b)

    def each(self, function: Callable[[int], float]) -> Formula:
        return lambda t: self.library.array([function(step) for step in t.tolist()])

    def powers(self, base: float) -> Formula:
        np = self.library

        def power(n: Any) -> Any:
            low, high = int(n.min()), int(n.max())
            if high - low >= len(n):
                return np.power(base, n)
            return np.array([base**i for i in range(low, high + 1)])[n - low]

        return power

    def piecewise(self, segments: Sequence[Segment]) -> Formula:
        np = self.library
        starts = [segment.start for segment in segments[1:]]
        formulas = [segment.formula(self) for segment in segments]

        def rate(t: Any) -> Any:
            first, last = bisect_right(starts, int(t.min())), bisect_right(starts, int(t.max()))
            if first == last:
                return formulas[first](t)
            order = slice(None) if (t[:-1] <= t[1:]).all() else t.argsort()
            t, rates = t[order], np.empty(len(t))
            cuts = [0, *t.searchsorted(starts[first:last]).tolist(), len(t)]
            for index, (low, high) in enumerate(pairwise(cuts), first):
                if low < high:
                    rates[low:high] = formulas[index](t[low:high])
            if not isinstance(order, slice):
                rates[order] = rates.copy()
            return rates

        return rate


class TracedMaths(ArrayMaths):
    """Cannot look at the steps, so it works out every segment and selects."""

    def each(self, function: Callable[[int], float]) -> Formula:
        raise ScheduleError(
            "a plain function takes one Python step at a time, so it cannot run on a tensor. "
            "Build it from lrplan's families or an @lrplan.shape, or use interpolate()."
        )

    def piecewise(self, segments: Sequence[Segment]) -> Formula:
        segments = [segment for segment in segments if segment.start <= self.limit]
        if len(segments) > _FEW:
            return self._tabled(segments)
        formulas = [segment.formula(self) for segment in segments]

        def rate(t: Any) -> Any:
            rates = formulas[0](t)
            for segment, formula in zip(segments[1:], formulas[1:], strict=True):
                rates = self.where(t >= segment.start, formula(t), rates)
            return rates

        return rate

    def _tabled(self, segments: Sequence[Segment]) -> Formula:
        """Ramps of one shape share a formula, so a thousand phases compile as fast as three."""
        kinds: dict[object, int] = {}
        rows, kind_of = [], []
        for index, (_, piece, origin) in enumerate(segments):
            kind: object = index
            span = shapes.Span(0, 0, 1.0, 0.0, 0.0, 0.0, True)
            if isinstance(piece, Flat):
                kind, span = ("linear", True), span._replace(low=piece.value)
            elif (
                isinstance(piece, Ramp)
                and piece.shape in shapes.PLAIN
                and abs(origin) + piece.length <= self.limit
            ):
                span = piece.span(SCALAR, origin)
                kind = (piece.shape, span.rising)
            rows.append(span[:-1])
            kind_of.append(kinds.setdefault(kind, len(kinds)))
        locate = self.locate([segment.start for segment in segments[1:]])
        columns = [self.column(c, whole=i < 2) for i, c in enumerate(zip(*rows, strict=True))]
        kind_column = self.column(kind_of, whole=True)

        def rate(t: Any) -> Any:
            row, rates = locate(t), self.flat(0.0)(t)
            numbers = [column[row] for column in columns]
            for kind, number in kinds.items():
                if isinstance(kind, tuple):
                    formula = shapes.PLAIN[kind[0]](self, shapes.Span._make([*numbers, kind[1]]))
                else:
                    formula = segments[kind_of.index(number)].formula(self)
                rates = self.where(kind_column[row] == number, formula(t), rates)
            return rates

        return rate


class JaxMaths(TracedMaths):
    def __init__(self) -> None:
        import jax

        super().__init__(jax.numpy)
        self.limit = 2 ** (8 * jax.dtypes.canonicalize_dtype(int).itemsize - 1) - 1


class TorchMaths(TracedMaths):
    """Steps are floats here, because torch would turn an integer times a number into float32."""

    def __init__(self, device: Any) -> None:
        import torch

        super().__init__(torch)
        self.device = device
        self.dtype = torch.float32 if device.type == "mps" else torch.float64
        for name in FUNCTIONS:
            function = getattr(torch, name)
            setattr(self, name, lambda x, f=function: f(self._tensor(x)))

    def _tensor(self, value: Any) -> Any:
        return self.library.as_tensor(value, dtype=self.dtype, device=self.device)

    def place(self, array: Any) -> Any:
        return self._tensor(array)

    def flat(self, value: float) -> Formula:
        return lambda t: self.library.full_like(t, value)

    def powers(self, base: float) -> Formula:
        return lambda n: base ** self._tensor(n)


def numpy_formula(curve: Curve) -> Formula:
    """The curve for anything that NumPy can read as an array of steps, or a `range`."""
    import numpy as np

    formula = curve.formula(NumPyMaths(np))

    def rate(steps: Any) -> Any:
        if isinstance(steps, range) and steps.step == 1 and steps.start >= 0:
            flat, rates = None, np.empty(len(steps))
        else:
            steps = _whole_steps(np, np.asarray(steps))
            flat, rates = steps.reshape(-1), np.empty(steps.size)
        for low in range(0, len(rates), _BLOCK):
            high = min(low + _BLOCK, len(rates))
            block = np.arange(low, high) + steps.start if flat is None else flat[low:high]
            rates[low:high] = formula(block)
        return rates if flat is None else rates.reshape(steps.shape)

    return rate


def _whole_steps(np: Any, steps: Any) -> Any:
    if steps.size and steps.dtype.kind not in "iuf":
        raise bad_step(steps.flat[0].item() if steps.dtype.kind != "O" else steps.flat[0])
    with np.errstate(invalid="ignore"):
        whole = steps.astype(np.int64, copy=False)
    if steps.size and (whole.min() < 0 or (steps.dtype.kind == "f" and (whole != steps).any())):
        raise bad_step(steps[(whole < 0) | (whole != steps)].flat[0].item())
    return whole


def evaluate(curve: Curve, on_numpy: Callable[[], Formula], steps: Any) -> Any:
    """Rates for an array of steps, as an array of the same library."""
    jax, torch, keras = (sys.modules.get(name) for name in ("jax", "torch", "keras"))
    if keras and isinstance(steps, keras.Variable):
        steps = steps.value
    if jax and isinstance(steps, jax.core.Tracer):
        # Formulas hold traced constants, so they are built afresh for each trace.
        t = steps.astype(float if jax.numpy.issubdtype(steps.dtype, jax.numpy.floating) else int)
        return jax.numpy.full(t.shape, curve.formula(JaxMaths())(t), dtype=float)
    if jax and isinstance(steps, jax.Array):
        return jax.numpy.asarray(on_numpy()(steps))
    if torch and isinstance(steps, torch.Tensor):
        traced = torch.compiler.is_compiling() or torch._C._functorch.is_batchedtensor(steps)
        if steps.is_cpu and not traced:
            return torch.from_numpy(on_numpy()(steps.detach().numpy()))
        xp = TorchMaths(steps.device)
        return curve.formula(xp)(steps.to(xp.dtype))
    if isinstance(steps, list | tuple | range) or hasattr(steps, "__array__"):
        return on_numpy()(steps)
    raise bad_step(steps)
