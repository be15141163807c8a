"""Builds the scheduler, and has the trainer tell it how the run goes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from torch.optim import Optimizer

from lrplan.core.errors import MissingFact, ScheduleError
from lrplan.core.schedule import Part
from lrplan.lightning import length
from lrplan.lightning.callback import Follower, follow
from lrplan.lightning.feeding import PlateauFeed
from lrplan.lightning.pacing import Pace
from lrplan.lightning.skipping import SkippedBatches
from lrplan.torch.framework import incomplete_plans, scheduler_for

if TYPE_CHECKING:
    from lightning import LightningModule


def configure(
    module: LightningModule,
    optimizer: Optimizer | Sequence[Optimizer],
    schedule: Part | Sequence[Part],
    *,
    monitor: str | None = None,
    **options: Any,
) -> Any:
    """What `configure_optimizers` should return: the optimizer, scheduled at every update.

    Units such as "1%" and "5ep" are taken from the trainer. `monitor` names the logged metric
    that feeds `plateau=`. `options` go to `torch.Scheduler`.
    """
    trainer, plateau = module.trainer, options.get("plateau")
    if monitor is not None and plateau is None:
        raise ScheduleError("monitor= names the metric for a plateau. Give plateau= too.")
    if plateau is not None and plateau.reports:
        plateau.reset()  # those were from an earlier fit. A checkpoint is loaded after this.
    facts = cache(lambda: length.whole_run(trainer))
    try:
        scheduler = scheduler_for(optimizer, schedule, facts, options)
    except MissingFact as missing:
        raise length.not_known(missing, trainer) from None

    followers: list[Follower] = []
    if module.automatic_optimization:
        followers.append(SkippedBatches(scheduler))
    if plateau is not None:
        followers.append(PlateauFeed(plateau, monitor))
    plans = incomplete_plans(schedule, options)
    if plans and options.get("count", "updates") in ("updates", "calls"):
        followers.append(Pace(scheduler, plans, facts()))
    follow(trainer, scheduler, followers)

    first, *others = scheduler.optimizers
    config = {"optimizer": first, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}
    return [config, *({"optimizer": other} for other in others)] if others else config
