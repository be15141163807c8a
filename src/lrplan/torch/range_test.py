"""The range test for PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lrplan.lab.finding import HIGH, LOW, STEPS, RangeTest, judge, rising_rates, stopping_step
from lrplan.torch.trials.trial_loop import TrialLoop


def find_lr(
    model: nn.Module,
    optimizer: Optimizer,
    batches: Iterable[Any],
    loss_fn: Callable[..., Tensor],
    *,
    low: float = LOW,
    high: float = HIGH,
    steps: int = STEPS,
    accumulate: int = 1,
    clip: float | None = None,
    autocast: torch.dtype | None = None,
    scaler: torch.amp.GradScaler | None = None,
) -> RangeTest:
    """Train at a rising rate until the loss diverges, suggest a peak, and undo the training.

    Args:
        batches: Any iterable. It is repeated if it runs out.
        loss_fn: A criterion `loss_fn(outputs, targets)`, for batches of `(inputs, targets)`. For
            any other batch, `loss_fn(model, batch)` or `loss_fn(batch)`.
        low, high, steps: The sweep. The rate is that of the fastest group; others keep their ratio.
        accumulate: Batches in each update.
        clip: The largest norm of the gradient, if the real run clips it.
        autocast: The type for mixed precision, such as `torch.bfloat16`.
        scaler: The real run's gradient scaler. `torch.float16` gets one by default.

    >>> import torch
    >>> model, inputs = torch.nn.Linear(4, 1), torch.randn(64, 4)
    >>> optimizer = torch.optim.SGD(model.parameters())
    >>> batches = [(inputs, 3 + 0.1 * torch.randn(64, 1)) for _ in range(8)]
    >>> find_lr(model, optimizer, batches, torch.nn.MSELoss()).verdict
    'found'
    """
    rates = rising_rates(low, high, steps).values()
    loop = TrialLoop(model, optimizer, batches, loss_fn, accumulate, clip, autocast, scaler)
    losses: list[float] = []
    with loop.trial(batches) as update:
        for rate in rates.tolist():
            losses.append(update(rate))
            if stopping_step(rates, losses) is not None:
                break
    return judge(rates, losses)
