"""The `args.yaml` of timm's training script. The defaults are that script's."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import count, islice, takewhile
from typing import NamedTuple

from lrplan.core.engine.maths import SCALAR
from lrplan.core.engine.shapes import PROFILES
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.endless import constant, multistep, step_decay
from lrplan.families.phases import ramp
from lrplan.importers import arcs, rate_names
from lrplan.importers.arcs import (
    Arc,
    Excerpt,
    Part,
    StepByStep,
    arc,
    assemble,
    endless,
    flat,
    tidy,
    within,
)
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.questions import cannot_reproduce

_KINDS = ("cosine", "tanh", "poly", "step", "multistep", "wsd", "rsqrt", "constant", "none")
_DECAYS = {
    "linear": "linear",
    "cosine": "cosine",
    "1-sqrt": "sqrt",
    "power": "sqrt",
    "exp": f"exponential[0:{math.log2(10):.13g}]",
}
_SETTINGS = {
    "sched", "sched_on_updates", "epochs", "lr", "lr_base", "lr_base_size", "lr_base_scale",
    "lr_noise", "lr_noise_pct", "lr_noise_std", "lr_cycle_mul", "lr_cycle_decay", "lr_cycle_limit",
    "lr_k_decay", "lr_decay_fn", "lr_stable_timescale", "warmup_lr", "warmup_epochs",
    "warmup_prefix", "min_lr", "cooldown_epochs", "decay_epochs", "decay_milestones", "decay_rate",
    "layer_decay", "layer_decay_min_scale", "layer_decay_no_opt_scale",
}  # fmt: skip
_ONLY_TIMM = {"warmup_prefix", "lr_base", "lr_cycle_limit", "sched_on_updates"}
_OF_DEIT = {"dist_url", "output_dir", "repeated_aug"}
"""DeiT's script and its many copies share timm's names, but scale the rate and step late."""


class _Timing(NamedTuple):
    """Lengths are in updates."""

    peak: float
    floor: float
    start: float  # the warmup's first rate
    warmup: int
    prefix: int  # the steps before the decay's clock starts
    length: int  # of `epochs`
    per_epoch: int
    tick: int  # how often the scheduler is stepped


def recognises(config: Config) -> bool:
    if "sched" in config.names and not config.has_section("sched"):
        return config.names <= _SETTINGS or len(config.names & _SETTINGS) > 2
    return len(config.names & _ONLY_TIMM) > 1


def _check_tool(config: Config, facts: Facts) -> None:
    rate_names.check_settings(config, facts, "timm", _SETTINGS)
    for name in sorted(config.names & _OF_DEIT):
        facts.confirm("timm", f"{config.spelt(name)!r} is no setting of timm")
    if config.script:
        facts.confirm("timm", "many scripts have timm's flags, with other defaults")
        if "dr" in config or ("-b" in config.command and not config.is_on("lr")):
            raise ScheduleError("write --dr as --decay-rate, and -b as --batch-size.")


def convert(config: Config, facts: Facts) -> Schedule:
    _check_tool(config, facts)
    kind = config.choice(
        "sched", [*_KINDS, "plateau"], "none" if "sched" in config.names else "cosine"
    )
    if kind == "plateau":
        raise cannot_reproduce("sched plateau", "it follows a metric, not the step")
    if "lr_noise" in config and kind != "none":
        raise cannot_reproduce("lr_noise", "it multiplies the rate by random noise")
    if "layer_decay" in config and config.number("layer_decay") != 1:
        facts.note("layer_decay scales the rate down layer by layer. This is the top layer's.")
    per_epoch = facts.need("steps_per_epoch", "timm counts in epochs, so this needs their length")
    warmup = config.whole("warmup_epochs", 5) * per_epoch
    run = _Timing(
        _peak(config, facts),
        config.number("min_lr", 0),
        config.number("warmup_lr", 1e-5),
        warmup,
        warmup if config.switch("warmup_prefix") else 0,
        config.whole("epochs", None if config.nested else 300, least=1) * per_epoch,
        per_epoch,
        1 if config.switch("sched_on_updates") else per_epoch,
    )
    if kind in ("step", "multistep", "constant", "none"):
        if ignored := list(filter(config.is_on, ("min_lr", "cooldown_epochs"))):
            facts.note(f"sched {kind} ignores {' and '.join(ignored)}.")
        schedule = _stepped(kind, run, config, facts)
    else:
        annealed = _stable_decay if kind in ("wsd", "rsqrt") else _cycles
        pieces, planned = annealed(kind, run, config, facts)
        planned = planned // per_epoch * per_epoch + config.whole("cooldown_epochs", 0) * per_epoch
        if not run.warmup and (kind == "tanh" or run.floor > run.peak):
            pieces = _untouched_at_first(pieces, run)
        schedule = assemble(pieces, facts.stop(planned), run.tick)
    if run.tick > 1 and kind != "none":
        facts.note("the rate changes only once an epoch, as sched_on_updates is off.")
    if schedule.peak < run.peak and f"{schedule.peak:.4g}" != f"{run.peak:.4g}":
        why = "" if run.prefix else " The warmup hides the start of the decay (see warmup_prefix)."
        facts.note(
            f"this never reaches its peak of {run.peak:.4g}: "
            f"it tops out at {schedule.peak:.4g}.{why}"
        )
    return schedule


def _peak(config: Config, facts: Facts) -> float:
    if config.is_on("lr"):
        return facts.agree("learning_rate", config.number("lr"), "lr")
    batch = facts.get("samples_per_step")
    if batch is None or "world_size" in facts.given:
        processes = facts.need(
            "world_size", "lr is null, so timm scales lr_base by the batch of all processes"
        )
        batch = config.whole("batch_size", 128) * config.whole("grad_accum_steps", 1) * processes
        facts.agree("samples_per_step", batch, "batch_size times grad_accum_steps and world_size")
    adaptive = any(name in config.text("opt", "sgd").lower() for name in ("ada", "lamb"))
    rule = config.choice("lr_base_scale", ("linear", "sqrt"), "sqrt" if adaptive else "linear")
    ratio = batch / config.positive("lr_base_size", 256)
    peak = tidy(config.number("lr_base", 0.1) * (math.sqrt(ratio) if rule == "sqrt" else ratio))
    facts.note(f"lr is null, so the peak is lr_base scaled ({rule}) to a batch of {batch:,}.")
    return facts.agree("learning_rate", peak, "lr_base")


def _untouched_at_first(pieces: list[Part], run: _Timing) -> list[Part]:
    """With no warmup, the optimizer's own rate stands until the scheduler is first stepped."""
    return [flat(run.peak), *(p._replace(start=max(p.start, run.tick)) for p in pieces)]


def _stepped(kind: str, run: _Timing, config: Config, facts: Facts) -> Schedule:
    total = facts.stop(run.length + run.prefix)
    assert total is not None
    warmup = 0 if kind == "none" else run.warmup
    gamma = config.positive("decay_rate", 0.1) if kind.endswith("step") else 1
    if gamma == 1:
        return within(endless(constant, run.peak, total, warmup, run.start), total, run.tick)
    scale = run.per_epoch // run.tick  # ticks in an epoch
    if kind == "multistep":
        epochs = config.numbers("decay_milestones", [90, 180, 270])
        if epochs != sorted(epochs):
            raise ScheduleError("decay_milestones must be in order. Sort them.")
        facts.note(f"timm drops the rate one {'epoch' if scale == 1 else 'update'} early.")
        ticks = [max(math.ceil(epoch * scale - 1), 0) for epoch in epochs]
    else:
        every = config.positive("decay_epochs", 90) * scale
        if every.is_integer() and not run.prefix:
            steps = int(every) * run.tick
            schedule = endless(
                step_decay, run.peak, total, warmup, run.start, every=steps, gamma=gamma
            )
            return within(schedule, total, run.tick if warmup else 1)
        in_the_run = takewhile(lambda tick: tick * run.tick < total, _drops(every))
        ticks = list(islice(in_the_run, 100_001))
        if len(ticks) > 100_000:
            raise cannot_reproduce("decay_epochs", "it makes over 100,000 drops")
    # With no warmup, the optimizer's own rate stands until the scheduler is first stepped.
    drops = [max(run.prefix + tick * run.tick, run.tick) for tick in ticks]
    drops = [step for step in drops if step < total]
    schedule = endless(multistep, run.peak, total, warmup, run.start, milestones=drops, gamma=gamma)
    return within(schedule, total, run.tick if warmup else 1)


def _drops(every: float) -> Iterator[int]:
    """The ticks at which `tick // every` goes up, in the floats that timm uses."""
    for drop in count(1):
        near = math.floor(drop * every)
        yield near if near // every >= drop else near + 1


def _cycles(kind: str, run: _Timing, config: Config, facts: Facts) -> tuple[list[Part], int]:
    growth, shrink = config.positive("lr_cycle_mul", 1), config.number("lr_cycle_decay", 0.5)
    limit = config.whole("lr_cycle_limit", 1, least=1)
    bend = 1 if kind == "tanh" else config.positive("lr_k_decay", 1)
    shape = config.positive("decay_rate", 0.1) if kind == "poly" else kind
    if limit > arcs.MAX_PIECES:
        raise cannot_reproduce("lr_cycle_limit", f"it is over {arcs.MAX_PIECES:,}")
    if kind == "poly":
        facts.note(
            f"decay_rate is poly's power, which leaves {0.5 ** float(shape):.0%} of the fall "
            "for the second half."
        )

    def begin(cycle: int) -> float:
        cycles = cycle if growth == 1 else (growth**cycle - 1) / (growth - 1)
        return run.prefix + run.length * cycles

    cycles: list[Arc] = []
    for cycle in range(limit):
        first, last = run.peak * shrink**cycle, run.floor
        if kind == "tanh":  # which stops short of both ends
            first, last = (last + (first - last) * PROFILES[kind](x, SCALAR) for x in (0, 1))
        cycles.append(arc(first, last, begin(cycle), begin(cycle + 1), shape, run.warmup))
    cycles.append(flat(run.floor, max(begin(limit), run.warmup)))
    top = run.peak
    if kind == "tanh" and not run.prefix:  # the one warmup that aims at the curve
        joined = [piece for piece in cycles if piece.start == run.warmup][-1]
        top = joined.rate(run.warmup)
    pieces: list[Part] = [arc(run.start, top, 0, run.warmup)]
    pieces += (_bent(c, bend) if bend != 1 and c.first != c.last else c for c in cycles)
    ticks = run.length // run.tick * (limit if growth == 1 else 1)
    if growth != 1:
        ticks = math.floor(-ticks * (growth**limit - 1) / (1 - growth))  # rounded as timm does
    return pieces, run.prefix + ticks * run.tick


def _bent(cycle: Arc, power: float) -> StepByStep:
    unit = cycle._replace(begin=0, end=1)
    return StepByStep(cycle.start, lambda step: unit.rate(cycle.share(step) ** power), "lr_k_decay")


def _stable_decay(kind: str, run: _Timing, config: Config, facts: Facts) -> tuple[list[Part], int]:
    end, scale = run.length + run.prefix, run.per_epoch // run.tick
    remaining, epochs = (end - run.warmup) // run.tick, config.positive("decay_epochs", 0.2)
    decay = round(epochs * (remaining if epochs < 1 else scale)) * run.tick
    if not 0 < decay <= end - run.warmup:
        raise ScheduleError(f"decay_epochs ({epochs:g}) must fit in the epochs after the warmup.")
    name = config.choice("lr_decay_fn", _DECAYS, "1-sqrt" if kind == "wsd" else "linear")
    rise, begin, shape = arc(run.start, run.peak, 0, run.warmup), end - decay, _DECAYS[name]
    if run.floor >= run.peak:
        return [rise, flat(run.floor, run.warmup)], end
    if kind == "wsd":
        return [rise, arc(run.peak, run.floor, begin, end, shape)], end
    timescale = run.per_epoch * config.positive("lr_stable_timescale", run.warmup / run.per_epoch)

    def stable(step: int) -> float:
        return max(run.peak / math.sqrt(1 + (step - run.warmup) / timescale), run.floor)

    def law(step: int) -> Schedule:
        return arcs.power_law(stable(step), timescale + step - run.warmup, 0.5)

    pieces: list[Part] = [rise, Excerpt(run.warmup, law(run.warmup))]
    fading = ramp(1, 0, over=decay, shape=shape)
    if stable(begin) == run.floor:
        floored = run.warmup + timescale * ((run.peak / run.floor) ** 2 - 1)
        return [*pieces, flat(run.floor, floored)], end
    if not run.floor:
        pieces.append(Excerpt(begin, law(begin).until(decay) * fading))
    else:

        def rate(step: int) -> float:
            return run.floor + (stable(step) - run.floor) * fading(step - begin)

        pieces.append(StepByStep(begin, rate, "min_lr"))
    return [*pieces, flat(run.floor, end)], end
