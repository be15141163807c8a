"""From a path to a `Log`: find the file, tell its format by its content, and read it."""

from __future__ import annotations

import io
import json
import os
import re
from pathlib import Path

from lrplan.core.errors import MissingFact, ScheduleError
from lrplan.core.extras import require
from lrplan.logs.assembly import assemble
from lrplan.logs.names import Names
from lrplan.logs.record import Log
from lrplan.logs.table import Table

LARGEST_FILE = 2**32
USUAL_FILES = ("trainer_state.json", "metrics.csv", "summary.csv")
_FORMATS = "trainer_state.json, a TensorBoard event file, CSV, TSV or JSON Lines"


def read(
    path: str | os.PathLike[str],
    *,
    step_column: str | None = None,
    lr_column: str | None = None,
    loss_column: str | None = None,
    val_loss_column: str | None = None,
    steps_per_epoch: int | None = None,
    need_rates: bool = True,
) -> Log:
    """Read a training log, or the log in a run's folder.

    Columns are found by their usual names unless named here; `step_column="row"` takes each row
    for one step. `steps_per_epoch` is needed only for a log that counts fractions of an epoch, or
    steps within each epoch. With `need_rates=False`, a log of losses alone is accepted.
    """
    given = {"step": step_column, "lr": lr_column, "loss": loss_column, "val_loss": val_loss_column}
    table = Table(Names({role: name for role, name in given.items() if name}))
    path = Path(path)
    try:
        for file in _files_in(path) if path.is_dir() else [path]:
            _read_file(file, table, folder=path if path.is_dir() else path.parent)
        return assemble(table, steps_per_epoch, need_rates)
    except MissingFact:
        raise
    except (OSError, ScheduleError) as error:
        reason = f"{error.strerror}." if isinstance(error, OSError) else error
        raise ScheduleError(f"cannot read the log {str(path)!r}: {reason}") from None


def _files_in(folder: Path) -> list[Path]:
    """A usual file, or else the last checkpoint's state, or else all the event files."""
    for name in USUAL_FILES:
        if (folder / name).is_file():
            return [folder / name]
    states = sorted(folder.glob("checkpoint-*/trainer_state.json"), key=lambda p: (len(str(p)), p))
    for found in (states[-1:], *(sorted(folder.glob("*/" * n + "*tfevents*")) for n in range(4))):
        if found:
            return found
    raise ScheduleError(f"the folder holds no log with a usual name. Give the file: {_FORMATS}.")


def _read_file(path: Path, table: Table, folder: Path) -> None:
    if path.stat().st_size > LARGEST_FILE:
        raise ScheduleError(f"it is over {LARGEST_FILE >> 30} GB. Export only rates and losses.")
    if not path.is_file():
        raise ScheduleError("it is a pipe or a device. Save the log to a file first.")
    with path.open("rb") as file:
        head = file.read(4096)
        file.seek(0)
        if "tfevents" in path.name or b"brain.Event:" in head[:64]:
            require("google", "google.protobuf", extra="tools")
            from lrplan.logs import events

            subfolders = path.parent.relative_to(folder).parts
            return events.read(file, table, prefix="".join(f"{name}/" for name in subfolders))
        encoding = json.detect_encoding(head)
        start = head.decode(encoding, errors="replace").lstrip()
        _refuse_other_files(path, head, start)
        text = io.TextIOWrapper(file, encoding, errors="replace")
        if re.search(r'\A\{|\A\[\s*[\[{\]]|^\{\s*"', start, re.MULTILINE):
            require("msgspec", extra="tools")
            from lrplan.logs import json_log

            return json_log.read(text, table)
        require("polars", extra="tools")
        from lrplan.logs import delimited

        return delimited.read(text, table)


def _refuse_other_files(path: Path, head: bytes, start: str) -> None:
    if path.suffix.lower() in (".bin", ".pt", ".pth", ".pkl", ".ckpt") or head.startswith(b"\x80"):
        raise ScheduleError(
            "it is a pickle, which could run code, so it is never opened. "
            "Give the trainer_state.json in the run's folder or in one of its checkpoints."
        )
    if not head.strip():
        raise ScheduleError("it is empty.")
    if "\0" in start.rstrip("\0")[:200] or head.startswith((b"PK\x03", b"\x1f\x8b")):
        raise ScheduleError(
            f"it is binary or compressed. Unpack or export it, and give {_FORMATS}."
        )
