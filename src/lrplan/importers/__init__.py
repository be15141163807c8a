"""Schedules from files: lrplan's own forms, and the configs of other tools.

Each format has a module that says what curve its settings describe, quirks included.
`arcs` turns that into the shortest exact schedule.
"""

from __future__ import annotations

import os
import re
import shlex
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Schedule
from lrplan.importers import deepspeed, document, keras, megatron, timm, transformers
from lrplan.importers.facts import FLAGS, Facts, Missing
from lrplan.importers.settings import Settings
from lrplan.spec.data import from_dict
from lrplan.spec.text import parse

__all__ = ["ImportNote", "load", "read"]

Keys = tuple[str, ...]

_TEXT_FORM = re.compile(r"(?:\s|#.*\n)*(?:\(|[-+.\d][\d.eE+-]* *\* *){0,60}[\w.]+\((?!\))")
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]"])')
_FORMATS = (
    "transformers training arguments, timm's args.yaml, a DeepSpeed config, a Megatron-LM script, "
    "a Keras schedule, or lrplan's own text or JSON"
)


class ImportNote(UserWarning):
    """Something surprising about an imported schedule."""


def load(path: str | os.PathLike[str], **facts: Any) -> Schedule:
    """The schedule in a file. Anything surprising about it is a warning, an `ImportNote`.

    The facts fill in what the file leaves open: `steps`, `steps_per_epoch`, `tokens_per_step`,
    `samples_per_step`, `world_size`, `learning_rate`, `warmup_steps` and `variables`.
    """
    schedule, notes = _read(path, facts)
    for note in notes:
        warnings.warn(note, ImportNote, stacklevel=2)
    return schedule


def read(path: str | os.PathLike[str], **facts: Any) -> tuple[Schedule, list[str]]:
    """`load` for commands: it returns the notes, and asks for facts by their flags."""
    try:
        return _read(path, facts)
    except Missing as error:
        if set(error.facts) <= set(RunFacts._fields):
            raise
        given = [
            FLAGS[name].replace(" N", f" {facts[name]}")
            for name in RunFacts._fields
            if facts.get(name)
        ]
        flags = " ".join([*given, *(FLAGS[fact] for fact in error.facts)])
        raise ScheduleError(
            f"{error.reason}. Add what is missing to this command. Every other command takes "
            f"what it prints.\n  lrplan import {shlex.quote(os.fspath(path))} {flags}"
        ) from None


def _read(path: str | os.PathLike[str], given: dict[str, Any]) -> tuple[Schedule, list[str]]:
    if not isinstance(path, str | os.PathLike):
        raise ScheduleError(f"expected a file's path, not {quoted(path)}.")
    facts = Facts(given)
    try:
        schedule = _convert(Path(path), facts)
    except Missing as error:
        raise Missing(f"{path}: {error.reason}", *error.facts) from None
    except ScheduleError as error:
        raise ScheduleError(f"{path}: {error}") from None
    except ArithmeticError:
        raise ScheduleError(
            f"{path}: its numbers are too large or too small to work with."
        ) from None
    except OSError as error:
        raise ScheduleError(f"{path}: {error.strerror or error}.") from None
    facts.note_unused()
    return schedule, facts.notes


def _convert(path: Path, facts: Facts) -> Schedule:
    text = document.read_text(path)
    suffix = path.suffix.lower()
    is_yaml = suffix in (".yaml", ".yml")
    if _TEXT_FORM.match(text[:100_000]):
        return _own(parse(text), facts)
    if suffix == ".json" or (not is_yaml and _JSON.match(text)):
        data = document.from_json(text)
    elif not is_yaml and megatron.SIGN.search(text):
        document.check_size(len(text), document.MAX_TEXT, "a script")
        return megatron.convert(text, facts)
    elif text.startswith("#!") or suffix in (".sh", ".py", ".csv", ".toml"):
        data = None
    else:
        data = document.from_yaml(text)
    for own in (data, isinstance(data, dict) and data.get("schedule")):  # as --json prints it
        if isinstance(own, dict) and {"format", "call"} <= own.keys():
            return _own(from_dict(own), facts)
    return _foreign(data, facts, path.resolve().parent)


def _own(schedule: Schedule, facts: Facts) -> Schedule:
    for name, fact in schedule.run.known().items():
        if facts.given.get(name, fact) != fact:
            facts.note(f"{name}={facts.given[name]:,} replaces the file's {fact:,}.")
    schedule = schedule.bind(**facts.run.known())
    facts.stop(schedule.total)
    return schedule


def _foreign(data: Any, facts: Facts, folder: Path) -> Schedule:
    sections = dict(_sections(data, ()))
    for place, config in sections.items():
        if "log_history" in config.names:
            raise ScheduleError("it is a log. 'lrplan identify' recovers the schedule from one.")
        if keras.recognises(config):
            return keras.convert(config, facts)
        for module in (deepspeed, timm):
            if module.recognises(config):
                _check_alone(place, ("scheduler", "optimizer"), sections if place else {})
                schedule: Schedule = module.convert(config, facts)
                return schedule
        if transformers.recognises(config):
            _check_alone(place, ("lr_scheduler_kwargs", "deepspeed"), sections)
            return transformers.convert(config, facts, folder)
    raise ScheduleError(f"it holds no schedule that lrplan knows. Give {_FORMATS}.")


def _sections(data: Any, place: Keys) -> Iterator[tuple[Keys, Settings]]:
    """The file's top level, then the mappings within it, where other tools keep these settings."""
    if isinstance(data, dict) and len(place) < 3:
        config = Settings(document.unwrapped(data))
        yield place, config
        for name, value in config.values.items():
            yield from _sections(value, (*place, name))


def _check_alone(place: Keys, parts: Keys, sections: dict[Keys, Settings]) -> None:
    """A section is read only if the rest of the file has nothing to say about the rate."""
    own = [(*place, part) for part in parts]
    for other, section in sections.items():
        if other == place or other[: len(place) + 1] in own:
            continue
        if other and section.names <= sections[place].names:
            continue  # defaults that the section has taken in, as with YAML's merge key
        for name in filter(section.is_on, section.values):
            about_rate = name == "learning_rate" or transformers.SCHEDULING.search(name)
            if about_rate and name not in place:
                raise ScheduleError(
                    f"{quoted(name)} is set outside the section that holds the schedule, so it is "
                    "unclear which settings count. Give a file with that section alone."
                )
