"""How many updates a trainer will make. Its own estimate ignores much of what it knows."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

from lrplan.core.durations import RunFacts
from lrplan.core.errors import MissingFact, ScheduleError


def whole_run(trainer: Any) -> RunFacts:
    """From the first epoch, for one optimizer: the others are not known yet."""
    if trainer.train_dataloader is None:
        trainer.fit_loop.setup_data()
    batches = trainer.num_training_batches
    limit = trainer.max_steps if trainer.max_steps >= 0 else math.inf
    return facts(trainer, min(limit, _by_epochs(trainer, 0, batches)), batches)


def facts(trainer: Any, steps: float, batches: float) -> RunFacts:
    accumulation, *others = _accumulations(trainer, 0)
    is_even = not others and 0 < batches < math.inf
    return RunFacts(
        int(steps) if 0 < steps < math.inf else None,
        math.ceil(batches / accumulation) if is_even else None,
    )


def updates_left(
    trainer: Any, batches: float, done: int, *, per_batch: float = 1, share: float | None = None
) -> float:
    """One optimizer's, with `done` of this epoch's `batches` behind it.

    `max_steps` counts the updates of all optimizers, and `share` of those are this one's.
    """
    share = 1 / len(trainer.optimizers) if share is None else share
    by_epochs = _by_epochs(trainer, trainer.current_epoch, batches)
    if by_epochs < math.inf:
        by_epochs = (by_epochs - done // trainer.accumulate_grad_batches) * per_batch
    if trainer.max_steps < 0:
        return by_epochs
    by_steps: int = math.ceil(round((trainer.max_steps - trainer.global_step) * share, 6))
    return min(by_epochs, by_steps)


def _by_epochs(trainer: Any, first: int, batches: float) -> float:
    if trainer.max_epochs == -1 or batches == math.inf:
        return math.inf
    epochs = _accumulations(trainer, first)
    return sum(math.ceil(batches / accumulation) * count for accumulation, count in epochs.items())


def _accumulations(trainer: Any, first: int) -> Counter[int]:
    """How many of the epochs from `first` on have each number of batches in an update."""
    for callback in trainer.callbacks:
        if hasattr(callback, "get_accumulate_grad_batches"):  # GradientAccumulationScheduler
            stop = trainer.max_epochs if trainer.max_epochs > 0 else max(callback.epochs) + 1
            return Counter(map(callback.get_accumulate_grad_batches, range(first, stop)))
    return Counter({trainer.accumulate_grad_batches: max(trainer.max_epochs - first, 1)})


def not_known(missing: MissingFact, trainer: Any) -> ScheduleError:
    if missing.fact == "steps":
        cause = "the data has no length, or training has no end. Give max_steps= to the Trainer"
    elif missing.fact != "steps_per_epoch":
        return missing
    elif len(_accumulations(trainer, 0)) > 1:
        cause = "the accumulation changes from epoch to epoch. Write it in steps or as a share"
    else:
        cause = "the data has no length. Give it one"
    return ScheduleError(
        f"{missing.reason}, which Lightning does not know: {cause}, "
        f"or call .bind({missing.fact}=...)."
    )
