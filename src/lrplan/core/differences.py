"""Where two schedules differ."""

from __future__ import annotations

from typing import NamedTuple

from lrplan.core.schedule import Part, as_schedule

_EVERY_STEP = 1_000_000  # longer runs are sampled
_ROUNDING = 1e-9


class Difference(NamedTuple):
    first: int
    """The first step at which the rates differ."""
    step: int
    """The step at which they differ most, and the two rates there."""
    a: float
    b: float


def difference(a: Part, b: Part, stop: int) -> Difference | None:
    """How `a` and `b` differ on the steps before `stop`. None if only by rounding."""
    import numpy as np

    a, b = as_schedule(a), as_schedule(b)
    if stop <= 0 or a == b:
        return None
    if stop <= _EVERY_STEP:
        steps = np.arange(stop)
    else:
        landmarks = np.union1d(a.curve.landmarks(stop, 20_000), b.curve.landmarks(stop, 20_000))
        early = np.geomspace(1, stop - 1, 2000).astype(np.int64).clip(0, stop - 1)
        steps = np.union1d(landmarks, early)
    rates_a, rates_b = a(steps), b(steps)
    gaps = np.abs(rates_a - rates_b)
    differs = gaps > _ROUNDING * max(rates_a.max(), rates_b.max())
    if not differs.any():
        return None
    most = gaps.argmax()
    first = int(steps[differs.argmax()])
    return Difference(first, int(steps[most]), float(rates_a[most]), float(rates_b[most]))
