"""A schedule remembers the call that made it. Its equality, text and dict all come from that."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from lrplan.core.arguments import CHECKS
from lrplan.core.durations import write_amount
from lrplan.core.errors import ScheduleError, quoted, unknown

FORMAT = 1
MAX_DEPTH = 50
MAX_PARTS = 100_000

BUILDERS: dict[str, Callable[..., Any]] = {}
"""Everything that a text or dict form may call, by name."""
SIGNATURES: dict[str, Signature] = {}

_REQUIRED = object()


class Signature:
    """A builder's parameters. Read without `inspect`, which is slow to import."""

    def __init__(self, name: str, function: Any) -> None:
        code, kinds = function.__code__, function.__annotations__
        count = code.co_argcount + code.co_kwonlyargcount
        self.name = name
        self.positional = code.co_varnames[: code.co_argcount]
        self.variadic = code.co_varnames[count] if code.co_flags & 4 else None
        self.is_method = self.positional[:1] == ("self",)
        self.defaults = dict.fromkeys(code.co_varnames[:count], _REQUIRED)
        self.defaults.update(
            zip(reversed(self.positional), reversed(function.__defaults__ or ()), strict=False)
        )
        self.defaults.update(function.__kwdefaults__ or {})
        self.kinds = {key: kind.removesuffix(" | None") for key, kind in kinds.items()}

    def check(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name, checked and in normal form, without those at their default."""
        checked: dict[str, Any] = {}
        if self.variadic:
            check = CHECKS[self.kinds[self.variadic]]
            checked[self.variadic], args = tuple(check(self.variadic, arg) for arg in args), ()
        if len(args) > len(self.positional):
            named = ", ".join(f"{key}=" for key in self.defaults if key not in self.positional)
            raise ScheduleError(
                f"{self.name} has too many arguments without a name."
                + (f" Name them: {named}." if named else "")
            )
        given = dict(zip(self.positional, args, strict=False))
        for key, value in kwargs.items():
            if key not in self.defaults:
                raise unknown(f"{self.name} argument", key, self.defaults.keys() - {"self"})
            if key in given:
                raise ScheduleError(f"{self.name} was given {key} twice.")
            given[key] = value
        for key, default in self.defaults.items():
            value = given.get(key, default)
            if value is _REQUIRED:
                raise ScheduleError(f"{self.name} needs {key}=.")
            if value is not default:
                value = CHECKS[self.kinds.get(key, "Part")](key, value)
                if value != default:
                    checked[key] = value
        return checked


class Call(NamedTuple):
    name: str
    arguments: tuple[tuple[str, Any], ...]

    def operands(self) -> Iterator[Any]:
        """The schedules among the arguments."""
        for key, value in self.arguments:
            if key == "parts":
                yield from value
            elif hasattr(value, "_call"):
                yield value

    def argument_in_steps(self) -> str | None:
        """The name of an argument, here or in an operand, that is a plain number of steps."""
        signature = SIGNATURES[self.name]
        for key, value in {**signature.defaults, **dict(self.arguments)}.items():
            lengths = ("Length", "Period", "Timescale", "Lengths", "Milestones", "Offset")
            if signature.kinds.get(key) in lengths or key == "steps":
                items = value if isinstance(value, tuple) else (value,)
                if any(isinstance(item, int | float) and item for item in items):
                    return str(key)
        inner: list[str | None] = [s._call.argument_in_steps() for s in self.operands()]
        return next((name for name in inner if name), None)

    def text(self, quote_units: bool) -> str:
        values = dict(self.arguments)
        if self.name == "scale":
            return (
                f"{_write(values['factor'], quote_units)} * {_operand(values['self'], quote_units)}"
            )
        if self.name == "multiply":
            left = values["self"]._call.text(quote_units)
            return f"{left} * {_operand(values['other'], quote_units)}"
        signature = SIGNATURES[self.name]
        owner = f"{_operand(values.pop('self'), quote_units)}." if signature.is_method else ""
        words = [_write(part, quote_units) for part in values.pop("parts", ())]
        for key in signature.positional[signature.is_method :]:
            if key not in values or key == "then" or self.name == "clip":  # these read best named
                break
            words.append(_write(values.pop(key), quote_units or self.name == "shift"))
        words += [f"{key}={_write(value, quote_units)}" for key, value in values.items()]
        return f"{owner}{self.name}({', '.join(words)})"

    def data(self) -> dict[str, Any]:
        if self.name not in BUILDERS:
            raise ScheduleError(
                "a plain function has no text or dict form. "
                "Build it from lrplan's families or an @lrplan.shape, or use interpolate()."
            )
        data: dict[str, Any] = {"call": self.name}
        for key, value in self.arguments:
            if key == "parts":
                value = [part._call.data() for part in value]
            elif hasattr(value, "_call"):
                value = value._call.data()
            elif isinstance(value, tuple):
                value = list(value)
            elif callable(value):
                value = value.__name__
            data["schedule" if key == "self" else key] = value
        return data


def check_format(kind: str, data: object, supported: int) -> None:
    """Refuse stored data that is not ours, or that a later lrplan wrote."""
    if not isinstance(data, Mapping) or "format" not in data:
        raise ScheduleError(f'expected a saved {kind}, a dict with a "format", not {quoted(data)}.')
    found = data["format"]
    if found != supported:
        newer = isinstance(found, int) and found > supported
        raise ScheduleError(
            f"this {kind} has format {quoted(found)}, and this lrplan reads format {supported}. "
            + ("Upgrade lrplan." if newer else "Give it as lrplan wrote it.")
        )


def rebuild(name: str, arguments: dict[str, Any]) -> Any:
    """Make the call again."""
    if name not in BUILDERS:
        import_module("lrplan.families")  # in a new process, unpickling can come before any import
    named = dict(arguments)
    parts = named.pop("parts", ()) if SIGNATURES[name].variadic else ()
    return BUILDERS[name](*parts, **named)


def _operand(schedule: Any, quote_units: bool) -> str:
    text: str = schedule._call.text(quote_units)
    return f"({text})" if schedule._call.name in ("scale", "multiply") else text


def _write(value: Any, quote_units: bool) -> str:
    if hasattr(value, "_call"):
        return str(value._call.text(quote_units))
    if isinstance(value, str):
        return value if value[0].isdigit() and not quote_units else f'"{value}"'
    if isinstance(value, tuple):
        if len(value) > 100 and str not in set(map(type, value)):
            return repr(list(value))
        return f"[{', '.join(_write(item, quote_units) for item in value)}]"
    if isinstance(value, int):
        return str(value) if quote_units else write_amount(value)
    if isinstance(value, float):
        return write_number(value)
    return f'"{getattr(value, "__name__", type(value).__name__)}"'


def write_number(value: float) -> str:
    """The shortest text that reads back exactly, as people write rates: 0.1, 3e-4, 2."""
    text = repr(value)
    if text.startswith("0.00"):
        digits = text[2:].lstrip("0")
        fraction = f".{digits[1:]}" if digits[1:] else ""
        return f"{digits[0]}{fraction}e-{len(text) - len(digits) - 1}"
    return text.removesuffix(".0").replace("e-0", "e-")
