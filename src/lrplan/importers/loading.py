"""From a file, a run's folder or a dict to its schedule."""

from __future__ import annotations

import os
import shlex
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lrplan.core.durations import RunFacts
from lrplan.core.errors import MissingFact, ScheduleError, quoted
from lrplan.core.schedule import Schedule
from lrplan.importers import config_search, sections, syntax
from lrplan.importers.facts import Facts
from lrplan.importers.imported import Imported
from lrplan.importers.questions import Question, as_flag

Source = str | os.PathLike[str] | Mapping[str, Any]


class ImportNote(UserWarning):
    """Something surprising about an imported schedule."""


def load(path: Source, **facts: Any) -> Schedule:
    """The schedule that `convert` finds. Each of its notes is a warning, an `ImportNote`."""
    imported = convert(path, **facts)
    for note in imported.notes:
        warnings.warn(note, ImportNote, stacklevel=2)
    return imported.schedule


def convert(source: Source, **facts: Any) -> Imported:
    """The schedule in a config, a launch script, a run's folder or a dict. Nothing is run.

    The facts fill in what the source leaves open, and an error asks for any that is needed:
    `steps`, `steps_per_epoch`, `tokens_per_step`, `samples_per_step`, `samples_per_epoch`,
    `world_size`, `learning_rate`, `warmup_steps`, `interval`, `tool`, `tool_version`, `section`
    and `variables`.

    >>> convert({"learning_rate": 1e-4, "lr_scheduler_type": "cosine"}, steps=1000)
    <Imported: cosine(1e-4, total=1000), from transformers>
    """
    Facts(facts)  # a bad fact is no fault of the file
    if isinstance(source, Mapping):
        with _naming("the config"):
            return _from_source(source, Facts(facts))
    if not isinstance(source, str | os.PathLike):
        raise ScheduleError(f"expected a path or a dict, not {quoted(source)}.")
    if os.path.isdir(source):
        return config_search.search(Path(source), facts, _from_file)
    return _from_file(Path(source), Facts(facts))


def read(path: str | os.PathLike[str], **facts: Any) -> Imported:
    """`convert` for the commands that take only a run's facts: it leads to `lrplan import`."""
    try:
        return convert(path, **facts)
    except Question as question:
        if isinstance(question, MissingFact):
            raise
        given = [as_flag(name, facts[name]) for name in RunFacts._fields if facts.get(name)]
        command = ["lrplan import", shlex.quote(os.fspath(path)), *given, *question.flags()]
        raise ScheduleError(
            f"{question.reason}. {question.lead} that to this command. Every other command "
            f"takes what it prints.\n  {' '.join(command)}"
        ) from None


def _from_file(path: Path, facts: Facts) -> Imported:
    with _naming(str(path)):
        return _from_source(path, facts)


def _from_source(source: Path | Mapping[str, Any], facts: Facts) -> Imported:
    tool, schedule = sections.find_schedule(syntax.parse(source, facts), facts)
    facts.note_unused()
    return Imported(schedule, tool, source if isinstance(source, Path) else None, facts.notes)


@contextmanager
def _naming(source: str) -> Iterator[None]:
    """Every failure becomes an error of ours that names the source."""
    try:
        yield
    except Question as error:
        raise type(error)(f"{source}: {error.reason}", error.wanted, error.lead) from None
    except MissingFact:
        raise
    except ScheduleError as error:
        raise type(error)(f"{source}: {error}") from None
    except ArithmeticError:
        raise ScheduleError(f"{source}: its numbers are too large or too small.") from None
    except RecursionError:
        raise ScheduleError(f"{source}: it nests too deep.") from None
    except OSError as error:
        raise ScheduleError(f"{source}: {error.strerror or error}.") from None
