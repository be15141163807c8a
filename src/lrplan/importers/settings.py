"""A config's settings, each read as the kind of value that it must be."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from lrplan.core import arguments
from lrplan.core.durations import MAX_STEPS
from lrplan.core.errors import ScheduleError, quoted, unknown

_NOTHING = ("", "~", "null", "Null", "NULL", "None")
_SWITCHES = {"true": True, "yes": True, "on": True, "1": True}
_SWITCHES |= {"false": False, "no": False, "off": False, "0": False}


class Settings:
    """A setting that is null counts as left out. Text is a number wherever a number is wanted."""

    def __init__(self, values: Mapping[Any, Any]) -> None:
        self.names = {str(key).strip().lower() for key in values}
        self.values = {
            str(key).strip().lower(): value
            for key, value in values.items()
            if value is not None and value not in _NOTHING
        }

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def get(self, name: str, default: Any = None) -> Any:
        return self.values.get(name, default)

    def _value(self, name: str, default: Any) -> Any:
        value = self.values.get(name, default)
        if value is None:
            raise ScheduleError(f"{name} is missing, and has no default. Add it to the file.")
        return value

    def is_on(self, name: str) -> bool:
        """Whether a setting of any kind is in force."""
        value = self.values.get(name)
        if isinstance(value, str):
            return value.lower() not in ("false", "no", "off", "0", "0.0", "{}", "[]")
        return bool(value)

    def signed(self, name: str, default: float | None = None) -> float:
        return _number(name, self._value(name, default))

    def number(self, name: str, default: float | None = None) -> float:
        return arguments.rate(name, self.signed(name, default))

    def positive(self, name: str, default: float | None = None) -> float:
        return arguments.positive(name, self.signed(name, default))

    def whole(self, name: str, default: int | None = None, least: int = 0) -> int:
        number = self.signed(name, default)
        if number % 1 or not least <= number <= MAX_STEPS:
            raise _bad(name, self._value(name, default), f"a whole number from {least} to 10^18")
        return int(number)

    def numbers(self, name: str, default: list[float] | None = None) -> list[float]:
        items = self._value(name, default)
        if not isinstance(items, list):
            raise _bad(name, items, "a list of numbers")
        return [arguments.rate(name, _number(name, item)) for item in items]

    def switch(self, name: str, default: bool = False) -> bool:
        value = self._value(name, default)
        if isinstance(value, list | dict) or str(value).lower() not in _SWITCHES:
            raise _bad(name, value, "true or false")
        return _SWITCHES[str(value).lower()]

    def text(self, name: str, default: str | None = None) -> str:
        value = self._value(name, default)
        if not isinstance(value, str):
            raise _bad(name, value, "text")
        return value.strip()

    def choice(self, name: str, choices: Iterable[str], default: str | None = None) -> str:
        text, known = self.text(name, default), {choice.lower(): choice for choice in choices}
        if text.lower() not in known:
            raise unknown(name, text, known.values())
        return known[text.lower()]

    def section(self, name: str) -> Settings:
        """The settings under `name`, which may be written as JSON text."""
        value = self.values.get(name, {})
        try:
            inner = json.loads(value) if isinstance(value, str) else value
        except (ValueError, RecursionError):
            inner = None
        if not isinstance(inner, dict):
            raise _bad(name, value, "a mapping of names to values")
        return Settings(inner)

    def allow(self, names: Iterable[str], owner: str) -> None:
        """Refuse any other setting, so that none is dropped."""
        known = set(names)
        for name in sorted(self.values.keys() - known):
            if not known:
                raise ScheduleError(f"{owner} has no setting {quoted(name)}. Remove it.")
            raise unknown(f"{owner} setting", name, known)


def cannot_reproduce(setting: str, why: str) -> ScheduleError:
    return ScheduleError(f"{setting} cannot be reproduced: {why}.")


def _bad(name: str, value: object, wanted: str) -> ScheduleError:
    return ScheduleError(f"{name} must be {wanted}, but it is {quoted(value)}.")


def _number(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise _bad(name, value, "a number") from None
    if isinstance(value, bool) or not abs(number) <= arguments.MAX_NUMBER:
        raise _bad(name, value, "a finite number (at most 1e30)")
    return number
