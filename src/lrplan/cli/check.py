"""`lrplan check`."""

from __future__ import annotations

from typing import Annotated

import typer

from lrplan import analysis
from lrplan.cli import log_options, options, output


def check(
    log: log_options.LogFile,
    schedule: Annotated[
        str | None,
        typer.Option(
            "--against",
            metavar="SCHEDULE",
            help="The plan: its text form, or a file. By default, the config in the run's folder.",
        ),
    ] = None,
    tool: Annotated[
        str | None, typer.Option("--from", metavar="TOOL", help="The tool that the config is for.")
    ] = None,
    steps: options.Steps = None,
    steps_per_epoch: options.StepsPerEpoch = None,
    tokens_per_step: options.TokensPerStep = None,
    samples_per_step: options.SamplesPerStep = None,
    skips: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="The most updates that a gradient scaler skipped."),
    ] = None,
    run: log_options.Run = None,
    step_column: log_options.StepColumn = None,
    epoch_column: log_options.EpochColumn = None,
    lr_column: log_options.LrColumn = None,
    loss_column: log_options.LossColumn = None,
    log_every: log_options.LogEvery = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Tell whether a run followed its schedule.

    Exit 0 if it did, 1 if not, and 2 if its log cannot tell.
    """
    verdict = analysis.check(
        schedule,
        log,
        tool=tool,
        steps=steps,
        steps_per_epoch=steps_per_epoch,
        tokens_per_step=tokens_per_step,
        samples_per_step=samples_per_step,
        skips=skips,
        run=run,
        step_column=step_column,
        epoch_column=epoch_column,
        lr_column=lr_column,
        loss_column=loss_column,
        log_every=log_every,
    )
    for remark in verdict.remarks():
        output.note(remark)
    output.present(verdict, json, plot)
    raise typer.Exit(0 if verdict else 1)
