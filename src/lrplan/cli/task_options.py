"""The options of the commands that train."""

from __future__ import annotations

from typing import Annotated

import typer

TaskName = Annotated[
    str, typer.Option(help="quadratic, digits, prose, or your own as module:function.")
]
Seed = Annotated[int, typer.Option(min=0, help="The task's seed.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Processes to train in. By default 1.")]
