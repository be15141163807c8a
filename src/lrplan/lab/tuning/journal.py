"""Keeps a search's finished runs in a file, so that an interrupted one can go on."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lrplan.core.calls import check_format
from lrplan.core.errors import ScheduleError
from lrplan.files import write_whole
from lrplan.lab.tuning.fingerprint import file_digest, fingerprint, own_sources
from lrplan.lab.tuning.trial import Trial
from lrplan.report.result import plain_data

FORMAT = 1
_KIND = "lrplan tune"
_MOST_BYTES = 10_000_000


class Journal:
    """The runs of one search of one task. `subject` is whatever decides a run's result."""

    def __init__(self, path: Path, settings: dict[str, Any], subject: object) -> None:
        self.path, self._settings, self._subject = path, settings, subject
        self._fingerprints = [fingerprint(subject)]
        self._sources = {file: file_digest(file) for file in own_sources()}
        self.trials: list[Trial] = []
        self.was_stale = False
        if path.exists():
            stored = read_journal(path)
            if self._matches(stored):
                self.trials = stored["trials"]
            else:
                self.was_stale = True

    def _matches(self, stored: dict[str, Any]) -> bool:
        return (
            stored["settings"] == self._settings
            and self._fingerprints[0] in stored["fingerprints"]
            and all(file_digest(file) == digest for file, digest in stored["sources"].items())
        )

    def add(self, trial: Trial) -> None:
        self.trials.append(trial)
        for file in own_sources():  # a task may import more as it runs
            if file not in self._sources:
                self._sources[file] = file_digest(file)
        self._save()

    def _save(self) -> None:
        stored = {
            "kind": _KIND,
            "format": FORMAT,
            "settings": self._settings,
            "fingerprints": self._fingerprints,
            "sources": self._sources,
            "trials": plain_data(self.trials),
        }
        write_whole(self.path, json.dumps(stored, indent=1).encode())

    @contextmanager
    def kept(self, say: Callable[[str], object]) -> Iterator[None]:
        """The file lasts only while a search is unfinished."""
        self._save()  # so that a folder that cannot be written to fails before any training
        try:
            yield
        except ScheduleError:  # the task needs changing, so its runs are of no more use
            self.path.unlink(missing_ok=True)
            raise
        except BaseException:
            # A task may fill caches and lists as it runs. As we leave it, it is still the same.
            self._fingerprints.append(fingerprint(self._subject))
            self._save()
            say(f"Stopped. {self.path.name} keeps the finished runs: start again to go on.")
            raise
        self.path.unlink(missing_ok=True)


def read_journal(path: Path) -> dict[str, Any]:
    foreign = ScheduleError(
        f"{path} is not a checkpoint of lrplan tune. Move it, or give another `checkpoint=`."
    )
    try:
        stored = json.loads(path.read_bytes()) if path.stat().st_size < _MOST_BYTES else {}
    except (ValueError, RecursionError):
        raise foreign from None
    if not isinstance(stored, dict) or stored.get("kind") != _KIND:
        raise foreign
    check_format("checkpoint of lrplan tune", stored, FORMAT)
    try:
        return {
            "settings": dict(stored["settings"]),
            "fingerprints": list(stored["fingerprints"]),
            "sources": dict(stored["sources"]),
            "trials": [_read_trial(Trial(**row)) for row in stored["trials"]],
        }
    except (KeyError, TypeError, ValueError):
        raise foreign from None


def _read_trial(trial: Trial) -> Trial:
    loss = math.inf if trial.loss is None else float(trial.loss)
    training_loss = None if trial.training_loss is None else float(trial.training_loss)
    error = None if trial.error is None else str(trial.error)
    return Trial(
        str(trial.schedule), float(trial.peak), int(trial.steps), loss, training_loss, error
    )
