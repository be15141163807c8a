"""The dict form."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from lrplan.core.calls import BUILDERS, MAX_DEPTH, MAX_PARTS, build, check_format
from lrplan.core.composition import check_changes
from lrplan.core.errors import ScheduleError, quoted, unknown
from lrplan.core.legacy import as_first_released
from lrplan.core.schedule import Schedule, as_schedule, convert
from lrplan.core.writing import FORMAT

_EXPONENT_FORM = r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+"  # PyYAML reads 3e-4 as text


def from_dict(data: Mapping[str, Any]) -> Schedule:
    """Read what `Schedule.to_dict` wrote.

    >>> print(from_dict({"format": 1, "call": "cosine", "peak": 0.1, "total": 100}))
    cosine(0.1, total=100)
    """
    check_format("schedule", data, FORMAT)
    root = {key: value for key, value in data.items() if key != "format"}
    nodes = _nodes(root)
    check_changes(sum(map(_is_change, nodes)))
    schedule = _read(root)
    if any("round_period" in node for node in nodes):
        return schedule
    return as_first_released(schedule)


@convert.register(Mapping)
def _from_mapping(data: Mapping[str, Any]) -> Schedule:
    is_config_field = list(data) == ["text"] and isinstance(data["text"], str)
    return as_schedule(data["text"]) if is_config_field else from_dict(data)


def _nodes(root: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Every call. They are counted before any is made: one dict can stand in very many places."""
    nodes, level = [root], [root]
    for _ in range(MAX_DEPTH):
        parents, level = level, []
        for node in parents:
            items = [*node.values(), *_listed(node, "parts"), *_listed(node, "after")]
            level += [item for item in items if isinstance(item, Mapping)]
            if len(nodes) + len(level) > MAX_PARTS:
                break
        nodes += level
        if not level:
            return nodes
        if len(nodes) > MAX_PARTS:
            break
    raise ScheduleError(f"a schedule may nest {MAX_DEPTH} deep and have {MAX_PARTS:,} parts.")


def _is_change(node: Mapping[str, Any]) -> bool:
    name = node.get("call")
    return isinstance(name, str) and name in BUILDERS and BUILDERS[name].traits.keeps_past


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _listed(node: Mapping[str, Any], key: str) -> Sequence[Any]:
    value = node.get(key, [])
    return value if _is_list(value) else [value]


def _read(node: Any, owner: Schedule | None = None) -> Schedule:
    """`owner` is the schedule that a change in an "after" list is made to."""
    if not isinstance(node, Mapping) or "call" not in node:
        raise ScheduleError(f'expected a dict with a "call", not {quoted(node)}.')
    name = node["call"]
    if not isinstance(name, str) or name not in BUILDERS:
        raise unknown("family", name, BUILDERS)
    named = {str(key): _value(node[key]) for key in node if key not in ("call", "after", "parts")}
    if "parts" in node:
        named["parts"] = [_value(part) for part in _listed(node, "parts")]
    if "schedule" in named:
        owner = as_schedule(named.pop("schedule"))
    if "after" in node and owner is None:
        raise ScheduleError('"after" lists the changes made to a "schedule", but there is none.')
    for change in _listed(node, "after"):
        owner = _read(change, owner)
    if "self" in named:
        raise unknown(f"{name} argument", "self", ["schedule"])
    return build(name, named if owner is None else {"self": owner, **named})


def _value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return _read(value)
    if _is_list(value) and str in set(map(type, value)):
        return [_number(item) for item in value]
    return _number(value)


def _number(value: Any) -> Any:
    is_number = isinstance(value, str) and len(value) < 60 and re.fullmatch(_EXPONENT_FORM, value)
    return float(value) if is_number else value
