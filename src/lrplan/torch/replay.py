"""A PyTorch scheduler's rates, from a copy of it on an optimizer with no weights."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.optim import lr_scheduler as stock


def position(scheduler: Any) -> int:
    """How many times it has been stepped."""
    chained = isinstance(scheduler, stock.ChainedScheduler)
    return position(scheduler._schedulers[0]) if chained else int(scheduler.last_epoch)


def rate_at(scheduler: Any, group: int) -> Callable[[int], float]:
    """The rate of any step, for a scheduler whose `get_lr` depends on the step alone."""
    twin = _copy(scheduler, _stand_in(scheduler.optimizer))
    twin._get_lr_called_within_step = True

    def rate(step: int) -> float:
        twin.last_epoch = step
        return float(twin.get_lr()[group])

    return rate


def replay(scheduler: Any, group: int) -> Callable[[int], float]:
    """The rate of each step, to be asked for in order."""
    optimizer = _stand_in(scheduler.optimizer)
    twin = _copy(scheduler, optimizer)

    def rate(step: int) -> float:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about an optimizer that is never stepped
            if step:
                twin.step()
            elif position(twin):
                _rewind(twin, optimizer)
        return float(optimizer.param_groups[group]["lr"])

    return rate


def _stand_in(optimizer: Any) -> Any:
    """An optimizer with the same settings. Its tensors, if any, are its own."""
    stand_in = torch.optim.Optimizer.__new__(torch.optim.Optimizer)
    stand_in.defaults = dict(optimizer.defaults)
    stand_in.param_groups = [
        {name: [] if name == "params" else _number(value) for name, value in group.items()}
        for group in optimizer.param_groups
    ]
    return stand_in


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value


def _copy(scheduler: Any, optimizer: Any) -> Any:
    """Functions are shared with the original, as one may be a method of a whole model."""
    twin = copy.copy(scheduler)
    for name, value in vars(scheduler).items():
        vars(twin)[name] = _copied(value, scheduler.optimizer, optimizer)
    return twin


def _copied(value: Any, original: Any, optimizer: Any) -> Any:
    if value is original:
        return optimizer
    if isinstance(value, stock.LRScheduler):
        return _copy(value, optimizer)
    if type(value) in (list, tuple):
        return type(value)(_copied(item, original, optimizer) for item in value)
    return value if callable(value) else copy.copy(_number(value))


def _rewind(scheduler: Any, optimizer: Any) -> None:
    """Back to the state in which its constructor left it."""
    for group in optimizer.param_groups:
        group["lr"] = group["initial_lr"]
    _restart(scheduler)


def _restart(scheduler: Any) -> None:
    children = getattr(scheduler, "_schedulers", ())
    if isinstance(scheduler, stock.CosineAnnealingWarmRestarts):
        scheduler.T_cur, scheduler.T_i = -1, scheduler.T_0
    for child in children:
        _restart(child)
    if isinstance(scheduler, stock.SequentialLR):
        scheduler.__init__(scheduler.optimizer, children, scheduler._milestones)  # type: ignore[misc]
    elif not children:
        # Every constructor takes its first step from `initial_lr`, even CyclicLR's.
        bases, scheduler.last_epoch = scheduler.base_lrs, -1
        if isinstance(scheduler, stock.CyclicLR):
            scheduler.base_lrs = [group["initial_lr"] for group in scheduler.optimizer.param_groups]
        scheduler._initial_step()
        scheduler.base_lrs = bases
