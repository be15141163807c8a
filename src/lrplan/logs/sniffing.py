"""A look at both ends of a file, to tell its format by."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import NamedTuple

from lrplan.core.errors import ScheduleError

LARGEST_FILE = 2**32
_END = 2**15
_PICKLES = (".bin", ".pt", ".pth", ".pkl", ".ckpt")
_NUMBER = r"[-+]?\d[\d.]*([eE][-+]?\d+)?"


class Glimpse(NamedTuple):
    path: Path
    head: bytes
    lines: list[str]
    """The starts of the first and last lines that are not blank. A binary file has none."""


def glimpse(path: Path) -> Glimpse:
    size = path.stat().st_size
    if size > LARGEST_FILE:
        raise ScheduleError(f"it is over {LARGEST_FILE >> 30} GB. Export only rates and losses.")
    if not path.is_file():
        raise ScheduleError("it is a pipe or a device. Save the log to a file first.")
    with path.open("rb") as file:
        head = file.read(_END)
        file.seek(max(size // 4 * 4 - _END, _END))
        tail = file.read()
    if path.suffix.lower() in _PICKLES or head.startswith(b"\x80"):
        raise ScheduleError(
            "it is a pickle, which could run code, so it is never opened. "
            "Give the trainer_state.json in the run's folder or in one of its checkpoints."
        )
    text = (head + tail).decode(json.detect_encoding(head), errors="replace").rstrip("\0")
    if not text.strip():
        raise ScheduleError("it is empty.")
    if "\0" in text[:200] or head.startswith((b"PK\x03", b"\x1f\x8b")):
        return Glimpse(path, head, [])
    return Glimpse(path, head, [line.strip()[:500] for line in text.splitlines() if line.strip()])


def is_json(log: Glimpse) -> bool:
    opens = r'\{\s*("|\}|$)|\[\s*([\[{\]]|$)'
    goes_on = rf'{opens}|[\]}}]|"[^"]*"\s*:|({_NUMBER}|null|NaN),?$'
    shaped = sum(bool(re.match(goes_on, line)) for line in log.lines)
    return (
        any(re.match(opens, line) for line in log.lines[:5]) and shaped > 0.9 * len(log.lines) - 1
    )


def is_delimited(log: Glimpse) -> bool:
    """Whether most numbers stand in cells of their own, and not after their names."""
    if not log.lines or log.path.suffix.lower() in (".csv", ".tsv"):
        return bool(log.lines)
    rows = [line for line in log.lines if re.search(r"\d", line)]
    return sum(map(_is_row, rows)) >= len(rows) / 2


def _is_row(line: str) -> bool:
    has_cell = re.search(rf'(^|[,;\t|])\s*"?{_NUMBER}"?\s*($|[,;\t|])', line)
    is_named = re.search(r"(?i)(lr|rate|loss)\w*['\"]?\s*[:= ][\s\[]*\d", line)
    return bool((has_cell and not is_named) or re.fullmatch(r"[-+.\deE\s]+", line))
