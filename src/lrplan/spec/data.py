"""The dict form."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lrplan.core.calls import (
    BUILDERS,
    FORMAT,
    MAX_DEPTH,
    MAX_PARTS,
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
    root = {key: value for key, value in data.items() if key != "format"}
    _check_size(root)
    return _read(root)


def _check_size(root: Mapping[str, Any]) -> None:
    """Before anything is built, because one dict can stand in very many places."""
    level, parts = [root], 1
    for _ in range(MAX_DEPTH):
        nodes, level = level, []
        for node in nodes:
            items = [*node.values(), *_parts(node.get("parts", []))]
            level += [item for item in items if isinstance(item, Mapping)]
            if parts + len(level) > MAX_PARTS:
                break
        parts += len(level)
        if not level:
            return
        if parts > MAX_PARTS:
            break
    raise ScheduleError(f"a schedule may nest {MAX_DEPTH} deep and have {MAX_PARTS:,} parts.")


def _parts(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _read(node: Any) -> Schedule:
    if not isinstance(node, Mapping) or "call" not in node:
        raise ScheduleError(f'expected a dict with a "call", not {quoted(node)}.')
    name = node["call"]
    if not isinstance(name, str) or name not in BUILDERS:
        raise unknown("family", name, BUILDERS)
    named: dict[str, Any] = {}
    for key, value in node.items():
        if key == "parts":
            named[key] = [_read(item) for item in _parts(value)]
        elif key != "call":
            argument = "self" if key == "schedule" else str(key)
            named[argument] = _read(value) if isinstance(value, Mapping) else value
    schedule: Schedule = rebuild(name, named)
    return schedule
