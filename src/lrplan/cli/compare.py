"""`lrplan compare`."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

from lrplan import lab
from lrplan.cli import options, output
from lrplan.core.durations import RunFacts
from lrplan.core.errors import shorten
from lrplan.lab.tasks import resolve
from lrplan.report import charts, figures

_TRIALS = 8
_SKETCH_WIDTH = 36


def compare(
    schedules: Annotated[
        list[str] | None,
        typer.Argument(metavar="SCHEDULE", help="By default, nine standard schedules."),
    ] = None,
    task: Annotated[
        str, typer.Option(help="quadratic, digits, or your own as module:function.")
    ] = "quadratic",
    seeds: Annotated[int, typer.Option(min=1, help="Runs for each schedule.")] = 5,
    peak: Annotated[float | None, typer.Option(help="The standard schedules' peak.")] = None,
    tune: Annotated[
        bool, typer.Option("--tune", help="First find each schedule's own best peak.")
    ] = False,
    trials: Annotated[
        int, typer.Option(min=3, help="Peaks to try for each, with --tune.")
    ] = _TRIALS,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Processes. By default 1, or every core with --tune.")
    ] = None,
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
    chosen = resolve(task)
    cores = (os.cpu_count() or 1) if tune and find_spec("joblib") else 1
    with output.progress("Training") as advance:
        results = lab.compare(
            named,
            chosen,
            seeds=seeds,
            steps=steps,
            peak=peak,
            tune=trials if tune else 0,
            jobs=jobs or min(cores, 8),
            progress=advance,
        )
    length = results[0].schedule.run.steps or 1
    if json:
        rows = [_as_json(result) for result in results]
        output.emit_json({"task": chosen.name, "steps": length, "seeds": seeds, "results": rows})
    else:
        output.say(f"{chosen.name}: {length:,} steps, {seeds} seed{'s' * (seeds > 1)}", "bold")
        _print(results)
        _sketch(results, length)
    if not tune and len(results) > 1:
        output.note("no peak was tuned. --tune gives each schedule its own best one.")
    if plot:
        _plot(results, length, plot)


def _as_json(result: lab.Result) -> dict[str, object]:
    row = {**result._asdict(), "schedule": str(result.schedule), "peak": result.schedule.peak}
    row["losses"] = [outcome.loss for outcome in row.pop("outcomes")]
    return row


def _print(results: Sequence[lab.Result]) -> None:
    rows = []
    for rank, result in enumerate(results, 1):
        row = [str(rank), shorten(result.name), output.number(result.schedule.peak, 3)]
        if result.diverged:
            row += ["diverged", f"{result.diverged} of {len(result.outcomes)}", ""]
        else:
            row += [
                f"{result.loss:#.4g}",
                "" if result.spread is None else f"{result.spread:#.2g}",
                "" if result.accuracy is None else f"{result.accuracy:.1%}",
            ]
        rows.append(row)
    columns = 5 + any(result.accuracy is not None for result in results)
    headers = ["#", "schedule", "peak", "loss", "spread", "accuracy"]
    output.table(headers[:columns], (row[:columns] for row in rows), left=2)
    best, *others = results
    close = [str(rank) for rank, other in enumerate(others, 2) if _is_close(best, other)]
    if close:
        output.say(f"Too close to number 1 to call on these seeds: {', '.join(close)}.")


def _is_close(best: lab.Result, other: lab.Result) -> bool:
    """Seeds are shared, so the differences are paired."""
    if other.diverged or other.spread is None:
        return False
    gaps = np.array([b.loss - a.loss for a, b in zip(best.outcomes, other.outcomes, strict=True)])
    return bool(gaps.mean() <= 2 * gaps.std(ddof=1) / math.sqrt(len(gaps)))


def _mean_losses(result: lab.Result, points: int) -> NDArray[np.float64]:
    """The training loss over the seeds, averaged into at most so many points."""
    curves = [outcome.losses for outcome in result.outcomes if len(outcome.losses)]
    if result.diverged or not curves:
        return np.empty(0)
    mean = np.mean([curve[: min(map(len, curves))] for curve in curves], axis=0)
    return np.array([block.mean() for block in np.array_split(mean, min(len(mean), points))])


def _sketch(results: Sequence[lab.Result], length: int) -> None:
    steps = np.linspace(0, length - 1, _SKETCH_WIDTH).astype(np.int64)
    rates = charts.sparklines(
        output.console(), [result.schedule(steps).tolist() for result in results]
    )
    curves = [_mean_losses(result, _SKETCH_WIDTH) for result in results]
    logarithmic = all((curve > 0).all() for curve in curves)
    losses = charts.sparklines(
        output.console(), [(np.log(c) if logarithmic else c).tolist() for c in curves]
    )
    output.say()
    output.table(
        ["#", "rate", "training loss" * any(losses)],
        ([str(rank), *lines] for rank, lines in enumerate(zip(rates, losses, strict=True), 1)),
        left=3,
    )


def _plot(results: Sequence[lab.Result], length: int, path: Path) -> None:
    figure, (rates, losses) = figures.panels(2, size=(9, 3))
    named = {r.name + " (diverged)" * bool(r.diverged): r.schedule for r in results}
    figures.draw_rates(rates, named, length)
    for result, line in zip(results, rates.lines, strict=True):
        if len(mean := _mean_losses(result, 60)):
            at = (np.arange(len(mean)) + 0.5) * length / len(mean)
            losses.plot(at, mean, color=line.get_color())
        elif not result.diverged:
            losses.plot([length], [result.loss], "o", color=line.get_color())
    if losses.lines and losses.dataLim.y0 > 0:
        losses.set_yscale("log")
    losses.set(xlabel="step", ylabel="training loss")
    long_names = max(map(len, named)) > 24
    figure.legend(
        loc="outside lower center" if long_names else "outside right upper", frameon=False
    )
    figures.save(figure, path)
    output.note(f"saved {path}")
