"""`lrplan forecast`."""

from __future__ import annotations

import os
from typing import Annotated

import typer

from lrplan.cli import law_options, log_options, options, output
from lrplan.core.durations import RunFacts


def forecast(
    context: typer.Context,
    logs: law_options.Logs = None,
    candidates: Annotated[
        list[str] | None,
        typer.Option(
            "--for",
            metavar="SCHEDULE...",
            help="The schedules to forecast. Each one that is a file needs a --for of its own.",
        ),
    ] = None,
    steps: options.Steps = None,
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
    """Forecast the loss of schedules from finished runs, and rank them."""
    from lrplan.forecast import rank

    facts = RunFacts(steps, steps_per_epoch, tokens_per_step, samples_per_step)
    # An option takes one value, so the second text after a --for arrives among the logs.
    texts = [word for word in logs or [] if word.endswith(")") and not os.path.exists(word)]
    paths = [word for word in logs or [] if word not in texts]
    named = {each: options.read_schedule(each, facts) for each in [*(candidates or []), *texts]}
    with law_options.quietly():
        result = rank(
            law_options.runs_or_law(paths, stored),
            named,
            save=save,
            **law_options.log_reading(context, facts),
        )
    for note in result.notes:
        output.note(note)
    output.present(result, json, plot)
