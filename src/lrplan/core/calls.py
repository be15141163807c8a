"""Builders, the functions that make schedules, and the record that a schedule keeps of its call.

A schedule's equality, text form and dict form all come from that record.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, get_args, get_type_hints

from lrplan.core.arguments import Kind
from lrplan.core.errors import ScheduleError, quoted, unknown

if TYPE_CHECKING:
    from lrplan.core.schedule import Schedule

MAX_DEPTH = 50
MAX_PARTS = 100_000
MAX_CHANGES = 2000

BUILDERS: dict[str, Builder] = {}
"""Everything that a text or dict form may call, by name."""

_SELF = Kind(lambda _, schedule: schedule, "schedule")


class Traits(NamedTuple):
    """What the rest of the core needs to know of a builder."""

    keeps_run: bool = False
    """The length that its operand was bound to is still the length of the run."""
    keeps_timing: bool = False
    """Its operand's phases stay where they were."""
    keeps_past: bool = False
    """It is a change of plan. Many in a row count as one level of nesting."""
    is_operator: bool = False
    """It is written with `*`, not by name."""
    fixed_height: bool = False
    """No argument says how high its rates are."""
    named: tuple[str, ...] = ()
    """The arguments that read best with their names in the text form."""


class Builder:
    """A function that makes a schedule, with its arguments checked by their `Annotated` types."""

    def __init__(self, name: str, function: Callable[..., Schedule], traits: Traits) -> None:
        self.name, self.function, self.traits = name, function, traits

    def __call__(self, /, *args: Any, **kwargs: Any) -> Schedule:
        checked = self.check(args, kwargs)
        named = dict(checked)
        schedule = self.function(*named.pop("parts", ()), **named)
        if not hasattr(schedule, "_call"):  # a recipe's schedule is the call that it made
            schedule._record(Call(self, tuple(checked.items())))
        return schedule

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        hints = get_type_hints(self.function, include_extras=True)
        return {
            name: _SELF if name == "self" else _kind_in(hints[name]) for name in self.parameters
        }

    @cached_property
    def positional(self) -> list[str]:
        return [p.name for p in self.parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]

    @property
    def is_method(self) -> bool:
        return self.function.__code__.co_varnames[:1] == ("self",)

    def check(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name, checked and in normal form, without those at their default."""
        given = self._by_name(args, kwargs)
        checked: dict[str, Any] = {}
        for name, parameter in self.parameters.items():
            check, value = self.kinds[name].check, given.get(name, parameter.default)
            if parameter.kind is parameter.VAR_POSITIONAL:
                checked[name] = tuple(check(name, part) for part in value)
            elif value is parameter.empty:
                raise ScheduleError(f"{self.name} needs {name}=.")
            elif value is not parameter.default:
                value = check(name, value)
                if value != parameter.default:
                    checked[name] = value
        return checked

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = [name for name in self.parameters if name != "parts"]
        if "parts" in self.parameters:
            given = {"parts": args}
        elif len(args) <= len(self.positional):
            given = dict(zip(self.positional, args, strict=False))
        else:
            keywords = ", ".join(f"{name}=" for name in names if name not in self.positional)
            hint = f" Name them: {keywords}." if keywords else ""
            raise ScheduleError(f"{self.name} has too many arguments without a name.{hint}")
        for name in kwargs:
            if name not in names:
                raise unknown(f"{self.name} argument", name, set(names) - {"self"})
            if name in given:
                raise ScheduleError(f"{self.name} was given {name} twice.")
        return {**given, **kwargs}


def _kind_in(annotation: Any) -> Kind:
    """The kind that a type such as `Level` or `Level | None` carries."""
    for option in (annotation, *get_args(annotation)):
        for note in getattr(option, "__metadata__", ()):
            if isinstance(note, Kind):
                return note
    raise TypeError(f"a builder's parameters take the types in core.arguments, not {annotation}.")


class Call(NamedTuple):
    builder: Builder
    arguments: tuple[tuple[str, Any], ...]
    earlier: tuple[Call, ...] = ()
    """For a change of plan, the changes made to `self` before it. They have no `self`."""

    @property
    def name(self) -> str:
        return self.builder.name

    def operands(self) -> Iterator[Schedule]:
        """The schedules among the arguments."""
        for name, value in self.arguments:
            if self.builder.kinds[name].role == "schedule":
                yield from value if name == "parts" else [value]

    def after(self, change: Call) -> Call:
        """This change of plan, made to the result of another, as one flat record."""
        owner, *own_arguments = change.arguments
        _, *arguments = self.arguments
        earlier = (*change.earlier, Call(change.builder, tuple(own_arguments)))
        return Call(self.builder, (owner, *arguments), earlier)


def build(name: str, arguments: Mapping[str, Any]) -> Schedule:
    """Call a builder with arguments as a record holds them: all by name."""
    builder, named = BUILDERS[name], dict(arguments)
    parts = named.pop("parts", ()) if "parts" in builder.parameters else ()
    return builder(*parts, **named)


def rebuild(name: str, arguments: Mapping[str, Any]) -> Schedule:
    """Pickles made by lrplan 0.1.0 call this, by this name and in this module."""
    from lrplan.core.legacy import as_first_released

    return as_first_released(build(name, arguments))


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


def write_number(value: float) -> str:
    """The shortest text that reads back exactly, as people write rates: 0.1, 3e-4, 2."""
    text = repr(value)
    if text.startswith("0.00"):
        digits = text[2:].lstrip("0")
        fraction = f".{digits[1:]}" if digits[1:] else ""
        return f"{digits[0]}{fraction}e-{len(text) - len(digits) - 1}"
    return text.removesuffix(".0").replace("e-0", "e-")
