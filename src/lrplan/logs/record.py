"""What reading a log gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Series:
    """One logged quantity. `steps` rise strictly; a series that was not logged is empty."""

    name: str
    steps: NDArray[np.int64]
    values: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.steps)


EMPTY = Series("", np.empty(0, np.int64), np.empty(0))


@dataclass(frozen=True, eq=False)
class Log:
    """The rates and losses of one run, each at the steps where it was logged."""

    groups: tuple[Series, ...]
    """The rate of each parameter group."""
    loss: Series
    """The training loss, NaN where it was not finite."""
    val_loss: Series
    unit: Literal["step", "epoch"]
    """What the `steps` of each series count."""
    total: int | None
    """The planned number of steps, where the log records it."""
    notes: tuple[str, ...]
    """What the reader chose or left out."""

    @property
    def rates(self) -> Series:
        """The rate of the first parameter group."""
        return self.groups[0] if self.groups else EMPTY
