"""Keeps a plan that took its length from the trainer ending when the run does."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

from lrplan.control.resume import completed
from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.lightning import length
from lrplan.lightning.callback import Follower
from lrplan.torch.scheduler import Scheduler
from lrplan.torch.wrappers import unwrapped

_SLIGHT = 0.01  # of the run: a miss that changes no plan
_OTHER_RHYTHM = 0.25  # of the run: a miss that is no skipped batch


class Pace(Follower):
    """Before the first update it binds the plans afresh. Later, it extends or shortens them."""

    def __init__(self, scheduler: Scheduler, plans: Sequence[Schedule], facts: RunFacts) -> None:
        self.scheduler = scheduler
        self.facts = facts
        self._plans = {completed(plan, facts): plan for plan in plans}
        self._has_epochs = any(
            _took(fitted, plan, "steps_per_epoch") for fitted, plan in self._plans.items()
        )
        timetable = scheduler.driver.timetable
        timetable.paced = {
            name
            for name, given in timetable.wanted.items()
            if _took(given, self._plans.get(given, given), "steps")
        }
        self._has_length = bool(timetable.paced)
        self._own = [unwrapped(optimizer) for optimizer in scheduler.optimizers]
        self._batches = 0
        self._updates = 0
        """In this fit, with those that a gradient scaler skipped."""
        self._has_tried = False
        self._last_index = -1
        self._short_epoch: tuple[float, int] | None = None
        """The batches that the trainer expected in the last epoch, and the fewer that came."""

    def before_batch(self, trainer: Any, index: int) -> None:
        if not self._batches:
            self._first_step = trainer.global_step
            self._first_position = self._position()
            self._total = self._planned_total()
        if index == 0 or not self._batches:
            self._fit_to_run(trainer, index)
        self._position_before = self._position()
        self._has_tried = False

    def before_update(self, optimizer: Any) -> None:
        if unwrapped(optimizer) in self._own and not self.scheduler.driver.updates.is_empty:
            self._has_tried = True

    def after_batch(self, trainer: Any, index: int) -> None:
        self._batches += 1
        self._updates += max(self._position() - self._position_before, self._has_tried)
        self._last_index = index
        if not trainer.lightning_module.automatic_optimization:
            self._refuse_another_rhythm(trainer, index + 1)

    def after_epoch(self, trainer: Any) -> None:
        expected, came = trainer.num_training_batches, self._last_index + 1
        self._short_epoch = (expected, came) if 0 < came < expected else None

    def after_training(self, trainer: Any) -> None:
        if not (self._batches and self._has_length) or self._is_overruled():
            return
        if not _is_slight(self._total - self._made(), self._total):
            share, rate = self._made() / self._total, self.scheduler.get_last_lr()[0]
            warnings.warn(
                f"Training ended after {self._made():,} of the {self._total:,} updates that the "
                f"schedule was planned for ({share:.0%}), at a rate of {rate:.4g}. If it always "
                f"will, give the schedule total={self._made()}.",
                stacklevel=2,
            )

    def _position(self) -> int:
        return self.scheduler.driver.clock.position_to_save()

    def _is_overruled(self) -> bool:
        """Another scheduler has taken over, as that of weight averaging does."""
        driver = self.scheduler.driver
        return not driver.is_attached or (
            driver.clock.count == "updates" and driver.clock.updates > 1
        )

    def _planned_total(self) -> int:
        """After a resume, it is the checkpoint's."""
        timetable = self.scheduler.driver.timetable
        return max((timetable.followed[name].total or 0 for name in timetable.paced), default=0)

    def _made(self) -> int:
        return self._first_position + self._updates

    def _epoch_length(self, trainer: Any) -> float:
        expected: float = trainer.num_training_batches
        if self._short_epoch and self._short_epoch[0] == expected:
            return self._short_epoch[1]
        return expected

    def _fit_to_run(self, trainer: Any, index: int) -> None:
        batches = self._epoch_length(trainer)
        total = self._made() + length.updates_left(trainer, batches, index)
        facts = length.facts(trainer, total, batches)
        if self._made() == 0:
            self._bind(facts)
            return
        if self.scheduler.driver.on_change == "saved" and self._first_position:
            return
        was, now = self.facts.steps_per_epoch, facts.steps_per_epoch
        if self._has_epochs and was and now and self._batches and abs(now - was) > 0.1 * was:
            raise ScheduleError(
                f"the schedule is written in epochs of {was:g} updates, but an epoch now has "
                f"{now:g}. Say which is meant with .bind(steps_per_epoch=...)."
            )
        if not self._has_length or facts.steps in (None, self._total):
            return
        is_asked_for = self.scheduler.driver.on_change == "extend" and not self._batches
        if is_asked_for or not _is_slight(int(total) - self._total, self._total):
            self._extend(int(total))

    def _bind(self, facts: RunFacts) -> None:
        self.facts = self.facts._replace(**facts.known())
        self.scheduler.driver.refit(
            lambda given, _: completed(self._plans.get(given, given), self.facts)
        )
        self._total = self._planned_total()

    def _extend(self, total: int) -> None:
        at = self._position()

        def extended(given: Schedule, followed: Schedule) -> Schedule:
            if not _took(given, self._plans.get(given, given), "steps"):
                return followed
            # A warmup that was planned for a longer run could take up all of this one.
            is_warming_up = total < self._total and followed(at) < followed(at + 1)
            rewarm = (total - at + 8) // 10 if is_warming_up else 0
            return followed.extend(at=at, total=total, rewarm=rewarm)

        self.scheduler.driver.refit(extended)
        self._total = total

    def _refuse_another_rhythm(self, trainer: Any, done: int) -> None:
        """The plan assumes that each optimizer makes one update for each batch."""
        steps = trainer.global_step - self._first_step
        lags = (self._updates - self._batches, steps - self._batches * len(trainer.optimizers))
        if max(map(abs, lags)) < 2 or self._is_overruled():
            return
        per_batch = self._updates / self._batches
        share = self._updates / steps if steps else None
        batches = self._epoch_length(trainer)
        total = self._made() + length.updates_left(
            trainer, batches, done, per_batch=per_batch, share=share
        )
        facts = []
        if (
            self._has_length
            and total < math.inf
            and abs(total - self._total) > _OTHER_RHYTHM * self._total
        ):
            facts.append("steps=...")
        if self._has_epochs and abs(per_batch - 1) > _OTHER_RHYTHM:
            facts.append("steps_per_epoch=...")
        if facts:
            raise ScheduleError(
                f"in {self._batches:,} batches this optimizer has made {self._updates:,} updates, "
                f"and all optimizers {steps:,}. The schedule was planned for one update of each in "
                f"every batch. Say how many this one will make with .bind({', '.join(facts)})."
            )


def _took(fitted: Schedule, plan: Schedule, fact: str) -> bool:
    """Whether `fact` came from the trainer."""
    return getattr(plan.run, fact) is None and getattr(fitted.run, fact) is not None


def _is_slight(miss: int, total: int) -> bool:
    return abs(miss) <= max(1, _SLIGHT * total)
