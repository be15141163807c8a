"""Moves the clock as the optimizers step, and has the writer follow it.

The hooks hold the driver, and it holds the optimizers only weakly. So a run keeps its position for
as long as its optimizer lives, and no longer.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from lrplan.control.clock import Clock
from lrplan.control.plateau import Plateau
from lrplan.core.schedule import Schedule
from lrplan.torch.deepspeed_engines import refuse_configured_scheduler
from lrplan.torch.driving.idle import IdleCalls
from lrplan.torch.driving.stopwatch import Stopwatch
from lrplan.torch.driving.updates import Updates
from lrplan.torch.groups.roster import Roster
from lrplan.torch.groups.writer import Writer
from lrplan.torch.optimizer_state import is_priming, past_training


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
        self.is_attached = False
        self.is_careful = True
        """False while the run is so ordinary that the hooks and `step()` can take the quick way."""
        self.is_in_optimizer = True
        """False once the optimizer has loaded a state that has no position."""
        self.next_event = 0
        """Before this position, no cycle and no schedule ends."""
        self.references: list[weakref.ref[Optimizer]] = []
        self.handles: list[RemovableHandle] = []
        self.loaded_at: dict[int, int] = {}
        """The position that each optimizer has loaded, if it has made no update since."""

    @property
    def optimizers(self) -> list[Optimizer]:
        found = [reference() for reference in self.references]
        return [optimizer for optimizer in found if optimizer is not None]

    @property
    def is_finished(self) -> bool:
        total = self.timetable.total
        return total is not None and self.clock.position // self.timetable.step_size >= total

    @property
    def gain(self) -> float:
        return self.plateau.scale if self.plateau else 1.0

    # Moving

    def write(self) -> None:
        """Bring the groups up to date with the clock."""
        self._meet_new_groups()
        self.writer.write(max(self.clock.position, 0), self.gain)

    def write_new_groups(self) -> None:
        if self._meet_new_groups():
            self.write()

    def _meet_new_groups(self) -> bool:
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
        self.forget_skipped_update()
        if clock.count in ("updates", "seconds") and not has_stepped and seen is None:
            self.is_careful = True
            self.idle.note(self.optimizers, clock)
            return
        if clock.count == "updates":
            self.updates.refuse_taking_turns()
        self._meet_new_groups()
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
        self._meet_new_groups()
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

    def forget_skipped_update(self) -> None:
        if self.updates.were_all_skipped():
            self.clock.updates = 0
            self.updates.clear()

    def on_plateau(self) -> None:
        if self.is_attached and self.optimizers:
            self.write()

    # The hooks around optimizer.step()

    def before_step(self, optimizer: Optimizer, args: object, kwargs: object) -> None:
        groups = optimizer.param_groups
        if (
            self.is_careful
            or self.clock.updates
            or groups is not self._groups
            or len(groups) != self._size
            or not groups[0]["lr"]  # perhaps a step that only creates the state
        ):
            self._prepare_step(optimizer)

    def after_step(self, optimizer: Optimizer, args: object, kwargs: object) -> None:
        if self.is_careful or hasattr(optimizer, "found_inf"):
            self._finish_step(optimizer)
        else:
            self.clock.updates = 1

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _prepare_step(self, optimizer: Optimizer) -> None:
        self.is_careful = True
        clock, writer = self.clock, self.writer
        index = self.index_of(optimizer)
        if self._is_priming(index, optimizer):
            return
        if not self.updates.depth:
            self.forget_skipped_update()
        if self.updates.begin(index, optimizer, clock.updates > 0) and not self.is_finished:
            if not writer.is_rewritten((index, 0)):  # or else another scheduler has taken over
                clock.check_second_update()
            clock.updates += 1
        if not clock.updates and self.updates.depth == 1:
            self._begin_update(index, optimizer)

    def _begin_update(self, index: int, optimizer: Optimizer) -> None:
        clock, writer = self.clock, self.writer
        if not clock.is_certain:
            clock.check_first_update(*past_training(optimizer))
        # DeepSpeed shows one group at a time, which is no change of the groups.
        if len(optimizer.param_groups) >= writer.sizes[index]:
            self.write_new_groups()
        if writer.is_loading:
            refuse_configured_scheduler(optimizer)
            writer.end_loading()
        self.idle.end_streak()
        self.stopwatch.start(clock.position)
        self.is_in_optimizer = True
        self.loaded_at.clear()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _finish_step(self, optimizer: Optimizer) -> None:
        self.is_careful = True
        index = self.index_of(optimizer)
        if not self._is_priming(index, optimizer):
            self.updates.end(index, optimizer)
            self.clock.updates = max(self.clock.updates, 1)

    def _is_priming(self, index: int, optimizer: Optimizer) -> bool:
        return self.writer.is_rewritten((index, 0)) and is_priming(optimizer)

    def index_of(self, optimizer: Optimizer) -> int:
        return self.references.index(weakref.ref(optimizer))

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "references": [], "handles": [], "is_careful": True}
