"""Runs a curve on arrays. This loads with the first array, and finds its library by its type."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from lrplan.core.arguments import bad_step
from lrplan.core.engine.backends.traced import JaxMaths, TorchMaths
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.maths import Formula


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
