"""JAX tracers, TensorFlow tensors, and torch tensors that are compiled or on a device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lrplan.core.engine import shapes
from lrplan.core.engine.backends.arrays import ArrayMaths
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.maths import FUNCTIONS, SCALAR, Formula
from lrplan.core.engine.pieces import Flat, Ramp, Segment
from lrplan.core.errors import ScheduleError

_FEW = 8  # with more segments than this, ramps are looked up instead of each being tried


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


class FloatMaths(TracedMaths):
    """For libraries that do not mix types as NumPy does: every number is a tensor of one type."""

    def __init__(self, library: Any) -> None:
        super().__init__(library)
        for name in FUNCTIONS:
            function = getattr(library, name)
            setattr(self, name, lambda x, f=function: f(self.place(x)))

    def powers(self, base: float) -> Formula:
        return lambda n: base ** self.place(n)


class TorchMaths(FloatMaths):
    """Steps are floats here, because torch would turn an integer times a number into float32."""

    def __init__(self, device: Any) -> None:
        import torch

        super().__init__(torch)
        self.device = device
        self.dtype = torch.float32 if device.type == "mps" else torch.float64

    def place(self, array: Any) -> Any:
        return self.library.as_tensor(array, dtype=self.dtype, device=self.device)

    def flat(self, value: float) -> Formula:
        return lambda t: self.library.full_like(t, value)


class TensorFlowMaths(FloatMaths):
    """Works in float64, steps too, because TensorFlow will not multiply an integer by a float."""

    def __init__(self) -> None:
        import tensorflow

        super().__init__(tensorflow.math)
        self.tf = tensorflow

    def rates(self, curve: Curve, steps: Any) -> Any:
        """The curve at `steps`. AutoGraph is kept out: the formulas have no branch to rewrite."""

        def evaluate(t: Any) -> Any:
            return curve.formula(self)(self.maximum(t, 0.0))

        return self.tf.autograph.experimental.do_not_convert(evaluate)(
            self.tf.cast(steps, "float64")
        )

    def place(self, array: Any) -> Any:
        return self.tf.convert_to_tensor(array, dtype="float64")

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        return self.tf.where(condition, self.place(a), self.place(b))

    def minimum(self, a: Any, b: Any) -> Any:
        return self.tf.minimum(self.place(a), self.place(b))

    def maximum(self, a: Any, b: Any) -> Any:
        return self.tf.maximum(self.place(a), self.place(b))

    def flat(self, value: float) -> Formula:
        return lambda t: self.tf.zeros_like(t) + value

    def column(self, values: Sequence[float], *, whole: bool = False) -> Any:
        return _Gathered(super().column(values), self.tf)

    def locate(self, starts: Sequence[int]) -> Formula:
        tf, table = self.tf, super().column(starts)

        def count(t: Any) -> Any:
            found = tf.searchsorted(table, tf.reshape(t, [-1]), side="right")
            return tf.cast(tf.reshape(found, tf.shape(t)), "float64")

        return count


class _Gathered:
    """A column that an array of rows can index, which TensorFlow's own tensors do not allow."""

    def __init__(self, values: Any, tf: Any) -> None:
        self.values, self.tf = values, tf

    def __getitem__(self, rows: Any) -> Any:
        return self.tf.gather(self.values, self.tf.cast(rows, "int32"))
