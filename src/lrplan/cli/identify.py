"""`lrplan identify`."""

from __future__ import annotations

import typer

from lrplan import analysis
from lrplan.cli import log_options, options, output


def identify(
    log: log_options.LogFile,
    steps_per_epoch: options.StepsPerEpoch = None,
    run: log_options.Run = None,
    step_column: log_options.StepColumn = None,
    epoch_column: log_options.EpochColumn = None,
    lr_column: log_options.LrColumn = None,
    log_every: log_options.LogEvery = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Recover a run's schedule from its logged rates. Exit 1 if they do not tell."""
    found = analysis.identify(
        log,
        steps_per_epoch=steps_per_epoch,
        run=run,
        step_column=step_column,
        epoch_column=epoch_column,
        lr_column=lr_column,
        log_every=log_every,
    )
    output.present(found, json, plot)
    for remark in found.remarks():
        output.note(remark)
    raise typer.Exit(0 if found.schedule else 1)
