"""Optional dependencies."""

from __future__ import annotations

from importlib.util import find_spec


class MissingExtra(ModuleNotFoundError):
    """An optional dependency is not installed."""


def require(*modules: str, extra: str) -> None:
    """Raise a one-line error with the install command unless `modules` can be imported."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtra(
                f'{module} is not installed. In the lrplan folder, run: pip install ".[{extra}]"',
                name=module,
            )
