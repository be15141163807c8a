"""Keeps a `Setting` for each scheduled number of each group, as groups come, go and are loaded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from torch.optim import Optimizer

from lrplan.control.checkpoint import SavedGroup
from lrplan.control.timetable import Address, Timetable
from lrplan.core.errors import ScheduleError
from lrplan.torch.groups import scales
from lrplan.torch.groups.history import SCALE
from lrplan.torch.groups.scales import AddedRates, Moment
from lrplan.torch.groups.setting import (
    Group,
    Setting,
    has_setting,
    no_such_setting,
    separate_tensors,
)

Row = dict[str, Setting]
"""One group's settings, by label."""


@dataclass
class Roster:
    timetable: Timetable
    given: dict[Address, float | None]
    """The scales that the user gave. None keeps the group's own rate as its peak."""
    added_rates: AddedRates | None
    saved: dict[Address, SavedGroup] = field(default_factory=dict)
    """From a checkpoint, for groups that have yet to be met."""
    rows: dict[Address, Row] = field(default_factory=dict)

    def settings(self) -> Iterator[Setting]:
        return (setting for row in self.rows.values() for setting in row.values())

    def peaks(self) -> dict[Address, float]:
        rates = {address: row["lr"] for address, row in self.rows.items()}
        return {a: self.timetable.followed[r.name].peak * r.scale for a, r in rates.items()}

    def expect(self, index: int, groups: Sequence[SavedGroup]) -> None:
        """Keep one optimizer's saved scales for when its groups are met."""
        self.saved.update({(index, place): group for place, group in enumerate(groups)})

    def moment(self, name: str, label: str, step: int, gain: float) -> Moment:
        bases = (row[label].base for row in self.rows.values() if label in row)
        gain = gain if label == "lr" else 1.0
        return Moment(self.timetable.followed[name], step, gain, max(bases, default=1.0))

    def update(self, optimizers: Sequence[Optimizer], now: tuple[int, float] | None) -> None:
        """Meet the groups afresh. `now` is the step and the gain, if new ones came mid-run."""
        separate_tensors(*optimizers)
        groups = {
            (index, place): group
            for index, optimizer in enumerate(optimizers)
            for place, group in enumerate(optimizer.param_groups)
        }
        rows = self._follow(groups)
        new = [address for address in groups if address not in rows]
        rows = {a: rows.get(a) or self._new_row(a, group) for a, group in groups.items()}
        if new:
            self._scale_rates(rows, new, optimizers, now)
            self._scale_others(rows, new)
        self.rows = rows
        for address in new:
            self.saved.pop(address, None)
        for row in rows.values():
            self._mark(row["lr"])

    def _follow(self, groups: dict[Address, Group]) -> dict[Address, Row]:
        """Find each known group where it is now, or the one that has taken its place."""
        addresses = {id(group): address for address, group in groups.items()}
        found = {}
        for row in self.rows.values():
            if (moved := addresses.get(id(row["lr"].group))) is not None:
                found[moved] = row
        for address, row in self.rows.items():
            is_gone = id(row["lr"].group) not in addresses
            if is_gone and address in groups and address not in found:
                for setting in row.values():
                    setting.move_to(groups[address])
                found[address] = row
        return found

    def _new_row(self, address: Address, group: Group) -> Row:
        if not has_setting(group, "lr"):
            raise no_such_setting([group], "lr")
        row = {}
        for label in self.timetable.labels:
            name = self.timetable.name(label, address)
            if name and has_setting(group, label):
                row[label] = Setting(group, label, name)
            elif name and name != label:
                raise no_such_setting([group], label)
        if "lr" not in row:
            raise ScheduleError(
                "each group has a schedule of its own, but a new group has none. "
                "Add it with scheduler.add_param_group(group, schedule=...)."
            )
        return row

    def _scale_rates(
        self,
        rows: dict[Address, Row],
        new: Sequence[Address],
        optimizers: Sequence[Optimizer],
        now: tuple[int, float] | None,
    ) -> None:
        """A group's scale is as given, as saved, or worked out from its rate."""
        rates = {address: row["lr"] for address, row in rows.items()}
        groups = [rate.group for rate in rates.values()]
        own_rates = dict(zip(rates, scales.own_rates(groups), strict=True))
        unknown = []
        for address in new:
            rate, is_given = rates[address], address in self.given
            if is_given:
                scale = self.given[address]
                if scale is None:
                    scales.check_own_rate_is_known(optimizers[address[0]], rate.group)
                    scale = own_rates[address] / (self.timetable.followed[rate.name].peak or 1.0)
                rate.start_at(scale * scales.layer_scale(rate.group))
            if saved := self.saved.get(address, {}).get("lr"):
                rate.restore(saved, keep_base=is_given)
                rate.expect(saved.value)
            elif not is_given:
                unknown.append(address)
        if unknown:
            self._infer_scales(rates, unknown, optimizers, now)

    def _infer_scales(
        self,
        rates: dict[Address, Setting],
        unknown: Sequence[Address],
        optimizers: Sequence[Optimizer],
        now: tuple[int, float] | None,
    ) -> None:
        groups = [rate.group for rate in rates.values()]
        shared = self.timetable.followed[rates[unknown[0]].name]
        # A group that has been frozen since still tells what its own rate stood for.
        known = [None if a in unknown else rate.scale or rate.base for a, rate in rates.items()]
        inferred = dict(zip(rates, scales.at_start(groups, known, shared), strict=True))
        if len(unknown) == len(rates):
            scales.check_not_a_multiplier(optimizers[0], groups, shared)
        for address in unknown:
            rate = rates[address]
            if now and not scales.is_usual_rate(rate.read(), optimizers[address[0]], shared):
                others = [row["lr"].scale for row in self.rows.values()]
                moment = self.moment(rate.name, "lr", *now)
                scale = scales.added_later(rate.read(), others, moment, self.added_rates)
                rate.start_at(scale * scales.layer_scale(rate.group))
                rate.group["initial_lr"] = scale * shared.peak
            else:
                rate.start_at(inferred[address])

    def _scale_others(self, rows: dict[Address, Row], new: Sequence[Address]) -> None:
        decays = {
            address: row["weight_decay"]
            for address, row in rows.items()
            if "weight_decay" in row and row["weight_decay"].name == "weight_decay"
        }
        if decays:
            known = [None if address in new else decay.base for address, decay in decays.items()]
            found = scales.decay_scales([decay.group for decay in decays.values()], known)
            for (address, decay), scale in zip(decays.items(), found, strict=True):
                if address in new:
                    decay.start_at(scale)
        for address in new:
            for label, saved in self.saved.get(address, {}).items():
                if label != "lr" and label in rows[address]:
                    rows[address][label].restore(saved, keep_base=False)
                    rows[address][label].expect(saved.value)

    def restore(self, index: int, groups: Sequence[SavedGroup], *, keep_edits: bool) -> None:
        """Take one optimizer's scales from a checkpoint.

        With `keep_edits`, a group that differs from what was saved has been written from outside.
        """
        self.saved = {
            address: saved for address, saved in self.saved.items() if address[0] != index
        }
        for place, group in enumerate(groups):
            address = (index, place)
            if address not in self.rows:
                self.saved[address] = group
            for label, setting in self.rows.get(address, {}).items():
                setting.accept()
                if label in group:
                    is_given = label == "lr" and address in self.given
                    setting.restore(group[label], keep_base=is_given)
                    setting.expect(group[label].value if keep_edits else None)

    @staticmethod
    def _mark(rate: Setting) -> None:
        """For other schedulers, and for a later one of ours that is given these same groups."""
        rate.first_value = float(rate.group.setdefault("initial_lr", rate.first_value))
        rate.group[SCALE] = rate.base
