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
    abandoned: tuple[Series, ...] = ()
    """Each stretch that the run went over again after resuming from an earlier checkpoint."""

    def __len__(self) -> int:
        return len(self.steps)


EMPTY = Series("", np.empty(0, np.int64), np.empty(0))


@dataclass(frozen=True, eq=False)
class Log:
    """The rates and losses of one run, each at the steps where it was logged."""

    groups: tuple[Series, ...]
    """The rate of each parameter group."""
    loss: Series = EMPTY
    """The training loss, NaN where it was not finite."""
    val_loss: Series = EMPTY
    unit: Literal["step", "epoch"] = "step"
    """What the `steps` of each series count."""
    total: int | None = None
    """The planned number of steps, where the log records it."""
    notes: tuple[str, ...] = ()
    """What the reader chose or left out."""
    name: str = ""
    """The run's name, which `run=` takes. Runs that the file does not name are numbered."""
    source: str = ""
    """The file or folder that was read."""
    steps_per_epoch: float | None = None
    """As given, or as the log records it."""
    step_error: float = 0.0
    """How far each step may be off, where it was worked out from a rounded epoch."""
    other_origin: int = 0
    """What to add to each step, if the log counts from 0 and was read from 1, or the reverse."""
    counter: str = ""
    """The column that the steps were taken from, if they were taken as they are."""
    counts_calls: bool = False
    """Whether the steps are W&B's own, which count calls of `log` unless the script sets them."""
    told_apart_by: Literal["name", "restart", "order"] = "name"
    """From a file's other runs: by name, by a counter that begins again, or by row order."""

    @property
    def rates(self) -> Series:
        """The rate of the first parameter group."""
        return self.groups[0] if self.groups else EMPTY

    @property
    def last_step(self) -> int:
        return int((self.rates or self.loss or self.val_loss).steps.max(initial=0))
