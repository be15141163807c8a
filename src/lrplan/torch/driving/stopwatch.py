"""The time spent training, on which every process agrees."""

from __future__ import annotations

import time
from typing import Any

import torch
from torch import distributed

from lrplan.torch.driving.idle import world_size


class Stopwatch:
    """It runs from the first update after a start or a load, so time spent stopped is left out."""

    def __init__(self) -> None:
        self._zero: float | None = None
        self._group: Any = None

    def start(self, milliseconds: int) -> None:
        if self._zero is None:
            self._zero = time.monotonic() - milliseconds / 1000

    def stop(self) -> None:
        self._zero = None

    def milliseconds(self) -> int:
        """The first process's reading. Every process must ask at the same update."""
        assert self._zero is not None
        reading = round((time.monotonic() - self._zero) * 1000)
        if world_size() == 1:
            return reading
        if self._group is None:
            self._group = distributed.new_group(backend="gloo")  # on CPUs, so no GPU is waited for
        shared = torch.tensor(reading, device="cpu")
        distributed.broadcast(shared, src=0, group=self._group)
        return int(shared)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stopwatch, ()
