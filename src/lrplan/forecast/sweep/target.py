"""The run that advice is wanted for, in the units of the sweep."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lrplan.core.durations import read_amount, write_amount
from lrplan.core.errors import ScheduleError, quoted
from lrplan.forecast.sweep.trials import Trials, varies

MOST = 10**18
_OWN_UNITS = {
    "tokens": " tok",
    "batch_tokens": " tok",
    "samples": " samples",
    "batch_size": " samples",
}

Amount = int | float | str
"""A count as people write it: 7_000_000_000, 7e9 or "7B"."""


class BigRun(NamedTuple):
    params: float
    length: float
    batch: float | None  # None leaves it to the advice

    def describe(self, unit: str) -> str:
        return f"{rounded(self.params)} parameters and {rounded(self.length)} {unit}"


def rounded(count: float) -> str:
    """To three digits: 215M, 1.07B."""
    count = float(f"{count:.3g}")
    for letter, size in (("T", 1e12), ("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= size:
            return f"{count / size:g}{letter}"
    return write_amount(round(count))


def read_target(trials: Trials, params: Amount, **given: Amount | None) -> BigRun:
    """`given` has `tokens`, `samples`, `steps`, `batch_tokens` and `batch_size`."""
    counts = {name: _count(name, value) for name, value in given.items() if value is not None}
    lengths = [name for name in ("tokens", "samples", "steps") if name in counts]
    batches = [name for name in ("batch_tokens", "batch_size") if name in counts]
    if len(lengths) != 1:
        raise ScheduleError("give the run's length as one of `tokens=`, `samples=` and `steps=`.")
    if len(batches) > 1:
        raise ScheduleError("give the batch as `batch_tokens=` or as `batch_size=`, not both.")

    batch = None
    if not trials.batch_known:
        if batches or lengths != [trials.unit]:
            raise ScheduleError(
                f"the table gives no batch, so advice is for the runs' own batch, at a length in "
                f"`{trials.unit}=`. For any other, name theirs with `batch_size_column=`."
            )
        batch = 1.0
    elif batches:
        batch = counts[batches[0]] * _in_unit(trials, batches[0])

    if lengths == ["steps"]:
        if batch is None and varies(trials.logs.batch):
            raise ScheduleError(
                "a length in steps depends on the batch. Fix that with `batch_tokens=` or "
                f"`batch_size=`, or give the length as `{trials.unit}=`."
            )
        batch = batch or float(np.median(trials.batch))
        length = counts["steps"] * batch
    else:
        length = counts[lengths[0]] * _in_unit(trials, lengths[0])
    if batch and batch > length:
        raise ScheduleError("the batch is larger than the whole run.")
    return BigRun(_count("params", params), length, batch)


def _count(name: str, value: Amount) -> float:
    amount = read_amount(str(value).upper())  # also 7b, and NumPy's numbers
    units = ("", _OWN_UNITS.get(name))
    if amount is None or amount[1] not in units or not 1 <= amount[0] <= MOST:
        raise ScheduleError(
            f"`{name}=` must be a count such as 4096, 1e9 or 7B, not {quoted(value)}."
        )
    return float(amount[0])


def _in_unit(trials: Trials, name: str) -> float:
    """What turns the argument `name` into the sweep's unit."""
    unit = "tokens" if name.endswith("tokens") else "samples"
    if unit == trials.unit:
        return 1.0
    if trials.seq_len is None:
        raise ScheduleError(
            f"the table counts {trials.unit}, and `{name}=` counts {unit}. "
            "Give `seq_len=`, the tokens in a sample."
        )
    return trials.seq_len
