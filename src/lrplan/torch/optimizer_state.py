"""What an optimizer's own state and gradients show of its training."""

from __future__ import annotations

from torch import Tensor
from torch.optim import Optimizer


def is_priming(optimizer: Optimizer) -> bool:
    """`torch.distributed.checkpoint` creates the state by a step with no rate and no gradient."""
    groups = optimizer.param_groups
    rates = (group["lr"] for group in groups)
    if any((isinstance(rate, Tensor) and not rate.is_cpu) or rate for rate in rates):
        return False
    gradients = [w.grad for group in groups for w in group["params"] if w.grad is not None]
    return bool(gradients) and not any(_is_nonzero(gradient) for gradient in gradients)


def past_training(optimizer: Optimizer) -> tuple[bool, int | None]:
    """Whether the optimizer's state shows updates, and how many if it counts them."""
    states = [state for state in optimizer.state.values() if isinstance(state, dict)]
    counts = [int(state["step"]) for state in states if "step" in state]
    made = max(counts, default=None)
    if made is not None and made != 1:
        return made > 1, made
    buffers = (value for state in states for key, value in state.items() if key != "step")
    has_trained = any(
        isinstance(value, Tensor) and value.ndim and _is_nonzero(value) for value in buffers
    )
    return has_trained, made if has_trained else None


def _is_nonzero(values: Tensor) -> bool:
    local = values.to_local() if hasattr(values, "to_local") else values
    return bool(local.any())
