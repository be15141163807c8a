"""Results go to stdout and notes to stderr. Users' text is never read as markup or escapes."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import IO, Any

from rich.console import Console
from rich.text import Text

from lrplan.core.errors import printable
from lrplan.report import figures
from lrplan.report.result import Reportable, plain_data
from lrplan.report.text import Table
from lrplan.report.text import number as number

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


def say(text: str = "", style: str = "", *, stderr: bool = False) -> None:
    """A line of prose. It is wrapped at a terminal, and left whole in a pipe."""
    screen = console(stderr)
    screen.print(Text(printable(text), style), soft_wrap=not screen.is_terminal)


def note(text: str) -> None:
    say(f"Note: {with_flags(text)}", "yellow", stderr=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    console().print(Table(headers, list(rows), left))


def emit_json(result: Any) -> None:
    with until_pipe_closes():
        print(json.dumps(plain_data(result), indent=2))


def present(result: Reportable, as_json: bool, plot: Path | None = None) -> None:
    """What every command ends with."""
    if plot:
        figures.save(result.plot(), plot)
    if as_json:
        emit_json(result.to_dict())
    else:
        with until_pipe_closes():
            result.print(console())


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on stderr. Call what this yields with the jobs done and the jobs in all."""
    from rich.progress import Progress

    # What a user's task prints is not our result, so it goes to stderr too.
    with redirect_stdout(sys.stderr), Progress(console=console(stderr=True)) as bar:
        job = bar.add_task(printable(label).replace("[", r"\["), total=None)
        yield lambda done, total: bar.update(job, completed=done, total=total)
