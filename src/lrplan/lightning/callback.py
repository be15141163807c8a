"""One callback for each trainer, which passes the run's events on to each scheduler's followers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from lrplan.torch.scheduler import Scheduler
from lrplan.torch.wrappers import unwrapped


class Follower:
    """Something that acts for a scheduler as the run goes on."""

    def before_batch(self, trainer: Any, index: int) -> None: ...
    def after_backward(self) -> None: ...
    def before_update(self, optimizer: Any) -> None: ...
    def after_batch(self, trainer: Any, index: int) -> None: ...
    def before_validation(self, trainer: Any) -> None: ...
    def after_validation(self, trainer: Any) -> None: ...
    def after_epoch(self, trainer: Any) -> None: ...
    def after_training(self, trainer: Any) -> None: ...


def follow(trainer: Any, scheduler: Scheduler, followers: Sequence[Follower]) -> None:
    relay = next((callback for callback in trainer.callbacks if isinstance(callback, _Relay)), None)
    if relay is None and followers:
        # It comes first, so that a checkpoint holds what a follower has just done.
        relay = _callback_class(_package(trainer))()
        trainer.callbacks = [relay, *trainer.callbacks]
    if relay is not None:
        relay.followers[scheduler] = followers
        relay.has_newcomer = True


def _package(trainer: Any) -> str:
    """Lightning is published under two names, each with classes of its own."""
    is_old = any(kind.__module__.startswith("pytorch_lightning") for kind in type(trainer).__mro__)
    return "pytorch_lightning" if is_old else "lightning.pytorch"


@cache
def _callback_class(package: str) -> Any:
    return type("FollowSchedule", (_Relay, import_module(package).Callback), {})


def _rebuilt(package: str) -> Any:
    return _callback_class(package)()


class _Relay:
    def __init__(self) -> None:
        self.followers: dict[Scheduler, Sequence[Follower]] = {}
        self.has_newcomer = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the trainer calls `configure_optimizers` again."""
        return _rebuilt, (_package(self),)

    def _each(self) -> Iterator[Follower]:
        return (follower for followers in self.followers.values() for follower in followers)

    def _forget_replaced_schedulers(self, trainer: Any) -> None:
        self.has_newcomer = False
        in_use = [unwrapped(optimizer) for optimizer in trainer.optimizers]
        self.followers = {
            scheduler: followers
            for scheduler, followers in self.followers.items()
            if scheduler.driver.is_attached and unwrapped(scheduler.optimizer) in in_use
        }

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        if self.has_newcomer:
            self._forget_replaced_schedulers(trainer)
        for follower in self._each():
            follower.before_batch(trainer, batch_idx)

    def on_after_backward(self, trainer: Any, module: Any) -> None:
        for follower in self._each():
            follower.after_backward()

    def on_before_optimizer_step(self, trainer: Any, module: Any, optimizer: Any) -> None:
        for follower in self._each():
            follower.before_update(optimizer)

    def on_train_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        for follower in self._each():
            follower.after_batch(trainer, batch_idx)

    def on_validation_start(self, trainer: Any, module: Any) -> None:
        for follower in self._each() if _is_fitting(trainer) else ():
            follower.before_validation(trainer)

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        for follower in self._each() if _is_fitting(trainer) else ():
            follower.after_validation(trainer)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        for follower in self._each():
            follower.after_epoch(trainer)

    def on_train_end(self, trainer: Any, module: Any) -> None:
        followers, self.followers = list(self._each()), {}
        for follower in followers:
            follower.after_training(trainer)


def _is_fitting(trainer: Any) -> bool:
    return trainer.state.fn == "fit" and not trainer.sanity_checking
