"""The curves of transformers' `get_scheduler`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.cycles import restarts
from lrplan.families.endless import constant, inverse_sqrt, inverse_time
from lrplan.importers.arcs import Arc, arc, assemble, endless, flat, half_waves
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.questions import ask, cannot_reproduce

KWARGS = {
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
_BY_METRIC = ("reduce_lr_on_plateau", "reduce_on_plateau", "greedy")
_WARMUPS = {"linear": "linear", "cosine": "cosine", "1-sqrt": "sqrt[1:0]"}
_DECAYS = {"linear": "linear", "cosine": "cosine", "1-sqrt": "sqrt"}


class SchedulerCall(NamedTuple):
    kind: str
    peak: float
    warmup: int
    total: int | None
    kwargs: Config
    version: tuple[int, ...] | None = None  # of transformers


def kind_in(config: Config, name: str, default: str) -> str:
    kind = config.text(name, default).lower().removeprefix("schedulertype.")
    if kind in _BY_METRIC:
        raise cannot_reproduce(f"{name} {kind}", "it follows a metric, not the step")
    return Config({name: kind}).choice(name, KWARGS)


def known_length(total: int | None) -> int:
    if total is None:
        raise ask(
            "the run's length is in epochs, so it needs the updates in an epoch "
            "(or the steps of the whole run)",
            "steps_per_epoch",
        )
    return total


def schedule(call: SchedulerCall, facts: Facts) -> Schedule:
    kind, peak, warmup, total, kwargs, _ = call
    if not kind.startswith("constant"):
        kwargs.allow(KWARGS[kind], f"lr_scheduler_kwargs ({kind})")
    elif kwargs.values:
        facts.note(f"transformers ignores lr_scheduler_kwargs for {kind}.")
    if kind == "constant" and warmup:
        facts.note("constant ignores the warmup. For one, use constant_with_warmup.")
        warmup = 0
    if total is not None and warmup >= total:
        facts.note(f"this never reaches its peak: the warmup of {warmup:,} steps fills the run.")
    if kind.startswith("constant"):
        return endless(constant, peak, total, warmup, 0)
    if kind == "inverse_sqrt":
        return _inverse_sqrt(call, facts)
    total = known_length(total)
    span = max(total - warmup, 1)
    rise = [arc(0, peak, 0, warmup)]
    if kind == "linear":
        return assemble([*rise, arc(peak, 0, warmup, warmup + span)], total)
    if kind == "polynomial":
        end, power = kwargs.number("lr_end", 1e-7), kwargs.positive("power", 1)
        if end >= peak:
            raise ScheduleError(f"lr_end ({end:g}) must be below learning_rate ({peak:g}).")
        return assemble([*rise, arc(peak, end, warmup, warmup + span, power)], total)
    if kind == "cosine_with_restarts":
        return _restarts(peak, warmup, total, kwargs.positive("num_cycles", 1), facts)
    cycles = kwargs.number("num_cycles", 0.5)
    if cycles > 0.5:
        facts.note(f"with num_cycles={cycles:g}, the cosine falls and then rises again.")
    if kind == "warmup_stable_decay":
        return assemble(_stable_decay(call, total, cycles, facts), total)
    floor = 0.0 if kind == "cosine" else _floor(peak, kwargs)
    begin, taken_over = warmup, warmup
    if kind == "cosine_warmup_with_min_lr":  # its clock runs one step ahead
        begin, taken_over, rise = warmup - 1, warmup - 1, [arc(0, peak, -1, warmup - 1)]
        if "warmup_lr_rate" in kwargs and warmup:
            taken_over = max(begin, 1)
            rise = [arc(peak * kwargs.number("warmup_lr_rate"), peak, 0, taken_over)]
    return assemble([*rise, *half_waves(peak, floor, begin, span, cycles, taken_over)], total)


def _inverse_sqrt(call: SchedulerCall, facts: Facts) -> Schedule:
    _, peak, warmup, total, kwargs, version = call
    timescale = warmup or 10_000
    if kwargs.whole("timescale", timescale, least=1) != timescale:
        if version and version < (5,):
            facts.note("transformers 4.x ignores timescale.")
        else:
            timescale = kwargs.whole("timescale")
        if not version:
            facts.note("transformers 4.x ignores timescale. This follows 5.x.")
    if timescale == warmup:
        return endless(inverse_sqrt, peak, total, warmup, 0)
    return endless(inverse_time, peak, total, warmup, 0, timescale=timescale, power=0.5)


def _floor(peak: float, kwargs: Config) -> float:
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

    return assemble(pieces(), total)


def _stable_decay(call: SchedulerCall, total: int, cycles: float, facts: Facts) -> list[Arc]:
    _, peak, warmup, _, kwargs, version = call
    decay, floor = kwargs.whole("num_decay_steps"), peak * kwargs.number("min_lr_ratio", 0)
    stable = kwargs.whole("num_stable_steps") if "num_stable_steps" in kwargs else None
    begin = total - decay if stable is None else warmup + stable
    exact_version = version and len(version) > 1
    start = 0 if version and exact_version and version < (4, 49) else floor
    if floor and warmup and not exact_version:
        facts.note("this warmup starts at the floor (before transformers 4.49, at 0).")
    if begin + decay < total:
        facts.note(f"the decay ends at step {begin + decay:,}, before the run does.")
    rise = arc(start, peak, 0, warmup, _WARMUPS[kwargs.choice("warmup_type", _WARMUPS, "linear")])
    shape = _DECAYS[kwargs.choice("decay_type", _DECAYS, "cosine")]
    if shape == "cosine":
        fall = list(half_waves(peak, floor, begin, decay, cycles, warmup))
    else:
        fall = [arc(peak, floor, begin, begin + decay, shape, warmup)]
    return [rise, *fall, flat(floor, max(begin + decay, warmup))]
