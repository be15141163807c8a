"""The range test for PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import closing, nullcontext
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from lrplan.core import arguments
from lrplan.core.errors import ScheduleError, quoted
from lrplan.lab.finding import HIGH, LOW, STEPS, RangeTest, judge, rising_rates, stopping_step
from lrplan.torch import groups
from lrplan.torch.batches import batch_loss, endless
from lrplan.torch.driver import group_scales
from lrplan.torch.undo import undone
from lrplan.torch.wrappers import unwrapped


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
    accumulate = arguments.count("accumulate", accumulate)
    clip = None if clip is None else arguments.positive("clip", clip)
    _check(model, optimizer, batches, loss_fn, autocast)
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    device, loss_of = weights[0].device.type, batch_loss(model, loss_fn)
    scaler = scaler or torch.amp.GradScaler(device, enabled=autocast == torch.float16)
    loader = batches if isinstance(batches, DataLoader) else None

    def update(some: Iterable[Any]) -> float:
        optimizer.zero_grad()
        total = torch.zeros((), device=weights[0].device)
        for batch in some:
            with torch.autocast(device, autocast) if autocast else nullcontext():
                loss = loss_of(batch).reshape(()) / accumulate
            scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
            total += loss.detach().to(total)
        if clip:
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(weights, clip)
        scaler.step(optimizer)
        scaler.update()
        torch.clear_autocast_cache()  # a caller's own autocast would go on using the old weights
        if isinstance(model, DistributedDataParallel):  # every process must stop at the same step
            torch.distributed.all_reduce(total, group=model.process_group)
            total /= model.process_group.size()
        return total.item()

    losses: list[float] = []
    with (
        undone(model, optimizer, scaler, loss_fn, loader),
        closing(endless(batches)) as supply,
        torch.enable_grad(),
    ):
        shares = _take_over(optimizer)
        if not model.training:  # in a model that is training, parts left in eval mode stay so
            model.train()
        for rate in rates.tolist():
            for group, share in zip(optimizer.param_groups, shares, strict=True):
                groups.write(group, "lr", rate * share)
            losses.append(update(islice(supply, accumulate)))
            if stopping_step(rates, losses) is not None:
                break
    return judge(rates, losses)


def _take_over(optimizer: Optimizer) -> list[float]:
    """Hide the updates from schedulers and averagers. Returns each group's share of the rate."""
    optimizer = unwrapped(optimizer)
    for hooks in ("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks"):
        getattr(optimizer, hooks, {}).clear()
    groups.separate_tensors(optimizer)
    return group_scales(optimizer)


def _check(model: Any, optimizer: Any, batches: Any, loss_fn: Any, autocast: Any) -> None:
    iterable = isinstance(batches, Iterable) or hasattr(batches, "__getitem__")
    for name, value, is_right, wanted in (
        ("model", model, isinstance(model, nn.Module), "a torch.nn.Module"),
        ("optimizer", optimizer, isinstance(optimizer, Optimizer), "a torch optimizer"),
        ("batches", batches, iterable, "an iterable, such as a DataLoader"),
        ("loss_fn", loss_fn, callable(loss_fn), "a function"),
        ("autocast", autocast, autocast in (None, torch.float16, torch.bfloat16), "a 16-bit dtype"),
    ):
        if not is_right:
            raise ScheduleError(f"{name} must be {wanted}, but it is {quoted(value)}.")
    if any(map(nn.parameter.is_lazy, [*model.parameters(), *model.buffers()])):
        raise ScheduleError("the model has lazy layers with no weights yet. Call it once first.")
