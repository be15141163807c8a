"""Where the logs of a run's folder are."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from lrplan.core.errors import ScheduleError
from lrplan.logs.names import HELD_OUT

DEEPEST = 5
MOST_FILES = 200_000
EVENTS = "*tfevents*"

# The fullest and most exact kinds first. A folder's log is the first kind that has rates.
KINDS = (
    ("trainer_state.json",),
    ("metrics.csv", "summary.csv", "results.csv", "trainer_log.jsonl"),
    (EVENTS,),
    ("*.wandb",),
    ("mlflow.db", "mlruns.db", "meta.yaml"),
    ("scalars.json", "*.log.json", "metrics.json", "*.jsonl", "log.txt"),
    ("*.csv", "*.tsv"),
    ("*.log", "*.out", "*.txt", "*.err"),
)

Files = dict[str, list[Path]]
"""The files of each run, in the order that they were written."""


def candidates(folder: Path) -> Iterator[Files]:
    files = sorted(_walk(folder), key=_natural)
    for patterns in KINDS:
        found = [file for file in files if any(fnmatchcase(file.name, p) for p in patterns)]
        runs: Files = {}
        for file in filter(_is_log, found):
            runs.setdefault(_run_name(file, folder), []).append(file)
        if patterns == KINDS[0]:
            runs = {name: [_latest(states)] for name, states in runs.items()}
        if runs:
            yield runs


def is_checkpoint(file: Path) -> bool:
    return file.parent.name.startswith("checkpoint-")


def is_series(events: Path) -> bool:
    """Whether `add_scalars` wrote the file, in a folder of its own beside the run's events."""
    is_named = re.search(r"(?i)(lr|learning.?rate|loss)[^_]*_.", events.parent.name)
    return bool(is_named) and any(events.parent.parent.glob(EVENTS))


def _walk(folder: Path) -> Iterator[Path]:
    count = 0
    for parent, children, names in os.walk(folder):
        too_deep = len(Path(parent).relative_to(folder).parts) >= DEEPEST
        children[:] = [] if too_deep else [name for name in children if not name.startswith(".")]
        count += len(names)
        if count > MOST_FILES:
            raise ScheduleError(f"it holds over {MOST_FILES:,} files. Give the log itself.")
        yield from (Path(parent, name) for name in names)


def _natural(file: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(file))]


def _is_log(file: Path) -> bool:
    if file.name == "meta.yaml":
        return file.with_name("metrics").is_dir()
    return file.is_file() and file.stat().st_size > 0


def _latest(states: list[Path]) -> Path:
    """Each of Trainer's states holds all the history before it."""
    last_checkpoint = [*filter(is_checkpoint, states)][-1:]
    final = [state for state in states if not is_checkpoint(state)]
    return max(final + last_checkpoint, key=lambda state: state.stat().st_size)


def _run_name(file: Path, folder: Path) -> str:
    """Files share a run with those beside them if their logger starts a new one at each resume."""
    parts = file.relative_to(folder).parts
    if file.suffix == ".wandb":  # A resumed run has a new folder, and the same id.
        return file.stem
    if not fnmatchcase(file.name, EVENTS) and file.name not in KINDS[0]:
        return "/".join(parts)
    is_part = re.fullmatch(rf"checkpoint-.*|train|{HELD_OUT}", file.parent.name) or is_series(file)
    return "/".join(parts[:-2] if is_part else parts[:-1])


def may_be_anything(file: Path) -> bool:
    """Whether the name alone does not say that a file is a log."""
    return not any(fnmatchcase(file.name, p) for patterns in KINDS[:5] for p in patterns)


def are_attempts(first: Path, second: Path) -> bool:
    """Whether two logs have names that a logger makes up for each start: a time or a version."""
    made_up = r"[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d[^/]*|version_\d+|\d{8}[_-]\d{6}|tfevents[^/]*"
    names = {re.sub(made_up, "", file.as_posix()) for file in (first, second)}
    return len(names) == 1
