"""A user's batches, of any structure: an endless supply of them, and the loss of one."""

from __future__ import annotations

import copy
import dataclasses
import inspect
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from itertools import cycle
from typing import Any

import torch
from torch import Tensor, nn

from lrplan.core.errors import ScheduleError, quoted

_REPLAY_BYTES = 2**28
_MODEL_NAMES = ("model", "module", "net", "network", "m")


def endless(batches: Iterable[Any]) -> Generator[Any, None, None]:
    """Pass after pass. A source that gives only one pass has its first 256 MB replayed."""
    kept: list[Any] = []
    may_run_dry = isinstance(batches, Iterator) or not isinstance(batches, Sized)
    bytes_left = _REPLAY_BYTES if may_run_dry else 0
    exhausted = False
    while not exhausted:
        exhausted = True
        for batch in batches:
            exhausted = False
            if bytes_left > 0:
                kept.append(batch)
                bytes_left -= _bytes(batch)
            yield batch
        bytes_left = 0
    if not kept:
        raise ScheduleError("batches is empty. If it is a used-up iterator, make a new one.")
    yield from cycle(kept)


def _bytes(batch: Any) -> int:
    sizes: list[int] = []
    map_tensors(batch, lambda tensor: sizes.append(tensor.numel() * tensor.itemsize))
    return sum(sizes)


def map_tensors(batch: Any, change: Callable[[Tensor], Any]) -> Any:
    """A batch of the same structure, in new containers, with `change` applied to its tensors."""
    if isinstance(batch, Tensor):
        return change(batch)
    if dataclasses.is_dataclass(batch):
        changed: Any = copy.copy(batch)
        for field in dataclasses.fields(batch):
            object.__setattr__(changed, field.name, map_tensors(getattr(batch, field.name), change))
        return changed
    if isinstance(batch, Mapping):
        changed = copy.copy(batch) if hasattr(batch, "__setitem__") else {}
        for key, value in batch.items():
            changed[key] = map_tensors(value, change)
        return changed
    if isinstance(batch, tuple | list):
        rebuild: Any = getattr(batch, "_make", type(batch))
        return rebuild([map_tensors(part, change) for part in batch])
    return batch


def batch_loss(model: nn.Module, loss_fn: Callable[..., Any]) -> Callable[[Any], Tensor]:
    """The loss of a batch, from a `loss_fn` of any of the three forms that `find_lr` takes."""
    names = _required_parameters(loss_fn)
    device = next(model.parameters(), torch.empty(0)).device

    def compute(batch: Any) -> Tensor:
        batch = map_tensors(batch, lambda tensor: tensor.to(device))
        if len(names) == 1:
            loss = loss_fn(batch)
        elif len(names) == 2 and names[0] in _MODEL_NAMES:
            loss = loss_fn(model, batch)
        elif isinstance(batch, tuple | list) and len(batch) >= 2:
            *inputs, targets = batch
            loss = loss_fn(_outputs(model, inputs), targets)
        else:
            raise ScheduleError(
                f"loss_fn(outputs, targets) needs batches of (inputs, targets), but got a "
                f"{type(batch).__name__}. For any other batch, write loss_fn(model, batch)."
            )
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            got = f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else quoted(loss)
            raise ScheduleError(f"loss_fn must return a tensor of one number, but returned {got}.")
        if torch.is_grad_enabled() and not loss.requires_grad:
            raise ScheduleError(
                "the loss has no gradient. Check that loss_fn does not detach it, "
                "and that some weights have requires_grad=True."
            )
        return loss

    return compute


def _outputs(model: nn.Module, inputs: list[Any]) -> Any:
    """A dictionary of inputs is spread, if its keys name the model's arguments."""
    first = inputs[0]
    if isinstance(first, Mapping) and first.keys() & inspect.signature(model.forward).parameters:
        return model(*inputs[1:], **first)
    return model(*inputs)


def _required_parameters(function: Callable[..., Any]) -> list[str]:
    try:
        signature = inspect.signature(
            function.forward if isinstance(function, nn.Module) else function
        )
    except ValueError:  # a function written in C
        return []
    return [
        name
        for name, parameter in signature.parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
    ]
