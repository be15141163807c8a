"""Runs a task many times: here, in several processes, or on a cluster."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from lrplan.core import arguments
from lrplan.core.errors import printable
from lrplan.core.extras import require
from lrplan.core.schedule import Schedule
from lrplan.lab.tasks import Outcome, Task, read_outcome

T = TypeVar("T")

_BLOWN_UP = 10  # times the first loss


def run_once(task: Task, schedule: Schedule, seed: int) -> Outcome:
    """One run. If it diverges, its loss is infinite."""
    try:
        with np.errstate(all="ignore"):
            outcome = read_outcome(task.train(schedule, seed))
    except (FloatingPointError, OverflowError):
        return Outcome(math.inf, (), math.inf)
    first = next(iter(outcome.losses), 0.0)
    blew_up = first > 0 and outcome.loss > _BLOWN_UP * first
    if blew_up or not math.isfinite(outcome.loss):
        return Outcome(math.inf, outcome.losses, math.inf)
    return outcome


def run_each(
    function: Callable[..., T], calls: Sequence[tuple[Any, ...]], jobs: int | None
) -> Iterable[T]:
    """The result of each call, in order. With `jobs=None`, `joblib.parallel_config` decides."""
    if jobs is None and not sys.modules.get("joblib"):  # then nothing has been configured
        jobs = 1
    if jobs is not None and arguments.count("jobs", jobs) == 1:
        return (function(*call) for call in calls)
    require("joblib", extra="tools")
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    one_by_one = get_active_backend()[0].supports_return_generator  # Ray's backend cannot
    parallel = Parallel(jobs, batch_size=1, return_as="generator" if one_by_one else "list")
    results: Iterable[T] = parallel(delayed(function)(*call) for call in calls)
    return results


def announce(text: str) -> None:
    """Costs and progress go to stderr, so that they never mix with a result."""
    print(printable(text), file=sys.stderr, flush=True)
