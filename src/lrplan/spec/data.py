"""The dict form."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lrplan.core.calls import (
    BUILDERS,
    FORMAT,
    MAX_DEPTH,
    MAX_PARTS,
    SIGNATURES,
    check_format,
    rebuild,
)
from lrplan.core.errors import ScheduleError, quoted, unknown
from lrplan.core.schedule import Schedule


def from_dict(data: Mapping[str, Any]) -> Schedule:
    """Read what `Schedule.to_dict` wrote.

    >>> print(from_dict({"format": 1, "call": "cosine", "peak": 0.1, "total": 100}))
    cosine(0.1, total=100)
    """
    check_format("schedule", data, FORMAT)
    parts = 0

    def read(node: Any, depth: int) -> Schedule:
        nonlocal parts
        parts += 1  # counted here because one dict can stand in many places
        if depth > MAX_DEPTH or parts > MAX_PARTS:
            raise ScheduleError(
                f"a schedule may nest {MAX_DEPTH} deep and have {MAX_PARTS:,} parts."
            )
        if not isinstance(node, Mapping) or "call" not in node:
            raise ScheduleError(f'expected a dict with a "call", not {quoted(node)}.')
        name = node["call"]
        if not isinstance(name, str) or name not in BUILDERS:
            raise unknown("family", name, BUILDERS)
        named: dict[str, Any] = {}
        for key, value in node.items():
            if key == SIGNATURES[name].variadic:
                items = value if isinstance(value, list) else [value]
                named[key] = [read(item, depth + 1) for item in items]
            elif key != "call":
                argument = "self" if key == "schedule" else str(key)
                named[argument] = read(value, depth + 1) if isinstance(value, Mapping) else value
        schedule: Schedule = rebuild(name, named)
        return schedule

    return read({key: value for key, value in data.items() if key != "format"}, 1)
