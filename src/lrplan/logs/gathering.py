"""Read the files of a path, and gather their rows into runs."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lrplan.core.errors import MissingFact, ScheduleError
from lrplan.logs import attempts, folders, formats
from lrplan.logs.assembly import Needs, NoColumn, assemble
from lrplan.logs.columns import Columns
from lrplan.logs.names import Names
from lrplan.logs.record import Log
from lrplan.logs.splitting import NamedRun, named_runs


class FoundRun(NamedTuple):
    run: NamedRun
    files: list[Path]
    logs: list[Log]
    """One, unless the run's counter begins again or its steps repeat."""


def gather(path: Path, names: Names, needs: Needs) -> list[FoundRun]:
    if not path.is_dir():
        return _from_files("", [path], names, needs)
    kinds = _from_each_kind(path, names, needs)
    found = next(kinds)
    if len(found) > 1 or not folders.is_checkpoint(found[0].files[0]):
        return found
    # A checkpoint's state stops at the checkpoint, and the run may have gone on.
    try:
        others = next(kinds)
    except ScheduleError:
        return found
    saved, latest = found[0].logs[-1], others[-1].logs[-1]
    if latest.unit != "step" or latest.last_step <= saved.last_step:
        return found
    return [_with_total(other, saved.total) for other in others]


def with_resumes_joined(found: list[FoundRun], needs: Needs) -> list[FoundRun]:
    """Trainer and Lightning start a new folder at each resume, and go on counting in it."""
    chains: list[list[FoundRun]] = []
    for each in found:
        if chains and _resumes(each, chains[-1][0]):
            chains[-1].append(each)
        else:
            chains.append([each])
    return [chain[0] if len(chain) == 1 else _joined(chain, needs) for chain in chains]


def _from_files(name: str, files: list[Path], names: Names, needs: Needs) -> list[FoundRun]:
    columns, *later = (formats.read_file(file, names) for file in files)
    for more in later:
        columns.extend(more)
    runs = [
        run._replace(name=run.name or name, ids=(*run.ids, name)) for run in named_runs(columns)
    ]
    # A run that only evaluates has no rates, and is no reason to refuse those that do.
    roles = ("lr",) if needs.rates else ("lr", "loss", "val_loss")
    training = [run for run in runs if any(map(run.columns.having, roles))]
    return [_assembled(run, files, needs) for run in training or runs[:1]]


def _assembled(run: NamedRun, files: list[Path], needs: Needs) -> FoundRun:
    source = os.path.commonpath(files) or "."
    logs = assemble(run.columns, run.name, needs)
    return FoundRun(run, files, [replace(log, source=source) for log in logs])


def _from_each_kind(folder: Path, names: Names, needs: Needs) -> Iterator[list[FoundRun]]:
    """The runs in each kind of log. Ends with the error that says why there are no more."""
    problems = []
    for runs in folders.candidates(folder):
        found = []
        for name, files in runs.items():
            try:
                found += _from_files(name, files, names, needs)
            except MissingFact:
                raise
            except ScheduleError as error:
                problems.append(f"{files[0].relative_to(folder)}: {error}")
                if not isinstance(error, NoColumn) and not folders.may_be_anything(files[0]):
                    raise ScheduleError(problems[-1]) from None
        if found:
            yield found
    raise ScheduleError(problems[0] if problems else "the folder holds no log. Give the file.")


def _with_total(found: FoundRun, total: int | None) -> FoundRun:
    if total:
        found.run.columns.add_row({"max_steps": total})
    return found._replace(logs=[replace(log, total=total) for log in found.logs])


def _resumes(later: FoundRun, first: FoundRun) -> bool:
    if later.files == first.files or not folders.are_attempts(first.files[0], later.files[0]):
        return False
    before, after = (log.rates or log.loss for log in (first.logs[-1], later.logs[0]))
    return bool(before and after) and attempts.starts_later(after, before)


def _joined(chain: list[FoundRun], needs: Needs) -> FoundRun:
    columns = Columns(chain[0].run.columns.names)
    for each in chain:
        columns.extend(each.run.columns)
    name = " + ".join(each.run.name for each in chain)
    files = [file for each in chain for file in each.files]
    return _assembled(NamedRun(name, columns), files, needs)
