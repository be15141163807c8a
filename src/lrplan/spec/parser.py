"""The text form: what one would type in Python, with the quotes around units optional.

product := term ("*" term)*
term    := atom ("." method arguments)*
atom    := family arguments | number | amount | string | name | list | "(" product ")"
"""

from __future__ import annotations

import re
from itertools import islice
from typing import Any

from lrplan.core.arguments import MAX_POINTS
from lrplan.core.calls import BUILDERS, MAX_CHANGES, MAX_DEPTH, MAX_PARTS
from lrplan.core.composition import check_changes
from lrplan.core.errors import ScheduleError, quoted, unknown
from lrplan.core.schedule import Schedule, convert

MAX_CHARACTERS = 200_000_000
MAX_TOKENS = 10 * MAX_PARTS  # a list of plain numbers counts as one

_TOKEN = r"""\s*(?:\#.*\s*)*(?:
    (?P<number>[-+]?(?:\d[\d_]{0,40}\.?\d{0,400}|\.\d{1,400})(?:[eE][-+]?\d{1,4})?)
        (?P<unit>(?:[ ]?[A-Za-z%]{1,10}){0,2})
  | (?P<name>[A-Za-z_]\w{0,99})
  | (?P<string>"[^"\n]{0,100}"|'[^'\n]{0,100}')
  | (?P<numbers>\[[-+\d\s.,eE]{64,}\])
  | (?P<mark>\S|\Z))"""
_CONSTANTS = {"None": None, "True": True, "False": False, "nan": float("nan"), "inf": float("inf")}


def parse(text: str) -> Schedule:
    """Read a schedule's text form. Nothing in it is evaluated or imported.

    >>> parse("cosine(3e-4, warmup=1%, end=10%, total=100k)").total
    100000
    """
    if not isinstance(text, str):
        raise ScheduleError(f"parse needs text, not {quoted(text)}.")
    if len(text) > MAX_CHARACTERS:
        raise ScheduleError(f"the text is over the limit of {MAX_CHARACTERS:,} characters.")
    _check_size(text)
    parser = _Parser(text)
    value = parser.product(0)
    parser.expect("")
    if not isinstance(value, Schedule):
        if isinstance(value, str) and value in _names(methods=False):
            raise ScheduleError(f"{value} needs its arguments, as in {value}(3e-4).")
        raise ScheduleError(
            f"{quoted(text)} is not a schedule. One reads: cosine(3e-4, total=1000)"
        )
    return value


convert.register(str, parse)


def _check_size(text: str) -> None:
    """Count the calls before any is made."""
    if text.count("(") <= MAX_CHANGES:
        return
    calls = re.finditer(r"\b(\w{1,100})\s*\(", text)
    names = [call[1] for call in islice(calls, MAX_PARTS + 1)]
    if len(names) > MAX_PARTS:
        raise ScheduleError(f"the text has more than the limit of {MAX_PARTS:,} parts.")
    check_changes(sum(name in BUILDERS and BUILDERS[name].traits.keeps_past for name in names))


def _names(methods: bool) -> list[str]:
    builders = (builder for builder in BUILDERS.values() if not builder.traits.is_operator)
    return [builder.name for builder in builders if builder.is_method == methods]


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.tokens = text, 0
        self.match = re.compile(_TOKEN, re.VERBOSE | re.ASCII).match
        self.kind = self.word = self.unit = ""  # of the current token
        self.start = self.end = 0
        self.advance()

    def advance(self) -> str:
        """Move to the next token, and return the one that was current."""
        self.tokens += 1
        if self.tokens > MAX_TOKENS:
            raise ScheduleError(f"the text is over the limit of {MAX_TOKENS:,} words and signs.")
        word = self.word
        token = self.match(self.text, self.end)
        assert token and token.lastgroup
        self.kind = "number" if token.lastgroup == "unit" else token.lastgroup
        self.word, self.unit = token[self.kind], token["unit"]
        self.start, self.end = token.start(self.kind), token.end()
        return word

    def accept(self, mark: str) -> bool:
        found = self.word == mark
        if found:
            self.advance()
        return found

    def expect(self, mark: str) -> None:
        if not self.accept(mark):
            raise self.error(repr(mark) if mark else "the end")

    def error(self, wanted: str) -> ScheduleError:
        found = quoted(self.text[self.start : self.start + 20]) if self.word else "the end"
        return ScheduleError(
            f"expected {wanted} at character {self.start + 1:,}, but found {found}."
        )

    def product(self, depth: int) -> Any:
        if depth > 2 * MAX_DEPTH:
            raise ScheduleError(f"the text nests deeper than the limit of {MAX_DEPTH}.")
        left = self.term(depth)
        while self.accept("*"):
            right = self.term(depth)
            numbers = type(left) in (int, float) and type(right) in (int, float)
            if not (numbers or isinstance(left, Schedule) or isinstance(right, Schedule)):
                raise ScheduleError(f"cannot multiply {quoted(left)} by {quoted(right)}.")
            if numbers and abs(left) > 1e30:
                raise ScheduleError("a product of numbers is over the limit of 1e30.")
            if isinstance(right, Schedule) and not isinstance(left, Schedule):
                left, right = right, left
            left = left * right
        return left

    def term(self, depth: int) -> Any:
        value = self.atom(depth)
        while isinstance(value, Schedule) and self.accept("."):
            method = self.advance()
            if method not in _names(methods=True):
                raise unknown("method", method, _names(methods=True))
            args, kwargs = self.arguments(depth)
            if method == "bind":  # by way of the method, so that it replaces earlier facts
                BUILDERS[method].check((value, *args), kwargs)
                value = value.bind(**kwargs)
            else:
                value = BUILDERS[method](value, *args, **kwargs)
        return value

    def atom(self, depth: int) -> Any:
        if self.kind == "number":
            unit = self.unit
            digits = self.advance().replace("_", "")
            if unit:
                return digits + unit
            is_whole = len(digits) < 40 and digits.lstrip("+-").isdigit()
            return int(digits) if is_whole else float(digits)
        if self.kind == "string":
            return self.advance()[1:-1]
        if self.kind == "name":
            return self.named(self.advance(), depth)
        if self.kind == "numbers":
            return self.numbers()
        if self.accept("["):
            return self.bracketed("]", depth)
        if self.accept("("):
            return self.bracketed(")", depth)
        raise self.error("a schedule or a value")

    def bracketed(self, closing: str, depth: int) -> Any:
        """A list, or the one value in round brackets that have no comma."""
        items = []
        is_list = closing == "]"
        while not self.accept(closing):
            items.append(self.product(depth + 1))
            if self.word != closing:
                self.expect(",")
                is_list = True
        return items if is_list or not items else items[0]

    def numbers(self) -> Any:
        """A long list of plain numbers, read at C speed."""
        if self.word.count(",") > MAX_POINTS:
            raise ScheduleError(f"a list has more than the limit of {MAX_POINTS:,} items.")
        items = self.word[1:-1].rstrip().removesuffix(",").split(",")
        whole = not any(sign in self.word for sign in ".eE")
        try:
            values = list(map(int if whole else float, items))
        except ValueError:
            raise self.error("numbers with commas between them") from None
        self.advance()
        return values

    def named(self, name: str, depth: int) -> Any:
        if name in ("lp", "lrplan") and self.accept("."):
            name = self.advance()
        if name == "recipes" and self.accept("."):
            name = f"recipes.{self.advance()}"
        if self.word != "(":
            return _CONSTANTS.get(name, name)  # a bare word is a shape's name
        if name not in BUILDERS or BUILDERS[name].is_method:
            raise unknown("family", name, _names(methods=False))
        args, kwargs = self.arguments(depth)
        return BUILDERS[name](*args, **kwargs)

    def arguments(self, depth: int) -> tuple[list[Any], dict[str, Any]]:
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        self.expect("(")
        while not self.accept(")"):
            key = self.word if self.kind == "name" else None
            value = self.product(depth + 1)
            if key and value == key and self.accept("="):
                if key in kwargs:
                    raise ScheduleError(f"{key} is given twice.")
                kwargs[key] = self.product(depth + 1)
            elif kwargs:
                raise ScheduleError(f"{quoted(value)} follows a named argument, so name it too.")
            else:
                args.append(value)
            if self.word != ")" and not self.accept(","):
                raise self.error("',' or ')'")
        return args, kwargs
