"""GPT-NeoX, from version 2.0 on."""

from __future__ import annotations

import math

from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.endless import exponential
from lrplan.importers import deepspeed_schedulers, rate_names
from lrplan.importers.arcs import Excerpt, Part, arc, assemble, flat, half_waves, tidy
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.questions import cannot_reproduce

_LENGTHS = {"train_iters", "lr_decay_iters", "lr_decay_style", "lr_decay_fraction"}
_SETTINGS = {*_LENGTHS, "lr", "min_lr", "warmup", "scheduler"}
_STYLES = ("constant", "linear", "cosine", "exponential")
_HALVING = 0.693  # its logarithm of 2


def recognises(config: Config) -> bool:
    optimizer = config.children.get("optimizer", Config({}))
    return bool(config.names & _LENGTHS) and optimizer.has_section("params")


def convert(config: Config, facts: Facts) -> Schedule:
    rate_names.check_settings(config, facts, "gpt-neox", _SETTINGS)
    total = _length(config, facts)
    optimizer = config.section("optimizer")
    if optimizer.text("type", "adam").lower() == "onebitadam":  # it leaves the rate to DeepSpeed
        facts.given.update(steps=total)
        return deepspeed_schedulers.schedule(config, facts)
    if "scheduler" in config:
        raise cannot_reproduce("scheduler", "versions of DeepSpeed differ on which scheduler wins")
    if config.is_on("use_mup"):
        facts.note("use_mup divides some parameters' rate by their width. This is the main one.")
    peak, floor = facts.peak(optimizer.section("params"), "lr"), config.number("min_lr", 0)
    planned = math.floor(total * config.number("lr_decay_fraction", 1))
    end = max(config.whole("lr_decay_iters", planned), 1)
    warmup = config.number("warmup", 0.01) * end
    if warmup >= end or floor >= peak:
        raise ScheduleError("warmup must be a share below 1, and min_lr must be below the rate.")
    style = config.choice("lr_decay_style", _STYLES, "linear")
    if style == "cosine" and total > end + 1:
        facts.note(f"this cosine rises again after step {end:,}.")
    decay = _decay(style, peak, floor, warmup, end, total)
    return assemble([arc(0, peak, 0, warmup), *decay], total)


def _length(config: Config, facts: Facts) -> int:
    if "train_iters" in config:
        return facts.agree("steps", config.whole("train_iters", least=1), "train_iters")
    return int(facts.need("steps", "the file has no train_iters"))


def _decay(
    style: str, peak: float, floor: float, warmup: float, end: int, total: int
) -> list[Part]:
    """Only the cosine aims at `min_lr`. The others aim lower, and stop where they meet it."""
    span = end - warmup
    if style == "cosine":
        turns = max(math.ceil((total - 1 - warmup) / span), 1)
        return list(half_waves(peak, floor, warmup, span * turns, turns / 2, 0))
    if style == "linear":
        return [arc(peak, floor, warmup, warmup + span * (1 - floor / peak))]
    if style == "constant":
        return []
    start, gamma = math.ceil(warmup), math.exp(-_HALVING / span)
    falling = Excerpt(start, exponential(tidy(peak * gamma ** (start - warmup)), gamma=gamma))
    if not floor:
        return [falling]
    return [falling, flat(floor, warmup + span * math.log(peak / floor) / _HALVING)]
