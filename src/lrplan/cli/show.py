"""`lrplan show`."""

from __future__ import annotations

import csv as csv_module
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.text import Text

from lrplan import analysis
from lrplan.analysis.theory import MAX_WORK, run_length
from lrplan.cli import options, output
from lrplan.cli.output import number
from lrplan.core import arguments
from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError, printable, shorten
from lrplan.core.evaluation import MAX_VALUES
from lrplan.core.schedule import Schedule
from lrplan.report import charts, figures

_MOST_PHASES = 20
_CSV_BLOCK = 65_536


def show(
    schedules: Annotated[
        list[str], typer.Argument(metavar="SCHEDULE", help="A text form, or a file.")
    ],
    at: Annotated[
        str | None, typer.Option(metavar="0,5,99", help="Print just the rates at these steps.")
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print every step's rate as CSV.")] = False,
    smoothness: Annotated[
        float | None, typer.Option(metavar="L", help="For the bound: the largest curvature.")
    ] = None,
    noise: Annotated[
        float | None, typer.Option(metavar="SIGMA", help="For the bound: the gradient's noise.")
    ] = None,
    gap: Annotated[
        float | None, typer.Option(metavar="F", help="For the bound: first minus lowest loss.")
    ] = None,
    steps: options.Steps = None,
    steps_per_epoch: options.StepsPerEpoch = None,
    tokens_per_step: options.TokensPerStep = None,
    samples_per_step: options.SamplesPerStep = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Draw schedules, list their phases and point out mistakes."""
    if csv and json:
        raise ScheduleError("give --csv or --json, not both.")
    problem = {"smoothness": smoothness, "noise": noise, "gap": gap}
    given = {name: value for name, value in problem.items() if value is not None}
    if 0 < len(given) < 3:
        raise ScheduleError("the bound needs all of --smoothness, --noise and --gap.")
    run = RunFacts(steps, steps_per_epoch, tokens_per_step, samples_per_step)
    read = [options.read_schedule(source, run) for source in schedules]
    stop = max(max(s.curve.horizon(), s.run.steps or 0) for s in read)
    chosen = None if at is None else _read_steps(at, read[0])
    if plot:
        _plot(read, stop, plot)
    if csv:
        _write_csv(read, chosen)
    elif json:
        reports = [_report(schedule, chosen, given) for schedule in read]
        output.emit_json({"schedules": reports, "differences": _differences(read, stop)})
    elif chosen is not None:
        rows = ([f"{step}", *(number(s(step), 10) for s in read)] for step in chosen)
        output.table(
            ["step", *(["rate"] if len(read) == 1 else map(_letter, range(len(read))))],
            rows,
            left=0,
        )
    else:
        reports = [_report(schedule, None, given) for schedule in read]
        output.console().print(charts.RateChart(read, stop))
        for index, report in enumerate(reports):
            _print_report(report, index, len(read))
        _print_differences(read, stop)


def _letter(index: int) -> str:
    return chr(ord("A") + index) if index < 26 else str(index + 1)


def _read_steps(text: str, first: Schedule) -> list[int]:
    run = first.run._replace(steps=first.run.steps or first.total)
    words = [word.strip() for word in text.split(",") if word.strip()] or [text]
    return [run.measure(arguments.length("--at", word), "--at") for word in words]


def _report(schedule: Schedule, at: list[int] | None, problem: dict[str, float]) -> dict[str, Any]:
    has_length = schedule.run.steps or schedule.total
    report: dict[str, Any] = {
        "text": str(schedule),
        "total": schedule.total,
        "peak": schedule.peak,
        "phases": schedule.phases,
        "sums": analysis.sums(schedule) if has_length else None,
        "robbins_monro": analysis.robbins_monro(schedule),
        "remarks": analysis.remarks(schedule),
    }
    if at is not None:
        report["at"] = [{"step": step, "rate": schedule(step)} for step in at]
    if problem:
        smoothness = arguments.positive("--smoothness", problem["smoothness"])
        start = math.sqrt(2 * arguments.rate("--gap", problem["gap"]) / smoothness)
        bowl = analysis.Quadratic(smoothness, start, problem["noise"])
        stable, short = schedule.peak * smoothness <= 1, run_length(schedule) <= MAX_WORK
        report["theory"] = {
            "bound": analysis.gradient_bound(schedule, **problem) if stable else None,  # type: ignore[arg-type]
            "expected_loss": bowl.expected_loss(schedule)[1][-1].item() if short else None,
            "noise_floor": bowl.noise_floor(schedule.peak),
        }
    return report


def _print_report(report: dict[str, Any], index: int, count: int) -> None:
    output.say()
    title = Text(printable(shorten(report["text"])), "bold")
    label = (
        Text.assemble(f"{_letter(index)} ", charts.key(output.console(), index, count), " ")
        if count > 1
        else ""
    )
    output.console().print(Text.assemble(label, title))
    rows = [
        [
            name,
            f"{start:,}",
            "for ever" if stop is None else f"{stop - 1:,}",
            number(first),
            "" if last is None else number(last),
        ]
        for name, start, stop, first, last in report["phases"][:_MOST_PHASES]
    ]
    output.table(["phase", "from step", "to step", "first rate", "last rate"], rows)
    if len(report["phases"]) > _MOST_PHASES:
        output.say(f"... and {len(report['phases']) - _MOST_PHASES:,} more, which --json lists.")
    if sums := report["sums"]:
        rates, squares = (number(x) if sums.exact else f"about {number(x, 3)}" for x in sums[:2])
        output.say(f"Sum of rates {rates}; of squares {squares}.")
    infinite, finite = ("yes" if holds else "no" for holds in report["robbins_monro"])
    output.say(f"Robbins-Monro: sum infinite, {infinite}; sum of squares finite, {finite}.")
    if theory := report.get("theory"):
        bound, loss = theory["bound"], theory["expected_loss"]
        output.say(
            "No bound on the gradient: the peak is above 1/L."
            if bound is None
            else f"Mean squared gradient at most {number(bound)}."
        )
        ending = "too long to work out" if loss is None else number(loss)
        floor = number(theory["noise_floor"])
        output.say(f"Noisy quadratic: expected final loss {ending}; floor at the peak {floor}.")
    for remark in report["remarks"]:
        output.say(f"! {remark.text}", "yellow")


def _differences(schedules: Sequence[Schedule], stop: int) -> list[Any]:
    return [analysis.difference(schedules[0], other, stop) for other in schedules[1:]]


def _print_differences(schedules: Sequence[Schedule], stop: int) -> None:
    for index, found in enumerate(_differences(schedules, stop), 1):
        output.say()
        if found is None:
            output.say(f"A and {_letter(index)} are the same on the first {stop:,} steps.")
            continue
        gap, peak = abs(found.a - found.b), max(schedules[0].peak, schedules[index].peak)
        output.say(
            f"A and {_letter(index)} differ most at step {found.step:,}: "
            f"{number(found.a)} against {number(found.b)}."
        )
        output.say(
            f"That is a gap of {number(gap)}, or {number(100 * gap / peak, 3)}% of the peak. "
            f"They first differ at step {found.first:,}."
        )


def _write_csv(schedules: Sequence[Schedule], at: list[int] | None) -> None:
    steps = range(max(map(run_length, schedules))) if at is None else at
    if len(steps) > MAX_VALUES:
        raise ScheduleError(f"{len(steps):,} rows are over the limit of {MAX_VALUES:,}. Use --at.")
    # Headers are text forms, which start with a letter, a digit or "(": never a formula.
    names = ["lr"] if len(schedules) == 1 else [shorten(str(s)) for s in schedules]
    csv_module.writer(sys.stdout, lineterminator="\n").writerow(["step", *names])
    for low in range(0, len(steps), _CSV_BLOCK):
        block = steps[low : low + _CSV_BLOCK]
        columns = [map(str, block), *(map(repr, s(block).tolist()) for s in schedules)]
        print("\n".join(map(",".join, zip(*columns, strict=True))))


def _plot(schedules: Sequence[Schedule], stop: int, path: Path) -> None:
    figure, (axes,) = figures.panels()
    figures.draw_rates(axes, {str(schedule): schedule for schedule in schedules}, stop)
    axes.set_xlabel("step")
    figure.legend(loc="outside lower center", frameon=False)
    figures.save(figure, path)
