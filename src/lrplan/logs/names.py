"""Recognise columns by their usual names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

NUMBERS = ("step", "epoch", "lr", "loss", "val_loss", "total")
LABELS = ("run", "trial", "group", "mode")
"""A `run` column names runs. A `trial` column does so only if its values share steps."""

OUT_OF = " (out of)"
"""Ends the name of the column that holds the 500 of "step 10/500"."""
PROGRESS = "(progress)"
"""The column of what a progress bar has counted."""
PURGE = "(purge)"
"""The column in which a logger disowns what it wrote before, from the given step on."""
HELD_OUT = r"(val|valid|validation|validating|eval|evaluation|evaluating|dev|test|testing)"

# Each pattern sees a name as lower-case words with single spaces. Earlier patterns win.
_TRAIN = r"((train|training|trainer|metrics|log) )*"
_RATE = r"(lrs?|learning ?rates?)"
_NOT_A_RATE = (
    r"momentum|decay|wd|betas?|scale|scheduler type|mult|multiplier|factor|ratio|warmup"
    r"|loss|steps|min|max|init|initial|peak|base|final|start|end|reducing|drop|patience|gamma"
)
_PATTERNS = {
    "step": [
        r"(.+ )?(global|optimizer|optim) ?steps?",
        rf"{_TRAIN}(num|n|current|total) updates?",
        rf"{_TRAIN}updates?",
        rf"{_TRAIN}((num|current) )?steps?( (num|number|no))?",
        rf"{_TRAIN}((num|current|global) )?(iter|iteration|it|itr)s?( (num|number|no))?",
        rf"{_TRAIN}(completed|total) (steps?|iters?)|s",
        rf"{_TRAIN}batch(es| idx| index| id)?",
    ],
    "epoch": [rf"{_TRAIN}(current )?(epochs?|ep)( (num|number|no))?"],
    "lr": [
        rf"(?!.*\b({_NOT_A_RATE})\b)(.+ )?{_RATE}\d*( .+)?",
        rf"{_TRAIN}(base|max) {_RATE}",
        r"rate",
    ],
    "loss": [
        rf"{_TRAIN}((total|lm|batch|epoch|avg|mean|current) )?loss( (train|training))?"
        r"( (step|epoch|total|avg|mean))?",
        rf"(?!.*\b({HELD_OUT}|scale|best)\b)(.+ )?loss( .+)?|trl",
    ],
    "val_loss": [
        rf"(metrics )?{HELD_OUT} ((total|lm|epoch|avg|mean) )?loss( epoch)?|loss {HELD_OUT}",
        rf"(?=.*\b{HELD_OUT}\b)(?!.*\bbest\b)(.+ )?loss( .+)?|tel",
    ],
    "total": [r"(total|max) ((optimization|train|training) )?(steps|iters|iterations)"],
    "run": [r"run name", r"run( (id|uuid))?"],
    "trial": [r"(trial|seed|fold|experiment|model|job|attempt|version)( (id|name))?|name"],
    "group": [r"((param|parameter) )?group( (id|idx|index|name))?|pg"],
    "mode": [r"mode|split|phase|stage|set|subset"],
}
_LONGEST_NAME = 300


def metric(name: str) -> str:
    """A name less the run that Weights & Biases puts before it."""
    return name.rpartition(" - ")[2]


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """A metric's name as lower-case words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", metric(name[-_LONGEST_NAME:]))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


@lru_cache(maxsize=4096)
def _rank(role: str, name: str) -> int | None:
    # __MIN and __MAX are the band around a Weights & Biases line.
    if name.upper().endswith(("__MIN", "__MAX")) or name.endswith(OUT_OF):
        return None
    # `_step` counts calls of wandb.log, so any other step column is better.
    if role == "step" and metric(name) == "_step":
        return len(_PATTERNS[role])
    matches = (re.fullmatch(pattern, words(name)) for pattern in _PATTERNS[role])
    return next((rank for rank, match in enumerate(matches) if match), None)


@dataclass(frozen=True)
class Names:
    """Which columns to read: those that the user `chose` for a role, or else the usual ones."""

    chose: dict[str, str]

    def rank(self, role: str, name: str) -> int | None:
        """How well `name` suits `role`: 0 is best, None not at all."""
        if role not in self.chose:
            is_taken = name.casefold() in map(str.casefold, self.chose.values())
            return None if is_taken else _rank(role, name)
        chosen = self.chose[role].strip()
        if name == chosen:
            return 0
        if chosen.casefold() in (name.casefold(), metric(name).casefold()):
            return 1
        # One group of a column of rates is "lr/1", or "lr of group head".
        is_group = re.fullmatch(rf"{re.escape(name)}(/\d+| of group .+)", chosen)
        return 2 if role == "lr" and is_group else None

    def ranked(self, role: str, names: Iterable[str]) -> list[list[str]]:
        """The names that suit `role`, in tiers from the best down."""
        tiers: dict[int, list[str]] = {}
        for name in names:
            if (rank := self.rank(role, name)) is not None:
                tiers.setdefault(rank, []).append(name)
        return [tiers[rank] for rank in sorted(tiers)]

    def counts(self, name: str) -> bool:
        """Whether the column counts steps or epochs."""
        return self.rank("step", name) is not None or self.rank("epoch", name) is not None

    def is_label(self, name: str) -> bool:
        """Whether the column holds text that says what its row is about."""
        return any(self.rank(role, name) is not None for role in LABELS)

    def wanted(self, name: str) -> bool:
        has_role = any(self.rank(role, name) is not None for role in NUMBERS + LABELS)
        return has_role or name == PROGRESS


def key_and_value(names: Iterable[str]) -> tuple[str, str] | None:
    """The two columns of a log with one metric a row, as MLflow exports it."""
    by_words = {words(name): name for name in names}
    keys = [key for key in ("key", "metric", "metric name", "tag", "name") if key in by_words]
    values = [value for value in ("value", "metric value") if value in by_words]
    return (by_words[keys[0]], by_words[values[0]]) if keys and values else None
