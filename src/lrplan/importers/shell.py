"""The flags that a shell script passes to its program, found by reading it, never by running it.

Variables, arrays, functions and the branches that known values decide are followed. A value that
rests on anything else is marked as unknown, and asked for if the schedule needs it.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any

from lrplan.core.errors import ScheduleError, quoted
from lrplan.importers.facts import Facts, Missing
from lrplan.importers.shell_words import (
    MAX_DEPTH,
    Variables,
    known_part,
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
_HOLDS_FLAGS = re.compile(r"arg|opt|flag|param|^[@*]$", re.IGNORECASE)


def flags(script: str, matters: Callable[[str], int | None], facts: Facts) -> dict[str, str]:
    """The flags for which `matters` gives a number of values. The last of a repeated one wins."""
    reader = _Reader(script, Variables(facts.get("variables") or {}))
    reader.block((), True, 0)
    commands = [words for words in reader.commands if _flags_in(words, matters)]
    # A file that only sets variables is there for another script to use.
    commands = commands or [" ".join(reader.variables.values.values()).split()]
    found, *others = (_flags_in(words, matters) for words in commands)
    for other in others:
        for flag, _ in sorted(found.items() ^ other.items()):
            raise ScheduleError(
                f"the script has several commands, which differ in {quoted(flag)}. Keep one of "
                "them. If they are meant to be one, a line lacks its backslash."
            )
    for flag, value in found.items():
        name = unknown_in(value)
        if name == "":
            raise ScheduleError(f"{quoted(flag)} is known only once the script runs. Write it out.")
        if name:
            raise Missing(
                f"{quoted(flag)} depends on the variable {quoted(name)}, "
                "which is known only once the script runs",
                "variables",
            )
    for name, value in reader.variables.defaults.items():
        if value in found.values() and value:
            facts.note(f"the variable {quoted(name)} is taken at its default, {quoted(value)}.")
    for name in dict.fromkeys(unknown_in(word) for word in commands[0] if not known_part(word)):
        if name and _HOLDS_FLAGS.search(name) and name not in reader.skipped:
            facts.note(f"any flags in the variable {quoted(name)} are unknown, and left out.")
    return found


def _flags_in(words: list[str], matters: Callable[[str], int | None]) -> dict[str, str]:
    found: dict[str, str] = {}
    for at, word in enumerate(words):
        flag, joined, value = known_part(word).partition("=") if "--" in word else ("", "", "")
        takes = matters(flag) if flag.startswith("--") else None
        if takes is not None:
            after = takewhile(_is_value, words[at + 1 : at + 1 + (0 if joined else takes)])
            # A mark on the flag itself means that only one side of a branch passes it.
            doubt = unknown_in(word)
            value = " ".join([value, *after]).strip(" '\"") or "true"
            found[flag] = value if doubt is None else unknown(doubt)
    return found


def _is_value(word: str) -> bool:
    return not known_part(word).startswith("--")


def _both(a: Truth, b: Truth) -> Truth:
    return False if a is False or b is False else b if a is True else a


def _not(a: Truth) -> Truth:
    return not a if isinstance(a, bool) else a


def _either(a: Truth, b: Truth) -> Truth:
    return _not(_both(_not(a), _not(b)))


class _Reader:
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
                join, needed = (_both, status) if self.take() == "&&" else (_either, _not(status))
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
            name = self.peek(head == "function")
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
        while self.peek() not in _ENDS or (words[:1] == ["[["] and self.within_test(words)):
            word = self.take()
            assignment = _ASSIGNMENT.fullmatch(word)
            if assignment and (not words or words[0] in _DECLARING):
                name, adds, value = assignment.groups()
                written = self.array() if not value and self.peek() == "(" else [value]
                if live is False:
                    self.skipped.add(name)
                else:
                    value = " ".join(map(self.variables.expand, written))
                    before = self.variables.values.get(name, "") if adds else ""
                    self.assign(name, before + " " * (written != [assignment[3]]) + value, live)
            elif re.fullmatch(r"\d?[<>]+&?|&>+", word):
                self.at += self.peek() not in _ENDS
            elif word == "(":
                self.array()
            else:
                words.append(word)
        return False if live is False else self.run(words, live, depth)

    def within_test(self, words: list[str]) -> bool:
        return words[-1] != "]]" and self.peek() in ("&&", "||")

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
            mark = unknown(live or name)
            kept = before if "--" in before and value.startswith(before) else ""
            either = value[len(kept) :] if kept else f"{before} {value}"
            doubtful = " ".join(mark + word for word in either.split()) if "--" in either else mark
            value = f"{kept} {doubtful}".strip()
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
        expanded = " ".join(map(self.variables.expand, words)).split()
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
