"""Finds the optimizer that makes the updates, inside those that wrap it."""

from __future__ import annotations

from typing import Any

from torch.optim import Optimizer

from lrplan.core.errors import ScheduleError, quoted


def layers(optimizer: Any) -> list[Any]:
    """From the outermost wrapper to the real optimizer.

    A wrapper, such as Accelerate's, DeepSpeed's, Lookahead or SAM, holds another optimizer whose
    groups are its own.
    """
    found = [optimizer]
    while inner := _inside(found[-1], found):
        found.append(inner)
    if not isinstance(found[-1], Optimizer):
        raise ScheduleError(f"the first argument must be an optimizer, not {quoted(optimizer)}.")
    return found


def unwrapped(optimizer: Any) -> Optimizer:
    inner: Optimizer = layers(optimizer)[-1]
    return inner


def has_hooks(optimizer: Any) -> bool:
    """A wrapper that never calls `Optimizer.__init__` has nowhere to keep hooks."""
    return "_optimizer_load_state_dict_pre_hooks" in vars(optimizer)


def _inside(wrapper: Any, seen: list[Any]) -> Any:
    first = _first_group(wrapper)
    if first is None:
        return None
    for held in (getattr(wrapper, "optimizer", None), *vars(wrapper).values()):
        if hasattr(held, "step") and _first_group(held) is first and held not in seen:
            return held
    return None


def _first_group(optimizer: Any) -> Any:
    groups = getattr(optimizer, "param_groups", None)
    return groups[0] if groups else None
