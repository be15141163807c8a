"""`lrplan find`."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Annotated

import numpy as np
import typer

from lrplan.cli import options, output
from lrplan.core.errors import ScheduleError
from lrplan.lab import range_test
from lrplan.lab.runner import run_once
from lrplan.lab.tasks import Task, resolve

_ROWS, _BAR = 16, 40


def find(
    task: Annotated[
        str, typer.Option(help="quadratic, digits, or your own as module:function.")
    ] = "quadratic",
    low: Annotated[float, typer.Option(help="The first rate.")] = range_test.LOW,
    high: Annotated[float, typer.Option(help="The last rate.")] = range_test.HIGH,
    steps: Annotated[
        int, typer.Option(parser=options.count, metavar="N", help="The sweep's length, in updates.")
    ] = range_test.STEPS,
    seed: Annotated[int, typer.Option(min=0, help="The task's seed.")] = 0,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Train at a rising rate until the loss diverges, and suggest a peak.

    The exit status is 1 if there is no peak to suggest.
    """
    chosen = resolve(task)
    with redirect_stdout(sys.stderr):  # what a user's task prints is not our result
        result = _sweep(chosen, low, high, steps, seed)
    if json:
        output.emit_json({"task": chosen.name, **asdict(result)})
    else:
        output.say(f"{chosen.name}: {len(result.rates):,} steps at a rising rate", "bold")
        _chart(result)
        output.say(result.message.replace("`low`", "--low").replace("`high`", "--high"))
    if plot:
        result.plot(plot)
        output.note(f"saved {plot}")
    if result.suggestion is None:
        raise typer.Exit(1)


def _sweep(task: Task, low: float, high: float, steps: int, seed: int) -> range_test.RangeTest:
    schedule = range_test.sweep(low, high, steps).bind(**task.run._replace(steps=steps).known())
    rates, losses = schedule.values(), run_once(task, schedule, seed).losses
    if not len(losses):
        raise ScheduleError(
            "the task gave no training losses. It must return the loss of each step, as a list or "
            'as {"loss": ..., "losses": [...]}. If it stopped with an overflow, lower --high.'
        )
    gave_up = len(losses) < steps and range_test.stopping_step(rates, losses) is not None
    if len(losses) != steps and not gave_up:
        raise ScheduleError(
            f"the task gave {len(losses):,} losses for a sweep of {steps:,} steps. It must train "
            f"for schedule.total steps and give one loss for each. If its length is fixed, give "
            "that as --steps."
        )
    return range_test.judge(rates, losses)


def _chart(result: range_test.RangeTest) -> None:
    """The smoothed loss as a bar for each of some rates."""
    bottom, top = result.loss_limits()
    mark = "#" if output.console().options.ascii_only else "█"
    output.say(f"{'rate':>9} {'loss':>10}", "bold")
    steps = np.unique(np.linspace(0, len(result.rates) - 1, _ROWS).round().astype(int))
    for rate, loss in zip(result.rates[steps], result.smoothed[steps], strict=True):
        bar = mark * round(_BAR * min((loss - bottom) / (top - bottom), 1))
        output.say(f"{output.number(rate, 2):>9} {loss:>#10.4g}  {bar}")
