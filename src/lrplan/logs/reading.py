"""From a path to the `Log` of each run in it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from lrplan.core import arguments
from lrplan.core.errors import MissingFact, ScheduleError, quoted, shorten
from lrplan.logs.assembly import Needs
from lrplan.logs.gathering import FoundRun, gather, with_resumes_joined
from lrplan.logs.names import Names
from lrplan.logs.record import Log

if TYPE_CHECKING:
    from typing_extensions import Unpack

LAST = "last"


class ReadOptions(TypedDict, total=False):
    """What settles a log that can be read in two ways."""

    run: str | None
    """The name of one run, or "last" for the last attempt of the last one."""
    step_column: str | None
    """A column's name, or "row" if each row is one step."""
    epoch_column: str | None
    """A column's name, or "row" if each row is one epoch."""
    lr_column: str | None
    loss_column: str | None
    val_loss_column: str | None
    log_every: int | None
    """The number of updates from one logged rate to the next, in place of any counter."""


def read(
    path: str | os.PathLike[str],
    *,
    steps_per_epoch: float | None = None,
    need_rates: bool = True,
    **options: Unpack[ReadOptions],
) -> Log:
    """Read the log of one run, from a file or from the run's folder.

    Columns are found by their usual names unless named, as in `lr_column=`. `steps_per_epoch` is
    needed only for a log that counts fractions of an epoch, or steps within each epoch. With
    `need_rates=False`, a log of losses alone is accepted. Of several runs, `run=` picks one.
    """
    logs = read_runs(path, steps_per_epoch=steps_per_epoch, need_rates=need_rates, **options)
    if len(logs) > 1:
        raise ScheduleError(f"the log {os.fspath(path)!r} {which_run(logs)}")
    return logs[0]


def read_runs(
    path: str | os.PathLike[str],
    *,
    steps_per_epoch: float | None = None,
    need_rates: bool = True,
    **options: Unpack[ReadOptions],
) -> list[Log]:
    """`read` for a file, folder or store that may hold several runs."""
    for name in options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"read() got an unexpected keyword argument {name!r}")
    columns = {
        name.removesuffix("_column"): str(value)
        for name, value in options.items()
        if name.endswith("_column") and value
    }
    log_every, run = options.get("log_every"), options.get("run")
    if log_every is not None:
        log_every = arguments.count("log_every", log_every)
    needs = Needs(steps_per_epoch, log_every, need_rates)
    path = Path(path)
    try:
        parts = gather(path, Names(columns), needs)
        whole = with_resumes_joined(parts, needs)
        if run is not None:
            return _picked(str(run), whole, parts)
        return [log for each in whole for log in each.logs]
    except MissingFact:
        raise
    except (OSError, ScheduleError) as error:
        reason = f"{error.strerror}." if isinstance(error, OSError) else error
        raise ScheduleError(f"cannot read the log {str(path)!r}: {reason}") from None


def which_run(logs: Sequence[Log]) -> str:
    """Asks for one of several runs."""
    if logs[0].told_apart_by == "restart":
        reason = (
            f"begins counting again after {logs[0].unit} {logs[0].last_step:,}: "
            "a second run, or a resume that lost its place"
        )
    elif logs[0].told_apart_by == "order":
        reason = "has several rates at each step, and does not say if they are runs or groups"
    else:
        reason = f"holds {len(logs):,} runs"
    return f"{reason}. Pick one with `run=`: {_listed(logs)}."


def _picked(name: str, whole: list[FoundRun], parts: list[FoundRun]) -> list[Log]:
    """`whole` has each resumed run as one, and `parts` has each of its attempts."""
    for each in whole + parts:
        if exact := [log for log in each.logs if name in (log.name, each.run.name)]:
            return exact
    for each_way in (whole, parts):
        runs = [each for each in each_way if name in (*each.run.ids, *each.run.name.split("/"))]
        if runs:
            return [log for each in runs for log in each.logs]
    last = whole[-1].logs[-1]
    if name == LAST:
        return [replace(last, groups=tuple(replace(group, abandoned=()) for group in last.groups))]
    known = _listed([log for each in whole for log in each.logs]) if last.name else "one run"
    raise ScheduleError(f"it has no run {quoted(name)}. It has: {known}.")


def _listed(logs: Sequence[Log]) -> str:
    names = ", ".join(repr(shorten(log.name, 100)) for log in logs[:8])
    return f"{names} and more" if len(logs) > 8 else names
