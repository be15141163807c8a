"""The options of the commands that read a training log."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from lrplan.cli import options

LogFile = Annotated[
    Path,
    typer.Argument(
        metavar="LOG",
        help="A run's folder, or its log: text, CSV, JSON, TensorBoard, W&B or MLflow.",
    ),
]
StepColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help='The column of steps, or "row" to count rows.')
]
EpochColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help='The column of epochs, or "row" to count rows.')
]
Run = Annotated[str | None, typer.Option(metavar="NAME", help='One of several runs, or "last".')]
LogEvery = Annotated[
    int | None,
    typer.Option(parser=options.count, metavar="N", help="Updates from one rate to the next."),
]
LrColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The column of rates.")]
LossColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The column of losses.")]
