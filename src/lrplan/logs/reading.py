"""From a path to the `Log` of each run in it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict

import numpy as np

from lrplan.core import arguments
from lrplan.core.errors import MissingFact, ScheduleError, quoted
from lrplan.logs import folders, formats
from lrplan.logs.assembly import Needs, NoColumn, assemble
from lrplan.logs.columns import Columns
from lrplan.logs.names import Names
from lrplan.logs.record import Log
from lrplan.logs.splitting import NamedRun, named_runs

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


class _Found(NamedTuple):
    run: NamedRun
    logs: list[Log]
    files: list[Path]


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
    needs = Needs(
        steps_per_epoch, log_every and arguments.count("log_every", log_every), need_rates
    )
    path = Path(path)
    try:
        read_all = _read_folder if path.is_dir() else _read_file
        found = read_all(path, Names(columns), needs)
        return _picked(found, None if run is None else str(run), needs)
    except MissingFact:
        raise
    except (OSError, ScheduleError) as error:
        reason = f"{error.strerror}." if isinstance(error, OSError) else error
        raise ScheduleError(f"cannot read the log {str(path)!r}: {reason}") from None


def which_run(logs: Sequence[Log]) -> str:
    """Asks for one of several runs."""
    names = ", ".join(quoted(log.name) for log in logs[:8]) + (" and more" if logs[8:] else "")
    if logs[0].told_apart_by == "restart":
        last = (logs[0].rates or logs[0].loss or logs[0].val_loss).steps[-1:].sum()
        reason = (
            f"begins counting again after {logs[0].unit} {last:,}: "
            "a second run, or a resume that lost its place"
        )
    elif logs[0].told_apart_by == "order":
        reason = "has several rates at each step, and does not say if they are runs or groups"
    else:
        reason = f"holds {len(logs):,} runs"
    return f"{reason}. Pick one with `run=`: {names}."


def _read_file(path: Path, names: Names, needs: Needs) -> list[_Found]:
    return _read_run_files("", [path], names, needs)


def _read_run_files(name: str, files: list[Path], names: Names, needs: Needs) -> list[_Found]:
    columns, *later = (formats.read_file(file, names) for file in files)
    for more in later:
        columns.extend(more)
    found, problems = [], []
    for run in named_runs(columns):
        run = run._replace(name=run.name or name, ids=(*run.ids, name))
        try:
            found.append(_assembled(run, files, needs))
        except NoColumn as problem:  # A run that only evaluates has no rates.
            problems.append(problem)
    if not found:
        raise problems[0] if problems else NoColumn("it has no entries.")
    return found


def _assembled(run: NamedRun, files: list[Path], needs: Needs) -> _Found:
    source = os.path.commonpath(files) or "."
    logs = [replace(log, source=source) for log in assemble(run.columns, run.name, needs)]
    return _Found(run, logs, files)


def _read_folder(folder: Path, names: Names, needs: Needs) -> list[_Found]:
    kinds = _kinds_with_logs(folder, names, needs)
    found = next(kinds)
    # A checkpoint's state stops at the checkpoint, and the run may have gone on.
    if len(found) == 1 and folders.is_checkpoint(found[0].files[0]):
        saved = found[0].logs[0]
        try:
            others = next(kinds)
        except ScheduleError:
            return found
        if _reach(others[-1].logs[-1]) > _reach(saved) and others[-1].logs[-1].unit == "step":
            return [_with_total(other, saved.total) for other in others]
    return found


def _kinds_with_logs(folder: Path, names: Names, needs: Needs) -> Iterator[list[_Found]]:
    """The runs in each kind of log. Ends with the error that says why there are no more."""
    problem = "the folder holds no log. Give the file."
    for runs in folders.candidates(folder):
        found = []
        for name, files in runs.items():
            try:
                found += _read_run_files(name, files, names, needs)
            except MissingFact:
                raise
            except ScheduleError as error:
                reason = f"{files[0].relative_to(folder)}: {error}"
                if not isinstance(error, NoColumn) and not folders.may_be_anything(files[0]):
                    raise ScheduleError(reason) from None
                problem = reason if problem.startswith("the folder") else problem
        if found:
            yield found
    raise ScheduleError(problem)


def _with_total(found: _Found, total: int | None) -> _Found:
    if total:
        found.run.columns.add("max_steps", [-1], [total])
    return found._replace(logs=[replace(log, total=total) for log in found.logs])


def _reach(log: Log) -> int:
    return int((log.rates or log.loss or log.val_loss).steps.max(initial=0))


def _picked(found: list[_Found], name: str | None, needs: Needs) -> list[Log]:
    logs = [log for each in _with_resumes_joined(found, needs) for log in each.logs]
    if name is None:
        return logs
    apart = [log for each in found for log in each.logs]
    by_id = [log for each in found for log in each.logs if name in (each.run.name, *each.run.ids)]
    by_part = [log for log in logs if name in log.name.split("/")] or [
        log for log in apart if name in log.name.split("/")
    ]
    picked = (
        [log for log in logs if log.name == name]
        or [log for log in apart if log.name == name]
        or by_id
        or by_part
    )
    if picked:
        return picked
    if name == LAST:
        groups = tuple(replace(group, abandoned=()) for group in logs[-1].groups)
        return [replace(logs[-1], groups=groups)]
    known = ", ".join(quoted(log.name) for log in logs[:8] if log.name) or "one run, with no name"
    raise ScheduleError(f"it has no run {quoted(name)}. It has: {known}.")


def _with_resumes_joined(found: list[_Found], needs: Needs) -> list[_Found]:
    """Trainer and Lightning start a new folder at each resume, and go on counting in it."""
    chains: list[list[_Found]] = []
    for each in found:
        if chains and _resumes(each, chains[-1][-1]):
            chains[-1].append(each)
        else:
            chains.append([each])
    return [chain[0] if len(chain) == 1 else _joined(chain, needs) for chain in chains]


def _resumes(later: _Found, earlier: _Found) -> bool:
    if later.files == earlier.files or not folders.are_attempts(earlier.files[0], later.files[0]):
        return False
    before, after = ((log.rates or log.loss).steps for log in (earlier.logs[-1], later.logs[0]))
    return bool(len(before) and len(after) and after[0] > before[0] + np.diff(before[:2]).sum())


def _joined(chain: list[_Found], needs: Needs) -> _Found:
    columns = Columns(chain[0].run.columns.names)
    for each in chain:
        columns.extend(each.run.columns)
    name = " + ".join(each.run.name for each in chain)
    return _assembled(
        NamedRun(name, columns), [file for each in chain for file in each.files], needs
    )
