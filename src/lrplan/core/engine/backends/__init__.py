"""Runs a curve on arrays. This loads with the first array, and finds its library by its type."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from lrplan.core.arguments import bad_step
from lrplan.core.engine.backends.traced import JaxMaths, TensorFlowMaths, TorchMaths
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.maths import Formula


def evaluate(curve: Curve, on_numpy: Callable[[], Formula], steps: Any) -> Any:
    """Rates for an array of steps, as an array of the same library."""
    jax, torch, keras, tf = map(sys.modules.get, ("jax", "torch", "keras", "tensorflow"))
    if keras and isinstance(steps, keras.Variable):
        steps = steps.value
    if jax and isinstance(steps, jax.Array):
        return _on_jax(jax, curve, on_numpy, steps)
    if torch and isinstance(steps, torch.Tensor):
        return _on_torch(torch, curve, on_numpy, steps)
    if tf and tf.is_tensor(steps):
        return TensorFlowMaths().rates(curve, steps)
    if isinstance(steps, list | tuple | range) or hasattr(steps, "__array__"):
        return on_numpy()(steps)
    raise bad_step(steps)


def _on_jax(jax: Any, curve: Curve, on_numpy: Callable[[], Formula], steps: Any) -> Any:
    if steps.dtype != bool:
        steps = steps.clip(0)  # optax.join_schedules also reads each part before its start
    if not isinstance(steps, jax.core.Tracer):
        return jax.numpy.asarray(on_numpy()(steps))
    t = steps.astype(float if jax.numpy.issubdtype(steps.dtype, jax.numpy.floating) else int)
    # Formulas hold traced constants, so they are built afresh for each trace.
    return jax.numpy.full(t.shape, curve.formula(JaxMaths())(t), dtype=float)


def _on_torch(torch: Any, curve: Curve, on_numpy: Callable[[], Formula], steps: Any) -> Any:
    traced = torch.compiler.is_compiling() or torch._C._functorch.is_batchedtensor(steps)
    if steps.is_cpu and not traced:
        return torch.from_numpy(on_numpy()(steps.detach().numpy()))
    xp = TorchMaths(steps.device)
    return curve.formula(xp)(steps.to(xp.dtype))
