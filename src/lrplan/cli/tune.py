"""`lrplan tune`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from lrplan import lab
from lrplan.cli import options, output
from lrplan.cli.training import Jobs, Seed, TaskName, prints_to_stderr
from lrplan.core.durations import RunFacts


def tune(
    task: TaskName,
    schedule: Annotated[
        str | None, typer.Argument(help="Keep this shape, and tune its peak. Optional.")
    ] = None,
    steps: options.Steps = None,
    budget: Annotated[float, typer.Option(help="The steps to spend, in whole runs.")] = 1,
    seed: Seed = 0,
    jobs: Jobs = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where finished runs wait until the search ends."),
    ] = None,
    steps_per_epoch: options.StepsPerEpoch = None,
    tokens_per_step: options.TokensPerStep = None,
    samples_per_step: options.SamplesPerStep = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Find a good schedule for a task, from runs much shorter than the real one.

    If it is interrupted, the same command goes on where it stopped.
    """
    run = RunFacts(steps, steps_per_epoch, tokens_per_step, samples_per_step)
    shape = None if schedule is None else options.read_schedule(schedule, run)
    with prints_to_stderr():
        result = lab.tune(
            task,
            shape,
            steps=steps,
            budget=budget,
            seed=seed,
            jobs=jobs,
            checkpoint=checkpoint or True,
        )
    output.present(result, json, plot)
