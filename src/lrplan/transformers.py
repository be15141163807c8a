"""lrplan for the transformers `Trainer`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError
from lrplan.core.extras import require
from lrplan.core.schedule import Part
from lrplan.files import write_whole

require("torch", "transformers", "accelerate", extra="transformers")

from transformers import Trainer, TrainerCallback  # noqa: E402
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, has_length  # noqa: E402

from lrplan.torch.framework import scheduler_for  # noqa: E402
from lrplan.torch.scheduler import Scheduler  # noqa: E402

TrainerT = TypeVar("TrainerT", bound=Trainer)


def attach(trainer: TrainerT, schedule: Part | Sequence[Part], **options: Any) -> TrainerT:
    """Make a trainer, of any subclass, follow `schedule`. Returns the trainer.

    It takes the place of `learning_rate`, `lr_scheduler_type` and `warmup_steps`. Units such as
    "1%" and "5ep" are taken from the trainer. `options` go to `torch.Scheduler`.
    """
    target: Any = trainer
    if target.lr_scheduler is not None and not target._created_lr_scheduler:
        raise ScheduleError("this trainer has a scheduler. Pass optimizers=(optimizer, None).")
    if target.is_deepspeed_enabled:
        raise ScheduleError("DeepSpeed runs a scheduler of its own, so lrplan cannot drive it.")

    def create_scheduler(num_training_steps: int, optimizer: Any = None) -> Any:
        if target.lr_scheduler is None:
            # Each train() starts from 0; a checkpoint is loaded after this.
            target.lr_scheduler = scheduler_for(
                optimizer or target.optimizer,
                schedule,
                lambda: _run(target, num_training_steps),
                {"start": 0, **options},
            )
            target._created_lr_scheduler = True  # so that the next train() asks again
        return target.lr_scheduler

    target.create_scheduler = create_scheduler
    target.remove_callback(_Checkpoints)
    target.add_callback(_Checkpoints)
    return trainer


def _run(trainer: Any, steps: int) -> RunFacts:
    batches = trainer.get_train_dataloader()
    _, per_epoch, _, _, batch_size, *_ = trainer.set_initial_training_values(trainer.args, batches)
    return RunFacts(steps, per_epoch if has_length(batches) else None, None, batch_size)


class _Checkpoints(TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """A checkpoint from `save_only_model` has the step, but no scheduler to restore."""
        scheduler = kwargs["lr_scheduler"]
        if isinstance(scheduler, Scheduler) and state.global_step and not scheduler.seen:
            scheduler.seek(state.global_step)

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Leave the schedule where `lrplan check` can read it without unpickling anything."""
        scheduler = kwargs["lr_scheduler"]
        folder = Path(args.output_dir, f"{PREFIX_CHECKPOINT_DIR}-{state.global_step}")
        if isinstance(scheduler, Scheduler) and args.should_save and folder.is_dir():
            write_whole(folder / "lrplan.txt", f"{scheduler.schedule}\n".encode())
