"""The PyTorch scheduler. Update number `t` uses `s(t)`."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lrplan.control.plateau import Plateau
from lrplan.control.resume import check_on_change
from lrplan.core import arguments
from lrplan.core.engine.pieces import LAST_STEP
from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Part, Schedule
from lrplan.torch import state as states
from lrplan.torch.groups import unwrapped
from lrplan.torch.settings import Settings
from lrplan.torch.state import CLOCK, PREFIX, State
from lrplan.torch.updates import Updates, is_nested_step

_OWNER = "_lrplan_scheduler"


class Scheduler(LRScheduler):
    """Sets the optimizer's rates from a schedule. Call `step()` after each `optimizer.step()`.

    Args:
        schedule: One for all groups, or a list with one for each.
        scales: A factor for each group. By default the groups keep the ratios of their rates.
        weight_decay, momentum: Schedules for those settings.
        plateau: A `Plateau` whose scale multiplies the rates. Its state is saved with them.
        count: What moves the schedule on: real "updates", every one of the "calls" of `step()`,
            or the "tokens" or "samples" given to `step(seen=)`.
        start: Begin here, whatever the optimizer has been through.
        on_change: What to do when a checkpoint's schedule differs on steps already taken:
            "error", "extend", "new" or "saved".
        on_cycle_end: Called with the number of updates made, whenever they complete a cycle.

    >>> import torch
    >>> optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)])
    >>> scheduler = Scheduler(optimizer, lp.linear(1.0, total=4))
    >>> optimizer.step(); scheduler.step()
    >>> scheduler.get_last_lr()
    [0.75]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        schedule: Part | Sequence[Part],
        *,
        scales: Sequence[float] | None = None,
        weight_decay: Part | None = None,
        momentum: Part | None = None,
        plateau: Plateau | None = None,
        count: str = "updates",
        start: int | None = None,
        on_change: str = "error",
        on_cycle_end: Callable[[int], object] | None = None,
    ) -> None:
        # LRScheduler.__init__ is not called: it wraps optimizer.step and steps once.
        if not isinstance(optimizer, Optimizer):
            raise ScheduleError(
                f"the first argument must be an optimizer, not {quoted(optimizer)}."
            )
        self.optimizer, self._inner = optimizer, unwrapped(optimizer)
        self._settings = Settings(self._inner, schedule, scales, weight_decay, momentum, count)
        self._count, self._on_change = count, check_on_change(on_change)
        self._plateau, self._on_cycle_end = plateau, on_cycle_end
        self._step_count = 1  # Accelerate adds to this
        self._warned = self._nested = False
        self._resumed_at: int | None = None
        self._notes: dict[str, Any] = {}
        self._clock = 0 if start is None else arguments.whole("start", start)

        previous = getattr(self._inner, _OWNER, None)
        saved = None
        if start is None:
            saved = (
                previous._state() if previous else State.read(self._inner.param_groups[0], PREFIX)
            )
        schedules = saved and self._schedules_after(saved)
        self._settings.adopt()
        if previous:
            previous._detach()
        self._attach()
        self._restore(saved, schedules)
        if plateau:
            plateau.listeners.append(self._refresh)

    def step(self, epoch: int | None = None, seen: int | None = None) -> None:
        """Move on, if the optimizer has made an update since the last call.

        With count="tokens" or "samples", `seen` is how many the whole run has trained on so far.
        """
        updates = self._updates
        if epoch is not None or seen is not None or self._count != "updates":
            clock = self._told(epoch, seen)
            updates.pending = False
        elif updates.pending:
            clock = self._clock + 1 if updates.found_inf is None or updates.made() else self._clock
            updates.pending = False
            updates.idle = 0
            updates.training = True
        elif updates.is_preview() or not self._handles:
            clock = self._clock + 1
        else:
            return
        self._clock = self._notes[CLOCK] = clock
        settings, groups = self._settings, self._inner.param_groups
        if clock < settings.shared_until and len(groups) == settings.size:
            formula = settings.formula  # the usual case, at the least cost
            settings.written = rate = formula(clock)
            for group in groups:
                group["lr"] = rate
        else:
            settings.write(clock)
        if clock >= self._next_event:
            self._on_event()

    def _told(self, epoch: object, seen: int | None) -> int:
        if epoch is not None:
            raise ScheduleError(
                f"step() takes no epoch or metric, but got {quoted(epoch)}. To jump to a step, "
                "call seek(step); to report a metric, call step(metric) on a Plateau."
            )
        if (seen is None) != (self._count in ("updates", "calls")):
            raise ScheduleError('step(seen=...) and count="tokens" or "samples" go together.')
        if seen is None:
            return self._clock + 1
        if (clock := arguments.whole("seen", seen)) < self._clock:
            raise ScheduleError(
                f"seen={clock:,} is below the {self._clock:,} {self._count} already seen. It is "
                "the total for the whole run: after a resume, count on from scheduler.seen."
            )
        return clock

    def seek(self, step: int) -> None:
        """Jump, so that the next update uses `s(step)`."""
        self._clock = arguments.whole("step", step) * self._settings.step_size
        self._resumed_at, self._updates.pending = None, False
        self._refresh()

    def add_param_group(
        self, group: dict[str, Any], *, scale: float | None = None, schedule: Part | None = None
    ) -> None:
        """Add a group to the optimizer, with a scale or a schedule of its own."""
        self._settings.add(group, scale, schedule)
        self._refresh()

    def close(self) -> None:
        """Let go of the optimizer, which keeps the rates it has now."""
        if self._handles:
            self._detach()
            self._record()

    @property
    def schedule(self) -> Schedule:
        """The first group's schedule, as it is after any change of plan."""
        return self._settings.first

    @property
    def seen(self) -> int:
        """The updates, tokens or samples counted so far."""
        return self._clock

    @property
    def last_epoch(self) -> int:
        """The step of the schedule that the next update uses."""
        return self._clock // self._settings.step_size

    @last_epoch.setter
    def last_epoch(self, step: int) -> None:
        if step >= 0:
            self.seek(step)
        else:  # only SequentialLR does this. It counts calls, and decides whose turn it is.
            self.close()
            self._nested, self._count, self._clock = True, "calls", step

    @property
    def base_lrs(self) -> list[float]:  # type: ignore[override]
        return self._settings.peaks()

    def get_last_lr(self) -> list[float | Tensor]:
        """Each group's rate for the next update. Floats, so reading them never waits for a GPU."""
        if self._settings.is_stale():
            self._refresh()
        return [*self._settings.rates()]

    get_lr = get_last_lr
    _last_lr = property(get_last_lr)

    def _initial_step(self) -> None:
        self.seek(0)

    def _update_lr(self, epoch: int | None = None) -> None:
        self.seek(self.last_epoch + 1 if epoch is None else epoch)

    # Saving and loading

    def state_dict(self) -> dict[str, Any]:
        state = self._state()
        return {"last_epoch": state.clock // self._settings.step_size, **state.fields()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load lrplan's state, or the position from one of torch's or transformers' schedulers."""
        saved = State.read(state_dict) or State(
            states.stock_position(state_dict), "updates", "{}", "null"
        )
        self._restore(saved, self._schedules_after(saved))
        if "format" not in state_dict and state_dict.get("_last_lr"):
            before, after = float(state_dict["_last_lr"][0]), self._settings.rates()[0]
            if abs(after - before) > 0.1 * max(before, self.base_lrs[0]):
                warnings.warn(
                    f"At step {saved.clock:,} the rate jumps from {before:.4g} to {after:.4g}. If "
                    "the old scheduler did not step once per update, call seek(updates_made).",
                    stacklevel=2,
                )

    def _state(self) -> State:
        # An update counts from the moment it is made, even if step() has not been called yet.
        clock = self._clock + (self._count == "updates" and self._updates.made())
        plateau = json.dumps(self._plateau and self._plateau.state_dict())
        return State(clock, self._count, self._settings.described, plateau)

    def _schedules_after(self, saved: State) -> dict[str, Schedule]:
        """What to carry on with. It raises for a change of plan, and itself changes nothing."""
        scale = (json.loads(saved.plateau) or {}).get("scale", 1)
        if scale != 1 and not self._plateau and self._on_change != "new":
            raise ScheduleError(
                f"a Plateau had scaled the checkpoint's rates by {scale:.4g}, and without one they "
                'would jump back. Give plateau=, or on_change="new".'
            )
        return states.resumed(saved, self._settings.wanted, self._count, self._on_change)

    def _restore(self, saved: State | None, schedules: dict[str, Schedule] | None) -> None:
        if saved and schedules:
            self._settings.use(schedules)
            self._clock, self._resumed_at = saved.clock, saved.clock or None
            self._updates.reset()
            if self._plateau and (plateau := json.loads(saved.plateau)):
                self._plateau.load_state_dict(plateau)
        if not self._nested:
            self._refresh()

    def _refresh(self) -> None:
        self._settings.gain = self._plateau.scale if self._plateau else 1.0
        self._settings.adopt()
        self._settings.write(max(self._clock, 0))
        self._plan_event()
        if self._handles:
            self._record()

    def _record(self) -> None:
        """Keep the state in the first group as well, where it survives a copy of the optimizer.

        With tensor rates only its keys are kept, which a flattened distributed checkpoint needs:
        a compiled step is compiled again whenever a value in a group changes.
        """
        first, fields = self._inner.param_groups[0], self._state().fields(PREFIX)
        first.update(dict.fromkeys(fields))
        self._notes = first if self._handles and not self._settings.has_tensors else {}
        self._notes.update(fields)

    # Cycle ends, and the end of the schedule

    def _plan_event(self) -> None:
        total, size = self._settings.total, self._settings.step_size
        cycle = self._on_cycle_end and self.schedule.curve.next_cycle_end(max(self.last_epoch, 0))
        self._cycle_end = cycle * size if cycle else LAST_STEP
        end = LAST_STEP if total is None or self._warned else total * size
        # A count of tokens seldom lands on the end. Only an update after that one is an overrun.
        self._has_ended = self._clock >= end
        self._next_event = min(self._cycle_end, max(end, self._clock + 1))

    def _on_event(self) -> None:
        cycle_ended = self._clock >= self._cycle_end
        if self._has_ended:
            self._warned = True
            warnings.warn(
                f"The schedule ended after {self._settings.total:,} steps, and now holds its last "
                f"rate ({self.get_last_lr()[0]:.4g}). To train for longer, use .extend().",
                stacklevel=3,
            )
        self._plan_event()
        if cycle_ended and self._on_cycle_end:
            self._on_cycle_end(self.last_epoch)

    # The optimizer's hooks

    def _attach(self) -> None:
        inner = self._inner
        self._updates, self._handles = Updates(inner), []
        if hasattr(inner, "_optimizer_load_state_dict_pre_hooks"):  # some wrappers have no hooks
            self._handles = [
                inner.register_step_pre_hook(self._before_update),
                inner.register_state_dict_pre_hook(self._before_save),
                inner.register_state_dict_post_hook(self._after_save),
                inner.register_load_state_dict_pre_hook(self._before_load),
                inner.register_load_state_dict_post_hook(self._after_load),
            ]
            setattr(inner, _OWNER, self)

    def _detach(self) -> None:
        for handle in self._handles:
            handle.remove()
        self._handles, self._notes = [], {}
        setattr(self._inner, _OWNER, None)
        if self._plateau and self._refresh in self._plateau.listeners:
            self._plateau.listeners.remove(self._refresh)

    def _before_update(self, optimizer: Optimizer, args: object, kwargs: object) -> None:
        updates, settings, groups = self._updates, self._settings, optimizer.param_groups
        # A compiled step must not read what changes every step, or it would be compiled again.
        ours = is_dynamo_compiling() or groups[0]["lr"] is settings.written
        if (
            not ours or updates.pending or updates.previewing or len(groups) != settings.size
        ) and not self._prepare_update(ours):
            return
        updates.pending = self._count != "calls"
        updates.found_inf = getattr(optimizer, "found_inf", None)

    def _prepare_update(self, rate_is_ours: bool) -> bool:
        """The unusual cases. False if what follows is not an update."""
        if not rate_is_ours and not self._inner.state and not self._inner.param_groups[0]["lr"]:
            return False  # torch.distributed.checkpoint steps at rate 0, to create the state
        if self._updates.made() and rate_is_ours and not is_nested_step(self._inner):
            raise ScheduleError(
                "the optimizer is making a second update, but scheduler.step() was not called "
                "after the first. Call it after every optimizer.step(). To step once an epoch, "
                'with a schedule whose steps are epochs, give count="calls". To stop '
                "scheduling, call scheduler.close()."
            )
        if self._updates.previewing and self._resumed_at:
            self.seek(self._resumed_at)  # the checkpoint is right: undo any fast-forward past it
        self._updates.previewing = False
        if self._settings.is_stale():
            self._refresh()
        return True

    def _before_save(self, optimizer: Optimizer) -> None:
        if self._settings.is_stale():
            self._refresh()

    def _after_save(self, optimizer: Optimizer, checkpoint: dict[str, Any]) -> None:
        checkpoint["param_groups"][0].update(self._state().fields(PREFIX))

    def _before_load(self, optimizer: Optimizer, checkpoint: dict[str, Any]) -> None:
        # A change of plan is refused here, before anything has been overwritten.
        saved = State.read(checkpoint["param_groups"][0], PREFIX)
        schedules = saved and self._schedules_after(saved)
        self._loading = saved, schedules, list(optimizer.param_groups)

    def _after_load(self, optimizer: Optimizer) -> None:
        saved, schedules, replaced = self.__dict__.pop("_loading")
        self._settings.carry_over(replaced)
        self._restore(saved, schedules)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_handles": bool(self._handles), "_updates": self._updates.made()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copied or unpickled optimizer has lost its hooks."""
        self.__dict__.update(state)
        self._attach()
        self._updates.pending = state["_updates"]
        if not state["_handles"]:
            self._detach()
        self._settings.written = self._inner.param_groups[0]["lr"]
