"""What a file leaves open, and what the user has said about it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from lrplan.core import arguments
from lrplan.core.calls import write_number
from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError, quoted, unknown
from lrplan.importers.config import Config
from lrplan.importers.questions import FLAGS, IDENTIFY, UnsureTool, ask

Number = TypeVar("Number", int, float)


class Facts:
    """The facts that were given, and the notes that the reading gives back."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.as_given = given
        self.given = {
            name: _checked(name, fact) for name, fact in given.items() if fact is not None
        }
        self.used = {"tool", "section", "variables", *RunFacts._fields}
        self.notes: list[str] = []
        self.included: list[Path] = []  # other files that the config drew on

    @property
    def run(self) -> RunFacts:
        return RunFacts._make(map(self.given.get, RunFacts._fields))

    def get(self, name: str) -> Any:
        self.used.add(name)
        return self.given.get(name)

    def need(self, name: str, reason: str) -> Any:
        if name not in self.given:
            raise ask(reason, name)
        return self.get(name)

    def agree(self, name: str, stated: Number, source: str) -> Number:
        """The file's value for a fact, which the user may repeat but not contradict."""
        given = self.get(name)
        if given is not None and not math.isclose(given, stated, rel_tol=1e-12):
            raise ScheduleError(
                f"`{name}=` was given as {given:,}, but {source} makes it {stated:,}. "
                "Leave it out, or change the file."
            )
        return stated

    def peak(self, config: Config, name: str, default: float | None = None) -> float:
        """The rate that the file states, or else the user's, or else the tool's `default`."""
        if name in config:
            return self.agree("learning_rate", config.number(name), config.spelt(name))
        if default is None or "learning_rate" in self.given:
            return float(self.need("learning_rate", f"the file has no {config.spelt(name)}"))
        rate = write_number(default)
        self.note(f"the file has no {config.spelt(name)}, so this is the default, {rate}.")
        return default

    def steps_in(self, epochs: float, source: str) -> int | None:
        """The steps in a run of `epochs`, if the facts tell."""
        per_epoch = self.run.steps_per_epoch
        if per_epoch is None:
            return self.run.steps
        return self.agree("steps", math.ceil(epochs * per_epoch), f"{source} times the epoch")

    def stop(self, planned: int | None) -> int | None:
        """The run's length, where the file's rates do not depend on it."""
        steps = self.run.steps
        if steps and planned and steps != planned:
            self.note(f"the file plans {planned:,} steps, but the run has {steps:,}.")
        return steps or planned

    def confirm(self, tool: str, doubt: str) -> None:
        """Go on in spite of a doubt about the tool only if the user has named the tool."""
        if "tool" not in self.given:
            reason = f"{doubt}, so another script may read it, with a schedule of its own"
            lead = f"If so, {IDENTIFY}. If you know that it is {tool}, give"
            raise UnsureTool(reason, {"tool": tool}, lead)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def note_unused(self) -> None:
        for name in sorted(self.given.keys() - self.used):
            self.note(f"{name} was given, but this file has no use for it.")


def release(version: object) -> tuple[int, ...]:
    """The numbers of a version: (4, 57, 1) for "4.57.1+cpu"."""
    numbers = re.match(r"v?(\d{1,9}(?:\.\d{1,9})*)", str(version).strip())
    if numbers is None:
        raise ScheduleError(f'a version is written like "4.57", not {quoted(version)}.')
    return tuple(map(int, numbers[1].split(".")))


def _checked(name: str, value: Any) -> Any:
    if name not in FLAGS:
        raise unknown("fact", name, FLAGS)
    if name == "learning_rate":
        return arguments.rate(name, value)
    if name == "tool_version":
        return release(value)
    if name == "interval" and value not in ("step", "epoch"):
        raise unknown("interval", value, ("step", "epoch"))
    if name in ("tool", "section", "interval"):
        return str(value).strip().lower()
    if name == "variables":
        return _variables(value)
    return 0 if name == "warmup_steps" and value == 0 else arguments.count(name, value)


def _variables(value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise ScheduleError(
            f'variables must be a dict such as {{"LR": 3e-4}}, not {quoted(value)}.'
        )
    return {str(key): str(item) for key, item in value.items()}
