"""Lengths with units, and the facts of a run that turn them into steps."""

from __future__ import annotations

import re
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, TypedDict

from lrplan.core.errors import MissingFact, ScheduleError, quoted

Length = int | float | str
"""Whole steps, or text with a unit: "1%", "5ep", "100k", "2B tok", "1M samples", "2h"."""
Level = float | str
"""A rate, or a share of the peak such as "10%"."""

MAX_STEPS = 10**18
WHOLE_RUN = "100%"

FACTS = {
    "%": "steps",
    "ep": "steps_per_epoch",
    " tok": "tokens_per_step",
    " samples": "samples_per_step",
    "s": "seconds_per_step",
}
"""Each unit, as it is written after a number, and the fact that turns it into steps."""

_SPELLINGS = {
    "|steps?": ("", 1),
    "%": ("%", 1),
    "ep|epochs?": ("ep", 1),
    "tok|tokens?": (" tok", 1),
    "samples?": (" samples", 1),
    "s|secs?|seconds?": ("s", 1),
    "mins?|minutes?": ("s", 60),
    "h|hrs?|hours?": ("s", 3600),
    "d|days?": ("s", 86_400),
}
_MULTIPLIERS = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}
_AMOUNT = (
    r"((?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?) ?([kKMBT]?) ?"
    f"((?i:{'|'.join(_SPELLINGS)}))"
)
_PLACES = 24  # after the decimal point


@lru_cache(maxsize=4096)
def read_amount(text: str) -> tuple[Fraction, str] | None:
    """Split "2B tok" into an exact number and a unit, or give None for any other text."""
    match = re.fullmatch(_AMOUNT, text.strip(), re.ASCII) if len(text) <= 60 else None
    if match is None:
        return None
    digits, multiplier, word = match.groups()
    spelling = next(pattern for pattern in _SPELLINGS if re.fullmatch(pattern, word.lower()))
    unit, size = _SPELLINGS[spelling]
    if unit == "s" and multiplier:  # "5Ms" is more likely a slip than two months
        return None
    amount = Fraction(digits.replace("_", "")) * _MULTIPLIERS[multiplier] * size
    return (amount, unit) if 10**_PLACES % amount.denominator == 0 else None


def write_amount(amount: Fraction | int, unit: str = "") -> str:
    """The one spelling of an amount, so that equal lengths compare equal."""
    if unit == "s":
        larger = {"h": 3600, "min": 60}
    elif amount >= 10_000:
        larger = {letter + unit: _MULTIPLIERS[letter] for letter in "TBMk"}
    else:
        larger = {}
    for name, size in larger.items():
        if amount and amount % size == 0:
            return f"{amount // size}{name}"
    whole, part = divmod(int(amount * 10**_PLACES), 10**_PLACES)
    return f"{whole}.{part:0{_PLACES}}".rstrip("0").rstrip(".") + unit


def is_share(value: object) -> bool:
    return isinstance(value, str) and value.endswith("%")


def share_of(whole: float, share: str) -> float:
    """`share_of(3e-4, "10%")` is the float that "3e-5" reads as."""
    parsed = read_amount(share)
    assert parsed
    return float(Fraction(repr(whole)) * parsed[0] / 100)


class BindOptions(TypedDict, total=False):
    """The arguments of `Schedule.bind`, for functions that pass them on."""

    steps: int | float | str | None
    steps_per_epoch: int | float | str | None
    tokens_per_step: int | float | str | None
    samples_per_step: int | float | str | None
    seconds_per_step: float | None


class RunFacts(NamedTuple):
    """What is known of a training run."""

    steps: int | None = None
    steps_per_epoch: float | None = None
    tokens_per_step: int | None = None
    samples_per_step: int | None = None
    seconds_per_step: float | None = None

    def known(self) -> dict[str, Any]:
        return {name: fact for name, fact in zip(self._fields, self, strict=True) if fact}

    def steps_per(self, unit: str) -> Fraction:
        """How many steps make one of a unit whose fact is known."""
        fact = getattr(self, FACTS[unit])
        if unit == "%":
            return Fraction(fact, 100)
        if unit == "ep":
            return Fraction(fact)
        return 1 / Fraction(str(fact))  # as it was typed: 0.001 is a thousandth

    def measure_exactly(self, length: Length, name: str) -> Fraction | int:
        """A checked length in steps, which need not be whole."""
        parsed = read_amount(length) if isinstance(length, str) else None
        if parsed is None:
            return int(length)
        amount, unit = parsed
        if getattr(self, FACTS[unit]) is None:
            needed = "the length of the run" if unit == "%" else FACTS[unit]
            raise MissingFact(FACTS[unit], f"{name}={length} needs {needed}")
        steps = amount * self.steps_per(unit)
        if steps > MAX_STEPS:
            raise ScheduleError(f"{name}={quoted(length)} is over the limit of 10^18 steps.")
        return steps

    def measure(self, length: Length, name: str) -> int:
        """A checked length in steps, rounded to the nearest (a tie goes to the even one)."""
        return round(self.measure_exactly(length, name))

    def measure_positive(self, length: Length, name: str) -> int:
        steps = self.measure(length, name)
        if steps == 0:
            raise ScheduleError(f"{name}={length} rounds to 0 steps. Make it longer.")
        return steps

    def measure_period(self, length: Length, name: str, rounded: bool) -> Fraction | int:
        """A length that repeats. Its fraction is kept, or the error would grow with each cycle."""
        steps = self.measure_positive(length, name)
        return steps if rounded else self.measure_exactly(length, name)
