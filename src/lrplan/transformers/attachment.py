"""Ties a schedule to a trainer: it builds the scheduler for each run, and follows the run."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch.optim import Optimizer
from transformers import TrainerCallback
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Part
from lrplan.torch.framework import scheduler_for
from lrplan.torch.wrappers import unwrapped
from lrplan.transformers import checkpoint_folders
from lrplan.transformers.plateau_feeder import PlateauFeeder
from lrplan.transformers.replaced import Replaced, drop_schedule_free_warmup
from lrplan.transformers.run_length import run_facts
from lrplan.transformers.stepping import TrainerScheduler

# The trainer's methods that an attachment stands in for, and its own methods that do so.
_OVERRIDES = {
    "create_optimizer": "create_optimizer",
    "create_scheduler": "create_scheduler",
    "_load_optimizer_and_scheduler": "load_checkpoint",  # no hook is told the checkpoint's folder
}


class Attachment(TrainerCallback):
    """It lasts as long as the trainer, and builds a new scheduler for each call of `train()`."""

    def __init__(
        self,
        trainer: Any,
        schedule: Part | Sequence[Part],
        monitor: str | None,
        stop_at_end: bool,
        options: dict[str, Any],
    ) -> None:
        self.count, plateau = options.get("count", "updates"), options.get("plateau")
        if self.count == "samples":
            raise ScheduleError(
                "a trainer does not count samples, but it knows its batch size. Write the "
                'lengths in samples, and leave out `count="samples"`.'
            )
        if monitor is not None and plateau is None:
            raise ScheduleError("`monitor=` names the metric for a plateau. Give `plateau=` too.")
        self.trainer, self.options, self.stop_at_end = trainer, options, stop_at_end
        self.replaced = Replaced(trainer, schedule, options)
        self.feeder = PlateauFeeder(plateau, monitor) if plateau else None
        self.scheduler: Any = None  # the latest run's
        self.resumed_from: str | None = None

    def install(self) -> None:
        trainer = self.trainer
        if earlier := trainer.pop_callback(Attachment):
            earlier.uninstall()
            self.scheduler = earlier.scheduler
        self.originals = {name: getattr(trainer, name) for name in _OVERRIDES}
        for name, own in _OVERRIDES.items():
            setattr(trainer, name, getattr(self, own))
        # First, so that the callbacks that report the logs get the corrected rate.
        trainer.callback_handler.callbacks.insert(0, self)
        if self.feeder:
            trainer.add_callback(self.feeder)
        if self.count == "tokens":
            _count_tokens(trainer.args)

    def uninstall(self) -> None:
        self.trainer.remove_callback(PlateauFeeder)
        for name, original in self.originals.items():
            setattr(self.trainer, name, original)

    # In the trainer's place

    def create_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        if self.trainer.optimizer is not None:
            return self.originals["create_optimizer"](*args, **kwargs)
        with self.replaced.peak_as_learning_rate():
            return self.originals["create_optimizer"](*args, **kwargs)

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        trainer = self.trainer
        # DeepSpeed calls back with the optimizer that it built, while a placeholder is in place.
        is_placeholder = type(trainer.lr_scheduler).__name__ == "DummyScheduler"
        is_called_back = is_placeholder and isinstance(optimizer, Optimizer)
        if trainer.lr_scheduler is not None and not is_called_back:
            return trainer.lr_scheduler
        if self.feeder:
            self.feeder.reset()
        options = {"start": 0, **self.options}  # a checkpoint is loaded after this
        if is_called_back and len(optimizer.param_groups) == 1:
            options.setdefault("scales", [1.0])  # whatever rate the config gave it
        earlier = self.scheduler
        self.scheduler = scheduler_for(
            _real_optimizers(optimizer or trainer.optimizer),
            self.replaced.schedule(),
            lambda: self._facts(num_training_steps),
            options,
            TrainerScheduler,
        )
        self.scheduler.updates_in_backward = trainer.args.optim in ("lomo", "adalomo")
        if earlier:
            earlier.close()
        self.steps, self.resumed_from = num_training_steps, None
        trainer.lr_scheduler = self.scheduler
        trainer._created_lr_scheduler = True  # so that the next train() asks again
        return self.scheduler

    def _facts(self, steps: int) -> RunFacts:
        given = self.replaced.given
        first = given[0] if isinstance(given, list) else given
        if self.count == "tokens" and not first.run.tokens_per_step:
            raise ScheduleError(
                "the trainer knows its updates, but not how many tokens they will hold. Write "
                'every length in tokens or shares, with a total such as `total="2B tok"`.'
            )
        return run_facts(self.trainer, steps)

    def load_checkpoint(self, checkpoint: str | None) -> None:
        trainer = self.trainer
        # To offload, Accelerate swaps the optimizer, and transformers 4 has built the scheduler.
        is_built = self.scheduler and trainer.lr_scheduler is self.scheduler
        if is_built and unwrapped(trainer.optimizer) is not unwrapped(self.scheduler.optimizer):
            trainer.lr_scheduler = None
            self.create_scheduler(self.steps)
        self.resumed_from = checkpoint
        self.originals["_load_optimizer_and_scheduler"](checkpoint)

    # As a callback

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._refuse_another_scheduler()
        scheduler = self.scheduler
        if self.resumed_from and not scheduler.was_loaded:
            checkpoint_folders.restore(scheduler, Path(self.resumed_from), state.global_step)
        groups = self.trainer.optimizer.param_groups
        drop_schedule_free_warmup(args, groups, scheduler.schedule)
        self.tokens_counted = state.num_input_tokens_seen

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        scheduler = self.scheduler
        if self.count == "tokens":
            scheduler.step(seen=scheduler.seen + self._new_tokens(state))
        if self.stop_at_end and scheduler.is_finished:
            control.should_training_stop = True
            control.should_save = control.should_save or args.save_strategy != "no"

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        """Some versions of transformers, and DeepSpeed's engine, log the next update's rate."""
        used = getattr(self.scheduler, "rate_used", None)
        if used is not None and "learning_rate" in logs:
            logs["learning_rate"] = state.log_history[-1]["learning_rate"] = used

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        run = self.trainer._get_output_dir(self.trainer._trial)
        folder = Path(run, f"{PREFIX_CHECKPOINT_DIR}-{state.global_step}")
        if args.should_save and folder.is_dir():
            checkpoint_folders.save(self.scheduler, folder, args.save_only_model)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        scheduler = self.scheduler
        if self.count in ("tokens", "seconds"):
            is_short = state.global_step >= state.max_steps
        else:  # the data gave fewer batches than its length said
            is_short = not (control.should_training_stop or state.is_hyper_param_search)
        if is_short and 0 < (share := scheduler.share_done) < 0.99:
            warnings.warn(
                f"Training ended {share:.0%} of the way through the schedule, at a rate of "
                f"{scheduler.get_last_lr()[0]:.4g}. Set `max_steps` and `total=` to agree.",
                stacklevel=1,
            )

    def _refuse_another_scheduler(self) -> None:
        stepped = self.trainer.lr_scheduler
        if self.scheduler is None or getattr(stepped, "scheduler", stepped) is not self.scheduler:
            raise ScheduleError(
                f"this trainer put a {type(stepped).__name__} in the place of the attached "
                "schedule. Have it call `self.create_scheduler(num_training_steps)` instead."
            )

    def _new_tokens(self, state: Any) -> int:
        if not state.num_input_tokens_seen:
            raise ScheduleError(
                '`count="tokens"` needs the trainer to count them, and it found none. Set the '
                "model's `main_input_name` to the key of the batch that holds the tokens."
            )
        new = state.num_input_tokens_seen - self.tokens_counted
        self.tokens_counted += new
        return int(new)


def _count_tokens(args: Any) -> None:
    """Have the trainer count tokens, unless it has been told how to."""
    if args.include_num_input_tokens_seen == "no":
        args.include_num_input_tokens_seen = "all"
    elif args.include_num_input_tokens_seen is False:  # before transformers 4.57
        args.include_num_input_tokens_seen = True


def _real_optimizers(optimizer: Any) -> Any:
    """A layer-wise optimizer is a placeholder, with a real one for each parameter."""
    layers = getattr(unwrapped(optimizer), "optimizer_dict", None)
    return [optimizer, *layers.values()] if layers else optimizer
