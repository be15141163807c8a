"""The errors that users see, and the wording they share."""

from __future__ import annotations

import reprlib
from argparse import ArgumentTypeError
from collections.abc import Iterable


class ScheduleError(ValueError, ArgumentTypeError):  # argparse hides any other error's message
    """Bad input. The message names the argument, its value and the fix."""


class Incomplete(ScheduleError):
    """A schedule that is a fine part of another, but has no values on its own."""


class MissingFact(Incomplete):
    """The schedule cannot be worked out until `fact`, an argument of `bind`, is known."""

    def __init__(self, fact: str, reason: str) -> None:
        super().__init__(fact, reason)
        self.fact, self.reason = fact, reason

    def __str__(self) -> str:
        total = "Give total=, or call" if self.fact == "steps" else "Call"
        return f"{self.reason}. {total} .bind({self.fact}=...)."


def quoted(value: object) -> str:
    """A user's value for a message: short, and with control characters escaped."""
    if isinstance(value, int) and abs(value) > 10**30:
        return "a huge number"
    return reprlib.repr(value)


def unknown(kind: str, name: object, known: Iterable[str]) -> ScheduleError:
    """The error for a misspelt name, with the nearest known one."""
    from difflib import get_close_matches

    choices = sorted(known)
    text = name[:100].lower() if isinstance(name, str) else ""
    nearest = get_close_matches(text, choices, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
    return ScheduleError(f"unknown {kind} {quoted(name)}. {hint}")


def printable(text: str) -> str:
    """A user's text with control characters spelt out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def shorten(text: str, width: int = 200, ending: str = " ...") -> str:
    return text if len(text) <= width else text[: width - len(ending)] + ending
