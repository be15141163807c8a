"""What `forecast` and `optimize` share: getting a law, and showing what it says."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from lrplan.cli import output
from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError, shorten
from lrplan.core.schedule import Schedule
from lrplan.files import write_whole
from lrplan.report import figures

if TYPE_CHECKING:  # imported where it is used, since `lrplan --help` must work without SciPy
    from lrplan.forecast import Law, Prediction

LARGEST_LAW = 2**24
TESTED_REACH = 3

Logs = Annotated[
    list[str] | None,
    typer.Argument(metavar="LOG", help="The logs of finished runs of one model."),
]
Schedules = Annotated[
    list[str] | None,
    typer.Option(
        "--schedule",
        metavar="SCHEDULE",
        help='What a run followed, where its log does not tell: once for each log, or "log".',
    ),
]
RunWarmup = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help="The runs' warmup, for logs that start after it."),
]
Save = Annotated[Path | None, typer.Option(metavar="FILE", help="Save the fitted law as JSON.")]
Stored = Annotated[
    Path | None, typer.Option("--law", metavar="FILE", help="Use a saved law in place of logs.")
]


def obtain(
    logs: list[str],
    stored: Path | None,
    save: Path | None,
    schedules: list[str] | None,
    run_warmup: int | None,
    facts: RunFacts,
    **columns: str | None,
) -> Law:
    if bool(logs) == bool(stored):
        raise ScheduleError("give either the logs of some finished runs, or --law FILE.")
    paths = [Path(log) for log in logs]
    if save and save.resolve() in [path.resolve() for path in paths]:
        raise ScheduleError(f"--save would overwrite the log {str(save)!r}. Name another file.")
    if stored:
        law = _load(stored)
    else:
        from lrplan.cli.logged_runs import read_runs
        from lrplan.forecast import fit

        runs = read_runs(paths, schedules or [], run_warmup, facts, columns)
        with warnings.catch_warnings(record=True) as left_out:
            warnings.simplefilter("always")
            try:
                law = fit(runs)
            finally:  # A refusal may be due to a run that was left out.
                for warning in left_out:
                    output.note(str(warning.message))
    if save:
        write_whole(save, law.to_json().encode())
    return law


def _load(path: Path) -> Law:
    from lrplan.forecast import Law

    with path.open("rb") as file:
        text = file.read(LARGEST_LAW)
    try:
        return Law.from_json(text)
    except ScheduleError as error:
        raise ScheduleError(f"{path}: {error}") from None


def curve(law: Law, schedule: Schedule) -> Prediction:
    """The forecast from the first fitted step to the end. A refusal names the schedule."""
    total, text = schedule.total or law.horizon, shorten(str(schedule), 100)
    first = min(total, *(run.steps[0] for run in law.runs))
    try:
        return law.predict(schedule, np.unique(np.linspace(first, total, 200).round()))
    except ScheduleError as error:
        raise ScheduleError(f"cannot forecast {text}: {error}") from None


def note_reach(law: Law, steps: int) -> None:
    if steps > 1.1 * TESTED_REACH * law.horizon:
        output.note(
            f"{steps:,} steps are {steps / law.horizon:.0f} times the longest run, so the "
            f"intervals are wide. A run of {steps / TESTED_REACH:,.0f} steps would narrow them."
        )


def digits(law: Law) -> int:
    """The decimals that show a thousandth of the losses' range."""
    span = np.ptp(np.hstack([run.losses for run in law.runs]))
    return max(0, int(np.ceil(3.3 - np.log10(span))))


def fit_as_data(law: Law) -> dict[str, Any]:
    runs = [
        {"name": run.name, "peak": run.peak, "steps": run.length, "error": run.error}
        for run in law.runs
    ]
    return {"runs": runs, "left_out": law.left_out}


def show_fit(law: Law) -> None:
    output.table(
        ("fitted run", "peak", "steps", "mean error"),
        (
            (
                run.name,
                output.number(run.peak),
                f"{run.length:,}",
                f"{run.error:.{digits(law)}f}",
            )
            for run in law.runs
        ),
    )


def draw(path: Path, law: Law, schedules: dict[str, Schedule]) -> None:
    """The schedules, their forecasts, and the law over the runs that it was fitted to."""
    figure, (rates, forecasts, fitted) = figures.panels(3, size=(8, 2.8))
    figures.draw_rates(rates, schedules)
    tops, bottoms = [], []
    for name, schedule in schedules.items():
        steps, loss, low, high = curve(law, schedule)
        (line,) = forecasts.plot(steps, loss, label=figures.plain(name))
        forecasts.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        tops.append(high[len(steps) // 4 :].max())
        bottoms.append(low[len(steps) // 4 :].min())
    # The steep start would squeeze the ends, which are what is compared.
    forecasts.set_ylim(min(bottoms) - (max(tops) - min(bottoms)) / 20, max(tops))
    forecasts.set_ylabel("forecast loss, 90% interval")
    forecasts.legend(fontsize="small", loc="lower left")
    for run in law.runs:
        fitted.plot(run.steps, run.losses, ".", color="0.5", markersize=4)
    for index, run in enumerate(law.runs, len(schedules)):
        colour = figures.COLOURS[index % len(figures.COLOURS)]
        fitted.plot(run.steps, run.fitted, color=colour, linewidth=1, label=figures.plain(run.name))
    fitted.set(xlabel="step", ylabel="runs (dots) and the law")
    fitted.legend(fontsize="small", loc="upper right", ncols=1 + len(law.runs) // 8)
    figures.save(figure, path)
