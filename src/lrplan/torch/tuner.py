"""`lrplan.tune` for a PyTorch model, its optimizer and its data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from lrplan import lab
from lrplan.core.schedule import Part, Schedule
from lrplan.lab.tuning.api import Checkpoint
from lrplan.torch.trials import holdout
from lrplan.torch.trials.batches import endless
from lrplan.torch.trials.trial_loop import TrialLoop

_MOST_OF_A_STREAM = 100


def tune(
    model: nn.Module,
    optimizer: Optimizer,
    batches: Iterable[Any],
    loss_fn: Callable[..., Tensor],
    *,
    steps: int | None = None,
    budget: float = 1,
    schedule: Part | str | None = None,
    validation: Iterable[Any] | None = None,
    accumulate: int = 1,
    clip: float | None = None,
    autocast: torch.dtype | None = None,
    scaler: torch.amp.GradScaler | None = None,
    checkpoint: Checkpoint = True,
    verbose: bool = True,
) -> lab.Tuning:
    """Find a good schedule for a run of `steps` updates, and undo the training that it took.

    Args:
        batches, loss_fn, accumulate, clip, autocast, scaler: As for `find_lr`.
        steps, budget, schedule, checkpoint, verbose: As for `lrplan.tune`.
        validation: The batches that each run is judged on. By default some of `batches` are set
            aside: an eighth, and at most 32.

    >>> import torch
    >>> model = torch.nn.Linear(4, 1)
    >>> optimizer = torch.optim.SGD(model.parameters())
    >>> batches = [(x, x.sum(1, keepdim=True)) for x in torch.randn(20, 16, 4)]
    >>> tune(model, optimizer, batches, torch.nn.MSELoss(), steps=200).schedule.total
    200
    """
    loop = TrialLoop(model, optimizer, batches, loss_fn, accumulate, clip, autocast, scaler)
    with loop.undone():  # reading the data may draw random numbers
        training, held_out = _with_validation(batches, validation)

    def train(schedule: Schedule, seed: int) -> lab.Outcome:
        losses = []
        with loop.trial(training) as update:
            for step in range(schedule.run.steps or 0):
                losses.append(update(schedule(step)))
                if not math.isfinite(losses[-1]):
                    return lab.Outcome(math.inf, losses)
            return lab.Outcome(loop.evaluate(held_out), losses)

    is_distributed = isinstance(model, DistributedDataParallel)
    return lab.tune(
        lab.Task(type(model).__name__, train),
        schedule,
        steps=steps,
        budget=budget,
        jobs=1,  # the runs share the one model
        checkpoint=False if is_distributed else checkpoint,  # processes could resume out of step
        verbose=verbose and not (is_distributed and torch.distributed.get_rank()),
    )


def _with_validation(
    batches: Iterable[Any], validation: Iterable[Any] | None
) -> tuple[Iterable[Any], Iterable[Any]]:
    if validation is None:
        return holdout.split(batches)
    if isinstance(batches, Iterator):
        batches = endless(batches)  # one supply for all the runs
    if holdout.is_stream(validation):
        validation = list(islice(validation, _MOST_OF_A_STREAM))
    return batches, validation
