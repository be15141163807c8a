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

from lrplan import lab
from lrplan import plot as plotting
from lrplan.cli import chart, options, output
from lrplan.core.durations import Run
from lrplan.lab.tasks import resolve

_TRIALS = 8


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
    run = Run(steps, steps_per_epoch, tokens_per_step, samples_per_step)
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
        if not plot:
            _chart(results, length)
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
        row = [str(rank), output.shorten(result.name), output.number(result.schedule.peak, 3)]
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


def _chart(results: Sequence[lab.Result], length: int) -> None:
    output.say()
    output.say(f"The rate of number 1, {output.shorten(results[0].name, 56)}:")
    chart.draw([results[0].schedule], length)


def _plot(results: Sequence[lab.Result], length: int, path: Path) -> None:
    figure, (rates, losses) = plotting.panels(2, size=(9, 3))
    named = {r.name + " (diverged)" * bool(r.diverged): r.schedule for r in results}
    plotting.draw_rates(rates, named, length)
    for result, line in zip(results, rates.lines, strict=True):
        curves = [outcome.losses for outcome in result.outcomes if len(outcome.losses)]
        if result.diverged:
            continue
        if not curves:
            losses.plot([length], [result.loss], "o", color=line.get_color())
            continue
        mean = np.mean([curve[: min(map(len, curves))] for curve in curves], axis=0)
        blocks = np.array_split(np.arange(len(mean)), min(len(mean), 60))
        at = [(block.mean() + 1) * length / len(mean) for block in blocks]
        losses.plot(at, [mean[block].mean() for block in blocks], color=line.get_color())
    if losses.lines and losses.dataLim.y0 > 0:
        losses.set_yscale("log")
    losses.set(xlabel="step", ylabel="training loss")
    long_names = max(map(len, named)) > 24
    figure.legend(
        loc="outside lower center" if long_names else "outside right upper", frameon=False
    )
    plotting.save(figure, path)
    output.note(f"saved {path}")
