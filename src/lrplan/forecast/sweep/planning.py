"""From the numbers of a fit to a run that can be started: round, and in every unit."""

from __future__ import annotations

import math
from typing import NamedTuple

from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule, as_schedule
from lrplan.forecast.sweep.trials import Trials
from lrplan.spec.data import from_dict

USUAL_SHAPE = "cosine(1, warmup=1%, end=10%)"


class PlannedRun(NamedTuple):
    """A run to make. A count that the table gives no way to know is None."""

    params: int
    tokens: int | None
    samples: int | None
    steps: int | None
    batch_tokens: int | None
    batch_size: int | None
    peak: float


def plan(trials: Trials, params: float, length: float, batch: float, peak: float) -> PlannedRun:
    """`length` and `batch` are in the unit of the trials."""
    per_unit: dict[str, float] = {trials.unit: 1.0}
    if trials.seq_len and trials.unit == "tokens":
        per_unit["samples"] = trials.seq_len
    if trials.batch_known:
        per_unit["steps"] = batch

    def count(amount: float, unit: str) -> int | None:
        return max(round(amount / per_unit[unit]), 1) if unit in per_unit else None

    return PlannedRun(
        params=round(params),
        tokens=count(length, "tokens"),
        samples=count(length, "samples"),
        steps=count(length, "steps"),
        batch_tokens=count(batch, "tokens") if trials.batch_known else None,
        batch_size=count(batch, "samples") if trials.batch_known else None,
        peak=two_digits(peak),
    )


def two_digits(rate: float) -> float:
    return float(f"{rate:.2g}")


def practical_batch(batch: float, trials: Trials) -> int:
    """A near number of whole samples that splits well among devices."""
    sample = trials.seq_len or 1
    samples = max(batch / sample, 1)
    multiple = 2 ** max(math.floor(math.log2(samples)) - 3, 0)
    return int(round(samples / multiple) * multiple * sample)


def schedule_for(run: PlannedRun, shape: Schedule | str | None) -> Schedule:
    """`shape`, at the run's peak and length."""
    call = as_schedule(shape or USUAL_SHAPE).with_peak(run.peak).to_dict()
    if "schedule" in call:  # it wraps another, so the length is not its own
        raise ScheduleError("give `schedule=` as one family or chain, such as wsd(1, warmup=1%).")
    total = run.steps or (f"{run.tokens} tok" if run.tokens else f"{run.samples} samples")
    schedule = from_dict({**call, "total": total})
    if schedule.is_complete or not (run.batch_tokens or run.batch_size):
        return schedule
    return schedule.bind(tokens_per_step=run.batch_tokens, samples_per_step=run.batch_size)
