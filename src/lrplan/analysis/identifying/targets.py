"""What a log's rows may hold: the rate of a step, of an epoch, or an epoch's mean."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lrplan.analysis.checking.logged import Logged
from lrplan.analysis.checking.readings import MOST_AVERAGED, epoch_offsets, one_entry_an_epoch
from lrplan.analysis.identifying.candidates import Candidate, SearchTarget, assess, search
from lrplan.analysis.identifying.views import top_of
from lrplan.analysis.identifying.warmed_stairs import warmed_stairs
from lrplan.logs.record import Log

_IN_EPOCHS = "The log has a rate for each epoch, so this schedule's steps are epochs."


def searches(logged: Logged, log: Log, keeps_steps: bool) -> Iterator[list[Candidate]]:
    """The candidates under each reading, from the plainest on."""
    if log.unit == "epoch":
        yield from _by_epoch(logged, log)
        return
    if log.steps_per_epoch and not keeps_steps:
        stepped = one_entry_an_epoch(logged, log.steps_per_epoch)
        if stepped and len(stepped[0]) >= 4:
            yield search(
                SearchTarget(stepped[0], "epoch", None, (0,), may_skip=False, note=_IN_EPOCHS)
            )
    found = search(SearchTarget(logged, total=log.total))
    if log.other_origin and logged.steps[0] + log.other_origin >= 0:
        moved = replace(logged, steps=logged.steps + log.other_origin)
        note = f"The log does not show its origin. Its steps were moved by {log.other_origin:+,}."
        found += search(SearchTarget(moved, total=log.total, note=note))
    yield found


def _by_epoch(logged: Logged, log: Log) -> Iterator[list[Candidate]]:
    first = int(logged.steps[0])
    origin = first if first <= 1 else 0
    logged = replace(logged, steps=logged.steps - origin)
    offsets = epoch_offsets(first - origin)
    note = _IN_EPOCHS if first <= 1 else f"{_IN_EPOCHS} They were taken to count from 0."
    yield search(SearchTarget(logged, "epoch", None, offsets, False, note=note, origin=origin))
    length = log.steps_per_epoch
    if logged.steps[-1] * (length or 1) > 2**52:
        return
    yield [
        assess(schedule, 1, unknowns, _within_epochs(logged, "end", n, None), may_skip=False)
        for schedule, n, unknowns in warmed_stairs(logged, length)
    ]
    for part in ("mean", "end", "start"):
        n = length or _length_from_warmup(logged, part)
        if n and (part != "mean" or n * logged.steps[-1] <= MOST_AVERAGED):
            yield search(_within_epochs(logged, part, n, log.total))


def _within_epochs(logged: Logged, part: str, length: float, total: int | None) -> SearchTarget:
    steps = np.rint((logged.steps + (part == "end")) * float(length)).astype(np.int64)
    held = "the mean rate" if part == "mean" else f"the rate at the {part}"
    return SearchTarget(
        replace(logged, steps=steps),
        total=total,
        offsets=(1, 0, -1) if part == "end" else (0, 1, -1),
        may_skip=False,
        window=round(length) if part == "mean" else 1,
        note=f"Each row holds {held} of its epoch of {length:,g} steps.",
        steps_per_epoch=length,
    )


def _length_from_warmup(logged: Logged, part: str) -> int | None:
    """A straight warmup from 0 shows an epoch's length in how far its first row falls short."""
    if part == "start" or logged.steps[0] or top_of(logged) < 2:
        return None
    first, rise = logged.rates[0], logged.rates[1] - logged.rates[0]
    short = 1 - first / rise * (2 if part == "mean" else 1) if rise > 0 else 0
    return round(1 / short) if 1e-5 < short < 0.6 else None
