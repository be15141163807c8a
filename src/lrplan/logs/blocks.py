"""Text files, read a block of whole lines at a time so that memory stays flat."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from lrplan.core.errors import ScheduleError

BLOCK = 2**21
LONGEST_LINE = 2**24


def open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    return path.open(encoding=encoding, errors="replace")


def line(file: TextIO) -> str:
    text = file.readline(LONGEST_LINE)
    if len(text) == LONGEST_LINE:
        raise ScheduleError(
            f"it has a line of over {LONGEST_LINE >> 20} MB. A log has one entry a line."
        )
    return text


def blocks(file: TextIO) -> Iterator[str]:
    while block := file.read(BLOCK):
        yield block + line(file)


def looks_cut(cell: str, above: list[str]) -> bool:
    """Whether the file's very last cell, with no line end after it, is the start of a number."""
    if not cell or not above:
        return False
    whole_exponent = re.search(r"[eE][-+]?\d*[1-9]\d*$|[eE][-+]00$", cell)
    if whole_exponent:
        return False
    return "e" in (cell + above[-1]).lower() or len(cell) < min(map(len, above))
