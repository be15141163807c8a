"""The length of a trainer's run, of its epochs and of its updates."""

from __future__ import annotations

import inspect
import math
from typing import Any

from transformers.trainer_utils import has_length

from lrplan.core.durations import RunFacts


def run_facts(trainer: Any, steps: int | None = None) -> RunFacts:
    """The run as the trainer plans it. This opens the data."""
    args, batches = trainer.args, trainer.get_train_dataloader()
    per_epoch = _updates_per_epoch(trainer, batches) if has_length(batches) else None
    if steps is None and args.max_steps > 0:
        steps = args.max_steps
    elif steps is None and per_epoch:
        steps = math.ceil(args.num_train_epochs * per_epoch)
    return RunFacts(steps, per_epoch, samples_per_step=_samples_per_update(trainer))


def _samples_per_update(trainer: Any) -> int:
    args = trainer.args
    if hasattr(trainer, "get_total_train_batch_size"):
        return int(trainer.get_total_train_batch_size(args))
    return int(trainer._train_batch_size * args.gradient_accumulation_steps * args.world_size)


def _updates_per_epoch(trainer: Any, batches: Any) -> int:
    """Versions differ on whether the batches left over make an update, so the trainer is asked."""
    plan = getattr(trainer, "set_initial_training_values", None)
    if plan is None:
        return int(max(len(batches) // trainer.args.gradient_accumulation_steps, 1))
    needs_batch_size = "total_train_batch_size" in inspect.signature(plan).parameters
    batch_size = [_samples_per_update(trainer)] if needs_batch_size else []
    _, per_epoch, *_ = plan(trainer.args, batches, *batch_size)
    return int(per_epoch)
