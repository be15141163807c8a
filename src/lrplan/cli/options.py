"""The options and arguments that commands share."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from lrplan.cli import output
from lrplan.core import arguments
from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Schedule
from lrplan.report import figures
from lrplan.spec.parser import parse


def count(text: str) -> int:
    """A whole number as people type it: 100000, 1e5, 100k."""
    try:
        return arguments.count("it", text)
    except ScheduleError:
        raise typer.BadParameter(f"{quoted(text)} is not a whole number above 0.") from None


def _plot_target(path: Path | None) -> Path | None:
    if path:
        figures.check_target(path)
    return path


Steps = Annotated[
    int | None, typer.Option(parser=count, metavar="N", help="The run's length, in updates.")
]
StepsPerEpoch = Annotated[
    int | None, typer.Option(parser=count, metavar="N", help="Updates in an epoch.")
]
TokensPerStep = Annotated[
    int | None, typer.Option(parser=count, metavar="N", help="Tokens in an update.")
]
SamplesPerStep = Annotated[
    int | None, typer.Option(parser=count, metavar="N", help="Samples in an update.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Plot = Annotated[
    Path | None,
    typer.Option(metavar="FILE", callback=_plot_target, help="Save a picture (.png, .svg, .pdf)."),
]


def read_schedule(source: str, run: RunFacts) -> Schedule:
    """A schedule from its text form or a file, bound to the facts that were given."""
    if os.path.exists(source):
        from lrplan import importers

        imported = importers.read(source, **run.known())
        for note in imported.notes:
            output.note(note)
        return imported.schedule
    if re.fullmatch(r"[^()]*[./\\][^()]*", source):
        raise ScheduleError(f"there is no file {source!r}, and that is not a schedule's text form.")
    return parse(source).bind(**run.known())
