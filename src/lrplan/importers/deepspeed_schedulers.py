"""The "scheduler" of a DeepSpeed config.

Its counter starts at -1 and moves after each update, so its curves run one step late.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from lrplan.core.errors import quoted
from lrplan.core.schedule import Schedule
from lrplan.families.phases import ramp
from lrplan.importers import torch_classes
from lrplan.importers.arcs import Excerpt, Part, arc, assemble, flat, power_law, tidy, within
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.questions import ask, cannot_reproduce

_WARMUP = ("warmup_num_steps", "warmup_type")
_PARAMS = {
    "WarmupLR": (*_WARMUP, "warmup_min_lr", "warmup_max_lr"),
    "WarmupDecayLR": (*_WARMUP, "warmup_min_lr", "warmup_max_lr", "total_num_steps"),
    "WarmupCosineLR": (*_WARMUP, "warmup_min_ratio", "cos_min_ratio", "total_num_steps"),
    "OneCycle": (
        "cycle_min_lr", "cycle_max_lr", "cycle_first_step_size", "cycle_second_step_size",
        "cycle_first_stair_count", "cycle_second_stair_count", "decay_step_size", "decay_lr_rate",
        "cycle_momentum", "cycle_min_mom", "cycle_max_mom", "decay_mom_rate",
    ),
    "LRRangeTest": (
        "lr_range_test_min_lr", "lr_range_test_step_size", "lr_range_test_step_rate",
        "lr_range_test_staircase",
    ),
}  # fmt: skip
_FIRST_WITH_OPTIMIZERS_RATE = (0, 17, 2)
_FIRST_WITH_STAIRS = (0, 19, 4)
_AUTO = {
    "total_num_steps": "steps",
    "warmup_num_steps": "warmup_steps",
    "warmup_max_lr": "learning_rate",
    "lr": "learning_rate",
}


def is_known(kind: object) -> bool:
    return str(kind).lower() in map(str.lower, _PARAMS)


def schedule(config: Config, facts: Facts) -> Schedule:
    scheduler = config.section("scheduler")
    kind = scheduler.choice("type", [*_PARAMS, *torch_classes.CLASSES])
    params = scheduler.section("params")
    optimizer = config.section("optimizer").section("params")
    if kind not in _PARAMS:  # DeepSpeed looks any other name up in PyTorch
        base = _filled({"lr": optimizer.get("lr", "auto")}, facts).number("lr")
        use = torch_classes.Stepping(base, facts.run.steps)
        return torch_classes.finished(torch_classes.from_arguments(kind, params, use, facts), use)
    params.allow([*_PARAMS[kind], "last_batch_iteration"], kind)
    if params.signed("last_batch_iteration", -1) != -1:
        raise cannot_reproduce("last_batch_iteration", "it starts part of the way through a run")
    if config.get("train_batch_size", "auto") != "auto":
        facts.agree("samples_per_step", config.whole("train_batch_size"), "train_batch_size")
    values = dict(params.values)
    no_peak = kind == "WarmupLR" and "warmup_max_lr" not in params
    if kind == "WarmupCosineLR" or (no_peak and _takes_the_optimizers_rate(optimizer, facts)):
        values["lr"] = optimizer.get("lr", "auto")
    params = _filled(values, facts)
    if kind == "OneCycle":
        return _one_cycle(params, facts)
    if kind == "LRRangeTest":
        return _range_test(params, facts.need("steps", "LRRangeTest rises without end"))
    peak = params.number("lr" if "lr" in params else "warmup_max_lr", 1e-3)
    if "lr" not in params and "warmup_max_lr" not in params:
        facts.note("with no warmup_max_lr, this peaks at 1e-3, whatever the optimizer's rate.")
    elif optimizer.get("lr", "auto") != "auto" and optimizer.number("lr") != peak:
        facts.note(f"warmup_max_lr replaces the optimizer's rate of {optimizer.number('lr'):g}.")
    return _after_warmup(kind, peak, params, facts)


def _takes_the_optimizers_rate(optimizer: Config, facts: Facts) -> bool:
    """Whether a WarmupLR with no `warmup_max_lr` does."""
    if optimizer.get("lr", "auto") != "auto" and optimizer.number("lr") == 1e-3:
        return True
    why = (
        "with no warmup_max_lr, the peak is the optimizer's rate, but 1e-3 before DeepSpeed 0.17.2"
    )
    return bool(facts.need("tool_version", why) >= _FIRST_WITH_OPTIMIZERS_RATE)


def _filled(values: dict[str, object], facts: Facts) -> Config:
    """With one rate for all groups, and with each "auto" filled in as transformers does."""
    for name, value in values.items():
        if isinstance(value, list) and value and name.endswith("_lr"):
            values[name] = value[0]
            if value.count(value[0]) < len(value):
                facts.note(f"{name} differs between groups. This is the first group's rate.")
    if values.get("warmup_min_lr") == "auto":
        values["warmup_min_lr"] = 0
    left = {name: fact for name, fact in _AUTO.items() if values.get(name) == "auto"}
    missing = {name: fact for name, fact in left.items() if facts.get(fact) is None}
    if missing:
        names = ", ".join("the optimizer's lr" if name == "lr" else name for name in missing)
        raise ask(f'the config leaves these to the script ("auto"): {names}', *missing.values())
    for name, fact in left.items():
        values[name] = max(facts.get(fact), 1) if fact == "warmup_steps" else facts.get(fact)
    params = Config(values)
    for name in ("lr", "warmup_max_lr", "warmup_num_steps"):
        if name in params and name not in left:
            facts.agree(_AUTO[name], params.number(name), name)
    return params


def _after_warmup(kind: str, peak: float, params: Config, facts: Facts) -> Schedule:
    warmup = max(params.whole("warmup_num_steps", 1000, least=1), 2)
    shape = params.text("warmup_type", "log")
    if shape != "linear":
        why = "" if shape == "log" else f" DeepSpeed does not know {quoted(shape)}."
        facts.note(
            f"this warmup is logarithmic: half the way up by step {math.ceil(warmup**0.5):,} "
            f'of {warmup:,}.{why} For a straight one, set "warmup_type": "linear".'
        )
        shape = "log"
    cosine = kind == "WarmupCosineLR"
    low = params.number("warmup_min_lr", 0)
    if cosine:
        low = peak * params.number("warmup_min_ratio", 0)
    warmed_up = warmup + 1 if shape == "linear" else warmup
    pieces: list[Part] = [arc(low, peak, 1, warmed_up, shape)]
    if kind == "WarmupLR":
        facts.note("WarmupLR never decays: it holds its peak for the rest of the run.")
        return assemble(pieces, facts.stop(None))
    planned = params.whole("total_num_steps", least=1)
    if planned <= warmup:
        facts.note(f"the warmup of {warmup:,} steps fills total_num_steps, so nothing decays.")
    if cosine:
        floor, end = peak * params.number("cos_min_ratio", 1e-4), max(planned, warmup + 1)
        if low:
            pieces.insert(0, flat(0))
        pieces.append(arc(peak, floor, warmup, end, "cosine", warmed_up))
    else:
        pieces.append(arc(peak, low, warmup + 1, planned + 1))
    return assemble(pieces, facts.stop(planned))


def _one_cycle(params: Config, facts: Facts) -> Schedule:
    low, peak = params.number("cycle_min_lr"), params.number("cycle_max_lr")
    up = params.positive("cycle_first_step_size", 2000)
    end = up + params.number("cycle_second_step_size", up)
    stairs_up = params.whole("cycle_first_stair_count", 0)
    stairs_down = params.whole("cycle_second_stair_count", stairs_up)
    if stairs_up or stairs_down:
        why = "DeepSpeed ignores OneCycle's stair counts before 0.19.4"
        if facts.need("tool_version", why) < _FIRST_WITH_STAIRS:
            stairs_up = stairs_down = 0
    slowing, every = params.number("decay_lr_rate", 0), params.number("decay_step_size", 0)
    if params.switch("cycle_momentum", True):
        facts.note(
            "cycle_momentum also moves Adam's beta1 and sets its beta2 to 0.99. "
            "Only the rate is imported."
        )

    def pieces() -> Iterator[Part]:
        if stairs_up:
            yield from _stairs(low, peak, 0, up, stairs_up)
            yield flat(peak, up)
        else:
            yield arc(low, peak, 0, up)
        if stairs_down and end > up:
            yield from _stairs(peak, low, up, end, stairs_down)
        else:
            yield arc(peak, low, up, end)
        if slowing and every:
            yield Excerpt(int(end), power_law(low, every / slowing, 1))

    if end % 1:
        raise cannot_reproduce("cycle_first_step_size", "the cycle must last whole steps")
    return assemble(pieces(), facts.stop(None))


def _stairs(first: float, last: float, begin: float, end: float, stairs: int) -> Iterator[Part]:
    """Each stair is at the lower of its two ends, so a fall takes its first one at once."""
    falling = begin > 0
    tread, height = (end - begin) / stairs, (last - first) / stairs
    if tread % 1 == begin % 1 == 0 and stairs > 2:
        taken = 1 if falling else 0
        line = ramp(tidy(first + taken * height), last, over=int(tread) * (stairs - taken))
        yield Excerpt(int(begin) + taken, within(line, None, every=int(tread)))
        return
    for index in range(stairs):
        edge = begin + (end - begin) * index / stairs
        if falling:
            yield flat(last - height * (stairs - index - 1), math.floor(edge + 1e-9) + 1)
        else:
            yield flat(first + height * index, edge)


def _range_test(params: Config, total: int) -> Schedule:
    low = params.number("lr_range_test_min_lr", 1e-3)
    every = params.whole("lr_range_test_step_size", 2000, least=1)
    growth = params.number("lr_range_test_step_rate", 1)
    line = ramp(low, tidy(low * (1 + growth * total / every)), over=total)
    return within(line, total, every if params.switch("lr_range_test_staircase") else 1)
