"""What it means when a log's steps repeat or go back: another run, or a resume."""

from __future__ import annotations

from itertools import pairwise
from typing import Literal

import numpy as np

from lrplan.core.errors import ScheduleError
from lrplan.logs.columns import Floats, Ints
from lrplan.logs.record import Series

MOST_ROWS_A_STEP = 8


def run_numbers(steps: Ints, rates: Floats, unit: str) -> tuple[Ints, Literal["restart", "order"]]:
    """Which run each entry belongs to, where no column says so, and how that was told."""
    numbers = np.zeros(len(steps), np.int64)
    if (np.diff(steps) > 0).all():
        return numbers, "restart"
    is_shuffled = _is_shuffled(steps)
    if not is_shuffled:
        numbers = restart_numbers(steps)
    order = np.argsort(steps, kind="stable") if is_shuffled else np.arange(len(steps))
    repeats = np.diff(steps[order]) == 0
    disputed = np.unique(steps[order][1:][repeats & (np.diff(rates[order]) != 0)])
    # A resume may log one step again. Other rates at many steps are those of another run or group.
    by_chance = 0 if is_shuffled else max(1, int(np.count_nonzero(~repeats)) // 10)
    if len(disputed) <= by_chance:
        return numbers, "restart"
    index = np.arange(len(steps))
    place = index - np.maximum.accumulate(np.where(np.append(False, repeats), 0, index))
    if unit == "epoch" or place.max() >= MOST_ROWS_A_STEP:
        raise ScheduleError(
            f"it has several different rates at {unit} {disputed[0]:,}, and no column that tells "
            "them apart. Give `log_every=`, the number of updates from one row to the next."
        )
    numbers[order] = numbers[order] * MOST_ROWS_A_STEP + place
    return np.unique(numbers, return_inverse=True)[1], "order"


def restart_numbers(steps: Ints) -> Ints:
    """How many times the counter has begun again before each entry."""
    begins = np.zeros(len(steps), np.int64)
    edges = [0, *(np.flatnonzero(np.diff(steps) < 0) + 1).tolist(), len(steps)]
    first, gap = steps[0], np.median(np.abs(np.diff(steps))) if len(steps) > 1 else 0
    for start, stop in pairwise(edges[1:]):
        # Two files may have been joined in the wrong order.
        leads_up_to_it = 0 < first - steps[stop - 1] <= 2 * gap
        begins[start] = steps[start] <= first and not leads_up_to_it
        first = steps[start] if begins[start] else min(first, steps[start])
    return np.cumsum(begins)


def series_of(name: str, steps: Ints, values: Floats) -> Series:
    """The history of the model that survived. What a resume went over again is kept beside it."""
    if (np.diff(steps) > 0).all():
        return Series(name, steps, values)
    if _is_shuffled(steps):
        order = np.argsort(steps, kind="stable")
        steps, values = steps[order], values[order]
    is_news = np.append(True, (np.diff(steps) != 0) | (np.diff(values) != 0))
    steps, values = steps[is_news], values[is_news]
    edges = [0, *(np.flatnonzero(np.diff(steps) <= 0) + 1).tolist(), len(steps)]
    survives, abandoned = np.ones(len(steps), bool), []
    resumed, reached = np.iinfo(np.int64).max, -1
    for start, stop in reversed(list(pairwise(edges))):
        if steps[start] <= reached and resumed <= steps[stop - 1]:
            lost = slice(start + int(np.searchsorted(steps[start:stop], resumed)), stop)
            survives[lost] = False
            abandoned.append(Series(name, steps[lost], values[lost]))
        resumed, reached = min(resumed, steps[start]), max(reached, steps[stop - 1])
    order = np.flatnonzero(survives)[np.argsort(steps[survives], kind="stable")]
    order = order[np.append(np.diff(steps[order]) > 0, True)]
    return Series(name, steps[order], values[order], tuple(reversed(abandoned)))


def last_of_each_step(name: str, steps: Ints, values: Floats) -> Series:
    """For losses, which may be logged for each micro-batch of a step."""
    last = np.append(np.diff(steps) != 0, True)[: len(steps)]
    found = series_of(name, steps[last], values[last])
    return Series(name, found.steps, found.values)


def starts_later(later: Series, earlier: Series) -> bool:
    """Whether `later` starts partway through a run, and not at its beginning as `earlier` does."""
    return bool(later.steps[0] > earlier.steps[0] + np.diff(earlier.steps[:2]).sum())


def resumed(earlier: Series, later: Series) -> Series | None:
    """The two as one, if `later` goes on from about where `earlier` stopped."""
    reach = earlier.steps[-1] + 2 * np.diff(earlier.steps).max(initial=1)
    if not starts_later(later, earlier) or later.steps[0] > reach:
        return None
    kept = earlier.steps < later.steps[0]
    steps = np.append(earlier.steps[kept], later.steps)
    return Series(later.name, steps, np.append(earlier.values[kept], later.values))


def _is_shuffled(steps: Ints) -> bool:
    """Going back in many rows is no restart: the rows are merely out of order."""
    return bool(np.count_nonzero(np.diff(steps) < 0) > max(1, len(steps) // 4))
