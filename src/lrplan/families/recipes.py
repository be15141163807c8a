"""Well-tried schedules, ready to use."""

from __future__ import annotations

from typing import Literal

from lrplan.core import arguments
from lrplan.core.arguments import Count, Period
from lrplan.core.calls import Traits
from lrplan.core.durations import WHOLE_RUN
from lrplan.core.errors import unknown
from lrplan.core.schedule import Schedule, builder_with
from lrplan.families.annealed import cosine
from lrplan.families.endless import multistep

__all__ = ["resnet", "transformer"]

_POWERS = {"linear": 1.0, "sqrt": 0.5}


def scale_lr(
    lr: float,
    *,
    batch_size: Count,
    base_batch_size: Count,
    rule: Literal["linear", "sqrt"] = "linear",
) -> float:
    """The rate for `batch_size`, given that `lr` suits `base_batch_size`.

    These are rules of thumb. Public sweeps of AdamW give a power of 0.3 to 0.6, well short of
    "linear". `lrplan scale` (docs/scaling.md) fits the power to a sweep of your own.

    >>> scale_lr(0.1, batch_size=1024, base_batch_size=256, rule="sqrt")
    0.2
    """
    if not isinstance(rule, str) or rule not in _POWERS:
        raise unknown("rule", rule, _POWERS)
    size = arguments.count("batch_size", batch_size)
    ratio = size / arguments.count("base_batch_size", base_batch_size)
    return float(arguments.rate("lr", lr) * ratio ** _POWERS[rule])


@builder_with(Traits(), prefix="recipes.")
def transformer(
    total: Period = WHOLE_RUN,
    *,
    batch_size: Count | None = None,
    base_batch_size: Count | None = None,
) -> Schedule:
    """For AdamW: a peak of 3e-4, warmup over 1%, then cosine to 10% of the peak.

    Given both batch sizes, the peak follows the linear scaling rule. Public sweeps of AdamW give
    a power of 0.3 to 0.6 instead, so for a large change use `lrplan scale` (docs/scaling.md).

    >>> print(transformer(total=100_000))
    cosine(3e-4, warmup=1%, end=10%, total=100k)
    """
    peak = 3e-4
    if batch_size and base_batch_size:
        peak = scale_lr(peak, batch_size=batch_size, base_batch_size=base_batch_size)
    return cosine(peak, warmup="1%", end="10%", total=total)


@builder_with(Traits(), prefix="recipes.")
def resnet() -> Schedule:
    """For SGD: 0.1, divided by 10 at epochs 30, 60 and 90 of 100.

    >>> resnet().bind(steps_per_epoch=50).total
    5000
    """
    return multistep(0.1, milestones=["30ep", "60ep", "90ep"], total="100ep")
