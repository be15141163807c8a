"""Schedules from files."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.spec.data import from_dict
from lrplan.spec.text import parse


def read(path: str | os.PathLike[str], **facts: Any) -> tuple[Schedule, list[str]]:
    """The schedule in a file, and notes on what is surprising about it."""
    content = Path(path).read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
        schedule = from_dict(json.loads(text)) if text.lstrip().startswith("{") else parse(text)
    except (ValueError, RecursionError) as error:
        raise ScheduleError(f"{os.fspath(path)}: {error}") from None
    return schedule.bind(**facts), []


def load(path: str | os.PathLike[str], **facts: Any) -> Schedule:
    """The schedule in a file."""
    return read(path, **facts)[0]
