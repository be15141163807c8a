"""Recognise columns by their usual names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

ROLES = ("step", "epoch", "lr", "loss", "val_loss")

# Each pattern sees a name as lower-case words with single spaces. Earlier patterns win.
_TRAIN = r"((train|training|trainer|metrics|log) )*"
_HELD_OUT = r"(val|valid|validation|eval|evaluation|dev|test)"
_RATE = r"(lrs?|learning ?rates?)"
_NOT_A_RATE = (
    r"momentum|decay|wd|betas?|scale|scheduler type|mult|multiplier|factor|ratio|warmup"
    r"|loss|steps|min|max|init|initial|peak|base"
)
_PATTERNS = {
    "step": [
        r"(.+ )?(global|optimizer|optim) ?steps?",
        rf"{_TRAIN}((num|n|current|total) )?updates?",
        rf"{_TRAIN}((num|current) )?steps?( (num|number|no))?",
        rf"{_TRAIN}((num|current|global) )?(iter|iteration|it|itr)s?( (num|number|no))?",
        rf"{_TRAIN}batch(es| idx| index)?",
    ],
    "epoch": [rf"{_TRAIN}(current )?epochs?( (num|number|no))?"],
    "lr": [
        rf"(?!.*\b({_NOT_A_RATE})\b)(.+ )?{_RATE}\d*( .+)?",
        rf"{_TRAIN}(base|max) {_RATE}",
        r"rate",
    ],
    "loss": [
        rf"{_TRAIN}((total|lm|batch|epoch|avg|mean|current) )?loss( (train|training))?"
        r"( (step|epoch|total|avg|mean))?",
        rf"(?!.*\b({_HELD_OUT}|scale|best)\b)(.+ )?loss( .+)?",
    ],
    "val_loss": [
        rf"(metrics )?{_HELD_OUT} ((total|lm|epoch|avg|mean) )?loss( epoch)?|loss {_HELD_OUT}",
        rf"(?=.*\b{_HELD_OUT}\b)(?!.*\bbest\b)(.+ )?loss( .+)?",
    ],
}
_LONGEST_NAME = 300


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """A name as lower-case words, less the run that Weights & Biases puts before it."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name[-_LONGEST_NAME:].rpartition(" - ")[2])
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


@lru_cache(maxsize=4096)
def _rank(role: str, name: str) -> int | None:
    if name.upper().endswith(("__MIN", "__MAX")):  # The band around a Weights & Biases line.
        return None
    # `_step` counts calls of wandb.log, so any other step column is better.
    if role == "step" and name.rpartition(" - ")[2] == "_step":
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
            return _rank(role, name)
        chosen = self.chose[role].strip()
        return 0 if name == chosen else 1 if name.casefold() == chosen.casefold() else None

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

    def wanted(self, name: str) -> bool:
        return any(self.rank(role, name) is not None for role in ROLES)


def key_and_value(names: Iterable[str]) -> tuple[str, str] | None:
    """The two columns of a log with one metric a row, as MLflow exports it."""
    by_words = {words(name): name for name in names}
    keys = [key for key in ("key", "metric", "metric name", "tag", "name") if key in by_words]
    values = [value for value in ("value", "metric value") if value in by_words]
    return (by_words[keys[0]], by_words[values[0]]) if keys and values else None
