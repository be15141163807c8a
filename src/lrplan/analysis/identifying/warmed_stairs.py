"""The form of Ultralytics and YOLOv5: a rate for each epoch, times a warmup in steps."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from lrplan.analysis.checking.logged import Floats, Ints, Logged
from lrplan.analysis.identifying.candidates import Candidate, SearchTarget, assess, rank, search
from lrplan.analysis.identifying.views import top_of
from lrplan.core.anatomy import family_of
from lrplan.core.calls import build
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.endless import constant
from lrplan.families.phases import chain

_MOST_BODIES = 6
_USUAL_FLOORS = (1, 10)
"""In percent of the peak."""


def warmed_stairs(logged: Logged, length: float | None) -> Iterator[tuple[Schedule, float, int]]:
    """Schedules to try on the ends of epochs, each with its epoch's length and its unknowns.

    The rows after the warmup give the stairs. The first rows, over the stairs, give the warmup.
    """
    top = top_of(logged)
    if not top or len(logged) < top + 5:
        return
    warming = logged[:top]
    for body in _bodies(logged[top + 2 :]):
        shares = warming.rates / np.maximum(body.schedule(warming.steps), 1e-300)
        for n, warmup in _epochs_and_warmups(warming.steps + 1, shares, length):
            with suppress(ScheduleError):
                yield _with_warmup(body, n, warmup), n, body.unknowns + 1


def _bodies(after: Logged) -> list[Candidate]:
    target = SearchTarget(after, total=int(after.steps[-1]) + 1, offsets=(0, 1), may_skip=False)
    bodies = [body for body in search(target) if body.exact and _is_plain(body.schedule)]
    # These tools decay to a floor, though a line to 0 that ends later draws the same rows.
    moved = (other for body in bodies for other in _at_usual_floors(body))
    bodies = sorted({(c.schedule, c.offset): c for c in (*bodies, *moved)}.values(), key=rank)
    floored = [body for body in bodies if "end" in body.schedule.to_dict()]
    return (floored or bodies)[:_MOST_BODIES]


def _at_usual_floors(body: Candidate) -> Iterator[Candidate]:
    """The same line, ended at a usual floor. A run that stopped early never shows its own."""
    family, arguments = family_of(body.schedule)
    if family != "linear" or not body.schedule.total or "end" in arguments:
        return
    for percent in _USUAL_FLOORS:
        total = round(body.schedule.total * (1 - percent / 100))
        line = build(family, {**arguments, "end": f"{percent}%", "total": total})
        if (other := assess(line, body.offset, body.unknowns, body.target, False)).exact:
            yield other


def _is_plain(schedule: Schedule) -> bool:
    family, arguments = family_of(schedule)
    return "warmup" not in arguments and family in ("linear", "cosine", "constant")


def _epochs_and_warmups(
    epochs: Ints, shares: Floats, length: float | None
) -> Iterator[tuple[float, int]]:
    """Guesses at n and W: after e epochs of n steps, a warmup of W steps is at (n * e - 1) / W."""
    if not ((shares > 1e-6) & (shares <= 1)).all():
        return
    whole_epochs = round(epochs[-1] / shares[-1])
    if length:
        yield length, round((length * epochs[-1] - 1) / shares[-1])
        yield length, round(length * whole_epochs)
        return
    if len(shares) > 1 and epochs[0] == 1:
        per_epoch = shares[1] - shares[0]
        per_step = per_epoch - shares[0]
        if per_step > 0:
            yield round(per_epoch / per_step), round(1 / per_step)
    # Where the rows have too few digits for that, take the warmup to last whole epochs.
    steps_in_epochs = epochs - whole_epochs * shares
    for step in (*steps_in_epochs[:3], steps_in_epochs.mean()):
        if 1e-7 < step < 0.6:
            yield round(1 / step), round(1 / step) * whole_epochs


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
