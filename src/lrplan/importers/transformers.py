"""The training arguments of transformers 4.x and 5.x, and of the tools that pass theirs on."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Schedule
from lrplan.families.cycles import restarts
from lrplan.families.endless import constant, inverse_sqrt, inverse_time
from lrplan.importers import deepspeed, document
from lrplan.importers.arcs import Arc, arc, draw, endless, flat, half_waves
from lrplan.importers.facts import Facts, Missing
from lrplan.importers.settings import Settings, cannot_reproduce

_READ = {
    "learning_rate", "lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps", "warmup_ratio",
    "max_steps", "num_train_epochs",
}  # fmt: skip
_TYPICAL = _READ | {"output_dir", "per_device_train_batch_size", "gradient_accumulation_steps"}
_KWARGS = {
    "linear": (),
    "cosine": ("num_cycles",),
    "cosine_with_restarts": ("num_cycles",),
    "polynomial": ("lr_end", "power"),
    "constant": (),
    "constant_with_warmup": (),
    "inverse_sqrt": ("timescale",),
    "cosine_with_min_lr": ("num_cycles", "min_lr", "min_lr_rate"),
    "cosine_warmup_with_min_lr": ("num_cycles", "min_lr", "min_lr_rate", "warmup_lr_rate"),
    "warmup_stable_decay": (
        "num_decay_steps", "num_stable_steps", "warmup_type", "decay_type", "min_lr_ratio",
        "num_cycles",
    ),
}  # fmt: skip
_ENDLESS = ("constant", "constant_with_warmup", "inverse_sqrt")
_WARMUPS = {"linear": "linear", "cosine": "cosine", "1-sqrt": "sqrt[1:0]"}
_DECAYS = {"linear": "linear", "cosine": "cosine", "1-sqrt": "sqrt"}

SCHEDULING = re.compile(
    r"warm_?up|^(lr_|learning_rate_)?sched|^lr$|^lr_|^relora|^jagged|cool_?down|^cosine_"
    r"|^decay_(steps|style|rate|epochs)"
    r"|^(min|max|end|final|peak|base|init|initial)_(lr|learning_rate)"
)
"""Names that other tools give to settings which change the rate."""
_OTHER_RATES = re.compile(
    r"_lr$|_lr_|_learning_rate$|^lr_groups$|^learning_rate_|layer\w{0,12}decay"
)
_AXOLOTL = {"lr_scheduler": "lr_scheduler_type", "num_epochs": "num_train_epochs"}


def recognises(config: Settings) -> bool:
    names = config.names
    return (
        "lr_scheduler_type" in names
        or (bool(names) and names <= _READ)
        or (len(names & _TYPICAL) > 1 and bool(names & (_READ - {"max_steps", "num_train_epochs"})))
        or {"base_model", "learning_rate"} <= names
    )


def convert(config: Settings, facts: Facts, folder: Path) -> Schedule:
    axolotl = "base_model" in config and not config.names & set(_AXOLOTL.values())
    if axolotl:
        renamed = {_AXOLOTL.get(name, name): value for name, value in config.values.items()}
        facts.note("this is read as an Axolotl config, with Axolotl's defaults.")
        config = Settings({"lr_scheduler_type": "cosine", "num_train_epochs": 1, **renamed})
    _check_other_settings(config, facts)
    peak = facts.agree("learning_rate", config.number("learning_rate", 5e-5), "the file")
    if "learning_rate" not in config:
        facts.note("the file has no learning_rate, so this uses the default of 5e-5.")
    total = _length(config, facts)

    def needed() -> int:
        if total is None:
            raise Missing(
                "the run's length is in epochs, so it needs the updates in an epoch "
                "(or the steps of the whole run)",
                "steps_per_epoch",
            )
        return total

    warmup = (_axolotl_warmup if axolotl else _warmup)(config, facts, needed)
    facts.agree("warmup_steps", warmup, "the file")
    engine = _deepspeed_config(config, facts, folder)
    if engine and "scheduler" in engine:
        facts.note("the DeepSpeed config has a scheduler, which replaces lr_scheduler_type.")
        facts.given.update(learning_rate=peak, warmup_steps=warmup, steps=needed())
        return deepspeed.convert(engine, facts)
    kind = _kind(config)
    if "lr_scheduler_type" not in config:
        facts.note("the file has no lr_scheduler_type, so this is transformers' default, linear.")
    kwargs = config.section("lr_scheduler_kwargs")
    if kind.startswith("constant") and kwargs.values:
        facts.note(f"transformers ignores lr_scheduler_kwargs for {kind}.")
        kwargs = Settings({})
    kwargs.allow(_KWARGS[kind], f"lr_scheduler_kwargs ({kind})")
    if kind not in _ENDLESS:
        needed()
    return scheduled(kind, peak, warmup, total, kwargs, facts)


def _kind(config: Settings) -> str:
    name = config.text("lr_scheduler_type", "linear").lower().removeprefix("schedulertype.")
    if name in ("reduce_lr_on_plateau", "reduce_on_plateau", "greedy"):
        raise cannot_reproduce(f"lr_scheduler_type {name}", "it follows a metric, not the step")
    return Settings({"lr_scheduler_type": name}).choice("lr_scheduler_type", _KWARGS)


def _check_other_settings(config: Settings, facts: Facts) -> None:
    for name in sorted(filter(config.is_on, config.values.keys() - _READ)):
        if SCHEDULING.search(name) and name != "lr_groups":
            raise cannot_reproduce(
                quoted(name), "it is not a training argument of transformers. Remove or rename it"
            )
        if _OTHER_RATES.search(name):
            facts.note(f"{quoted(name)} gives some parameters another rate. This is the main one.")
    if str(config.get("optim"))[:13] == "schedule_free":
        facts.note("a schedule-free optimizer also warms up inside itself, which is not shown.")


def _length(config: Settings, facts: Facts) -> int | None:
    if config.signed("max_steps", -1) > 0:
        return facts.agree("steps", config.whole("max_steps"), "max_steps")
    per_epoch, steps = facts.get("steps_per_epoch"), facts.get("steps")
    if not per_epoch or (steps and "num_train_epochs" not in config):
        return int(steps) if steps else None
    if "num_train_epochs" not in config:
        facts.note("the file has no num_train_epochs or max_steps, so this uses 3 epochs.")
    total = math.ceil(config.positive("num_train_epochs", 3) * per_epoch)
    return facts.agree("steps", int(total), "num_train_epochs times steps_per_epoch")


def _warmup(config: Settings, facts: Facts, total: Callable[[], int]) -> int:
    steps, ratio = config.number("warmup_steps", 0), config.number("warmup_ratio", 0)
    if ratio > 1:
        raise ScheduleError(f"warmup_ratio must be at most 1, but it is {ratio:g}.")
    if steps and ratio and steps != ratio:
        facts.note("warmup_steps is set, so transformers ignores warmup_ratio.")
    share = steps or ratio
    return int(steps) if steps >= 1 or not share else math.ceil(total() * share)


def _axolotl_warmup(config: Settings, facts: Facts, total: Callable[[], int]) -> int:
    if "warmup_steps" in config:
        steps = config.whole("warmup_steps")
    else:
        steps = int(config.number("warmup_ratio", 0.03) * total())
        if "warmup_ratio" not in config:
            steps = min(steps, 100)
            facts.note("with no warmup set, Axolotl warms up for 3% of the run, up to 100 steps.")
    return 2 if steps == 1 else steps


def _deepspeed_config(config: Settings, facts: Facts, folder: Path) -> Settings | None:
    if not config.is_on("deepspeed"):
        return None
    name = config.get("deepspeed")
    if not isinstance(name, str) or name.lstrip().startswith("{"):
        return config.section("deepspeed")
    # The path is relative to where the run was started: here, or somewhere above the file.
    for base in (Path.cwd(), folder, *folder.parents):
        if os.path.isfile(base / name):
            try:
                engine = document.from_json(document.read_text(base / name))
                return Settings({"deepspeed": engine}).section("deepspeed")
            except ScheduleError as error:
                raise ScheduleError(f"its DeepSpeed config {quoted(name)}: {error}") from None
    facts.note(
        f"the DeepSpeed config {quoted(name)} was not found. "
        "If it has a scheduler, that one is used instead of this."
    )
    return None


def scheduled(
    kind: str, peak: float, warmup: int, total: int | None, kwargs: Settings, facts: Facts
) -> Schedule:
    """What `get_scheduler` gives."""
    if kind == "constant" and warmup:
        facts.note("constant ignores the warmup. For one, use constant_with_warmup.")
        warmup = 0
    if total is not None and warmup >= total:
        facts.note(f"this never reaches its peak: the warmup of {warmup:,} steps fills the run.")
    if kind.startswith("constant"):
        return endless(constant, peak, total, warmup, 0)
    if kind == "inverse_sqrt":
        timescale = kwargs.whole("timescale", warmup or 10_000, least=1)
        if timescale == warmup:
            return endless(inverse_sqrt, peak, total, warmup, 0)
        if "timescale" in kwargs:
            facts.note("transformers 4.x ignores timescale. This follows 5.x.")
        return endless(inverse_time, peak, total, warmup, 0, timescale=timescale, power=0.5)
    assert total is not None
    span = max(total - warmup, 1)
    rise = [arc(0, peak, 0, warmup)]
    if kind == "linear":
        return draw([*rise, arc(peak, 0, warmup, warmup + span)], total)
    if kind == "polynomial":
        end, power = kwargs.number("lr_end", 1e-7), kwargs.positive("power", 1)
        if end >= peak:
            raise ScheduleError(f"lr_end ({end:g}) must be below learning_rate ({peak:g}).")
        return draw([*rise, arc(peak, end, warmup, warmup + span, power)], total)
    if kind == "cosine_with_restarts":
        return _restarts(peak, warmup, total, kwargs.positive("num_cycles", 1), facts)
    cycles = kwargs.number("num_cycles", 0.5)
    if cycles > 0.5:
        facts.note(f"with num_cycles={cycles:g}, the cosine falls and then rises again.")
    if kind == "warmup_stable_decay":
        return draw(_stable_decay(peak, warmup, total, cycles, kwargs, facts), total)
    floor = 0.0 if kind == "cosine" else _floor(peak, kwargs)
    begin, taken_over = warmup, warmup
    if kind == "cosine_warmup_with_min_lr":  # its clock runs one step ahead
        begin, taken_over, rise = warmup - 1, warmup - 1, [arc(0, peak, -1, warmup - 1)]
        if "warmup_lr_rate" in kwargs and warmup:
            taken_over = max(begin, 1)
            rise = [arc(peak * kwargs.number("warmup_lr_rate"), peak, 0, taken_over)]
    return draw([*rise, *half_waves(peak, floor, begin, span, cycles, taken_over)], total)


def _floor(peak: float, kwargs: Settings) -> float:
    if ("min_lr" in kwargs) == ("min_lr_rate" in kwargs):
        raise ScheduleError("lr_scheduler_kwargs needs either min_lr or min_lr_rate, not both.")
    return kwargs.number("min_lr") if "min_lr" in kwargs else peak * kwargs.number("min_lr_rate")


def _restarts(peak: float, warmup: int, total: int, cycles: float, facts: Facts) -> Schedule:
    span = max(total - warmup, 1)
    if cycles == 1:
        facts.note("with num_cycles=1, which is the default, cosine_with_restarts never restarts.")
    elif cycles > 1 and span % cycles == 0 and (span / cycles).is_integer():
        return endless(restarts, peak, total, warmup, 0, period=int(span / cycles))

    def pieces() -> Iterable[Arc]:
        yield arc(0, peak, 0, warmup)
        for i in range(math.ceil(cycles)):
            yield arc(
                peak, 0, warmup + span * i / cycles, warmup + span * (i + 1) / cycles, "cosine"
            )

    return draw(pieces(), total)


def _stable_decay(
    peak: float, warmup: int, total: int, cycles: float, kwargs: Settings, facts: Facts
) -> list[Arc]:
    decay, floor = kwargs.whole("num_decay_steps"), peak * kwargs.number("min_lr_ratio", 0)
    stable = kwargs.whole("num_stable_steps") if "num_stable_steps" in kwargs else None
    begin = total - decay if stable is None else warmup + stable
    if floor and warmup:
        facts.note("this warmup starts at the floor (in transformers 4.46 it starts at 0).")
    if begin + decay < total:
        facts.note(f"the decay ends at step {begin + decay:,}, before the run does.")
    rise = arc(floor, peak, 0, warmup, _WARMUPS[kwargs.choice("warmup_type", _WARMUPS, "linear")])
    shape = _DECAYS[kwargs.choice("decay_type", _DECAYS, "cosine")]
    if shape == "cosine":
        fall = list(half_waves(peak, floor, begin, decay, cycles, warmup))
    else:
        fall = [arc(peak, floor, begin, begin + decay, shape, warmup)]
    return [rise, *fall, flat(floor, max(begin + decay, warmup))]
