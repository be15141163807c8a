"""`lrplan show`."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from lrplan.analysis import overview
from lrplan.cli import options, output
from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError
from lrplan.report import figures


def show(
    schedules: Annotated[
        list[str], typer.Argument(metavar="SCHEDULE", help="A text form, or a file.")
    ],
    at: Annotated[
        str | None, typer.Option(metavar="0,5,99", help="Print just the rates at these steps.")
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print every step's rate as CSV.")] = False,
    theory: Annotated[
        bool, typer.Option("--theory", help="Say if the Robbins-Monro conditions hold.")
    ] = False,
    smoothness: Annotated[
        float | None, typer.Option(metavar="L", help="For the bound: the largest curvature.")
    ] = None,
    noise: Annotated[
        float | None, typer.Option(metavar="SIGMA", help="For the bound: the gradient's noise.")
    ] = None,
    gap: Annotated[
        float | None, typer.Option(metavar="F", help="For the bound: first minus lowest loss.")
    ] = None,
    steps: options.Steps = None,
    steps_per_epoch: options.StepsPerEpoch = None,
    tokens_per_step: options.TokensPerStep = None,
    samples_per_step: options.SamplesPerStep = None,
    seconds_per_step: Annotated[
        float | None, typer.Option(metavar="S", help="Seconds that an update takes.")
    ] = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Draw schedules, list their phases and point out mistakes."""
    if csv and json:
        raise ScheduleError("give --csv or --json, not both.")
    run = RunFacts(steps, steps_per_epoch, tokens_per_step, samples_per_step)
    result = overview.show(
        *(options.read_schedule(source, run) for source in schedules),
        at=None if at is None else at.strip(", ").split(","),
        theory=theory,
        smoothness=smoothness,
        noise=noise,
        gap=gap,
        seconds_per_step=seconds_per_step,
    )
    if not csv:
        output.present(result, json, plot)
        return
    if plot:
        figures.save(result.plot(), plot)
    with output.until_pipe_closes():
        result.write_csv(sys.stdout)
