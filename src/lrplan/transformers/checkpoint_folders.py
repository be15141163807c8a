"""What lrplan adds to a trainer's checkpoint folder, and resuming from that alone."""

from __future__ import annotations

import json
from pathlib import Path

from lrplan.control.checkpoint import Checkpoint, Forms
from lrplan.core.errors import ScheduleError
from lrplan.files import write_whole
from lrplan.spec.parser import parse
from lrplan.torch.scheduler import Scheduler

SCHEDULE = "lrplan.txt"
STATE = "lrplan-state.json"


def save(scheduler: Scheduler, folder: Path, only_model: bool) -> None:
    """Both files are text, so `lrplan check` and `lp.load` need not unpickle anything."""
    write_whole(folder / SCHEDULE, f"{scheduler.schedule}\n".encode())
    if only_model:
        write_whole(folder / STATE, json.dumps(scheduler.state_dict()).encode())


def restore(scheduler: Scheduler, folder: Path, updates: int) -> None:
    """Resume from a checkpoint whose scheduler the trainer did not load, with what is there."""
    if (folder / STATE).is_file():
        state = json.loads((folder / STATE).read_bytes())
    elif (folder / SCHEDULE).is_file():
        state = Checkpoint(updates, followed=_stored_schedule(folder / SCHEDULE)).fields()
    else:
        state = Checkpoint(updates).fields()
    scheduler.load_state_dict(state)


def _stored_schedule(path: Path) -> Forms:
    """It is the first group's, and says nothing of a group with another."""
    try:
        return {"lr[0]": parse(path.read_text("utf-8")).to_dict()}
    except ScheduleError:
        return {}  # a plain function, which has a name but no text form
