"""The named numbers on a line of text: `name: 1`, `name=1`, `name 1`, `'name': 1` or `name 1/9`."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from lrplan.logs.names import HELD_OUT, OUT_OF, PROGRESS

NUMBER = (
    r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+(?![\d.])|\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
    r"|nan|NaN|inf)"
)
NUMBERS = re.compile(rf"(?<![\w.])(?<![A-Za-z]/)({NUMBER})(\w*%?)")
"""A number that is no part of a name, and its unit."""
LONGEST_LINE = 2_000
"""Fields are looked for this far along a line."""

_WORD = r"[A-Za-z_][\w/.@-]*"
_NAME = re.compile(
    rf"(?P<words>(?:{_WORD} ){{0,3}}{_WORD}?)"
    r"(?:\(\w+\))?['\"\]]?"  # Epoch(train), or the end of a quoted key
    r"(?P<mark>\s*[:=]|\s+(?:to|is)\s|[\s\[])"
    r"[\s\[\\'\"(#]*(?:(?:tensor|np\.float\d+)\(\[?)?$"  # What may open a value
)
# The words that change what the next one means. Any other ends a name.
_QUALIFIER = re.compile(
    rf"(?i){HELD_OUT}|train(ing)?|learning|rate|lr|lm|loss|global|total|optimization|num|per|every"
    r"|min|max|base|peak|init(ial)?|start|final|warmup|best|skipped|reducing|of|at|from|to"
)
_NEXT_ITEM = re.compile(r"\)?,? ?(np\.float\d+\()?")
_VALIDATION = re.compile(rf"(?i)(?<![\w/.-]){HELD_OUT}(?![\w/.-])")


class Field(NamedTuple):
    name: str
    start: int
    text: str


def fields(line: str) -> list[Field]:
    """Each number that has a name. "Epoch [3][10/50]" gives an epoch, a batch and its "out of"."""
    found: list[Field] = []
    counts: dict[str, int] = {}
    name, end, in_list = "", 0, False
    for number in NUMBERS.finditer(line, 0, LONGEST_LINE):
        gap, end = line[end : number.start()], number.end()
        if name and gap.strip() in ("/", "of"):
            name = "" if name.endswith(OUT_OF) else name + OUT_OF
        elif _is_batch(gap, line[end : end + 9], found):
            name = "batch"
        elif gap.rstrip().endswith("|") and re.match(r"/\d+ \[", line[end : end + 15]):
            name = PROGRESS
        elif not (name and in_list and _NEXT_ITEM.fullmatch(gap)):
            name, in_list = _name_before(gap[-100:]), "[" in gap[-14:]
        if name and not number[2]:
            if name.lower() == "train" and re.match(r"(/\d+\])? ?\[", line[end : end + 12]):
                name = "epoch"  # timm's "Train: 3 [10/50]"
            # A second rate under one name is another group's.
            counts[name] = repeats = counts.get(name, -1) + 1
            found.append(Field(f"{name}/{repeats}" if repeats else name, number.start(), number[1]))
    return found


def is_validation(line: str, first_value: int) -> bool:
    return bool(_VALIDATION.search(line, 0, first_value)) and "train" not in line[:first_value]


def _is_batch(gap: str, following: str, found: list[Field]) -> bool:
    """Whether a number is the 10 of a nameless "10/50" that comes next after the epoch."""
    after_epoch = bool(found) and "epoch" in found[-1].name.lower()
    return after_epoch and not re.search("[A-Za-z]", gap) and following.lstrip().startswith("/")


@lru_cache(maxsize=4096)
def _name_before(gap: str) -> str:
    match = _NAME.search(gap)
    if not match:
        return ""
    *before, name = match["words"].split()
    # In prose, such as "rate of group 0", the word next to the number is what it counts.
    while before and _QUALIFIER.fullmatch(before[-1]):
        if before[-1].lower() in ("lr", "rate", "of") and not match["mark"].strip():
            return ""
        name = f"{before.pop()} {name}"
    return name
