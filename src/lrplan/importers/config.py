"""A file's settings, whatever its syntax, each read as the kind of value that it must be."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from lrplan.core import arguments
from lrplan.core.durations import MAX_STEPS
from lrplan.core.errors import ScheduleError, quoted, unknown

_NOTHING = ("", "~", "null", "Null", "NULL", "None")
_SWITCHES = {"true": True, "yes": True, "on": True, "1": True}
_SWITCHES |= {"false": False, "no": False, "off": False, "0": False}


class Unresolved(NamedTuple):
    """A value that only running something would tell. To read it raises `error`."""

    error: ScheduleError


class ScriptContext(NamedTuple):
    """What surrounds the flags of one command."""

    text: str  # of the whole script
    words: tuple[str, ...]  # the command's words that are no flag or flag's value
    caveats: Mapping[str, str]  # by flag: a note, due if that flag is read. That of "" always is


class Config:
    """`--lr-decay-style` and `LR_DECAY_STYLE` both have the name `lr_decay_style`.

    A setting that is null counts as left out, but is still among `names`. Text is a number
    wherever a number is wanted.
    """

    def __init__(
        self,
        written: Mapping[Any, Any],
        folder: Path | None = None,
        script: ScriptContext | None = None,
        nested: bool = False,
    ) -> None:
        self.written = written
        self.folder = folder  # where the file is, for the files that it names
        self.script = script
        self.command = script.words if script else ()
        self.nested = nested  # whether it is a section of a larger file
        self.spellings = {normal_name(key): str(key) for key in written}
        self.names = set(self.spellings)
        self.values = {normal_name(key): value for key, value in written.items()}
        self.values = {name: value for name, value in self.values.items() if _is_set(value)}
        self.used: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def spelt(self, name: str) -> str:
        """The name as this file writes it, or would."""
        if name in self.spellings or not self.script:
            return self.spellings.get(name, name)
        dashed = any("-" in spelling.lstrip("-") for spelling in self.spellings.values())
        return f"--{name.replace('_', '-') if dashed else name}"

    def get(self, name: str, default: Any = None) -> Any:
        """The value as it is written, for a look that must not fail."""
        return self.values.get(name, default)

    def value(self, name: str, default: Any = None) -> Any:
        value = self.values.get(name, default)
        if value is None:
            raise ScheduleError(f"{self.spelt(name)} is missing, and has no default.")
        self.used.add(name)
        return _resolved(value)

    def is_on(self, name: str) -> bool:
        """Whether a setting of any kind is in force."""
        value = self.values.get(name)
        if isinstance(value, str):
            return value.lower() not in ("false", "no", "off", "0", "0.0", "{}", "[]")
        return bool(value)

    def has_section(self, name: str) -> bool:
        return isinstance(self.values.get(name), Mapping)

    def signed(self, name: str, default: float | None = None) -> float:
        return _number(self.spelt(name), self.value(name, default))

    def number(self, name: str, default: float | None = None) -> float:
        return arguments.rate(self.spelt(name), self.signed(name, default))

    def positive(self, name: str, default: float | None = None) -> float:
        return arguments.positive(self.spelt(name), self.signed(name, default))

    def whole(self, name: str, default: int | None = None, least: int = 0) -> int:
        number = self.signed(name, default)
        if number % 1 or not least <= number <= MAX_STEPS:
            wanted = f"a whole number from {least} to 10^18"
            raise _bad(self.spelt(name), self.value(name, default), wanted)
        return int(number)

    def items(self, name: str, default: list[Any] | None = None) -> list[Any]:
        items = self.value(name, default)
        if isinstance(items, str):  # the words after a flag
            items = items.strip("[]").replace(",", " ").split()
        if not isinstance(items, list):
            raise _bad(self.spelt(name), items, "a list")
        return list(map(_resolved, items))

    def numbers(self, name: str, default: list[float] | None = None) -> list[float]:
        spelt = self.spelt(name)
        return [arguments.rate(spelt, _number(spelt, item)) for item in self.items(name, default)]

    def switch(self, name: str, default: bool = False) -> bool:
        value = self.value(name, default)
        if isinstance(value, list | dict) or str(value).lower() not in _SWITCHES:
            raise _bad(self.spelt(name), value, "true or false")
        return _SWITCHES[str(value).lower()]

    def text(self, name: str, default: str | None = None) -> str:
        value = self.value(name, default)
        if not isinstance(value, str):
            raise _bad(self.spelt(name), value, "text")
        return value.strip()

    def choice(self, name: str, choices: Iterable[str], default: str | None = None) -> str:
        text, known = self.text(name, default), {choice.lower(): choice for choice in choices}
        if text.lower() not in known:
            raise unknown(self.spelt(name), text, known.values())
        return known[text.lower()]

    def section(self, name: str) -> Config:
        """The settings under `name`, which may be written as JSON text."""
        return self._inner(name, self.value(name, {}))

    def sections(self, name: str) -> list[Config]:
        """The settings under `name`: a list of mappings, or just one."""
        items = [self.value(name)] if self.has_section(name) else self.items(name, [])
        return [self._inner(name, item) for item in items]

    def _inner(self, name: str, value: Any) -> Config:
        try:
            inner = json.loads(value) if isinstance(value, str) else value
        except (ValueError, RecursionError):
            inner = None
        if not isinstance(inner, Mapping):
            raise _bad(self.spelt(name), value, "a mapping of names to values")
        return Config(inner, self.folder)

    def runs(self, program: str, subcommand: str) -> bool:
        """Whether these are the flags of a command such as `srun bin/trl sft`."""
        names = [word.rpartition("/")[2] for word in self.command]
        return (program, subcommand) in pairwise(names)

    def find_file(self, name: str) -> Path | None:
        """The file that a setting names, from where the run began: here, or above this file."""
        path = self.get(name)
        above = [self.folder, *self.folder.parents] if self.folder else []
        places = [base / path for base in (Path.cwd(), *above)] if isinstance(path, str) else []
        return next(filter(os.path.isfile, places), None)

    @cached_property
    def children(self) -> dict[str, Config]:
        """Each mapping directly inside this one."""
        return {
            name: value if isinstance(value, Config) else Config(value, self.folder, nested=True)
            for name, value in self.values.items()
            if isinstance(value, Mapping | Config)
        }

    def allow(self, names: Iterable[str], owner: str) -> None:
        """Refuse any other setting, so that none is dropped."""
        known = set(names)
        for name in sorted(self.values.keys() - known):
            if not known:
                raise ScheduleError(f"{owner} has no setting {quoted(self.spelt(name))}.")
            raise unknown(f"{owner} setting", self.spelt(name), known)


def normal_name(key: object) -> str:
    return str(key).strip().lower().lstrip("-").replace("-", "_")


def _is_set(value: Any) -> bool:
    return value is not None and not (isinstance(value, str) and value in _NOTHING)


def _resolved(value: Any) -> Any:
    if isinstance(value, Unresolved):
        raise value.error
    return value


def _bad(name: str, value: object, wanted: str) -> ScheduleError:
    return ScheduleError(f"{name} must be {wanted}, but it is {quoted(value)}.")


def _number(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise _bad(name, value, "a number") from None
    if isinstance(value, bool) or not abs(number) <= arguments.MAX_NUMBER:
        raise _bad(name, value, "a finite number (at most 1e30)")
    return number
