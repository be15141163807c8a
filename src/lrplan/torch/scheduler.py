"""The PyTorch scheduler. Update number `t` uses `s(t)`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lrplan.control.checkpoint import Checkpoint
from lrplan.control.clock import Clock, Counted
from lrplan.control.endings import Endings
from lrplan.control.plateau import Plateau
from lrplan.control.resume import OnChange, check_on_change
from lrplan.control.timetable import MILLISECOND, Parts, countable
from lrplan.core import arguments
from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Part, Schedule
from lrplan.torch import pickled
from lrplan.torch.driving import attaching, checkpointing
from lrplan.torch.driving.driver import Driver
from lrplan.torch.driving.validation import roster_for
from lrplan.torch.groups.scales import AddedRates
from lrplan.torch.wrappers import unwrapped


class Scheduler(LRScheduler):
    """Sets the optimizer's rates from a schedule. Call `step()` after each `optimizer.step()`.

    Args:
        optimizer: One, or a list of several that share one position.
        schedule: One for all groups, or a list with one for each.
        scales: A factor for each group, or "own" to keep each group's rate as its peak. By
            default the groups keep the ratios of their rates.
        weight_decay, momentum: Schedules for those settings.
        settings: Schedules for any numbers in the groups, such as "eps" or "betas[1]". A list has
            a schedule, or None, for each group.
        plateau: A `Plateau` whose scale multiplies the rates. Its state is saved with them.
        count: What moves the schedule on: real "updates", every one of the "calls" of `step()`,
            the "tokens" or "samples" given to `step(seen=)`, or the "seconds" spent training.
        start: Begin here, in what is counted, whatever the optimizer has been through.
        added_rates: Whether a group added mid-run comes with its "present" rate or its "peak".
        on_change: What to do when a checkpoint's schedule differs on steps already taken.
        on_cycle_end: Called with the number of updates made, whenever they complete a cycle.

    >>> import torch
    >>> optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)])
    >>> scheduler = Scheduler(optimizer, "linear(0.4, total=4)")
    >>> optimizer.step(); scheduler.step()
    >>> scheduler.last_epoch, scheduler.get_last_lr() == [scheduler.schedule(1)]
    (1, True)
    """

    def __init__(
        self,
        optimizer: Optimizer | Sequence[Optimizer],
        schedule: Part | Sequence[Part],
        *,
        scales: Sequence[float] | Literal["own"] | None = None,
        weight_decay: Parts | None = None,
        momentum: Parts | None = None,
        settings: Mapping[str, Parts] | None = None,
        plateau: Plateau | None = None,
        count: Counted = "updates",
        start: float | None = None,
        added_rates: AddedRates | None = None,
        on_change: OnChange = "error",
        on_cycle_end: Callable[[int], object] | None = None,
    ) -> None:
        # LRScheduler.__init__ is not called: it wraps optimizer.step and steps once.
        self.optimizers: list[Any] = (
            list(optimizer) if isinstance(optimizer, list | tuple) else [optimizer]
        )
        self._clock = Clock(count, None if start is None else _position("start", start, count))
        roster = roster_for(
            self.optimizers,
            schedule,
            count=count,
            scales=scales,
            weight_decay=weight_decay,
            momentum=momentum,
            settings=settings,
            added_rates=added_rates,
        )
        self.optimizer = self.optimizers[0]
        self.driver = Driver(self._clock, roster, plateau, check_on_change(on_change))
        self._writer = self.driver.writer
        self._endings = Endings(roster.timetable, on_cycle_end)
        self._step_count = 1  # Accelerate adds to this
        self._is_child = False
        self._assigned_at: int | None = None
        attaching.start(self.driver, self.optimizers)

    def step(self, epoch: int | None = None, seen: float | None = None) -> None:
        """Move on, if the optimizer has made an update since the last call.

        With count="tokens" or "samples", `seen` is how many the whole run has trained on so far.
        """
        clock, driver = self._clock, self.driver
        after = clock.position + 1
        if (
            clock.updates
            and not driver.is_careful
            and epoch is None
            and seen is None
            and after < driver.next_event
            and self._writer.write_quickly(after)
        ):
            clock.position = after
            clock.updates = 0
            return
        before = clock.position
        self._step_carefully(epoch, seen)
        if clock.position > before and clock.position >= driver.next_event:
            driver.next_event = self._endings.next_after(clock.position)
            self._endings.report(before, clock.position)

    def _step_carefully(self, epoch: object, seen: float | None) -> None:
        clock = self._clock
        if self._is_child and epoch == 0:  # SequentialLR of torch 2.4 begins a turn this way
            return self._update_lr(0)
        if epoch is not None:
            raise ScheduleError(
                f"step() takes no epoch or metric, but got {quoted(epoch)}. To jump to a step, "
                "call seek(step); to report a metric, call step(metric) on a Plateau."
            )
        if clock.count != "seconds" and (seen is None) != (clock.count in ("updates", "calls")):
            raise ScheduleError('step(seen=...) and count="tokens" or "samples" go together.')
        self._check_call()
        return self.driver.step(None if seen is None else _position("seen", seen, clock.count))

    def _check_call(self) -> None:
        clock = self._clock
        if not self.driver.is_attached and not self._is_child:
            raise ScheduleError(
                "this scheduler was closed, or another has taken over its optimizer. Step that "
                "one. To multiply two schedules, give one Scheduler their product."
            )
        if clock.position == self._assigned_at and not clock.updates:
            raise ScheduleError(
                f"last_epoch was set to {clock.position}, and step() was then called with no "
                "update. In place of both, call scheduler.seek(step) with the next update's step."
            )
        clock.check_rhythm(self.schedule.run.steps_per_epoch or 1)

    def seek(self, step: int) -> None:
        """Jump, so that the next update uses `s(step)`."""
        self.driver.seek(arguments.whole("step", step) * self.driver.timetable.step_size)
        self._assigned_at = None
        self.driver.write()

    def add_param_group(
        self,
        group: dict[str, Any],
        *,
        scale: float | None = None,
        schedule: Part | None = None,
        optimizer: Optimizer | None = None,
    ) -> None:
        """Add a group, with a scale or a schedule of its own, to `optimizer` or to the first."""
        optimizer = optimizer or self.optimizer
        if optimizer not in self.optimizers:
            raise ScheduleError("optimizer= must be one of those that this scheduler was given.")
        own = None if schedule is None else countable(schedule, self._clock.count)
        scale = None if scale is None else arguments.rate("scale", scale)
        address = (self.optimizers.index(optimizer), len(optimizer.param_groups))
        unwrapped(optimizer).add_param_group(group)
        if own is not None:
            self.driver.timetable.add(address, own)
        if own is not None or scale is not None:
            self.driver.roster.given[address] = 1.0 if scale is None else scale
        self.driver.next_event = 0
        self.driver.write()

    def close(self) -> None:
        """Let go of the optimizer, which keeps the rates it has now."""
        attaching.detach(self.driver)

    @property
    def schedule(self) -> Schedule:
        """The first group's schedule, as it is after any change of plan."""
        return self.driver.timetable.first

    @property
    def seen(self) -> Any:
        """The updates, tokens, samples or seconds counted so far. Only seconds are a float."""
        position = self._clock.position
        return position / 1000 if self._clock.count == "seconds" else position

    @property
    def is_finished(self) -> bool:
        """Whether the schedule has reached its end. Every process sees that at the same update."""
        return self.driver.is_finished

    def get_last_lr(self) -> list[float | Tensor]:
        """Each group's rate for the next update. Floats, so reading them never waits for a GPU."""
        if self.driver.is_attached:
            self.driver.write_new_groups()
        return [*self._writer.rates()]

    def state_dict(self) -> dict[str, Any]:
        self.get_last_lr()  # takes note of any new group
        saved = checkpointing.save(self.driver)
        return {"last_epoch": saved.position // self.driver.timetable.step_size, **saved.fields()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load lrplan's state, or the position from one of torch's or transformers' schedulers."""
        ours = Checkpoint.read(state_dict)
        checkpointing.load(
            self.driver, ours or Checkpoint.from_stock(state_dict), is_ours=ours is not None
        )
        if self._is_child:  # it may not be this one's turn
            return
        self.driver.write()
        if not ours and state_dict.get("_last_lr"):
            self._warn_of_jump(float(state_dict["_last_lr"][0]))

    def _warn_of_jump(self, before: float) -> None:
        after = self._writer.rates()[0]
        if abs(after - before) > 0.1 * max(before, self.base_lrs[0]):
            warnings.warn(
                f"At step {self.last_epoch:,} the rate jumps from {before:.4g} to {after:.4g}. If "
                "the old scheduler did not step once per update, call seek(updates_made).",
                stacklevel=3,
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copied optimizer has lost its hooks."""
        if "driver" not in state:
            Scheduler.__init__(self, **pickled.arguments_of(state))
            return
        self.__dict__.update(state)
        attaching.attach(self.driver, self.optimizers, with_hooks=self.driver.is_attached)

    def _refresh(self) -> None:
        """A scheduler that 0.1.0 pickled with a plateau names this method."""

    # What torch's SequentialLR, ignite and other callers expect of an LRScheduler

    @property
    def base_lrs(self) -> list[Any]:
        return _Peaks(self.driver.roster.peaks().values())

    @base_lrs.setter
    def base_lrs(self, peaks: list[Any]) -> None:
        self.base_lrs[:] = peaks

    @property
    def last_epoch(self) -> int:
        """The step of the schedule that the next update uses."""
        return self._clock.position // self.driver.timetable.step_size

    @last_epoch.setter
    def last_epoch(self, step: int) -> None:
        clock = self._clock
        is_counting_updates = clock.count == "updates"
        if step < 0:  # SequentialLR counts calls, and decides whose turn it is
            self.close()
            self._is_child = True
            self._assigned_at = step if is_counting_updates else None
            clock.count, clock.position = "calls", step
        elif step == self.last_epoch + 1 and is_counting_updates:  # ignite's way to call step()
            self.step()
        elif step == self.last_epoch + 1 and clock.count == "calls":
            self._check_call()
            clock.step()  # as in torch, the rates stay until they are next worked out
        elif step != self.last_epoch:
            self.seek(step)
            self._assigned_at = clock.position if is_counting_updates else None

    def get_lr(self) -> list[float | Tensor]:
        """Work out the rates of the next update, for a caller that writes them itself."""
        if self._clock.count == "updates" and self._clock.updates:
            self.step()
        elif self.driver.is_attached:
            self.driver.write()
        return self.get_last_lr()

    _last_lr = property(get_last_lr)

    def _initial_step(self) -> None:
        self._update_lr(0)

    def _update_lr(self, epoch: int | None = None) -> None:
        self._writer.drop_outside_writes()  # those are from the scheduler whose turn it was
        self.seek(self.last_epoch + 1 if epoch is None else epoch)


class _Peaks(list[float]):
    def __setitem__(self, index: Any, peak: Any) -> None:
        raise ScheduleError(
            "base_lrs only reports each group's peak. To change it, give schedule.with_peak(...) "
            'or scales=, or write the rate to use now into group["lr"].'
        )


def _position(name: str, value: float, count: str) -> int:
    if count == "seconds":
        return round(arguments.rate(name, value) / MILLISECOND)
    return arguments.whole(name, value)
