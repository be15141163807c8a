"""What a scheduler saves, in its own state and in each optimizer's alike.

Values are integers or text, which `weights_only=True` accepts. The keys never change, because
`torch.distributed.checkpoint` refuses a checkpoint that lacks one: what a later format adds goes
inside the JSON under "schedules".
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lrplan.control.resume import reconcile
from lrplan.control.timetable import Timetable, step_size
from lrplan.core.calls import check_format
from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Schedule
from lrplan.spec.data import from_dict

FORMAT = 2
KEYS = ("format", "clock", "counts", "schedules", "plateau")
_DETAILS = ("followed", "planned", "groups", "is_call_due")

Forms = dict[str, Any]
"""Each schedule's dict form by its name, or None for a plain function."""


class SavedSetting(NamedTuple):
    base: float
    """The group's ratio to the schedule, as it was set up."""
    scale: float
    """That ratio, after any rates written from outside."""
    value: float | None
    """What the group held, if that is known."""


SavedGroup = dict[str, SavedSetting]


@dataclass(frozen=True)
class Checkpoint:
    position: int
    count: str = "updates"
    followed: Forms = field(default_factory=dict)
    planned: Forms | None = None
    """The schedules as they were given, if a trainer has since fitted them to the run."""
    groups: list[list[SavedGroup]] = field(default_factory=list)
    """For each optimizer, and each of its groups."""
    plateau: dict[str, Any] | None = None
    is_call_due: bool = False

    def fields(self, prefix: str = "") -> dict[str, Any]:
        details = {name: getattr(self, name) for name in _DETAILS}
        values = (FORMAT, self.position, self.count, json.dumps(details), json.dumps(self.plateau))
        return {prefix + key: value for key, value in zip(KEYS, values, strict=True)}

    @classmethod
    def read(cls, data: Mapping[str, Any], prefix: str = "") -> Checkpoint | None:
        """None if lrplan did not write `data`."""
        version = data.get(prefix + "format")
        if version is None:
            return None
        if version != 1:
            check_format("checkpoint", {"format": version}, FORMAT)
        try:
            _, position, count, schedules, plateau = (data[prefix + key] for key in KEYS)
            details = json.loads(schedules)
            if version == 1:
                details = _from_format_1(details)
            details["groups"] = [list(map(_saved_group, own)) for own in details["groups"]]
            return cls(int(position), count, plateau=json.loads(plateau), **details)
        except (KeyError, TypeError, ValueError) as error:
            raise ScheduleError(f"the scheduler's checkpoint is damaged: {error!r}.") from None

    @classmethod
    def from_stock(cls, data: Mapping[str, Any]) -> Checkpoint:
        """How far one of torch's or transformers' own schedulers had got."""
        if "num_bad_epochs" in data:
            raise ScheduleError(
                "this checkpoint is from a scheduler that counts validations, not updates. "
                "Give start=, the number of updates made, in place of loading it."
            )
        if "last_epoch" not in data and data.get("_schedulers"):
            return cls.from_stock(data["_schedulers"][0])
        if type(data.get("last_epoch")) is not int:
            keys = quoted(list(data))
            raise ScheduleError(f"this is not a scheduler's state: its keys are {keys}.")
        return cls(max(data["last_epoch"], 0))

    def schedules_to_follow(
        self, timetable: Timetable, on_change: str, to_restart: str
    ) -> dict[str, Schedule]:
        """Apply the rules for a change of plan. `to_restart` says how to begin from step 0."""
        count = timetable.count
        if self.count != count and not {self.count, count} <= {"updates", "calls"}:
            raise ScheduleError(
                f"the checkpoint counts {self.count}, but this scheduler counts {count}. Give "
                f'count="{self.count}". Or load only the optimizer, and then build the scheduler '
                f"with start=, the {count} so far."
            )
        wanted = forms(timetable.wanted)
        if self.planned == wanted:
            on_change = "saved"
        schedules = dict(timetable.wanted)
        if on_change == "new" or self.position == 0:
            return schedules
        self._refuse_dropped_settings(timetable)
        for name, new in timetable.wanted.items():
            form = self._form(name)
            if form is None or form == wanted[name]:
                continue
            old, size = from_dict(form), step_size(new, count)
            if step_size(old, count) != size:
                fact = f"{count}_per_step"
                old = old.bind(**{fact: getattr(new.run, fact)})
            taken = self.position // size
            is_left_to_trainer = on_change == "extend" and name in timetable.paced
            choice = "saved" if is_left_to_trainer else on_change
            schedules[name] = reconcile(old, new, taken, choice, name, to_restart)
        return schedules

    def _refuse_dropped_settings(self, timetable: Timetable) -> None:
        labels = {label for own in self.groups for group in own for label in group}
        for label in sorted(labels - set(timetable.labels)):
            form = self._form(label)
            total = form and from_dict(form).total
            if not total or self.position // timetable.step_size < total:
                raise ScheduleError(
                    f"the checkpoint had a schedule for {label}, which would now stand still. Give "
                    'it again, or give on_change="new".'
                )

    def _form(self, name: str) -> Any:
        """A group with a schedule of its own may have shared one when saved, or the reverse."""
        names = (name, f"{name}[0]", name.rpartition("[")[0])
        return next((self.followed[name] for name in names if name in self.followed), None)


def forms(schedules: Mapping[str, Schedule]) -> Forms:
    return {name: _dict_form(schedule) for name, schedule in schedules.items()}


def _dict_form(schedule: Schedule) -> dict[str, Any] | None:
    try:
        return schedule.to_dict()
    except ScheduleError:
        return None  # a plain function


def _from_format_1(followed: Forms) -> dict[str, Any]:
    """It held only the schedules, and called Adam's first beta "momentum"."""
    if "momentum" in followed:
        followed["betas[0]"] = followed["momentum"]
    return {"followed": followed, "groups": []}


def _saved_group(group: Mapping[str, Any]) -> SavedGroup:
    return {label: SavedSetting(*numbers) for label, numbers in group.items()}
