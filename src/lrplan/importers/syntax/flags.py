"""The flags that each command of a script passes, as settings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from lrplan.core.errors import ScheduleError, quoted
from lrplan.importers.config import Config, ScriptContext, Unresolved
from lrplan.importers.questions import Question
from lrplan.importers.syntax import documents, shell
from lrplan.importers.syntax.shell_words import known_part, unknown, unknown_in

_HOLDS_FLAGS = re.compile(r"arg|opt|flag|param|^[@*]$", re.IGNORECASE)
_NUMBER = re.compile(r"[\d.]+(e-?\d+)?")


def settings(script: str, variables: Mapping[str, str], folder: Path) -> Config:
    """A section for each command that has flags: "1", "2" and so on."""
    documents.check_size(len(script), documents.MAX_TEXT, "a script")
    reading = shell.read(script, variables)
    commands = [words for words in reading.commands if any(map(_is_flag, words))]
    if not commands:  # a file that only sets variables is there for another script to use
        commands = [" ".join(reading.variables.values.values()).split()]
    sections = (_command(words, reading, script, folder) for words in commands)
    return Config({str(number): each for number, each in enumerate(sections, start=1)}, folder)


def _is_flag(word: str) -> bool:
    return known_part(word).startswith("--")


def _command(words: list[str], reading: shell.ScriptReader, script: str, folder: Path) -> Config:
    groups: list[list[str]] = [[]]  # the program, then each flag with the words after it
    for word in words:
        if _is_flag(word):
            groups.append([])
        groups[-1].append(word)
    others, values = groups[0], {}
    for first, *after in groups[1:]:
        flag, joined, value = known_part(first).partition("=")
        if joined:
            after.insert(0, value)
        taken = _value_words(after)
        others += after[len(taken) :]
        # A mark on the flag itself means that its value, or whether it is passed, is unknown.
        doubt = unknown_in(first)
        written = " ".join(taken).strip(" '\"") or "true"
        values[flag] = written if doubt is None else unknown(doubt)
    caveats = _caveats(values, words, reading)
    flags = {flag: _or_unresolved(flag, value) for flag, value in values.items()}
    return Config(flags, folder, ScriptContext(script, tuple(map(known_part, others)), caveats))


def _value_words(after: list[str]) -> list[str]:
    """One word, or a run of numbers, or a JSON object."""
    if not after or not after[0].lstrip("'\"").startswith("{"):
        return [*after[:1], *takewhile(_NUMBER.fullmatch, after[1:])]
    last = max((index for index, word in enumerate(after) if "}" in word), default=0)
    return after[: last + 1]


def _or_unresolved(flag: str, value: str) -> Any:
    name = unknown_in(value)
    if name is None:
        return value
    if not name:
        error = ScheduleError(f"{quoted(flag)} is known only once the script runs. Write it out.")
        return Unresolved(error)
    reason = (
        f"{quoted(flag)} depends on the variable {quoted(name)}, "
        "which is known only once the script runs"
    )
    return Unresolved(Question(reason, {"variables": name}))


def _caveats(
    values: dict[str, str], words: list[str], reading: shell.ScriptReader
) -> dict[str, str]:
    """What the reading took the environment to be. The caveat named "" is always due."""
    defaulted = {value: name for name, value in reading.variables.defaults.items() if value}
    caveats = {
        flag: f"the variable {quoted(defaulted[value])} is taken at its default, {quoted(value)}."
        for flag, value in values.items()
        if value in defaulted
    }
    unset = dict.fromkeys(unknown_in(word) for word in words if not known_part(word))
    lists = [name for name in unset if name and _HOLDS_FLAGS.search(name)]
    if names := [quoted(name) for name in lists if name not in reading.skipped]:
        caveats[""] = f"any flags in these variables are unknown, and left out: {', '.join(names)}."
    return caveats
