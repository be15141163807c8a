"""The model card that transformers' Trainer writes."""

from __future__ import annotations

import math

from lrplan.core.schedule import Schedule
from lrplan.importers import get_scheduler, trainer_rules
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.formats import axolotl
from lrplan.importers.get_scheduler import SchedulerCall
from lrplan.importers.questions import IDENTIFY, Question

_NEED_NO_KWARGS = ("linear", "cosine", "constant", "constant_with_warmup")


def recognises(config: Config) -> bool:
    return {"model_card", "lr_scheduler_type"} <= config.names


def convert(config: Config, facts: Facts) -> Schedule:
    card, peak = config.section("model_card"), facts.peak(config, "learning_rate")
    total = _length(config, facts)
    # Only 4.x writes a ratio on a card.
    version = trainer_rules.transformers_version(config, facts) or (4,)
    warmup = trainer_rules.warmup(config, facts, total, version, prefix="lr_scheduler_")
    facts.agree("warmup_steps", warmup, "the card")
    if "axolotl" in card:
        return axolotl.scheduled(card.section("axolotl"), peak, warmup, total, facts)
    kind = get_scheduler.kind_in(config, "lr_scheduler_type", "linear")
    if kind not in _NEED_NO_KWARGS and "lr_scheduler_kwargs" not in config:
        raise Question(
            f"a model card leaves out lr_scheduler_kwargs, which shape {kind}. {IDENTIFY}",
            {"variables": "lr_scheduler_kwargs"},
            "If you know them ({} for none), give",
        )
    call = SchedulerCall(kind, peak, warmup, total, config.section("lr_scheduler_kwargs"), version)
    return get_scheduler.schedule(call, facts)


def _length(config: Config, facts: Facts) -> int | None:
    total = trainer_rules.length(config, facts, None, "training_steps", "num_epochs")
    if total is None and (per_epoch := _epoch_in_results(config)):
        facts.note(f"the table of results shows {per_epoch:,} steps in an epoch.")
        return math.ceil(config.positive("num_epochs") * per_epoch)
    return total


def _epoch_in_results(config: Config) -> int | None:
    """The steps in an epoch, if just one number explains every row's rounded epoch."""
    rows = config.section("model_card").sections("results")
    rows = [row for row in rows if row.is_on("step") and row.is_on("epoch")]
    if not rows:
        return None
    places = 4 if any(len(row.text("epoch").partition(".")[2]) > 2 for row in rows) else 2
    marks = [(row.whole("step"), row.positive("epoch")) for row in rows]
    near = round(marks[-1][0] / marks[-1][1])
    if (
        all(mark == (near * epoch, epoch) for epoch, mark in enumerate(marks, start=1))
        and near % 10
    ):
        return near  # a row at the end of each epoch, and no round number of steps by chance
    if "gradient_accumulation_steps" in config:
        return None  # the epoch counts batches, and versions round it to updates differently
    fitting = [
        steps
        for steps in range(max(near - 1, 1), near + 2)
        if all(math.isclose(round(step / steps, places), epoch) for step, epoch in marks)
    ]
    return fitting[0] if len(fitting) == 1 else None
