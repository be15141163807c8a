"""Judge the rates of several parameter groups against one schedule."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from lrplan.analysis.checking.logged import Logged
from lrplan.analysis.checking.verdict import Verdict, check
from lrplan.core.errors import quoted
from lrplan.core.schedule import Schedule


def check_groups(
    schedule: Schedule, groups: Mapping[str, tuple[ArrayLike, ArrayLike]], *, by_epoch: bool = False
) -> tuple[str, Verdict]:
    """The group that decides the check, and its verdict. `groups` maps names to steps and rates.

    One group must follow the schedule. The others may have a peak and a floor of their own, as
    with layer-wise decay, but must follow its shape.
    """
    logs = {name: Logged.of(*entries) for name, entries in groups.items()}
    length = schedule.run.steps_per_epoch or 1 if by_epoch else 1

    def scale(name: str) -> float:
        logged = logs[name].sample(256)
        planned = schedule(np.minimum(logged.steps, 2**53 // length) * length)
        return logged.peak / (float(planned.max()) or 1.0)

    main = min(logs, key=lambda name: abs(np.log(scale(name) or 1e-30)))
    verdict = check(schedule, *groups[main], by_epoch=by_epoch)
    if not verdict or len(logs) == 1:
        return main, verdict
    for name, logged in logs.items():
        if name == main or _moves_with(logged, logs[main]):
            continue
        factor = float(f"{scale(name):.3g}")
        other = check(schedule, *groups[name], by_epoch=by_epoch)
        other = other or check(factor * schedule, *groups[name], by_epoch=by_epoch)
        if not other:
            note = (
                f"The group {quoted(main)} did follow the schedule. "
                "If the others have schedules of their own, check each with --lr-column."
            )
            return name, replace(other, notes=(note,))
    note = (
        f"Of {len(logs)} groups, {quoted(main)} has the plan's rates and the rest have its shape."
    )
    return main, replace(verdict, notes=(note, *verdict.notes))


def _moves_with(other: Logged, main: Logged) -> bool:
    if not other.peak:
        return True
    if not np.array_equal(other.steps, main.steps):
        return False
    # A shared floor takes up part of a group's range. A group that does not move is all floor.
    terms = np.stack([main.rates / (main.peak or 1.0), np.ones(len(main))], axis=1)
    for used in (terms[:, :1], terms):
        weights = np.linalg.lstsq(used, other.rates, rcond=None)[0]
        error = np.abs(used @ weights - other.rates) - other.tolerance
        rounding = weights[0] * main.tolerance / (main.peak or 1.0)
        if weights[0] > other.peak / 4 and (error <= rounding + 0.005 * other.peak).all():
            return True
    return False
