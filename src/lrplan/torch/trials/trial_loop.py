"""A training loop over a user's model, optimizer and batches, which undoes its own work."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from lrplan.core import arguments
from lrplan.core.errors import ScheduleError, quoted
from lrplan.torch.driving.attaching import group_scales
from lrplan.torch.groups import setting
from lrplan.torch.trials.batches import batch_loss, endless
from lrplan.torch.trials.undo import undone
from lrplan.torch.wrappers import unwrapped

_SHARDING_CLASSES = {"DTensor", "FullyShardedDataParallel", "FSDPModule", "DeepSpeedEngine"}


class TrialLoop:
    """The arguments are those of `find_lr`."""

    def __init__(
        self,
        model: nn.Module,
        optimizer: Optimizer,
        batches: Iterable[Any],
        loss_fn: Callable[..., Tensor],
        accumulate: int,
        clip: float | None,
        autocast: torch.dtype | None,
        scaler: torch.amp.GradScaler | None,
    ) -> None:
        self._accumulate = arguments.count("accumulate", accumulate)
        self._clip = None if clip is None else arguments.positive("clip", clip)
        _check(model, optimizer, batches, loss_fn, autocast)
        self._model, self._optimizer, self._autocast = model, optimizer, autocast
        self._weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        self._device = self._weights[0].device
        self._loss_of = batch_loss(model, loss_fn)
        needs_scaler = autocast == torch.float16
        self._scaler = scaler or torch.amp.GradScaler(self._device.type, enabled=needs_scaler)
        loader = batches if isinstance(batches, DataLoader) else None
        self._to_restore = (model, optimizer, self._scaler, loss_fn, loader)

    def undone(self) -> AbstractContextManager[None]:
        return undone(*self._to_restore)

    @contextmanager
    def trial(self, batches: Iterable[Any]) -> Iterator[Callable[[float], float]]:
        """Yields a function that makes one update at a rate, and returns its training loss."""
        with self.undone(), closing(endless(batches)) as supply, torch.enable_grad():
            scales = _take_over(self._optimizer)
            if not self._model.training:  # in a model that is training, parts in eval mode stay so
                self._model.train()

            def update(rate: float) -> float:
                for group, scale in zip(self._optimizer.param_groups, scales, strict=True):
                    setting.write(group, "lr", rate * scale)
                return self._update(islice(supply, self._accumulate))

            yield update

    def evaluate(self, batches: Iterable[Any]) -> float:
        """The mean loss. Call it last in a trial, which puts the model's mode back."""
        self._model.eval()
        with torch.no_grad():
            losses = [self._loss(batch).float() for batch in batches]
        if not losses:
            raise ScheduleError("`validation=` has no batches.")
        return self._shared(torch.stack(losses).mean())

    def _loss(self, batch: Any) -> Tensor:
        cast = self._autocast
        with torch.autocast(self._device.type, cast) if cast else nullcontext():
            return self._loss_of(batch).reshape(())

    def _update(self, batches: Iterable[Any]) -> float:
        self._optimizer.zero_grad()
        total = torch.zeros((), device=self._device)
        for batch in batches:
            loss = self._loss(batch) / self._accumulate
            self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
            total += loss.detach().to(total)
        if self._clip:
            self._scaler.unscale_(self._optimizer)
            nn.utils.clip_grad_norm_(self._weights, self._clip)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        torch.clear_autocast_cache()  # a caller's own autocast would go on using the old weights
        return self._shared(total)

    def _shared(self, loss: Tensor) -> float:
        """The mean over the processes, which must all decide alike."""
        if isinstance(self._model, DistributedDataParallel):
            torch.distributed.all_reduce(loss, group=self._model.process_group)
            loss /= self._model.process_group.size()
        return loss.item()


def _take_over(optimizer: Optimizer) -> list[float]:
    """Hide the updates from schedulers and averagers. Returns each group's share of the rate."""
    optimizer = unwrapped(optimizer)
    for hooks in ("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks"):
        getattr(optimizer, hooks, {}).clear()
    setting.separate_tensors(optimizer)
    return group_scales(optimizer)


def _check(model: Any, optimizer: Any, batches: Any, loss_fn: Any, autocast: Any) -> None:
    if isinstance(model, nn.Module) and _is_sharded(model):
        raise ScheduleError(
            "the model is sharded (FSDP, DTensor or DeepSpeed), so training on trial could not be "
            "undone. Try it before it is sharded, or give lrplan.tune a function that builds it."
        )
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


def _is_sharded(model: nn.Module) -> bool:
    """Found by the names of classes, since their modules are slow to import or not installed."""
    kinds = {type(part) for part in (*model.modules(), *model.parameters())}
    return any(base.__name__ in _SHARDING_CLASSES for kind in kinds for base in kind.__mro__)
