"""`lrplan optimize`."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from lrplan.cli import law_options, log_options, options, output
from lrplan.core.durations import RunFacts


def optimize(
    context: typer.Context,
    steps: Annotated[
        int,
        typer.Option(parser=options.count, metavar="N", help="The new run's length, in updates."),
    ],
    logs: law_options.Logs = None,
    peak: Annotated[
        float | None, typer.Option(metavar="RATE", help="By default, that of the best run.")
    ] = None,
    warmup: Annotated[
        str | None,
        typer.Option(
            metavar="LENGTH", help="Such as 2000 or 1%. By default, that of the best run."
        ),
    ] = None,
    schedules: law_options.Schedules = None,
    run_warmup: law_options.RunWarmup = None,
    stored: law_options.Stored = None,
    save: law_options.Save = None,
    steps_per_epoch: options.StepsPerEpoch = None,
    tokens_per_step: options.TokensPerStep = None,
    samples_per_step: options.SamplesPerStep = None,
    run: log_options.Run = None,
    step_column: log_options.StepColumn = None,
    epoch_column: log_options.EpochColumn = None,
    log_every: log_options.LogEvery = None,
    lr_column: log_options.LrColumn = None,
    loss_column: log_options.LossColumn = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Find the schedule with the lowest forecast loss, from finished runs."""
    from lrplan.forecast import optimize as find_optimum

    facts = RunFacts(steps, steps_per_epoch, tokens_per_step, samples_per_step)
    with law_options.quietly():
        result = find_optimum(
            law_options.runs_or_law(logs or [], stored),
            steps,
            peak=peak,
            warmup=warmup,
            save=save,
            **law_options.log_reading(context, facts),
        )
    for note in result.notes:
        output.note(note)
    if json or sys.stdout.isatty():
        output.present(result, json, plot)
    else:  # so that `> plan.txt` holds just the schedule
        with redirect_stdout(sys.stderr):
            output.present(result, json, plot)
        print(result.schedule)
