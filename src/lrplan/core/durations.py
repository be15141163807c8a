"""Lengths with units, and the facts of a run that turn them into steps."""

from __future__ import annotations

import re
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from lrplan.core.errors import MissingFact, ScheduleError, quoted

Length = int | float | str
"""Whole steps, or text with a unit: "1%", "5ep", "100k", "2B tok", "1M samples"."""

MAX_STEPS = 10**18

_PLACES = 24  # after the decimal point
_MULTIPLIERS = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}
_UNITS = {"%": "%", "ep": "ep", "to": " tok", "sa": " samples", "st": "", "": ""}
_FACTS = {
    "%": "steps",
    "ep": "steps_per_epoch",
    " tok": "tokens_per_step",
    " samples": "samples_per_step",
}
_AMOUNT = (
    r"((?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?) ?([kKMBT]?) ?"
    r"((?i:%|ep|epochs?|tok|tokens?|samples?|steps?)?)"
)


@lru_cache(maxsize=4096)
def read_amount(text: str) -> tuple[Fraction, str] | None:
    """Split "2B tok" into an exact number and a unit, or give None for any other text."""
    match = re.fullmatch(_AMOUNT, text.strip(), re.ASCII) if len(text) <= 60 else None
    if match is None:
        return None
    digits, multiplier, unit = match.groups()
    amount = Fraction(digits.replace("_", "")) * _MULTIPLIERS[multiplier]
    return (amount, _UNITS[unit[:2].lower()]) if 10**_PLACES % amount.denominator == 0 else None


def write_amount(amount: Fraction | int, unit: str = "") -> str:
    """The one spelling of an amount, so that equal lengths compare equal."""
    for letter in "TBMk":
        size = _MULTIPLIERS[letter]
        if amount >= max(size, 10_000) and amount % size == 0:
            return f"{amount // size}{letter}{unit}"
    whole, part = divmod(int(amount * 10**_PLACES), 10**_PLACES)
    return f"{whole}.{part:0{_PLACES}}".rstrip("0").rstrip(".") + unit


def is_share(value: object) -> bool:
    return isinstance(value, str) and value.endswith("%")


def share_of(whole: float, share: str) -> float:
    """`share_of(3e-4, "10%")` is the float that "3e-5" reads as."""
    parsed = read_amount(share)
    assert parsed
    return float(Fraction(repr(whole)) * parsed[0] / 100)


class RunFacts(NamedTuple):
    """What is known of a training run."""

    steps: int | None = None
    steps_per_epoch: float | None = None
    tokens_per_step: int | None = None
    samples_per_step: int | None = None

    def known(self) -> dict[str, Any]:
        return {name: fact for name, fact in zip(self._fields, self, strict=True) if fact}

    def measure(self, length: Length, name: str) -> int:
        """A checked length in steps, rounded to the nearest (a tie goes to the even one)."""
        parsed = read_amount(length) if isinstance(length, str) else None
        if parsed is None:
            return int(length)
        amount, unit = parsed
        fact = getattr(self, _FACTS[unit])
        if fact is None:
            needed = "the length of the run" if unit == "%" else _FACTS[unit]
            raise MissingFact(_FACTS[unit], f"{name}={length} needs {needed}")
        per_unit = Fraction(fact) ** (1 if unit in ("%", "ep") else -1) / (
            100 if unit == "%" else 1
        )
        steps = round(amount * per_unit)
        if steps > MAX_STEPS:
            raise ScheduleError(f"{name}={quoted(length)} is over the limit of 10^18 steps.")
        return int(steps)

    def measure_positive(self, length: Length, name: str) -> int:
        steps = self.measure(length, name)
        if steps == 0:
            raise ScheduleError(f"{name}={length} rounds to 0 steps. Make it longer.")
        return steps
