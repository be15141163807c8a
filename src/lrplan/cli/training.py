"""What the commands that train share."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

import typer

TaskName = Annotated[
    str, typer.Option(help="quadratic, digits, prose, or your own as module:function.")
]
Seed = Annotated[int, typer.Option(min=0, help="The task's seed.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Processes to train in. By default 1.")]


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """What a user's task prints is not our result, nor is what its workers and C code print."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
