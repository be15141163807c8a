"""What configs write in place of a value: YAML's merge key, W&B's wrappers, Hydra's `${...}`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from lrplan.core.errors import quoted
from lrplan.importers.config import Unresolved
from lrplan.importers.questions import Question

MAX_HOPS = 20
_REFERENCE = re.compile(r"\$\{(\.*)([\w.-]+)\}")

Place = tuple[str, ...]


def resolved(data: Mapping[Any, Any], overrides: Mapping[str, str]) -> dict[str, Any]:
    """A copy with plain values. Each override replaces the setting at its dotted path."""
    root: dict[str, Any] = _unwrapped(data)
    for path, value in overrides.items():
        *parents, name = path.split(".")
        section = root
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        section[name] = value
    _follow_references(root, (), root)
    return root


def _unwrapped(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unwrapped, value))
    if not isinstance(value, Mapping):
        return value
    bases = _unwrapped(value.get("<<", []))
    merged: dict[str, Any] = {}
    for base in reversed(bases) if isinstance(bases, list) else [bases]:
        merged.update(base if isinstance(base, dict) else {})
    for name, item in value.items():
        wrapped = isinstance(item, dict) and item.keys() - {"desc"} == {"value"}
        if name != "<<":
            merged[str(name)] = _unwrapped(item["value"] if wrapped else item)
    return merged


def _follow_references(node: Any, place: Place, root: dict[str, Any]) -> None:
    for key, value in list(node.items() if isinstance(node, dict) else enumerate(node)):
        if isinstance(value, dict | list):
            _follow_references(value, (*place, str(key)), root)
        elif _is_open(value):
            node[key] = _target((*place, str(key)), value, root)


def _is_open(value: Any) -> bool:
    return isinstance(value, str) and ("${" in value or value == "???")


def _target(place: Place, written: str, root: dict[str, Any]) -> Any:
    """The number or text that a reference leads to. Resolvers such as `${eval:...}` are code."""
    at, value = place, written
    for _ in range(MAX_HOPS):
        reference = _REFERENCE.fullmatch(value.strip())
        if reference is None:
            break
        dots, path = reference.groups()
        at = (*(at[: -len(dots)] if dots else ()), *path.split("."))
        found: Any = root
        for name in at:
            found = found.get(name) if isinstance(found, dict) else None
        if found is None or isinstance(found, dict | list):
            break
        if not _is_open(found):
            return found
        value = found
    name = ".".join(place)
    reason = f"{name} is {quoted(written)}, which this file does not settle"
    return Unresolved(Question(reason, {"variables": name}))
