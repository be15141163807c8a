"""The file in a run's folder that holds its schedule."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from lrplan.core.errors import ScheduleError, shorten
from lrplan.importers.facts import Facts
from lrplan.importers.imported import Imported
from lrplan.importers.questions import IDENTIFY, NoSchedule, UnsureTool
from lrplan.importers.syntax.documents import Unreadable

MAX_DEPTH = 3  # as in wandb/run-1/files/config.yaml
MAX_FILES = 1000
MAX_SIZE = 1_000_000

_OWN = "lrplan.txt"
_SUFFIXES = (".json", ".yaml", ".yml", ".sh", ".slurm", ".sbatch", ".py", ".md")
_ABOUT_RATES = re.compile(rb'learning.rate|sched|\blr|_base_|"call"', re.IGNORECASE)
_SKIPPED = {".git", ".venv", "__pycache__", "node_modules", "code"}


def search(
    folder: Path, given: Mapping[str, Any], convert: Callable[[Path, Facts], Imported]
) -> Imported:
    """What lrplan's scheduler saved is what ran. Failing that, all the configs must agree."""
    files = list(_files(folder))
    if saved := [path for path in files if path.name == _OWN]:
        last = {path.parent.parent: path for path in sorted(saved, key=_checkpoint_step)}
        return _agreed([convert(path, Facts(given)) for path in last.values()], folder)
    configs = list(islice(filter(_may_be_config, files), MAX_FILES + 1))
    if len(configs) > MAX_FILES:
        raise ScheduleError(f"{folder} has over {MAX_FILES:,} configs. Give one run's folder.")
    outcomes: dict[Path, Imported | ScheduleError] = {}
    included: set[Path] = set()
    for path in configs:
        facts = Facts(given)
        try:
            outcomes[path] = convert(path, facts)
        except (NoSchedule, Unreadable):
            continue
        except ScheduleError as error:
            outcomes[path] = error
        included.update(map(Path.resolve, facts.included))
    outcomes = {path: each for path, each in outcomes.items() if path.resolve() not in included}
    if not outcomes:
        raise NoSchedule(
            f"the folder {folder} holds no config of a tool that lrplan knows. {IDENTIFY}."
        )
    best = min(_rank(*pair) for pair in outcomes.items())
    return _agreed([each for path, each in outcomes.items() if _rank(path, each) == best], folder)


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        deep = len(Path(parent).relative_to(folder).parts) >= MAX_DEPTH
        folders[:] = [] if deep else sorted(set(folders) - _SKIPPED)
        yield from (Path(parent, name) for name in sorted(names))


def _checkpoint_step(path: Path) -> int:
    return int(re.findall(r"\d+", f"0-{path.parent.name}")[-1])


def _may_be_config(path: Path) -> bool:
    if path.suffix.lower() not in _SUFFIXES or not path.is_file():
        return False
    return path.stat().st_size <= MAX_SIZE and bool(_ABOUT_RATES.search(path.read_bytes()))


def _rank(path: Path, outcome: Imported | ScheduleError) -> int:
    """A config comes before a doubtful one, and both before a model card, which leaves much out."""
    if path.suffix.lower() == ".md":
        return 2
    return 1 if isinstance(outcome, UnsureTool) else 0


def _agreed(outcomes: list[Imported | ScheduleError], folder: Path) -> Imported:
    found = []
    for outcome in outcomes:
        if isinstance(outcome, ScheduleError):
            raise outcome
        found.append(outcome)
    distinct = {each.schedule: each for each in reversed(found)}
    if len(distinct) > 1:
        lines = [f"\n  {each.file}: {shorten(str(each.schedule))}" for each in distinct.values()]
        raise ScheduleError(
            f"the configs in {folder} disagree. Give the one that ran:{''.join(sorted(lines)[:10])}"
        )
    return found[0]
