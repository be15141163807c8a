"""How far a Keras run has got, and where a call of `fit` takes it up.

Positions here are in batches, as Keras counts them. With gradient accumulation, several batches
make one update.
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from lrplan.core.calls import check_format

FORMAT = 1


@dataclass
class Progress:
    """What a checkpoint must hold besides the schedule and the optimizer's own count."""

    offset: int = 0
    """The position in the plan, less the optimizer's count."""
    written: float = 1.0
    """The factor that callbacks have put on the rate by writing it."""
    plateau: dict[str, Any] | None = None

    fit: str = ""
    """The plan and lengths that the schedule was bound for. Empty until `FromFit` has run."""
    epoch: int = 0
    epoch_start: int | None = None
    """The position at which `epoch` began. None once it is over."""
    batches_left: int = 0
    metric: float | None = None
    """The latest value of the monitored metric, until it is reported at the epoch's end."""

    @property
    def plateau_scale(self) -> float:
        return float(self.plateau["scale"]) if self.plateau else 1.0

    @property
    def scale(self) -> float:
        return self.written * self.plateau_scale

    def repeats(self, epoch: int) -> bool:
        """Whether to begin `epoch` is to run the broken one again."""
        return self.epoch_start is not None and epoch == self.epoch

    def precedes(self, epoch: int) -> bool:
        return bool(self.fit) and epoch == self.epoch + 1

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> Progress:
        fields = json.loads(text)
        check_format("Keras run", fields, FORMAT)
        del fields["format"]
        return cls(**fields)


class FitCall(NamedTuple):
    """What `fit` was asked to do."""

    first_epoch: int
    epochs: int
    batches: int | None
    """In each epoch. None if the data has no length."""
    resumes: bool
    """Whether it takes up a run, by `initial_epoch` or from a backup."""

    @property
    def before(self) -> int:
        """The batches in the epochs that it leaves out."""
        return self.first_epoch * (self.batches or 0)

    @property
    def ahead(self) -> int:
        """The batches that it will run."""
        return (self.epochs - self.first_epoch) * (self.batches or 0)


def resumed_position(
    progress: Progress, position: int, fit: FitCall, *, has_own_length: bool, skips: bool
) -> int | None:
    """Where a run that stopped at `position` goes on. None if that cannot be known.

    Keras resumes at the start of an epoch, and so does the plan. `skips` says whether the
    optimizer may have left batches out, as loss scaling does.
    """
    if progress.repeats(fit.first_epoch):
        return progress.epoch_start
    if progress.precedes(fit.first_epoch) and not has_own_length:
        return position + progress.batches_left
    if progress.fit:
        return position
    # Only the optimizer's count was saved, so it must agree with the number of the epoch.
    if fit.before <= position < fit.before + (fit.batches or 0):
        return fit.before
    if position and (has_own_length or (skips and position < fit.before)):
        return position
    return None
