"""What a checkpoint holds, in the scheduler's state and in the optimizer's first group alike.

Keys are fixed and values are integers or text, which `weights_only=True` and
`torch.distributed.checkpoint` both accept.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from lrplan.control.resume import reconcile
from lrplan.core.calls import check_format
from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Schedule
from lrplan.spec.data import from_dict

FORMAT = 1
PREFIX = "lrplan_"
CLOCK = PREFIX + "clock"


class State(NamedTuple):
    clock: int
    """Updates made; or tokens or samples seen, if those are what is counted."""
    counts: str
    schedules: str
    """JSON: each setting's schedule in dict form, or null for a plain function."""
    plateau: str
    """JSON: the plateau's state, or null."""

    def fields(self, prefix: str = "") -> dict[str, Any]:
        return {prefix + key: value for key, value in {"format": FORMAT, **self._asdict()}.items()}

    @classmethod
    def read(cls, data: Mapping[str, Any], prefix: str = "") -> State | None:
        if data.get(prefix + "format") is None:
            return None
        check_format("checkpoint", {"format": data[prefix + "format"]}, FORMAT)
        missing = [key for key in cls._fields if prefix + key not in data]
        if missing:
            raise ScheduleError(f"the scheduler's checkpoint is damaged: it has no {missing[0]!r}.")
        return cls._make(data[prefix + key] for key in cls._fields)


def describe(schedules: Mapping[str, Schedule]) -> str:
    return json.dumps({name: _stored(schedule) for name, schedule in schedules.items()})


def _stored(schedule: Schedule) -> dict[str, Any] | None:
    try:
        return schedule.to_dict()
    except ScheduleError:
        return None  # a plain function


def resumed(
    state: State, wanted: Mapping[str, Schedule], count: str, on_change: str
) -> dict[str, Schedule]:
    """The schedules to carry on with."""
    if state.counts != count and not {state.counts, count} <= {"updates", "calls"}:
        raise ScheduleError(
            f"the checkpoint counts {state.counts}, but this scheduler counts {count}. "
            f'Give count="{state.counts}", or start= with the {count} so far.'
        )
    schedules = dict(wanted)
    saved = {} if on_change == "new" else json.loads(state.schedules)
    for name, new in wanted.items():
        # A group with a schedule of its own may have shared one when it was saved, or the reverse.
        stored = saved.get(name) or saved.get({"lr": "lr[0]"}.get(name, name.partition("[")[0]))
        if stored and state.clock > 0 and stored != _stored(new):
            old, per_step = from_dict(stored), step_size(new, count)
            if step_size(old, count) != per_step:
                old = old.bind(**{f"{count}_per_step": per_step})
            schedules[name] = reconcile(old, new, state.clock // per_step, on_change, name)
    return schedules


def step_size(schedule: Schedule, count: str) -> int:
    """How much of what is counted makes one step of the schedule."""
    return getattr(schedule.run, f"{count}_per_step", None) or 1


def stock_position(data: Mapping[str, Any]) -> int:
    """How far one of torch's or transformers' own schedulers had got."""
    if "num_bad_epochs" in data:
        raise ScheduleError(
            "this checkpoint is from a scheduler that counts validations, not updates. "
            "Give start=, the number of updates made, in place of loading it."
        )
    if "last_epoch" not in data and data.get("_schedulers"):
        return stock_position(data["_schedulers"][0])
    if type(data.get("last_epoch")) is not int:
        raise ScheduleError(f"this is not a scheduler's state: its keys are {quoted(list(data))}.")
    return max(int(data["last_epoch"]), 0)
