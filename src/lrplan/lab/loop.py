"""The reference training loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lrplan.core import arguments
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Part, as_schedule


def train(
    gradient: Callable[[Any, Any], Any],
    weights: Any,
    batches: Iterable[Any],
    schedule: Part,
    *,
    momentum: float = 0.9,
) -> Any:
    """Momentum SGD, exactly as `torch.optim.SGD` does it. Returns the trained weights.

    `weights` is an array or a list of arrays, and is left unchanged.
    `gradient(weights, batch)` returns the same structure.

    >>> train(lambda w, batch: w - batch, np.zeros(1), [1.0, 1.0], lp.constant(0.5), momentum=0)
    array([0.75])
    """
    rate = as_schedule(schedule)
    if arguments.rate("momentum", momentum) >= 1:
        raise ScheduleError(f"momentum must be below 1, but it is {momentum}.")
    several = isinstance(weights, list | tuple) and all(isinstance(w, np.ndarray) for w in weights)
    arrays = [np.array(np.asarray(w) * 1.0) for w in (weights if several else [weights])]
    velocities = [np.zeros_like(array) for array in arrays]
    for step, batch in enumerate(batches):
        gradients = gradient(arrays, batch) if several else [gradient(arrays[0], batch)]
        size = rate(step)
        for array, velocity, slope in zip(arrays, velocities, gradients, strict=True):
            velocity *= momentum
            velocity += slope
            array -= size * velocity
    return arrays if several else arrays[0]
