"""MMEngine's parameter schedulers. Any number act at once, each on the rate that it finds.

Between its `begin` and `end`, each moves the rate's height above some floor by a known factor.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from itertools import accumulate, islice, pairwise
from operator import mul
from typing import NamedTuple

from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Schedule
from lrplan.importers.arcs import (
    MAX_PIECES,
    Arc,
    Excerpt,
    Part,
    StepByStep,
    arc,
    assemble,
    check_step_count,
    flat,
    tidy,
)
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.questions import IDENTIFY, cannot_reproduce
from lrplan.importers.torch_classes import one_cycle_arcs

MAX_SCHEDULERS = 50
_COMMON = "type begin end by_epoch convert_to_iter_based param_name verbose _delete_ _scope_"


class RunnerLoop(NamedTuple):
    base: float  # the optimizer's rate
    total: int
    by_epoch: bool


class _Window(NamedTuple):
    """Where a scheduler acts. Its own clock ticks once an epoch or once an iteration."""

    begin: int  # in steps
    ticks: int
    tick: int  # steps in a tick
    unit: int  # ticks in a unit of its settings, which `convert_to_iter_based` makes an epoch
    base: float
    by_epoch: bool  # whether it is stepped after each epoch


class _Effect(NamedTuple):
    """On the scheduler's own clock: the height above `floor`, as a share, and any rates it sets."""

    shares: Iterable[Arc]
    floor: float = 0
    resets: Mapping[int, float] = {}


def _linear(args: Config, window: _Window) -> _Effect:
    first, last = args.positive("start_factor", 1 / 3), args.number("end_factor", 1)
    return _Effect([arc(first, last, 0, window.ticks - 1) if window.ticks > 1 else flat(first)])


def _constant(args: Config, window: _Window) -> _Effect:
    return _Effect([flat(args.positive("factor", 1 / 3)), flat(1, max(window.ticks - 1, 1))])


def _drops(ticks: Iterable[float], gamma: float) -> _Effect:
    drops = (flat(gamma**count, tick) for count, tick in enumerate(ticks, start=1))
    return _Effect([flat(1), *islice(drops, MAX_PIECES + 1)])


def _step(args: Config, window: _Window) -> _Effect:
    every = args.whole("step_size", least=1) * window.unit
    return _drops(range(every, window.ticks, every), args.positive("gamma", 0.1))


def _multistep(args: Config, window: _Window) -> _Effect:
    ticks = sorted(milestone * window.unit for milestone in args.numbers("milestones"))
    return _drops([tick for tick in ticks if tick % 1 == 0], args.positive("gamma", 0.1))


def _exponential(args: Config, window: _Window) -> _Effect:
    return _drops(range(1, window.ticks), args.positive("gamma"))


def _polynomial(args: Config, window: _Window) -> _Effect:
    fall = arc(1, 0, 0, max(window.ticks - 1, 1), args.positive("power", 1))
    return _Effect([fall], args.number("eta_min", 0))


def _floor(args: Config, window: _Window) -> float:
    return args.number("eta_min", window.base * args.number("eta_min_ratio", 0))


def _cosine(args: Config, window: _Window) -> _Effect:
    half, floor = args.number("t_max", 0) * window.unit or window.ticks, _floor(args, window)
    turns = min(math.ceil((window.ticks - 1) / half), MAX_PIECES + 1)
    if turns > 1 and half % 1:
        raise cannot_reproduce("T_max", "the cosine turns between two steps")
    shares = [
        arc(1 - turn % 2, turn % 2, turn * half, (turn + 1) * half, "cosine")
        for turn in range(max(turns, 1))
    ]
    return _Effect(shares, floor)


def _cosine_restarts(args: Config, window: _Window) -> _Effect:
    periods = [round(period * window.unit) for period in args.numbers("periods")]
    weights = args.numbers("restart_weights", [1])
    if len(periods) != len(weights) or not all(periods):
        raise ScheduleError("periods must be above 0, and as many as restart_weights.")
    edges = [0, *accumulate(periods)]
    shares = [arc(1, 0, begin, end, "cosine") for begin, end in pairwise(edges)]
    held = flat(shares[-1].rate(edges[-1] - 1), edges[-1])
    resets = {edge: window.base * weight for edge, weight in zip(edges, weights, strict=False)}
    return _Effect([*shares, held], _floor(args, window), resets)


def _one_cycle(args: Config, window: _Window) -> _Effect:
    ticks = args.whole("total_steps", 0) * window.unit or window.ticks
    rates = one_cycle_arcs(args, args.positive("eta_max"), ticks)
    return _Effect(rates, resets={0: rates[0].first})


_KINDS: dict[str, tuple[Callable[[Config, _Window], _Effect], str]] = {
    "Linear": (_linear, "start_factor end_factor"),
    "Constant": (_constant, "factor"),
    "Step": (_step, "step_size gamma"),
    "MultiStep": (_multistep, "milestones gamma"),
    "Exponential": (_exponential, "gamma"),
    "Poly": (_polynomial, "eta_min power"),
    "CosineAnnealing": (_cosine, "t_max eta_min eta_min_ratio"),
    "CosineRestart": (_cosine_restarts, "periods restart_weights eta_min eta_min_ratio"),
    "OneCycle": (
        _one_cycle,
        "eta_max total_steps pct_start anneal_strategy div_factor final_div_factor three_phase",
    ),
}


class _Acting:
    """A scheduler on the run's clock."""

    def __init__(self, effect: _Effect, window: _Window) -> None:
        begin, tick = window.begin, window.tick
        self.begin, self.tick, self.floor = begin, tick, effect.floor
        self.base, self.by_epoch = window.base, window.by_epoch
        self.last = begin + (window.ticks - 1) * tick  # the step of its last change
        self.resets = {begin + at * tick: rate for at, rate in effect.resets.items()}
        self.arcs = [
            each._replace(
                start=begin + each.start * tick,
                begin=begin + each.begin * tick,
                end=begin + each.end * tick,
            )
            for each in effect.shares
            if each.start < window.ticks
        ]
        self.starts = [each.start for each in self.arcs]

    def edges(self) -> set[int]:
        """The steps at which it starts or stops moving, or jumps."""
        ends = [math.ceil(each.end) for each in self.arcs if each.first != each.last]
        rises = [each.start + self.tick for each in self.arcs if each.first == 0 < each.last]
        return {min(step, self.last + self.tick) for step in (*self.starts, *ends, *rises)}

    def arc_at(self, step: int) -> Arc:
        return self.arcs[bisect_right(self.starts, step) - 1]

    def share(self, step: int) -> float:
        if step < self.begin:
            return 1.0
        ticked = min(step - (step - self.begin) % self.tick, self.last)
        return self.arc_at(ticked).rate(ticked)

    def moves_within(self, start: int, stop: int) -> bool:
        return self.share(start) != self.share(stop - 1)

    def carried(self, rate: float, since: int, step: int) -> float:
        """What it alone makes of the rate of step `since` by `step`."""
        if step in self.resets and since < step <= self.last:
            return self.resets[step]
        before, now = self.share(since), self.share(step)
        if now == before:
            return rate
        if before == 0:  # a cosine rises toward the optimizer's rate, whatever it fell from
            return rate + (self.base - self.floor) * now
        return self.floor + (rate - self.floor) * now / before


def schedule(schedulers: list[Config], loop: RunnerLoop, facts: Facts) -> Schedule:
    if len(schedulers) > MAX_SCHEDULERS:
        raise ScheduleError(f"param_scheduler has over the limit of {MAX_SCHEDULERS} schedulers.")
    acting = [each for args in schedulers if (each := _acting(args, loop, facts))]
    total = facts.stop(loop.total) or loop.total
    return assemble(_parts(acting, loop.base, total), total)


def _acting(args: Config, loop: RunnerLoop, facts: Facts) -> _Acting | None:
    name = args.text("type").rpartition(".")[2]
    if name.endswith("Momentum") or args.text("param_name", "lr") != "lr":
        facts.note(f"{quoted(name)} schedules another setting. Only the rate is imported.")
        return None
    kind = name.removesuffix("LR").removesuffix("ParamScheduler")
    if kind not in _KINDS:
        why = "it follows a metric" if "Plateau" in name else "it is not one of MMEngine's own"
        raise cannot_reproduce(quoted(name), f"{why}. {IDENTIFY}")
    effect, arguments = _KINDS[kind]
    args.allow(f"{arguments} {_COMMON}".split(), name)
    window = _window(args, loop, facts)
    return _Acting(effect(args, window), window)


def _window(args: Config, loop: RunnerLoop, facts: Facts) -> _Window:
    in_epochs, converted = args.switch("by_epoch", True), args.switch("convert_to_iter_based")
    if not in_epochs:
        begin, end = args.whole("begin", 0), args.whole("end", loop.total)
        tick = unit = 1
    else:
        per_epoch = facts.need("steps_per_epoch", "a scheduler counts in epochs")
        tick, unit = (1, per_epoch) if converted else (per_epoch, 1)
        if not loop.by_epoch and not (converted and "end" in args):
            raise cannot_reproduce("by_epoch", "the run's loop counts iterations, not epochs")
        rounded = int if converted else math.ceil
        begin = rounded(args.number("begin", 0) * unit)
        end = rounded(args.number("end", loop.total // per_epoch) * unit)
    if end <= begin:
        raise ScheduleError("a scheduler's end must come after its begin.")
    return _Window(begin * tick, end - begin, tick, unit, loop.base, in_epochs and not converted)


def _advanced(rate: float, step: int, acting: list[_Acting]) -> float:
    """The rate of a step, from that of the one before. Epochs' schedulers are stepped last."""
    for each in sorted(acting, key=lambda each: step > 0 and each.by_epoch):
        rate = each.carried(rate, step - 1, step)
    return rate


def _parts(acting: list[_Acting], rate: float, total: int) -> Iterator[Part]:
    edges = sorted({0, total}.union(*(each.edges() for each in acting)))
    for start, stop in pairwise(edge for edge in edges if edge <= total):
        rate = _advanced(rate, start, acting)
        moving = [each for each in acting if each.moves_within(start, stop)]
        floors = [each.floor for each in moving if each.floor]
        if floors and (len(moving) > 1 or rate < floors[0]):  # no formula, or one from below 0
            rates = _step_by_step(rate, start, stop, moving)
            yield StepByStep(start, rates.__getitem__, "param_scheduler")
            rate = rates[stop - 1]
            continue
        yield _part(rate, start, stop, moving)
        for each in moving:
            rate = each.carried(rate, start, stop - 1)


def _step_by_step(rate: float, start: int, stop: int, moving: list[_Acting]) -> dict[int, float]:
    check_step_count(stop, "param_scheduler")
    rates = {start: rate}
    for step in range(start + 1, stop):
        rates[step] = _advanced(rates[step - 1], step, moving)
    return rates


def _part(rate: float, start: int, stop: int, moving: list[_Acting]) -> Part:
    """From `rate` at `start`. Several schedulers with no floor multiply."""
    if not moving:
        return flat(rate, start)
    arcs = [_through(1.0 if index else rate, start, each) for index, each in enumerate(moving)]
    if len(moving) == 1 and moving[0].tick == 1:
        return arcs[0]
    factors = []
    for each, moved in zip(moving, arcs, strict=True):
        origin = each.arc_at(start).start
        own = moved._replace(begin=moved.begin - origin, end=moved.end - origin)
        factor = assemble([own], stop - origin, each.tick)
        factors.append(factor.shift(start - origin) if start > origin else factor)
    return Excerpt(start, reduce(mul, factors))


def _through(rate: float, step: int, each: _Acting) -> Arc:
    """The scheduler's arc, scaled to pass through `rate` at `step`."""
    shares, height = each.arc_at(step), (rate - each.floor) / each.share(step)
    first, last = (tidy(each.floor + height * share) for share in (shares.first, shares.last))
    return shares._replace(start=step, first=first, last=last)
