"""Text files, read a block of whole lines at a time so that memory stays flat."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TextIO

from lrplan.core.errors import ScheduleError

BLOCK = 2**21
LONGEST_LINE = 2**24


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
