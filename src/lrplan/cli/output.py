"""Results go to stdout and notes to stderr. Users' text is never read as markup or escapes."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rich.console import Console
from rich.text import Text

from lrplan.core.errors import printable
from lrplan.report import figures
from lrplan.report.result import Reportable, plain_data

_flags: dict[str, str] = {}  # those of the running command, by the names of its parameters


def name_flags(flags: Mapping[str, str]) -> None:
    _flags.clear()
    _flags.update(flags)


def has_flag(name: str) -> bool:
    return name in _flags


def with_flags(message: str) -> str:
    """The library names arguments, as in `steps=`. Here they become the command's flags."""

    def as_flag(argument: re.Match[str]) -> str:
        name, value = argument.groups()
        if name not in _flags:
            return argument[0]
        value = "" if value == "True" else value.strip('"')
        return f"{_flags[name]} {value}".rstrip()

    return re.sub(r"`(\w+)=([^`]*)`", as_flag, message)


class _Terminal(Console):
    def on_broken_pipe(self) -> None:  # Rich would exit with 1, which says that a check failed
        _discard(self.file)


def _discard(stream: IO[str]) -> None:
    """The reader has gone, as `head` does. What is left goes nowhere, and the exit code stands."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def until_pipe_closes() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        _discard(sys.stdout)


def console(stderr: bool = False) -> Console:
    return _Terminal(stderr=stderr, markup=False, emoji=False, highlight=False)


def note(text: str) -> None:
    """It is wrapped at a terminal, and left whole in a pipe."""
    screen = console(stderr=True)
    line = Text(printable(f"Note: {with_flags(text)}"), "yellow")
    screen.print(line, soft_wrap=not screen.is_terminal)


def present(result: Reportable, as_json: bool, plot: Path | None = None) -> None:
    """What every command ends with."""
    if plot:
        figures.save(result.plot(), plot)
    with until_pipe_closes():
        if as_json:
            print(json.dumps(plain_data(result.to_dict()), indent=2))
        else:
            result.print(console())


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on stderr. Call what this yields with the jobs done and the jobs in all."""
    from rich.progress import Progress

    with Progress(console=console(stderr=True)) as bar:
        job = bar.add_task(printable(label).replace("[", r"\["), total=None)
        yield lambda done, total: bar.update(job, completed=done, total=total)
