"""What a file leaves open, and what the user has said about it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, TypeVar

from lrplan.core import arguments
from lrplan.core.durations import RunFacts
from lrplan.core.errors import MissingFact, ScheduleError, quoted, unknown

T = TypeVar("T")

FLAGS = {
    **{name: f"--{name.replace('_', '-')} N" for name in RunFacts._fields},
    "world_size": "--world-size N",
    "learning_rate": "--learning-rate RATE",
    "warmup_steps": "--warmup-steps N",
    "variables": "--set NAME=VALUE",
}
"""Each keyword of `load`, and its flag on `lrplan import`."""


class Missing(MissingFact):
    """The file cannot be read without `facts`, which are keywords of `load`."""

    def __init__(self, reason: str, *facts: str) -> None:
        super().__init__(facts[0], reason)
        self.facts, self.args = facts, (reason, *facts)

    def __str__(self) -> str:
        return f"{self.reason}. Give {' and '.join(f'{fact}=' for fact in self.facts)}."


class Facts:
    """The facts that were given, and the notes that the reading gives back."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given = {
            name: _checked(name, fact) for name, fact in given.items() if fact is not None
        }
        self.used: set[str] = set()
        self.notes: list[str] = []

    @property
    def run(self) -> RunFacts:
        return RunFacts._make(map(self.given.get, RunFacts._fields))

    def get(self, name: str) -> Any:
        self.used.add(name)
        return self.given.get(name)

    def need(self, name: str, reason: str) -> Any:
        if name not in self.given:
            raise Missing(reason, name)
        return self.get(name)

    def agree(self, name: str, stated: T, source: str) -> T:
        """The file's value for a fact, which the user may repeat but not contradict."""
        given = self.get(name)
        if given is not None and not math.isclose(given, stated, rel_tol=1e-12):  # type: ignore[arg-type]
            raise ScheduleError(
                f"{name} was given as {given:,}, but {source} makes it {stated:,}. "
                f"Leave {name} out, or change the file."
            )
        return stated

    def stop(self, planned: int | None) -> int | None:
        """The run's length, where the file's rates do not depend on it."""
        steps: int | None = self.get("steps")
        if steps and planned and steps != planned:
            self.note(f"the file plans {planned:,} steps, but the run has {steps:,}.")
        return steps or planned

    def note(self, text: str) -> None:
        self.notes.append(text)

    def note_unused(self) -> None:
        for name in sorted(self.given.keys() - self.used - set(RunFacts._fields)):
            self.note(f"{name} was given, but this file has no use for it.")


def _checked(name: str, value: Any) -> Any:
    if name not in FLAGS:
        raise unknown("fact", name, FLAGS)
    if name == "learning_rate":
        return arguments.rate(name, value)
    if name == "warmup_steps" and value == 0:
        return 0
    if name != "variables":
        return arguments.count(name, value)
    if not isinstance(value, Mapping):
        raise ScheduleError(
            f'variables must be a dict such as {{"LR": 3e-4}}, not {quoted(value)}.'
        )
    return {str(key): str(item) for key, item in value.items()}
