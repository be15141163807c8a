"""Joins the clock and the writer to the optimizers, through their hooks.

The hooks hold the driver, and it holds the optimizers only weakly. So a run keeps its position for
as long as its optimizer lives, and no longer.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from lrplan.control.checkpoint import Checkpoint, SavedGroup, forms
from lrplan.control.clock import Clock
from lrplan.control.plateau import Plateau
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.endless import constant
from lrplan.torch import history, scales
from lrplan.torch.idle import IdleCalls
from lrplan.torch.roster import Roster
from lrplan.torch.stopwatch import Stopwatch
from lrplan.torch.updates import Updates, is_priming, past_training
from lrplan.torch.wrappers import has_hooks, layers, unwrapped
from lrplan.torch.writer import Writer

_DRIVERS: weakref.WeakKeyDictionary[Optimizer, Driver] = weakref.WeakKeyDictionary()
_RESTART_AFTER_LOAD = 'load with on_change="new" and then call scheduler.seek(0)'


def group_scales(optimizer: Optimizer) -> list[float]:
    """Each group's rate as a multiple of the main one, with or without a scheduler."""
    driver = _DRIVERS.get(inner := unwrapped(optimizer))
    groups = inner.param_groups
    if driver and driver.is_attached and (peak := driver.timetable.first.peak):
        driver.meet_new_groups()
        rates = (row["lr"] for row in driver.roster.rows.values())
        peaks = {id(r.group): driver.timetable.followed[r.name].peak * r.scale for r in rates}
        return [peaks[id(group)] / peak for group in groups]
    fastest = constant(max(map(scales.own_rate, groups)))
    return scales.at_start(groups, [None] * len(groups), fastest)


class Driver:
    def __init__(
        self, clock: Clock, roster: Roster, plateau: Plateau | None, on_change: str
    ) -> None:
        self.clock = clock
        self.roster = roster
        self.timetable = roster.timetable
        self.writer = Writer(roster)
        self.plateau = plateau
        self.on_change = on_change
        self.updates = Updates()
        self.idle = IdleCalls()
        self.stopwatch = Stopwatch()
        self.is_careful = True
        """False while the run is so ordinary that the hooks and `step()` can take the quick way."""
        self.is_in_optimizer = True
        """False once the optimizer has loaded a state that has no position."""
        self.next_event = 0
        self._references: list[weakref.ref[Optimizer]] = []
        self._handles: list[RemovableHandle] = []
        self._loaded_at: dict[int, int] = {}

    @property
    def optimizers(self) -> list[Optimizer]:
        found = [reference() for reference in self._references]
        return [optimizer for optimizer in found if optimizer is not None]

    @property
    def is_attached(self) -> bool:
        return bool(self._handles)

    @property
    def is_finished(self) -> bool:
        total = self.timetable.total
        return total is not None and self.clock.position // self.timetable.step_size >= total

    # Starting and stopping

    def start(self, optimizers: Sequence[Any]) -> None:
        """Carry on from what the optimizers have been through, unless `start=` was given."""
        inner = [unwrapped(optimizer) for optimizer in optimizers]
        if self.clock.start is None and not self.roster.given:
            self._meet_groups_added_since(inner)
        pasts = [_past(optimizer) for optimizer in inner]
        checkpoints = [checkpoint for checkpoint, _ in pasts if checkpoint]
        saved = _agreed(checkpoints) if self.clock.start is None else None
        if saved:
            self._take(saved, self._schedules_after(saved, "give start=0"))
        for index, (optimizer, (_, groups)) in enumerate(zip(inner, pasts, strict=True)):
            groups = groups if saved else history.afresh(optimizer.param_groups, groups)
            self.roster.saved.update({(index, place): g for place, g in enumerate(groups)})
            if saved:
                self._loaded_at[index] = saved.position
        if self.clock.start is None and (doubt := self._doubt(inner)):
            self.clock.doubt, self.clock.is_certain = doubt, False
        self.writer.meet(inner, mid_run=False)
        self.writer.keep_outside_writes()
        self.attach(optimizers)
        self.write()

    def _doubt(self, optimizers: Sequence[Optimizer]) -> str | None:
        """What may be left over from another run, or another scheduler."""
        if self.is_finished and any(optimizer in _DRIVERS for optimizer in optimizers):
            return (
                f"this scheduler took over at {self.clock.position:,}, where its schedule has "
                "ended. To begin the schedule again, give start=0. To hold its last rate, give "
                f"start={self.clock.position}."
            )
        if self.clock.position:
            return None
        if self.plateau and self.plateau.is_from_another_run:
            return (
                "this run starts at step 0, but its Plateau has had another run's reports. Give "
                "each run a new Plateau. To keep what this one has seen, give start=0."
            )
        if any(history.has_stock_rates(optimizer.param_groups) for optimizer in optimizers):
            return (
                "another scheduler had already changed this optimizer's rates. To use the two "
                "together, build lrplan's first. To carry on from the other's position, load its "
                "state or give start=. To begin afresh without it, give start=0."
            )
        return None

    def _meet_groups_added_since(self, optimizers: Sequence[Optimizer]) -> None:
        """A group added just before a takeover came mid-run, under the scheduler of the time."""
        for previous in filter(None, map(_DRIVERS.get, optimizers)):
            previous.roster.added_rates = self.roster.added_rates or previous.roster.added_rates
            if previous.is_attached and previous.meet_new_groups():
                previous.write()

    def attach(self, optimizers: Sequence[Any], *, with_hooks: bool = True) -> None:
        self._references = [weakref.ref(unwrapped(optimizer)) for optimizer in optimizers]
        if self.plateau:
            self.plateau.listen(self._on_plateau)
        for index, optimizer in enumerate(optimizers if with_hooks else ()):
            *_, inner = wrappers = layers(optimizer)
            if (previous := _DRIVERS.get(inner)) and previous is not self:
                previous.detach()
            _DRIVERS[inner] = self
            history.reserve_keys(inner.param_groups)
            history.add_to_copies(inner, partial(self._own_fields, index))
            if has_hooks(inner):
                self._handles += [
                    inner.register_step_pre_hook(self._before_step),
                    inner.register_step_post_hook(self._after_step),
                ]
            # Some wrappers, such as SAM, save and load the state themselves.
            for layer in filter(has_hooks, wrappers):
                self._handles += [
                    layer.register_state_dict_pre_hook(self._before_save),
                    layer.register_state_dict_post_hook(partial(self._after_save, index)),
                    layer.register_load_state_dict_pre_hook(self._before_load),
                    layer.register_load_state_dict_post_hook(partial(self._after_load, index)),
                ]

    def detach(self) -> None:
        if self._handles:
            for optimizer in self.optimizers:
                history.release(optimizer)
        for handle in self._handles:
            handle.remove()
        self._handles = []
        self.idle.end_streak()
        self.is_careful = True

    # Moving

    def write(self) -> None:
        """Bring the groups up to date with the clock."""
        self.meet_new_groups()
        self.writer.write(max(self.clock.position, 0), self.plateau.scale if self.plateau else 1.0)

    def meet_new_groups(self) -> bool:
        is_new = not self.writer.knows(self.optimizers)
        if is_new:
            self.writer.meet(self.optimizers, mid_run=True)
            self.is_careful = True
        return is_new

    def step(self, seen: int | None) -> None:
        clock = self.clock
        has_stepped = clock.updates > 0
        if clock.count == "seconds" and has_stepped and seen is None:
            self.stopwatch.start(clock.position)
            seen = self.stopwatch.milliseconds()
        self._forget_skipped_update()
        if clock.count == "updates" and not has_stepped:
            self.is_careful = True
            self.idle.note(self.optimizers, clock)
            return
        self.meet_new_groups()
        self.writer.keep_outside_writes()
        clock.step(seen)
        self.updates.clear()
        self.write()
        self._relax()

    def seek(self, position: int, *, is_certain: bool = True) -> None:
        self.clock.seek(position, is_certain=is_certain)
        self.updates.clear()
        self.idle.end_streak()
        self.stopwatch.stop()
        self.is_careful = True
        self.next_event = 0

    def refit(self, change: Callable[[Schedule, Schedule], Schedule]) -> None:
        """Follow `change(as given, as followed)` in place of each schedule, for a trainer."""
        timetable = self.timetable
        self.meet_new_groups()
        self.writer.keep_outside_writes()
        followed = {
            name: change(timetable.wanted[name], s) for name, s in timetable.followed.items()
        }
        if followed != timetable.followed:
            timetable.followed, timetable.is_refitted = followed, True
            self.next_event = 0
            self.write()

    def declare_empty(self, is_empty: bool) -> None:
        """For a trainer that knows whether the optimizer's step has any gradients to apply."""
        self.updates.is_empty = is_empty
        self.is_careful |= is_empty

    def _relax(self) -> None:
        self._groups, self._size = self.writer.lists[0], self.writer.sizes[0]
        self.is_careful = not (
            self.writer.can_write_quickly
            and self.clock.count == "updates"
            and self.is_attached
            and not self.updates.is_nesting
        )

    def _forget_skipped_update(self) -> None:
        if self.updates.were_all_skipped():
            self.clock.updates = 0
            self.updates.clear()

    def _on_plateau(self) -> None:
        if self.is_attached and self.optimizers:
            self.write()

    # The hooks around optimizer.step()

    def _before_step(self, optimizer: Optimizer, args: object, kwargs: object) -> None:
        if self.is_careful or self.clock.updates:
            return self._prepare_step(optimizer)
        groups = optimizer.param_groups
        if groups is not self._groups or len(groups) != self._size or not groups[0]["lr"]:
            self._prepare_step(optimizer)
        return None

    def _after_step(self, optimizer: Optimizer, args: object, kwargs: object) -> None:
        if self.is_careful or hasattr(optimizer, "found_inf"):
            self._finish_step(optimizer)
        else:
            self.clock.updates = 1

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _prepare_step(self, optimizer: Optimizer) -> None:
        self.is_careful = True
        clock, writer = self.clock, self.writer
        index = self._index(optimizer)
        if self._is_priming(index, optimizer):
            return
        if not self.updates.depth:
            self._forget_skipped_update()
        if self.updates.begin(index, optimizer, clock.updates > 0) and not self.is_finished:
            if not writer.is_rewritten((index, 0)):  # or else another scheduler has taken over
                clock.check_second_update()
            clock.updates += 1
        if clock.updates or self.updates.depth > 1:
            return
        if not clock.is_certain:
            clock.check_first_update(*past_training(optimizer))
        # DeepSpeed shows one group at a time, which is no change of the groups.
        is_whole = len(optimizer.param_groups) >= writer.sizes[index]
        if is_whole and self.meet_new_groups():
            self.write()
        if writer.is_loading:
            writer.end_loading()
        self.idle.end_streak()
        self.stopwatch.start(clock.position)
        self.is_in_optimizer = True
        self._loaded_at.clear()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _finish_step(self, optimizer: Optimizer) -> None:
        self.is_careful = True
        index = self._index(optimizer)
        if not self._is_priming(index, optimizer):
            self.updates.end(index, optimizer)
            self.clock.updates = max(self.clock.updates, 1)

    def _is_priming(self, index: int, optimizer: Optimizer) -> bool:
        return self.writer.is_rewritten((index, 0)) and is_priming(optimizer)

    def _index(self, optimizer: Optimizer) -> int:
        return self._references.index(weakref.ref(optimizer))

    # Saving and loading

    def checkpoint(self) -> Checkpoint:
        self._forget_skipped_update()
        timetable = self.timetable
        return Checkpoint(
            self.clock.position_to_save(),
            self.clock.count,
            forms(timetable.followed),
            forms(timetable.wanted) if timetable.is_refitted else None,
            self.writer.saved_groups(),
            self.plateau.state_dict() if self.plateau else None,
        )

    def load(self, saved: Checkpoint, *, is_ours: bool) -> None:
        """Load the scheduler's own state."""
        schedules = self._schedules_after(saved, _RESTART_AFTER_LOAD)
        self.writer.meet(self.optimizers, mid_run=False)
        self._take(saved, schedules, is_ours=is_ours)
        for index, groups in enumerate(saved.groups[: len(self._references)]):
            # An optimizer that has loaded the same step has its scales, and any edit since.
            if self._loaded_at.pop(index, None) != saved.position:
                self.roster.restore(index, groups, keep_edits=False)
        self.is_in_optimizer = True

    def _schedules_after(self, saved: Checkpoint, restart: str) -> dict[str, Schedule]:
        """It raises for a change of plan, before anything has been changed."""
        scale = (saved.plateau or {}).get("scale", 1)
        if scale != 1 and not self.plateau and self.on_change != "new":
            raise ScheduleError(
                f"a Plateau had scaled the checkpoint's rates by {scale:.4g}, and without one they "
                'would jump back. Give plateau=, or on_change="new".'
            )
        return saved.schedules_to_follow(self.timetable, self.on_change, restart)

    def _take(
        self, saved: Checkpoint, schedules: dict[str, Schedule], is_ours: bool = True
    ) -> None:
        self.timetable.followed = schedules
        self.timetable.is_refitted = saved.position > 0 and saved.planned == forms(
            self.timetable.wanted
        )
        self.seek(saved.position, is_certain=is_ours and saved.position > 0)
        if self.plateau and saved.plateau:
            self.plateau.restore(saved.plateau)
        self.writer.resume_at(max(saved.position, 0), self.plateau.scale if self.plateau else 1.0)

    def _before_save(self, optimizer: Optimizer) -> None:
        if self.meet_new_groups():
            self.write()

    def _after_save(self, index: int, optimizer: Optimizer, state: dict[str, Any]) -> None:
        state["param_groups"][0].update(self._own_fields(index))

    def _own_fields(self, index: int) -> dict[str, Any]:
        checkpoint = self.checkpoint()
        return replace(checkpoint, groups=[checkpoint.groups[index]]).fields(history.PREFIX)

    def _before_load(self, optimizer: Optimizer, state: dict[str, Any]) -> None:
        if saved := Checkpoint.read(state["param_groups"][0], history.PREFIX):
            self._schedules_after(saved, _RESTART_AFTER_LOAD)

    def _after_load(self, index: int, optimizer: Optimizer) -> None:
        saved, groups = history.read(optimizer)
        history.reserve_keys(optimizer.param_groups)
        optimizers = self.optimizers
        optimizers[index] = optimizer  # a wrapper hands its new groups down only after this hook
        self.roster.saved.update({(index, place): g for place, g in enumerate(groups) if saved})
        self.writer.meet(optimizers, mid_run=False)
        self.writer.resume_at(self.writer.position, self.writer.gain)
        self.is_careful = True
        self.is_in_optimizer = saved is not None
        if saved:
            self._take(saved, self._schedules_after(saved, _RESTART_AFTER_LOAD))
            self.roster.restore(index, groups, keep_edits=True)
            self._loaded_at[index] = saved.position
        self.writer.write(self.writer.position, self.writer.gain)

    def __getstate__(self) -> dict[str, Any]:
        """A copied optimizer has lost its hooks, so the scheduler attaches a copy again."""
        return {**self.__dict__, "_references": [], "_handles": [], "is_careful": True}


def _past(optimizer: Optimizer) -> tuple[Checkpoint | None, list[SavedGroup]]:
    """From the scheduler that last drove this optimizer, or from the checkpoint that it loaded."""
    previous = _DRIVERS.get(optimizer)
    if previous is None or len(previous.optimizers) < len(previous.writer.lists):
        return history.read(optimizer)
    index = previous._index(optimizer)
    if not previous.is_attached and previous.writer.lists[index] is not optimizer.param_groups:
        return history.read(optimizer)
    checkpoint = previous.checkpoint()
    groups = previous.writer.last_written(index)
    return checkpoint if previous.is_in_optimizer else None, groups


def _agreed(checkpoints: Sequence[Checkpoint]) -> Checkpoint | None:
    positions = sorted({checkpoint.position for checkpoint in checkpoints})
    if len(positions) > 1:
        listed = " and ".join(f"{position:,}" for position in positions)
        raise ScheduleError(
            f"the optimizers stand at different positions ({listed}), and one scheduler has only "
            "one. Give start=."
        )
    return checkpoints[0] if checkpoints else None
