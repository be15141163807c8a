"""lrplan for Lightning."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lrplan.core.durations import RunFacts
from lrplan.core.errors import MissingFact, ScheduleError
from lrplan.core.extras import require
from lrplan.core.schedule import Part

if TYPE_CHECKING:
    from lightning import LightningModule, Trainer
    from torch.optim import Optimizer

require("torch", extra="lightning")

from lrplan.torch.framework import scheduler_for  # noqa: E402


def configure(
    module: LightningModule, optimizer: Optimizer, schedule: Part | Sequence[Part], **options: Any
) -> Any:
    """What `configure_optimizers` should return: the optimizer, scheduled at every update.

    Units such as "1%" and "5ep" are taken from the trainer. `options` go to `torch.Scheduler`.
    """
    try:
        scheduler = scheduler_for(optimizer, schedule, lambda: _run(module.trainer), options)
    except MissingFact as missing:
        if missing.fact not in ("steps", "steps_per_epoch"):
            raise
        mend = "max_steps= to the Trainer" if missing.fact == "steps" else "the data a length"
        raise ScheduleError(
            f"{missing.reason}, which Lightning does not know: the data has no length, or training "
            f"has no end. Give {mend}, or call .bind({missing.fact}=...)."
        ) from None
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


def _run(trainer: Trainer) -> RunFacts:
    if trainer.train_dataloader is None:
        trainer.fit_loop.setup_data()
    steps, batches = trainer.estimated_stepping_batches, trainer.num_training_batches
    return RunFacts(
        int(steps) if 0 < steps < math.inf else None,
        math.ceil(batches / trainer.accumulate_grad_batches) if 0 < batches < math.inf else None,
    )
