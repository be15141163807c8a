"""Sets some of a user's batches aside, so that a search can see overfitting."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from lrplan.core.errors import ScheduleError
from lrplan.torch.trials.batches import endless, map_tensors

_ONE_IN = 8
_MOST_BATCHES = 32
_MOST_CANDIDATES = 100_000


def split(batches: Iterable[Any]) -> tuple[Iterable[Any], list[Any]]:
    """The batches to train on, and others that share no sample with them."""
    if isinstance(batches, Sized) and not is_stream(batches):
        if len(batches) < 2:
            raise _ask("there are too few batches to set some aside")
        count = min(max(len(batches) // _ONE_IN, 1), _MOST_BATCHES)
        if isinstance(batches, DataLoader) and batches.batch_size:
            return _split_samples(batches, batches.batch_size, count)
        if isinstance(batches, Sequence):
            held = range(0, len(batches), len(batches) // count)[:count]
            training = [batch for index, batch in enumerate(batches) if index not in held]
            return training, [batches[index] for index in held]
    source = iter(batches)
    head = list(islice(source, _MOST_BATCHES))
    if len(head) < 2:
        raise _ask("there are too few batches to set some aside")
    validation = head[: max(len(head) // 4, 1)]
    if isinstance(batches, Iterator):
        return endless(chain(head[len(validation) :], source)), validation
    return _AfterHead(batches, validation), validation


def is_stream(batches: object) -> bool:
    """Whether the batches have no known end."""
    source = batches.dataset if isinstance(batches, DataLoader) else batches
    return isinstance(source, IterableDataset) or not isinstance(source, Sized)


def _split_samples(loader: DataLoader[Any], size: int, count: int) -> tuple[Any, list[Any]]:
    """A loader may shuffle, so samples are set aside, and not batches."""
    candidates = sorted(set(map(int, islice(loader.sampler, _MOST_CANDIDATES))))
    held = random.Random(0).sample(candidates, min(size * count, len(candidates) // 2))
    shared = ("collate_fn", "num_workers", "pin_memory", "worker_init_fn", "generator")
    options = {name: getattr(loader, name) for name in shared}
    sampler = _Without(loader.sampler, set(held))
    training = DataLoader(
        loader.dataset, size, sampler=sampler, drop_last=loader.drop_last, **options
    )
    return training, list(DataLoader(loader.dataset, size, sampler=held, **options))


class _Without:
    """A sampler that leaves some indices out."""

    def __init__(self, sampler: Iterable[int], left_out: set[int]) -> None:
        self._sampler, self._left_out = sampler, left_out

    def __iter__(self) -> Iterator[int]:
        return (index for index in self._sampler if int(index) not in self._left_out)


class _AfterHead:
    """Each pass over `batches`, without the first few."""

    def __init__(self, batches: Iterable[Any], head: list[Any]) -> None:
        self._batches, self._head = batches, head

    def __iter__(self) -> Iterator[Any]:
        yield from islice(self._batches, len(self._head), None)
        # The data is about to repeat. In another order, the head's samples would be trained on.
        if not all(_same(batch, self._head[0]) for batch in islice(self._batches, 1)):
            raise _ask("these batches change from pass to pass, so none can be set aside")


def _same(first: Any, second: Any) -> bool:
    mine: list[Tensor] = []
    theirs: list[Tensor] = []
    map_tensors(first, mine.append)
    map_tensors(second, theirs.append)
    return all(map(torch.equal, mine, theirs))


def _ask(reason: str) -> ScheduleError:
    return ScheduleError(f"{reason}. Give `validation=`, the batches to judge each run on.")
