"""lrplan for the transformers `Trainer`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from lrplan.core.errors import ScheduleError
from lrplan.core.extras import require
from lrplan.core.schedule import Part

require("torch", "transformers", "accelerate", extra="transformers")

from transformers import Trainer  # noqa: E402

from lrplan.transformers.attachment import Attachment  # noqa: E402
from lrplan.transformers.deepspeed_config import refuse_deepspeed_scheduler  # noqa: E402

__all__ = ["attach"]

TrainerT = TypeVar("TrainerT", bound=Trainer)


def attach(
    trainer: TrainerT,
    schedule: Part | Sequence[Part],
    *,
    monitor: str | None = None,
    stop_at_end: bool = False,
    **options: Any,
) -> TrainerT:
    """Make a trainer, of any subclass, follow `schedule`. Returns the trainer.

    It takes the place of `learning_rate`, `lr_scheduler_type` and `warmup_steps`. Units such as
    "1%" and "5ep" are taken from the trainer. A `learning_rate` that is set afterwards, as by
    `hyperparameter_search`, becomes the peak.

    Args:
        monitor: The logged metric, such as "eval_loss", that feeds `plateau=`.
        stop_at_end: Stop training when the schedule ends, as for a budget of time or tokens.
        options: These go to `lrplan.torch.Scheduler`.
    """
    target: Any = trainer
    if target.lr_scheduler is not None and not target._created_lr_scheduler:
        raise ScheduleError("this trainer has a scheduler. Pass `optimizers=(optimizer, None)`.")
    refuse_deepspeed_scheduler(target)
    Attachment(target, schedule, monitor, stop_at_end, options).install()
    return trainer
