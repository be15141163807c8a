"""Tells `torch.load` and LightningCLI's parser about schedules, without importing either.

Both keep a list of the types that they accept, and neither has a hook that a class could define.
So a schedule is put on each list now if the package is loaded, and otherwise when it loads.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from lrplan.core.calls import rebuild
from lrplan.core.schedule import Schedule, as_schedule


def _allow_under_weights_only(serialization: ModuleType) -> None:
    """The two functions that pickles of schedules call. They can only build schedules."""
    if hasattr(serialization, "add_safe_globals"):  # an older torch must still import
        serialization.add_safe_globals([as_schedule, rebuild])


def _parse_as_text(typing: ModuleType) -> None:
    def read(value: Any) -> Schedule:
        # A default arrives as the parser writes any dataclass: with its "init_args".
        return as_schedule(value.get("init_args", value) if isinstance(value, dict) else value)

    typing.register_type(Schedule, serializer=str, deserializer=read)


_REGISTRIES = {
    "torch.serialization": _allow_under_weights_only,
    "jsonargparse.typing": _parse_as_text,
}


class _RegisterOnImport:
    """An import finder that finds those modules as usual, and registers once each has run."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _REGISTRIES else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                _REGISTRIES[name](module)

        spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


def register() -> None:
    for name, add in _REGISTRIES.items():
        if module := sys.modules.get(name):
            add(module)
    sys.meta_path.insert(0, _RegisterOnImport())
