"""`lrplan compare`."""

from __future__ import annotations

from typing import Annotated

import typer

from lrplan import lab
from lrplan.cli import options, output
from lrplan.cli.training import Jobs, TaskName, prints_to_stderr
from lrplan.core.durations import RunFacts
from lrplan.lab.tasks import resolve


def compare(
    schedules: Annotated[
        list[str] | None,
        typer.Argument(metavar="SCHEDULE", help="By default, ten standard schedules."),
    ] = None,
    task: TaskName = "quadratic",
    seeds: Annotated[int, typer.Option(min=1, help="Runs for each schedule.")] = 5,
    peak: Annotated[float | None, typer.Option(help="The standard schedules' peak.")] = None,
    tune: Annotated[
        bool, typer.Option("--tune", help="First find each schedule's own best peak.")
    ] = False,
    budget: Annotated[
        float | None,
        typer.Option(
            "--budget", "--trials", help="Whole runs to spend on each peak. Implies --tune."
        ),
    ] = None,
    jobs: Jobs = None,
    steps: options.Steps = None,
    steps_per_epoch: options.StepsPerEpoch = None,
    tokens_per_step: options.TokensPerStep = None,
    samples_per_step: options.SamplesPerStep = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Train under each schedule, over several seeds, and rank them."""
    run = RunFacts(steps, steps_per_epoch, tokens_per_step, samples_per_step)
    named = {source: options.read_schedule(source, run) for source in schedules or ()}
    with prints_to_stderr():
        chosen = resolve(task)
    with prints_to_stderr(), output.progress("Training") as advance:
        results = lab.compare(
            named,
            chosen,
            seeds=seeds,
            steps=steps,
            peak=peak,
            tune=tune if budget is None else budget,
            jobs=jobs,
            progress=advance,
        )
    output.present(results, json, plot)
    if not results.tuning_steps and len(results) > 1:
        output.note("no peak was tuned. --tune gives each schedule its own best one.")
