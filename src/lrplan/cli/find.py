"""`lrplan find`."""

from __future__ import annotations

from typing import Annotated

import typer

from lrplan.cli import options, output
from lrplan.cli.training import Seed, TaskName, prints_to_stderr
from lrplan.lab import finding


def find(
    task: TaskName = "quadratic",
    low: Annotated[float, typer.Option(help="The first rate.")] = finding.LOW,
    high: Annotated[float, typer.Option(help="The last rate.")] = finding.HIGH,
    steps: Annotated[
        int, typer.Option(parser=options.count, metavar="N", help="The sweep's length, in updates.")
    ] = finding.STEPS,
    seed: Seed = 0,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Train at a rising rate until the loss diverges, and suggest a peak.

    The exit status is 1 if there is no peak to suggest.
    """
    with prints_to_stderr():
        result = finding.find(task, low=low, high=high, steps=steps, seed=seed)
    output.present(result, json, plot)
    if result.suggestion is None:
        raise typer.Exit(1)
