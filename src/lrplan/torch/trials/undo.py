"""Putting a model, its optimizer and the random state back after training them on trial."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader, Sampler

Undo = Callable[[], object]

# Only these are looked into, so that the walk never wanders off into a trainer or a dataset.
_HOLDERS = (nn.Module, Optimizer, torch.amp.GradScaler)
_LOADERS = (DataLoader, Sampler)
_LOADER_PARTS = (*_LOADERS, torch.Generator, np.random.Generator)


@contextmanager
def undone(*things: object) -> Iterator[None]:
    """On the way out, however it is taken, make `things` and the random state as they are now.

    Everything is put back in place, since other objects hold the same tensors and dictionaries.
    """
    undos = _record(things)
    try:
        yield
    finally:
        interrupted = False
        while undos:
            try:
                undos[-1]()
                undos.pop()
            except KeyboardInterrupt:  # an impatient second Ctrl-C must not leave half a model
                interrupted = True
        if interrupted:
            raise KeyboardInterrupt


def _record(things: tuple[object, ...]) -> list[Undo]:
    undos: list[Undo] = [
        torch.clear_autocast_cache,
        partial(random.setstate, random.getstate()),
        partial(np.random.set_state, np.random.get_state()),
    ]
    devices: set[torch.device] = set()
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        devices = {torch.device("cuda", index) for index in range(torch.cuda.device_count())}
    seen: dict[int, object] = {}
    waiting: list[Any] = [*things, torch.default_generator]
    while waiting:
        thing = waiting.pop()
        if id(thing) in seen:
            continue
        seen[id(thing)] = thing
        if isinstance(thing, Tensor):
            devices.add(thing.device)
            undos.append(_record_tensor(thing))
            waiting.append(thing.grad if thing.is_leaf else None)
        elif isinstance(thing, dict | list | set | deque):
            undos.append(partial(_refill, thing, contents := _contents(thing)))
            waiting.extend(thing.values() if isinstance(thing, dict) else contents)
        elif isinstance(thing, tuple):
            waiting.extend(thing)
        elif isinstance(thing, torch.jit.ScriptModule):  # its attributes live in C++
            undos.append(partial(setattr, thing, "training", thing.training))
            waiting.extend([*thing.children(), *thing.parameters(False), *thing.buffers(False)])
        elif isinstance(thing, _HOLDERS):
            waiting.append(vars(thing))
        elif isinstance(thing, _LOADERS):
            undos.append(partial(_refill, vars(thing), _contents(vars(thing))))
            waiting.extend(v for v in vars(thing).values() if isinstance(v, _LOADER_PARTS))
        elif isinstance(thing, torch.Generator):
            undos.append(partial(thing.set_state, thing.get_state()))
        elif isinstance(thing, np.random.Generator):
            undos.append(partial(setattr, thing.bit_generator, "state", thing.bit_generator.state))
    for device in devices:
        backend = getattr(torch, device.type, None)
        if backend and hasattr(backend, "get_rng_state"):
            undos.append(partial(backend.set_rng_state, backend.get_rng_state(device), device))
    return undos


def _record_tensor(tensor: Tensor) -> Undo:
    if not tensor.is_leaf or tensor.is_meta or tensor.is_inference():
        return lambda: None  # a result that a module has kept; training does not write to it
    memory, gradient, trainable = tensor.data, tensor.grad, tensor.requires_grad
    values = memory.to("cpu", copy=True)  # so that the trial needs no more GPU memory than a run

    def undo() -> None:
        with torch.no_grad():
            if tensor.layout != torch.strided:
                tensor.copy_(values)
            elif 0 in memory.stride() and not memory.is_contiguous():
                tensor.data = memory  # an expanded tensor cannot have been written to
            else:
                tensor.data = memory.copy_(values)
        tensor.requires_grad_(trainable).grad = gradient

    return undo


def _contents(container: Any) -> list[Any]:
    return list(container.items() if isinstance(container, dict) else container)


def _refill(container: Any, contents: list[Any]) -> None:
    now = _contents(container)
    if isinstance(container, dict):
        before, now = ([part for item in items for part in item] for items in (contents, now))
    else:
        before = contents
    if list(map(id, before)) == list(map(id, now)):
        return  # which leaves read-only containers alone
    container.clear()
    if isinstance(container, dict):
        for key, value in contents:
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(contents)
