"""What a training script prints: lines of named numbers, among any other output.

Lines that differ only in their numbers have one layout. One line of each layout is parsed, and
its fields are then searched for in all the others at once.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from lrplan.logs import blocks
from lrplan.logs.columns import Columns, Floats, Ints, places_of_each
from lrplan.logs.fields import NUMBER, NUMBERS, Field, fields, is_validation
from lrplan.logs.names import OUT_OF, Names

_COLOURS = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_NOT_LAYOUT = b"0123456789 .+-#=>" + bytes(range(128, 256))  # Numbers, padding and progress bars.
_USUAL_WORDS = ("lr", "rate", "loss", "ep", "it", "update", "tel")
_FEW_LINES = 8
_MOST_LISTED = 500


def read(path: Path, names: Names) -> Columns:
    columns = Columns(names)
    chosen = [name.lower().replace(" ", "") for name in names.chose.values()]
    hints = (hint.encode().translate(None, _NOT_LAYOUT) for hint in (*_USUAL_WORDS, *chosen))
    promising = re.compile(b"|".join(map(re.escape, hints)))
    with blocks.open_text(path) as file:
        for block in blocks.blocks(file):
            text = _COLOURS.sub("", block) if "\x1b" in block else block
            text = _whole_lines(text.replace("\xa0", " "), columns)
            lines, odd = text.split("\n"), []
            for layout, rows in _rows_by_layout(text):
                if promising.search(layout.lower()) and not _add_alike(columns, lines, rows):
                    odd += rows.tolist()
            _add_each(columns, lines, sorted(odd))
            columns.rows += len(lines)
    _carry_counters(columns)
    return columns


def _rows_by_layout(text: str) -> Iterator[tuple[bytes, Ints]]:
    layouts = text.encode().translate(None, _NOT_LAYOUT).split(b"\n")
    first_rows: dict[bytes, int] = {}
    firsts = np.fromiter(map(first_rows.setdefault, layouts, count()), np.int64, len(layouts))
    return ((layouts[first], rows) for first, rows in places_of_each(firsts).items())


def _whole_lines(block: str, columns: Columns) -> str:
    """A crash may cut the last number short, so one that ends the file is read only if whole."""
    whole, _, last = block.rstrip("\0").rpartition("\n")
    number = re.search(r"[-+.\d][-+.\deE]*$", last[-40:])
    if not number:
        return block
    above = re.search(r"[-+.\d][-+.\deE]*$", whole[-40:])
    if not above or not blocks.looks_cut(number[0], [above[0]]):
        return block
    columns.note_cut_off()
    return f"{whole}\n{last.removesuffix(number[0])}"


def _wanted_fields(line: str, columns: Columns) -> list[Field]:
    def is_wanted(name: str) -> bool:
        name = name.removesuffix(OUT_OF)
        # Prose has names without end, so only the first of those that are unwanted are listed.
        is_listed = len(columns.seen) < _MOST_LISTED or columns.names.wanted(name)
        return is_listed and columns.wants(name) and not columns.names.is_label(name)

    return [field for field in fields(line) if is_wanted(field.name)]


def _add_alike(columns: Columns, lines: list[str], rows: Ints) -> bool:
    """Add lines of one layout. False if they are better read one by one."""
    if len(rows) <= _FEW_LINES:
        return False
    sample = lines[rows[0]]
    wanted = _wanted_fields(sample, columns)
    text = "\n".join(map(lines.__getitem__, rows.tolist()))
    try:
        found = [_floats(_pattern(sample, field).findall(text)) for field in wanted]
    except ValueError:
        return False
    if any(len(values) != len(rows) for values in found):
        return False
    for field, values in zip(wanted, found, strict=True):
        columns.add(field.name, rows, values)
    if wanted and is_validation(sample, wanted[0].start):
        columns.add("mode", rows, ["val"] * len(rows))
    return True


def _add_each(columns: Columns, lines: list[str], rows: list[int]) -> None:
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for row in rows:
        wanted = _wanted_fields(lines[row], columns)
        for field in wanted:
            found[field.name][row] = field.text
        if wanted and is_validation(lines[row], wanted[0].start):
            columns.add("mode", [row], ["val"])
    for name, texts in found.items():
        columns.add(name, [*texts], _floats([*texts.values()]))


def _floats(texts: list[str]) -> Floats:
    try:
        return np.array(texts, np.float64)
    except ValueError:
        return np.array([text.replace(",", "") for text in texts], np.float64)


def _pattern(line: str, field: Field) -> re.Pattern[str]:
    """Finds the field and nothing else in its line, by as little context as will do."""
    exponent = r"[eE][-+]?\d+" if "e" in field.text.lower() else ""
    value = NUMBER if re.search("[,n]", field.text.lower()) else rf"[-+]?[\d.]*\d{exponent}"
    numbers = [match.span(1) for match in NUMBERS.finditer(line, 0, field.start)]
    pattern, stop = f"({value})", field.start
    for start, end in reversed([(0, 0), *numbers]):
        words = line[end:stop].split(" ")
        pattern = " *".join([*map(re.escape, filter(None, words)), pattern])
        # A search is fastest where the pattern opens with a word.
        if re.search("[A-Za-z]", line[end:stop]):
            candidate = re.compile(pattern, re.ASCII)
            if [match.start(1) for match in candidate.finditer(line)] == [field.start]:
                return candidate
        pattern, stop = f"{NUMBER} *{pattern}", start
    return re.compile(r"(?!)()")


def _carry_counters(columns: Columns) -> None:
    """Some scripts print "Epoch 3" or "Step 30" on a line of its own, above the values."""
    measured = columns.having("lr") or columns.having("loss")
    if not measured:
        return
    rows = max((columns[name].rows for name in measured), key=len)

    def most_have(name: str) -> bool:
        return bool(np.isin(rows, columns[name].rows).mean() >= 0.5)

    counters = columns.having("epoch")
    if not any(map(most_have, counters + columns.having("step"))):
        counters += columns.having("step")
    if any(map(most_have, counters)):
        return
    lines = [
        columns[name].rows for role in ("lr", "loss", "val_loss") for name in columns.having(role)
    ]
    for name in counters:
        above = columns[name]
        bare = np.setdiff1d(np.concatenate(lines), above.rows)
        bare = bare[bare > above.rows[0]]
        columns.add(name, bare - columns.rows, above.values[np.searchsorted(above.rows, bare) - 1])
