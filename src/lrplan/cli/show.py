"""`lrplan show`."""

from __future__ import annotations

from typing import Annotated

import typer

from lrplan import plot as plotting
from lrplan.cli import chart, options, output
from lrplan.core.durations import Run


def show(
    schedules: Annotated[list[str], typer.Argument(metavar="SCHEDULE...")],
    steps: options.Steps = None,
    steps_per_epoch: options.StepsPerEpoch = None,
    tokens_per_step: options.TokensPerStep = None,
    samples_per_step: options.SamplesPerStep = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Draw schedules, and list their phases."""
    run = Run(steps, steps_per_epoch, tokens_per_step, samples_per_step)
    read = [options.read_schedule(source, run) for source in schedules]
    if plot:
        figure, (axes,) = plotting.panels()
        plotting.draw_rates(axes, {str(s): s for s in read})
        plotting.save(figure, plot)
    if json:
        output.emit_json([{"text": str(s), "phases": s.phases} for s in read])
    else:
        chart.draw(read, max(s.curve.horizon() for s in read))
