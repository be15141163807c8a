"""Results go to stdout and notes to stderr. Users' text is never read as markup or escapes."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from lrplan.core.calls import write_number
from lrplan.core.errors import printable


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str = "", style: str = "", *, stderr: bool = False) -> None:
    """A line of prose. It is wrapped at a terminal, and left whole in a pipe."""
    screen = console(stderr)
    screen.print(Text(printable(text), style), soft_wrap=not screen.is_terminal)


def note(text: str) -> None:
    say(f"Note: {text}", "yellow", stderr=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    """The first `left` columns are text, which folds to fit; the rest are numbers."""
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for index, header in enumerate(headers):
        if index < left:
            grid.add_column(printable(header), overflow="fold")
        else:
            grid.add_column(printable(header), justify="right", no_wrap=True)
    for row in rows:
        grid.add_row(*map(printable, row))
    console().print(grid)


def number(value: float, digits: int = 4) -> str:
    """Rounded, and written as rates are: 3e-4, 0.05."""
    rounded = float(f"{value:.{digits}g}")
    return write_number(rounded) if 0 <= rounded < 1e7 else f"{rounded:.{digits}g}"


def emit_json(result: Any) -> None:
    """Strict JSON: NaN and infinity become null, and records become objects."""
    print(json.dumps(_plain(result), indent=2))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on stderr. Call what this yields with the jobs done and the jobs in all."""
    from rich.progress import Progress

    # What a user's task prints is not our result, so it goes to stderr too.
    with redirect_stdout(sys.stderr), Progress(console=console(stderr=True)) as bar:
        job = bar.add_task(printable(label).replace("[", r"\["), total=None)
        yield lambda done, total: bar.update(job, completed=done, total=total)
