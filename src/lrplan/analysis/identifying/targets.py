"""What a log's rows may hold: the rate of a step, of an epoch, or an epoch's mean."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from lrplan.analysis.checking.logged import Floats, Logged
from lrplan.analysis.checking.readings import MOST_AVERAGED, epoch_offsets, one_entry_an_epoch
from lrplan.analysis.identifying.candidates import Candidate, Target, assess, search
from lrplan.analysis.identifying.forms import LENGTHS
from lrplan.analysis.identifying.views import top_of
from lrplan.core.anatomy import family_of
from lrplan.core.calls import build
from lrplan.core.errors import ScheduleError
from lrplan.families.endless import constant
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
            yield search(Target(stepped[0], "epoch", None, (0,), may_skip=False, note=_IN_EPOCHS))
    found = search(Target(logged, total=log.total))
    if log.other_origin and logged.steps[0] + log.other_origin >= 0:
        moved = replace(logged, steps=logged.steps + log.other_origin)
        note = f"The log does not show its origin. Its steps were moved by {log.other_origin:+,}."
        found += search(Target(moved, total=log.total, note=note))
    yield found


def _by_epoch(logged: Logged, log: Log) -> Iterator[list[Candidate]]:
    offsets = epoch_offsets(int(logged.steps[0]))
    yield search(Target(logged, "epoch", None, offsets, may_skip=False, note=_IN_EPOCHS))
    logged = replace(logged, steps=logged.steps - offsets[0])
    length = log.steps_per_epoch
    if logged.steps[-1] * (length or 1) > 2**52:
        return
    yield _warmed_stairs(logged, length)
    for part in ("mean", "end", "start"):
        n = length or _length_from_warmup(logged, part)
        if n and (part != "mean" or n * logged.steps[-1] <= MOST_AVERAGED):
            yield search(_within_epochs(logged, part, n, log.total))


def _within_epochs(logged: Logged, part: str, length: float, total: int | None) -> Target:
    steps = np.rint((logged.steps + (part == "end")) * float(length)).astype(np.int64)
    held = "the mean rate" if part == "mean" else f"the rate at the {part}"
    return Target(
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
    if not top or len(logged) < top + 4:
        return []
    after = Target(logged[top + 1 :], offsets=(0,), may_skip=False)
    found = []
    for body in [c for c in search(after) if c.exact][:6]:
        with suppress(ScheduleError):
            found.append(_with_warmup(body, logged, top, length))
    return found


def _with_warmup(body: Candidate, logged: Logged, top: int, length: float | None) -> Candidate:
    family, arguments = family_of(body.schedule)
    if "warmup" in arguments or build(family, arguments) != body.schedule:
        raise ScheduleError("the body is not one plain family.")
    shares: Floats = logged.rates[:top] / np.maximum(body.schedule(logged.steps[:top]), 1e-300)
    length = length or _length_from_warmup(
        replace(logged[: top + 1], rates=np.append(shares, 1)), "end"
    )
    if not length or not 1e-6 < shares[-1] <= 1:
        raise ScheduleError("the first rows are not a warmup.")
    warmup = round(((logged.steps[top - 1] + 1) * length - 1) / shares[-1])
    in_epochs = {
        name: f"{size}ep"
        for name, size in arguments.items()
        if name in (*LENGTHS, "every") and isinstance(size, int)
    }
    stairs = build(family, {**arguments, **in_epochs}).stairs("1ep")
    over = f"{round(warmup / length)}ep" if warmup % length == 0 else warmup
    schedule = (stairs * constant(1, warmup=over, warmup_from=0)).bind(steps_per_epoch=length)
    target = _within_epochs(logged, "end", length, None)
    return assess(schedule, 1, body.unknowns + 1, target, may_skip=False)
