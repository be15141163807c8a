"""Where a file can be read in more than one way, lrplan asks."""

from __future__ import annotations

import json
import shlex
from typing import Any

from lrplan.core.durations import RunFacts
from lrplan.core.errors import MissingFact, ScheduleError

FLAGS = {
    **{name: (f"--{name.replace('_', '-')}", "N") for name in RunFacts._fields},
    "samples_per_epoch": ("--samples-per-epoch", "N"),
    "world_size": ("--world-size", "N"),
    "learning_rate": ("--learning-rate", "RATE"),
    "warmup_steps": ("--warmup-steps", "N"),
    "interval": ("--interval", "step|epoch"),
    "tool": ("--from", "TOOL"),
    "tool_version": ("--tool-version", "VERSION"),
    "section": ("--section", "NAME"),
    "variables": ("--set", "NAME=VALUE"),
}
"""Each keyword of `load`, and its flag on `lrplan import`."""

IDENTIFY = "'lrplan identify' recovers the schedule from the run's log"


class Question(ScheduleError):
    """The file cannot be read without the keywords of `load` in `wanted`.

    Each maps to a suggested value, or to None. For `variables`, it maps to the variable's name.
    """

    def __init__(self, reason: str, wanted: dict[str, Any], lead: str = "Give") -> None:
        self.reason, self.wanted, self.lead = reason, wanted, lead
        self.args = (reason, wanted, lead)

    def __str__(self) -> str:
        keywords = [_as_keyword(name, value) for name, value in self.wanted.items()]
        return f"{self.reason}. {self.lead} {' and '.join(keywords)}."

    def flags(self) -> list[str]:
        return [as_flag(name, value) for name, value in self.wanted.items()]


class OpenRunFact(Question, MissingFact):
    """One fact of the run is missing, which a caller may know from elsewhere."""

    @property
    def fact(self) -> str:  # type: ignore[override]
        return next(iter(self.wanted))


class UnsureTool(Question):
    """The file resembles a tool's, but may be another script's."""


class NoSchedule(ScheduleError):
    """The file holds no schedule of a tool that lrplan knows."""


def ask(reason: str, *keywords: str) -> Question:
    about_the_run = len(keywords) == 1 and keywords[0] in RunFacts._fields
    return (OpenRunFact if about_the_run else Question)(reason, dict.fromkeys(keywords))


def cannot_reproduce(setting: str, why: str) -> ScheduleError:
    return ScheduleError(f"{setting} cannot be reproduced: {why}.")


def as_flag(name: str, value: Any) -> str:
    flag, placeholder = FLAGS[name]
    if value is None:
        return f"{flag} {placeholder}"
    return f"{flag} {shlex.quote(f'{value}=VALUE' if name == 'variables' else str(value))}"


def _as_keyword(name: str, value: Any) -> str:
    if value is None:
        return f"`{name}=`"
    written = json.dumps(value)
    return f"`{name}={{{written}: ...}}`" if name == "variables" else f"`{name}={written}`"
