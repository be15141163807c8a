"""A shell script as words, and what those words expand to. Nothing is ever run."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from lrplan.importers.syntax.documents import Unreadable

MAX_DEPTH = 40
MAX_EXPANDED = 20_000_000

_TOKEN = re.compile(
    r"(?P<blank>[^\S\n]+|\\[^\S\n]*\n|\#.*)"
    r"""|<<-?[ \t]*["'\\]?(?P<heredoc>[A-Za-z_]\w*)["']?"""
    r"|(?P<sign>\n|;;|&&|\|\||\d?[<>]+&?|&>+|[;&|)]|\((?!\())"
)
_PLAIN = {  # runs of characters that mean nothing special, by the mark that will close them
    "": re.compile(r"""[^\s;&|()<>\\'"`$]+"""),
    '"': re.compile(r'[^"\\`$]+'),
    ")": re.compile(r"""[^()\\'"`$]+"""),
    "}": re.compile(r"""[^}\\'"`$]+"""),
    "`": re.compile(r"[^`\\]+"),
    None: re.compile(r"""[^\\'"`$]+"""),
}
_CONTINUED = re.compile(r"\\[^\S\n]*\n")
_ESCAPED = re.compile(r"\$'(?:[^\\']|\\.){0,1000}'")
_NAME = re.compile(r"[A-Za-z_]\w*|[\d@*#?!$]")
_VARIABLE = re.compile(r"\$(\w+|\{\w+(\[[@*]\])?\})")
_BRACED = re.compile(r"(\w+|[@*])(?:\[[@*]\])?(?:(:?)([-=?+])(.*))?", re.DOTALL)
_UNKNOWN = re.compile("\0([^\0\1]*)\1")
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    ast.Mod: lambda a, b: abs(a) % abs(b) * (1 if a > 0 else -1),
    ast.Pow: lambda a, b: int(a**b) if 0 <= b < 64 else 2**64,
}


def unknown(name: str) -> str:
    """Stands for a value that only running the script would tell. `name` is what to ask for."""
    return f"\0{name}\1"


def unknown_in(text: str) -> str | None:
    found = _UNKNOWN.search(text)
    return found and found[1]


def known_part(text: str) -> str:
    return _UNKNOWN.sub("", text)


def tokens(script: str) -> Iterator[str]:
    """Words as they are written, and the signs between them. Comments and heredocs are skipped."""
    at, heredocs = 0, list[str]()
    while at < len(script):
        token = _TOKEN.match(script, at)
        if token is None:
            start, at = at, max(_skip(script, at, "", 0), at + 1)
            yield script[start:at]
            continue
        at = token.end()
        if token["heredoc"]:
            heredocs.append(token["heredoc"])
        elif token["sign"]:
            yield token["sign"]
            while heredocs and token["sign"] == "\n":
                closer = re.compile(rf"^[ \t]*{heredocs.pop(0)}[ \t]*$", re.MULTILINE)
                last = closer.search(script, at)
                at = last.end() if last else len(script)


def _skip(text: str, at: int, closer: str, depth: int) -> int:
    """The place after `closer`, or with no closer, the end of the word."""
    if depth > MAX_DEPTH:
        raise too_deep()
    opened = at
    while at < len(text):
        if plain := _PLAIN[closer].match(text, at):
            at = plain.end()
        elif text[at] == closer:
            return at + 1
        elif text[at] == "\\":
            continued = _CONTINUED.match(text, at)
            if continued and not closer and text[continued.end() : continued.end() + 1] in " \t-":
                return at
            at += 2
        elif text[at] == "'":
            at = text.find("'", at + 1) + 1 or _unclosed(text, at, "'")
        elif text[at] in '"`':
            at = _skip(text, at + 1, text[at], depth + 1)
        elif text[at : at + 2] in ("$(", "${"):
            at = _skip(text, at + 2, ")" if text[at + 1] == "(" else "}", depth + 1)
        elif text[at] == "$":
            escaped = closer != '"' and _ESCAPED.match(text, at)
            at = escaped.end() if escaped else at + 1
        elif text[at] == "(" and (closer or at == opened):
            at = _skip(text, at + 1, ")", depth + 1)
        else:
            return at
    return _unclosed(text, opened, closer) if closer else len(text)


def _unclosed(text: str, at: int, closer: str) -> int:
    line = text.count("\n", 0, at) + 1
    raise Unreadable(f"the script lacks a closing {closer} for line {line}.")


def too_deep() -> Unreadable:
    return Unreadable(f"the script nests deeper than the limit of {MAX_DEPTH}.")


class Variables:
    """The script's variables. The environment is taken to be empty, apart from `fixed`."""

    def __init__(self, fixed: Mapping[str, str]) -> None:
        self.fixed, self.values = fixed, dict(fixed)
        self.defaults: dict[str, str] = {}
        self.expanded = 0

    def spend(self, characters: int) -> None:
        self.expanded += characters
        if self.expanded > MAX_EXPANDED:
            raise Unreadable(f"the script expands to over {MAX_EXPANDED // 10**6} MB.")

    def expand(self, word: str, depth: int = 0) -> str:
        """A word without its quotes, and with its variables and arithmetic filled in."""
        if depth > MAX_DEPTH:
            raise too_deep()
        parts, at, quoted = [], 0, False
        while at < len(word):
            if plain := _PLAIN['"' if quoted else None].match(word, at):
                part, end = plain[0], plain.end()
            elif continued := _CONTINUED.match(word, at):
                part, end = "", continued.end()
            elif word[at] == "\\":
                part, end = word[at + 1 : at + 2], at + 2
            elif word[at] == '"':
                part, end, quoted = "", at + 1, not quoted
            elif word[at] == "'":
                end = word.find("'", at + 1) + 1 or len(word)
                part = word[at + 1 : end - 1]
            else:
                part, end = self._substitution(word, at, depth + 1)
            self.spend(len(part) + 20)
            parts.append(part)
            at = end
        return "".join(parts)

    def expand_again(self, line: str) -> str:
        """The variables that single quotes kept for `eval` or `bash -c`."""
        return _VARIABLE.sub(lambda variable: self.expand(variable[0]), line)

    def _substitution(self, word: str, at: int, depth: int) -> tuple[str, int]:
        if word[at] == "`":
            return unknown(""), _skip(word, at + 1, "`", depth)
        if word.startswith("$(", at):
            end = _skip(word, at + 2, ")", depth)
            if word.startswith("$((", at):
                return self.calculate(self.expand(word[at + 3 : end - 2], depth)), end
            return unknown(""), end
        if word.startswith("${", at):
            end = _skip(word, at + 2, "}", depth)
            return self._braced(word[at + 2 : end - 1], depth), end
        name = _NAME.match(word, at + 1)
        return (self._value(name[0]), name.end()) if name else ("$", at + 1)

    def _value(self, name: str) -> str:
        return self.values.get(name, unknown(name))

    def _braced(self, inside: str, depth: int) -> str:
        match = _BRACED.fullmatch(inside)
        if match is None:
            return unknown("")
        name, colon, sign, other = match.groups()
        value = self._value(name)
        unset = name not in self.values or bool(colon and not value)
        if sign == "+":
            return "" if unset else self.expand(other, depth)
        if sign in ("-", "=") and unset:
            value = self.defaults[name] = self.expand(other, depth)
            if sign == "=":
                self.values[name] = value
        return value

    def calculate(self, text: str) -> str:
        """The shell's whole-number arithmetic."""

        def value(name: re.Match[str]) -> str:
            self.spend(len(self._value(name[0])))
            return self._value(name[0])

        text = re.sub(r"(?<![\w\0])[A-Za-z_]\w*", value, text)
        if (name := unknown_in(text)) is not None or len(text) > 1000:
            return unknown(name or "")
        try:
            return str(_integer(ast.parse(" ".join(text.split()), mode="eval").body))
        except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError):
            return unknown("")


def _integer(node: Any) -> int:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        number = node.value
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        number = -_integer(node.operand)
    elif isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        number = _OPERATORS[type(node.op)](_integer(node.left), _integer(node.right))
    else:
        raise ValueError
    if abs(number) >= 2**63:
        raise OverflowError
    return number
