"""The commands of a shell script, found by reading it, never by running it.

Variables, arrays, functions and the branches that known values decide are followed. A value that
rests on anything else is marked as unknown, and asked for if the schedule needs it.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from lrplan.importers.syntax.shell_words import (
    MAX_DEPTH,
    Variables,
    tokens,
    too_deep,
    unknown,
    unknown_in,
)

Truth = bool | str
"""Whether a command runs or succeeds. Text is the name of the unknown that decides it."""

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_ENDS = {"\n", ";", ";;", "&&", "||", "|", "&", ")", ""}
_DECLARING = ("export", "declare", "local", "readonly", "typeset")
_ORDER = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_INNER_SHELL = re.compile(r"^eval |(^|[ /])(ba)?sh -l?c ")
_REDIRECTION = re.compile(r"\d?[<>]+&?|&>+")


def read(script: str, variables: Mapping[str, str]) -> ScriptReader:
    reader = ScriptReader(script, Variables(variables))
    reader.block((), True, 0)
    return reader


def _both(a: Truth, b: Truth) -> Truth:
    if a is False or b is False:
        return False
    return b if a is True else a


def _not(a: Truth) -> Truth:
    return not a if isinstance(a, bool) else a


def _either(a: Truth, b: Truth) -> Truth:
    return _not(_both(_not(a), _not(b)))


def _one_or_other(before: str, after: str, mark: str) -> str:
    """A variable that may or may not have been set: any flag that is in doubt gets the mark."""
    appended = "--" in before and after.startswith(before)
    certain = before if appended else ""
    doubtful = after.removeprefix(before) if appended else f"{before} {after}"
    marked = [mark + word for word in doubtful.split()] if "--" in doubtful else [mark]
    return " ".join([certain, *marked]).strip()


class ScriptReader:
    """Each method reads one construct. `live` says whether the shell would run it."""

    def __init__(self, script: str, variables: Variables) -> None:
        self.tokens, self.at, self.variables = list(tokens(script)), 0, variables
        self.functions: dict[str, int] = {}
        self.commands: list[list[str]] = []
        self.skipped: set[str] = set()  # variables that are set in a branch not taken

    def peek(self, ahead: int = 0) -> str:
        at = self.at + ahead
        return self.tokens[at] if at < len(self.tokens) else ""

    def take(self) -> str:
        self.variables.spend(20)
        self.at += 1
        return self.peek(-1)

    def block(self, closers: tuple[str, ...], live: Truth, depth: int) -> Truth:
        """Commands up to one of `closers`. Gives the status of the last."""
        if depth > MAX_DEPTH:
            raise too_deep()
        status: Truth = True
        while self.peek() and self.peek() not in closers:
            if self.peek() in ("&&", "||"):
                on_success = self.take() == "&&"
                join = _both if on_success else _either
                needed = status if on_success else _not(status)
                while self.peek() == "\n":
                    self.take()
                status = join(status, self.command(_both(live, needed), depth))
            elif self.peek() in _ENDS:
                self.take()
            else:
                status = self.command(live, depth)
        return status

    def command(self, live: Truth, depth: int) -> Truth:
        head = self.peek()
        if head == "function" or ([self.peek(1), self.peek(2)] == ["(", ")"] and "=" not in head):
            name = self.peek(1) if head == "function" else head
            while self.take() not in ("{", ""):
                pass
            self.functions[name] = self.at
            self.block(("}",), False, depth + 1)
            self.take()
        elif head in ("{", "("):
            self.block(("}" if self.take() == "{" else ")",), live, depth + 1)
            self.take()
        elif head == "if":
            self.branches(live, depth + 1)
        elif head == "case":
            self.cases(live, depth + 1)
        elif head in ("for", "while", "until"):
            if self.take() == "for":
                self.assign(self.peek(), unknown(""), live)
            self.block(("do",), False, depth + 1)
            self.take()
            self.block(("done",), _both(live, ""), depth + 1)
            self.take()
        else:
            return self.simple(live, depth)
        return True

    def branches(self, live: Truth, depth: int) -> None:
        while (word := self.take()) not in ("fi", ""):
            chosen: Truth = True
            if word != "else":
                chosen = self.block(("then",), live, depth)
                self.take()
            self.block(("elif", "else", "fi"), _both(live, chosen), depth)
            live = _both(live, _not(chosen))

    def cases(self, live: Truth, depth: int) -> None:
        self.take()
        subject = self.variables.expand(self.take())
        name, chosen = unknown_in(subject), False
        while (word := self.take()) not in ("esac", ""):
            if word == ")":
                arm: Truth = chosen if name is None else name
                self.block((";;", "esac"), _both(live, arm), depth)
                live, chosen = _both(live, _not(arm)), False
            elif word not in ("in", "(", *_ENDS):
                chosen = chosen or fnmatchcase(subject[:200], self.variables.expand(word)[:200])

    def simple(self, live: Truth, depth: int) -> Truth:
        words: list[str] = []
        while self.peek() not in _ENDS or self.within_test(words):
            word = self.take()
            assignment = _ASSIGNMENT.fullmatch(word)
            if assignment and (not words or words[0] in _DECLARING):
                self.assignment(*assignment.groups(), live=live)
            elif _REDIRECTION.fullmatch(word):
                if self.peek() not in _ENDS:
                    self.take()  # the file's name
            elif word == "(":
                self.array()
            else:
                words.append(word)
        return False if live is False else self.run(words, live, depth)

    def assignment(self, name: str, plus: str, written: str, *, live: Truth) -> None:
        is_array = not written and self.peek() == "("
        words = self.array() if is_array else [written]
        if live is False:
            self.skipped.add(name)
            return
        value = " ".join(map(self.variables.expand, words))
        if plus:
            separator = " " if is_array else ""
            value = self.variables.values.get(name, "") + separator + value
        self.assign(name, value, live)

    def within_test(self, words: list[str]) -> bool:
        unclosed = words[:1] == ["[["] and words[-1] != "]]"
        return unclosed and self.peek() in ("&&", "||")

    def array(self) -> list[str]:
        words = []
        while (word := self.take()) not in (")", ""):
            words.append(word)
        return [word for word in words if word not in ("(", "\n")]

    def assign(self, name: str, value: str, live: Truth) -> None:
        before = self.variables.values.get(name, "")
        self.variables.spend(len(value))
        if name in self.variables.fixed or live is False:
            return
        source = unknown_in(value)
        if source is not None and not source.isidentifier() and "--" not in value:
            value = unknown(name)  # easier to ask for than "$7" or a command's output
        if isinstance(live, str) and value != before:
            value = _one_or_other(before, value, unknown(live or name))
        self.variables.values[name] = value

    def run(self, words: list[str], live: Truth, depth: int) -> Truth:
        head = words[0] if words else ":"
        if head in self.functions:
            after, self.at = self.at, self.functions[head]
            self.block(("}",), live, depth + 1)
            self.at = after
        if head in ("[", "[[", "test"):
            return self.test([word for word in words[1:] if word not in ("]", "]]")])
        if head == "let" or head.startswith("((") or head in ("read", "unset"):
            for name in re.findall(r"(?<![\w$])[A-Za-z_]\w*", " ".join(words).partition("=")[0]):
                self.assign(name, unknown(""), live)
            return ""
        line = " ".join(map(self.variables.expand, words))
        if _INNER_SHELL.search(line):
            line = self.variables.expand_again(line)
        expanded = line.split()
        if head.startswith("--") and self.commands and self.commands[-1][0].startswith("--"):
            self.commands[-1] += expanded  # a file of flags, one to a line
        elif expanded and head not in ("echo", "printf", ":", *_DECLARING):
            self.commands.append(expanded)
        if expanded in ([], ["true"], ["false"]):
            return expanded != ["false"]
        return unknown_in(expanded[0]) or ""

    def test(self, words: list[str]) -> Truth:
        for signs, join in ((("||", "-o"), _either), (("&&", "-a"), _both)):
            at = next((i for i, word in enumerate(words[:50]) if word in signs), 0)
            if at and len(words) <= 50:
                return join(self.test(words[:at]), self.test(words[at + 1 :]))
        if words[:1] == ["!"] and len(words) <= 4:
            return _not(self.test(words[1:]))
        values = list(map(self.variables.expand, words))
        name = unknown_in(" ".join(values))
        if len(values) == 2 and values[0] in ("-z", "-n"):
            if name and name not in self.variables.values and values[1] == unknown(name):
                name, values[1] = None, ""  # the environment is taken to be empty
            return name if name is not None else bool(values[1]) == (values[0] == "-n")
        if name is not None or len(values) != 3:
            return name or ""
        left, sign, right = values
        if sign in ("=", "==", "!=") and "*" not in right:
            return (left == right) != (sign == "!=")
        numbers: list[Any] = [self.variables.calculate(side) for side in (left, right)]
        if sign in _ORDER and unknown_in("".join(numbers)) is None:
            return bool(_ORDER[sign](*map(int, numbers)))
        return ""
