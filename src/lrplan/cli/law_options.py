"""The options that `forecast` and `optimize` share."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from lrplan.cli import options
from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError

if TYPE_CHECKING:  # imported where it is used, since `lrplan --help` must work without SciPy
    from lrplan.forecast import Law, LogOptions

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


def runs_or_law(logs: list[str], stored: Path | None) -> list[str] | Law:
    from lrplan.forecast import Law

    if bool(logs) == bool(stored):
        raise ScheduleError("give either the logs of some finished runs, or --law FILE.")
    return Law.load(stored) if stored else logs


def log_reading(context: typer.Context, facts: RunFacts) -> LogOptions:
    """The command's options that say how to read the logs."""
    from lrplan.forecast import LogOptions

    given = context.params
    reading = {name: given[name] for name in LogOptions.__annotations__ if name in given}
    facts = facts._replace(steps=None)  # --steps is the new run's length, not the logs'
    reading["schedules"] = [
        None if source == "log" else options.read_schedule(source, facts)
        for source in given["schedules"] or ()
    ]
    return cast(LogOptions, reading)


@contextmanager
def quietly() -> Iterator[None]:
    """A command names the runs that were left out in its notes, not in Python's warnings."""
    from lrplan.forecast import LeftOutWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LeftOutWarning)
        yield
