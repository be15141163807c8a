"""Writes the schedules' values into the groups, and keeps those that others write there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from lrplan.control.checkpoint import SavedGroup, SavedSetting
from lrplan.control.timetable import Address
from lrplan.core.errors import ScheduleError
from lrplan.torch.groups import scales
from lrplan.torch.groups.roster import Roster
from lrplan.torch.groups.setting import Group, Setting


class Writer:
    """Each setting holds its scale times its schedule's value; each rate, times `gain` too."""

    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.gain = 1.0
        self.position = 0
        """The position whose values the groups hold."""
        self.is_loading = True
        """Whether the groups were set up or loaded since the last update."""
        self.lists: list[list[Group]] = []
        self.sizes: list[int] = []
        self._quick_until = 0
        self._shared: float | None = None

    def meet(self, optimizers: Sequence[Optimizer], *, mid_run: bool) -> None:
        """Take note of groups that were added, removed or replaced."""
        self._end_quick_writes()
        self.roster.update(optimizers, (self.step, self.gain) if mid_run else None)
        self.lists = [optimizer.param_groups for optimizer in optimizers]
        self.sizes = [len(groups) for groups in self.lists]

    def knows(self, optimizers: Sequence[Optimizer]) -> bool:
        return all(
            optimizer.param_groups is groups and len(groups) == size
            for optimizer, groups, size in zip(optimizers, self.lists, self.sizes, strict=True)
        )

    @property
    def step(self) -> int:
        return self.position // self.roster.timetable.step_size

    @property
    def can_write_quickly(self) -> bool:
        return self._quick_until > 0

    def write_quickly(self, position: int) -> bool:
        """The usual step: float rates on one schedule, which nobody else has touched."""
        if position >= self._quick_until or len(self._groups) != self._size:
            return False
        rate, old = self._formula(position), self._shared
        if old is None:
            rate *= self.gain
            for setting in self._rates:
                group = setting.group
                if group["lr"] is not setting.written:
                    return False
                group["lr"] = setting.written = rate * setting.scale
        else:
            for group in self._groups:
                if group["lr"] is not old:
                    return self._undo_shared(rate)
                group["lr"] = rate
            self._shared = rate
        self.position = position
        return True

    def _undo_shared(self, rate: float) -> bool:
        for group in self._groups:
            if group["lr"] is rate:
                group["lr"] = self._shared
        return False

    def write(self, position: int, gain: float) -> None:
        self.keep_outside_writes()
        self.position, self.gain = position, gain
        step = self.step
        values = {name: s(step) for name, s in self.roster.timetable.followed.items()}
        for setting in self.roster.settings():
            value = values[setting.name] * gain if setting.label == "lr" else values[setting.name]
            setting.write(value * setting.scale)
        self._begin_quick_writes()

    def _begin_quick_writes(self) -> None:
        timetable, rates = self.roster.timetable, list(self.roster.settings())
        is_plain = len(timetable.followed) == len(self.lists) == timetable.step_size == 1
        if not is_plain or self.is_loading or any(isinstance(r.written, Tensor) for r in rates):
            return
        _, self._quick_until, self._formula = timetable.first.curve.segment_at(self.position)
        self._rates, self._groups, self._size = rates, self.lists[0], len(rates)
        if self.gain == 1 and all(rate.scale == 1 for rate in rates):
            self._shared = rates[0].written
            for rate in rates:
                rate.put(self._shared)

    def _end_quick_writes(self) -> None:
        self._catch_up()
        self._quick_until, self._shared = 0, None

    def _catch_up(self) -> None:
        """Quick writes of one shared rate do not note it in each setting."""
        if self._shared is not None:
            for rate in self._rates:
                rate.written = self._shared

    def is_rewritten(self, address: Address) -> bool:
        self._catch_up()
        return self.roster.rows[address]["lr"].is_rewritten()

    def outside_writes(self) -> list[Setting]:
        self._catch_up()
        return [
            setting
            for setting in self.roster.settings()
            if setting.is_rewritten()
            and not any(map(setting.is_at, (setting.last_value(), *setting.loaded)))
        ]

    def keep_outside_writes(self) -> None:
        """A group carries on in proportion from a value that someone else wrote."""
        self._end_quick_writes()
        for setting in self.outside_writes():
            if not self._is_reset_to_peak(setting):
                moment = self._moment(setting)
                setting.scale = scales.after_write(setting.label, setting.read(), moment)
            setting.accept()

    def drop_outside_writes(self) -> None:
        self._end_quick_writes()
        for setting in self.roster.settings():
            setting.accept()
            setting.scale = setting.base

    def _is_reset_to_peak(self, rate: Setting) -> bool:
        """Scripts put the first rate back while they set up, for a scheduler to start from."""
        if not self.is_loading or rate.label != "lr" or not rate.base:
            return False
        peak = rate.base * self.roster.timetable.followed[rate.name].peak
        if not (rate.is_at(peak) or rate.is_at(rate.first_value)):
            return False
        if self.step and not scales.same(rate.read(), rate.scale * self._moment(rate).planned):
            raise ScheduleError(
                f"lr was set back to {rate.read():.4g} on resuming at step {self.step:,}. To carry "
                "on with the schedule, remove that line. To begin it again, call scheduler.seek(0)."
            )
        return True

    def resume_at(self, position: int, gain: float) -> None:
        """The groups have been loaded with the values of `position`."""
        self._end_quick_writes()
        self.position, self.gain = position, gain
        self.is_loading = True

    def end_loading(self) -> None:
        """Before the first update, replace the old values that were copied back after a load."""
        outside = set(self.outside_writes())
        for setting in self.roster.settings():
            is_stale = setting not in outside or self._is_reset_to_peak(setting)
            if is_stale and setting.is_rewritten():
                setting.write(self._moment(setting).planned * setting.scale)
            setting.loaded.clear()
        self.is_loading = False

    def _moment(self, setting: Setting) -> scales.Moment:
        return self.roster.moment(setting.name, setting.label, self.step, self.gain)

    def rates(self) -> list[float]:
        """What each group's next update will use."""
        outside = self.outside_writes()
        rates = (row["lr"] for row in self.roster.rows.values())
        return [rate.read() if rate in outside else rate.last_value() for rate in rates]

    def saved_groups(self, *, keep_outside_writes: bool) -> list[list[SavedGroup]]:
        """For a checkpoint. It changes nothing and refuses nothing, so that a save cannot fail."""
        outside = set(self.outside_writes() if keep_outside_writes else ())
        saved: list[list[SavedGroup]] = [[] for _ in self.lists]
        for (index, _), row in self.roster.rows.items():
            saved[index].append({label: self._saved(s, s in outside) for label, s in row.items()})
        return saved

    def last_written(self, index: int) -> list[SavedGroup]:
        """One optimizer's scales and values as we left them, for a scheduler that takes over."""
        self._catch_up()
        rows = (row for (optimizer, _), row in self.roster.rows.items() if optimizer == index)
        return [
            {label: SavedSetting(s.base, s.scale, s.last_value()) for label, s in row.items()}
            for row in rows
        ]

    def _saved(self, setting: Setting, is_outside: bool) -> SavedSetting:
        scale = setting.scale
        if is_outside and (planned := self._moment(setting).planned):
            scale = setting.read() / planned
        return SavedSetting(setting.base, scale, setting.read())

    def __getstate__(self) -> dict[str, Any]:
        """A formula cannot be pickled, and is looked up again."""
        self._end_quick_writes()
        return {**self.__dict__, "_formula": None}
