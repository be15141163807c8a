"""What a log's rows may hold: the rate of a step, of an epoch, or an epoch's mean."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from lrplan.analysis.checking.logged import Floats, Ints, Logged
from lrplan.analysis.checking.readings import MOST_AVERAGED, epoch_offsets, one_entry_an_epoch
from lrplan.analysis.identifying.candidates import Candidate, SearchTarget, assess, search
from lrplan.analysis.identifying.views import top_of
from lrplan.core.anatomy import family_of
from lrplan.core.calls import build
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.endless import constant
from lrplan.families.phases import chain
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
    yield _warmed_stairs(logged, length)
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


def _warmed_stairs(logged: Logged, length: float | None) -> list[Candidate]:
    """Ultralytics and YOLOv5: a rate for each epoch, times a warmup that moves at every step."""
    top = top_of(logged)
    if not top or len(logged) < top + 5:
        return []
    after = SearchTarget(
        logged[top + 2 :], total=int(logged.steps[-1]) + 1, offsets=(0, 1), may_skip=False
    )
    bodies = [c for c in search(after) if c.exact and _is_plain(c.schedule)]
    # Their decay has a floor, though a line to 0 that ends later draws the same rows.
    bodies = [body for body in bodies if "end" in body.schedule.to_dict()] or bodies
    found = []
    for body in bodies[:6]:
        planned = np.maximum(body.schedule(logged.steps[:top]), 1e-300)
        for n, warmup in _epochs_and_warmups(
            logged.steps[:top] + 1, logged.rates[:top] / planned, length
        ):
            with suppress(ScheduleError):
                schedule = _with_warmup(body, n, warmup)
                target = _within_epochs(logged, "end", n, None)
                found.append(assess(schedule, 1, body.unknowns + 1, target, may_skip=False))
    return found


def _is_plain(schedule: Schedule) -> bool:
    family, arguments = family_of(schedule)
    return "warmup" not in arguments and family in ("linear", "cosine", "constant")


def _epochs_and_warmups(
    epochs: Ints, shares: Floats, length: float | None
) -> Iterator[tuple[float, int]]:
    """After `epochs` of n steps, a warmup of W steps is at (n * epochs - 1) / W."""
    if not ((shares > 1e-6) & (shares <= 1)).all():
        return
    per_epoch = np.diff(shares[:2] if len(shares) > 1 else [0, shares[0]])[0]
    if length:
        yield length, round((length * epochs[-1] - 1) / shares[-1])
    elif len(shares) > 1 and per_epoch > shares[0] and epochs[0] == 1:
        yield round(per_epoch / (per_epoch - shares[0])), round(1 / (per_epoch - shares[0]))
    # A warmup of whole epochs, where the rows have too few digits to give it exactly.
    whole = round(epochs[-1] / shares[-1])
    shortfalls = epochs - whole * shares
    for shortfall in (*shortfalls[:3], shortfalls.mean()):
        if length or 1e-7 < shortfall < 0.6:
            n = length or round(1 / shortfall)
            yield n, round(n * whole)


def _with_warmup(body: Candidate, length: float, warmup: int) -> Schedule:
    family, arguments = family_of(body.schedule)
    if "total" in arguments:
        arguments["total"] = f"{body.schedule.total}ep"
    stairs = build(family, arguments).stairs("1ep")
    epochs, rest = divmod(warmup, length)
    schedule = stairs * constant(1, warmup=warmup if rest else f"{epochs:.0f}ep", warmup_from=0)
    if body.offset:  # YOLOv5 and older Ultralytics fall an epoch behind after the warmup.
        schedule = chain(
            schedule.until(f"{epochs + 1:.0f}ep"), stairs.shift(round(epochs * length))
        )
    return schedule.bind(steps_per_epoch=length)
