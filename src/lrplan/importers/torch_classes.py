"""The curves of PyTorch's schedulers, from their constructors' arguments. torch is not imported."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from operator import mul
from typing import NamedTuple

from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.cycles import cyclic, restarts
from lrplan.families.endless import exponential, multistep, step_decay
from lrplan.families.phases import chain, ramp
from lrplan.importers.arcs import Arc, Excerpt, Part, arc, assemble, endless, flat, within
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.questions import cannot_reproduce

Drawn = Schedule | list[Part]


class Stepping(NamedTuple):
    """How a scheduler is used."""

    base: float  # the optimizer's rate
    total: int | None  # the run's updates
    tick: int = 1  # the updates between two calls of `step()`


def finished(drawn: Drawn, use: Stepping) -> Schedule:
    if isinstance(drawn, Schedule):
        return within(drawn, use.total)
    return assemble(drawn, use.total, use.tick)


def _step(args: Config, use: Stepping, facts: Facts) -> Drawn:
    every, gamma = args.whole("step_size", least=1) * use.tick, args.positive("gamma", 0.1)
    return endless(step_decay, use.base, use.total, every=every, gamma=gamma)


def _multistep(args: Config, use: Stepping, facts: Facts) -> Drawn:
    reached = [int(tick) * use.tick for tick in args.numbers("milestones") if tick % 1 == 0]
    gamma = args.positive("gamma", 0.1)
    return endless(multistep, use.base, use.total, milestones=reached, gamma=gamma)


def _exponential(args: Config, use: Stepping, facts: Facts) -> Drawn:
    family = exponential if use.tick == 1 else step_decay
    return endless(family, use.base, use.total, every=use.tick, gamma=args.positive("gamma"))


def _constant(args: Config, use: Stepping, facts: Facts) -> Drawn:
    steps = args.whole("total_iters", 5, least=1) * use.tick
    return [flat(use.base * args.number("factor", 1 / 3)), flat(use.base, steps)]


def _linear(args: Config, use: Stepping, facts: Facts) -> Drawn:
    first, last = args.positive("start_factor", 1 / 3), args.number("end_factor", 1)
    steps = args.whole("total_iters", 5, least=1) * use.tick
    return [arc(use.base * first, use.base * last, 0, steps)]


def _polynomial(args: Config, use: Stepping, facts: Facts) -> Drawn:
    steps = args.whole("total_iters", 5, least=1) * use.tick
    return [arc(use.base, 0, 0, steps, args.positive("power", 1))]


def _cosine(args: Config, use: Stepping, facts: Facts) -> Drawn:
    steps, floor = args.whole("t_max", least=1) * use.tick, args.number("eta_min", 0)
    turns = math.ceil((use.total or 1) / steps)
    if use.total is None:
        facts.note("past T_max, PyTorch's cosine rises again. To include that, give the steps.")
    if turns > 1:
        facts.note(f"this cosine rises again after {steps:,} steps, which is its T_max.")
    if turns > 3:
        down = ramp(use.base, floor, over=steps, shape="cosine")
        up = ramp(floor, use.base, over=steps, shape="cosine")
        return within(chain(down, up).repeat(), None, use.tick)
    levels = [use.base, floor] * 2
    return [
        arc(levels[turn], levels[turn + 1], turn * steps, (turn + 1) * steps, "cosine")
        for turn in range(turns)
    ]


def _warm_restarts(args: Config, use: Stepping, facts: Facts) -> Drawn:
    period, growth = args.whole("t_0", least=1) * use.tick, args.whole("t_mult", 1, least=1)
    floor = args.number("eta_min", 0)
    cycles = endless(restarts, use.base, use.total, period=period, growth=growth, end=floor)
    return within(cycles, use.total, use.tick)


def _one_cycle(args: Config, use: Stepping, facts: Facts) -> Drawn:
    if "total_steps" in args:
        ticks = args.whole("total_steps", least=1)
    elif "epochs" in args and "steps_per_epoch" in args:
        ticks = args.whole("epochs", least=1) * args.whole("steps_per_epoch", least=1)
    else:
        facts.note("OneCycleLR has no total_steps here, so it is taken to span the run.")
        steps = use.total or facts.need("steps", "OneCycleLR has no total_steps")
        ticks = math.ceil(steps / use.tick)
    if (use.total or 0) > ticks * use.tick:
        raise ScheduleError(
            f"the run has {use.total:,} steps, but its OneCycleLR has {ticks * use.tick:,}."
        )
    _note_momentum("OneCycleLR", args, facts)
    arcs = one_cycle_arcs(args, args.number("max_lr"), ticks, use.tick)
    return assemble(arcs, use.total or ticks * use.tick, use.tick)


def one_cycle_arcs(args: Config, peak: float, ticks: int, tick: int = 1) -> list[Arc]:
    rise = args.number("pct_start", 0.3) * ticks
    start = peak / args.positive("div_factor", 25)
    end = start / args.positive("final_div_factor", 1e4)
    corners = [(0.0, start), (rise - 1, peak), (ticks - 1, end)]
    if args.switch("three_phase"):
        corners.insert(2, (2 * rise - 2, start))
    straight = args.choice("anneal_strategy", ("cos", "linear"), "cos") == "linear"
    return [
        arc(first, last, begin * tick, stop * tick, "linear" if straight else "cosine")
        for (begin, first), (stop, last) in pairwise(corners)
    ]


def _cyclic(args: Config, use: Stepping, facts: Facts) -> Drawn:
    low, peak = args.number("base_lr"), args.number("max_lr")
    up = args.positive("step_size_up", 2000)
    period = round(up + args.number("step_size_down", up), 9)
    mode = args.choice("mode", ("triangular", "triangular2", "exp_range"), "triangular")
    plain = "scale_fn" not in args and period % 1 == 0 and low <= peak
    up, period = up * use.tick, int(period) * use.tick
    if plain and mode != "exp_range" and 2 * up == period > use.tick:
        cycles = cyclic(low, peak, period=period, decay=1 if mode == "triangular" else 0.5)
    elif plain and mode == "triangular":
        cycles = assemble([arc(low, peak, 0, up), arc(peak, low, up, period)], period).repeat()
    else:
        raise cannot_reproduce("this CyclicLR", "give the scheduler itself to from_scheduler")
    _note_momentum("CyclicLR", args, facts)
    return within(cycles, None, use.tick)


def _note_momentum(kind: str, args: Config, facts: Facts) -> None:
    if args.switch("cycle_momentum", True):
        facts.note(f"{kind} also cycles the momentum. Only the rate is imported.")


class StockClass(NamedTuple):
    draw: Callable[[Config, Stepping, Facts], Drawn]
    arguments: str


_MOMENTUM = "cycle_momentum base_momentum max_momentum"
FACTORS = {
    "StepLR": StockClass(_step, "step_size gamma"),
    "MultiStepLR": StockClass(_multistep, "milestones gamma"),
    "ExponentialLR": StockClass(_exponential, "gamma"),
    "ConstantLR": StockClass(_constant, "factor total_iters"),
    "LinearLR": StockClass(_linear, "start_factor end_factor total_iters"),
    "PolynomialLR": StockClass(_polynomial, "total_iters power"),
}
"""The schedulers that only multiply the rate that they find."""
CLASSES = FACTORS | {
    "CosineAnnealingLR": StockClass(_cosine, "t_max eta_min"),
    "CosineAnnealingWarmRestarts": StockClass(_warm_restarts, "t_0 t_mult eta_min"),
    "OneCycleLR": StockClass(
        _one_cycle,
        "max_lr total_steps epochs steps_per_epoch pct_start anneal_strategy div_factor "
        f"final_div_factor three_phase {_MOMENTUM}",
    ),
    "CyclicLR": StockClass(
        _cyclic,
        f"base_lr max_lr step_size_up step_size_down mode gamma scale_fn scale_mode {_MOMENTUM}",
    ),
}
OWN_RATES = ("OneCycleLR", "CyclicLR")
"""The schedulers that ignore the optimizer's rate."""


def from_arguments(kind: str, args: Config, use: Stepping, facts: Facts) -> Drawn:
    """The curve of a class that a file names. No argument in the file is passed over."""
    args.allow([*CLASSES[kind].arguments.split(), "last_epoch", "verbose", "optimizer"], kind)
    if args.signed("last_epoch", -1) != -1:
        raise cannot_reproduce("last_epoch", "it starts part of the way through a run")
    return CLASSES[kind].draw(args, use, facts)


def sequential(
    children: Sequence[Callable[[int | None], Drawn]], starts: Sequence[int], total: int | None
) -> list[Part]:
    """SequentialLR. Each child, given its length, starts afresh from its own base rate."""
    parts: list[Part] = []
    for child, start, stop in zip(children, [0, *starts], [*starts, total], strict=True):
        if total is not None and stop is not None:
            stop = min(stop, total)
        if stop is not None and stop <= start:
            continue
        drawn = child(None if stop is None else stop - start)
        for part in [Excerpt(0, drawn)] if isinstance(drawn, Schedule) else drawn:
            if isinstance(part, Arc):
                part = part._replace(begin=part.begin + start, end=part.end + start)
            if stop is None or start + part.start < stop:
                parts.append(part._replace(start=start + part.start))
    return parts


def chained(children: Sequence[tuple[str, Config]], use: Stepping, facts: Facts) -> Schedule:
    """ChainedScheduler. Factors multiply, and a cosine to 0 is a factor too, until it turns."""
    factors: list[Schedule] = []
    for kind, args in children:
        alone = Stepping(1.0 if factors else use.base, None, use.tick)
        if kind in FACTORS:
            drawn = FACTORS[kind].draw(args, alone, facts)
        elif kind == "CosineAnnealingLR" and _is_factor(args, use):
            drawn = [arc(alone.base, 0, 0, args.whole("t_max", least=1) * use.tick, "cosine")]
        else:
            why = "give the scheduler itself to from_scheduler"
            raise cannot_reproduce(f"this {kind} in a ChainedScheduler", why)
        factors.append(finished(drawn, alone))
    return reduce(mul, factors)


def _is_factor(cosine: Config, use: Stepping) -> bool:
    return not cosine.number("eta_min", 0) and (use.total or 0) <= cosine.number("t_max") * use.tick
