"""The options of the commands that read a training log."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from lrplan import logs
from lrplan.cli import output

LogFile = Annotated[
    Path,
    typer.Argument(
        metavar="LOG",
        help="trainer_state.json, TensorBoard events, CSV, TSV, JSON Lines, or a run's folder.",
    ),
]
StepColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help='The column of steps, or "row" to count rows.')
]
LrColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The column of rates.")]
LossColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The column of losses.")]


def read_log(path: Path, **options: Any) -> logs.Log:
    """Read a log, and print what the reader has to say about it."""
    log = logs.read(path, **options)
    for note in log.notes:
        output.note(note)
    return log
