"""PyTorch's own schedulers as schedules."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from operator import mul
from typing import Any

from torch.optim import lr_scheduler as stock

from lrplan.core import arguments
from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Schedule, as_schedule
from lrplan.families.cycles import cyclic, restarts
from lrplan.families.endless import exponential, multistep, step_decay
from lrplan.families.phases import chain, ramp
from lrplan.importers import ImportNote, transformers
from lrplan.importers.arcs import (
    Excerpt,
    Piece,
    Table,
    arc,
    draw,
    endless,
    fit,
    flat,
    tabulate,
    tidy,
)
from lrplan.importers.facts import Facts, Missing
from lrplan.importers.settings import Settings, cannot_reproduce
from lrplan.torch.replay import position, rate_at, replay
from lrplan.torch.scheduler import Scheduler

_FACTORS = (
    stock.StepLR, stock.MultiStepLR, stock.ConstantLR, stock.LinearLR, stock.ExponentialLR,
    stock.PolynomialLR,
)  # fmt: skip
"""The schedulers that only multiply the rate that they find."""
_TRANSFORMERS = {
    "_get_constant_schedule_with_warmup_lr_lambda": "constant_with_warmup",
    "_get_linear_schedule_with_warmup_lr_lambda": "linear",
    "_get_cosine_schedule_with_warmup_lr_lambda": "cosine_with_min_lr",
    "_get_cosine_with_min_lr_schedule_with_warmup_lr_rate_lambda": "cosine_warmup_with_min_lr",
    "_get_cosine_with_hard_restarts_schedule_with_warmup_lr_lambda": "cosine_with_restarts",
    "_get_polynomial_decay_schedule_with_warmup_lr_lambda": "polynomial",
    "_get_inverse_sqrt_schedule_lr_lambda": "inverse_sqrt",
    "_get_wsd_scheduler_lambda": "warmup_stable_decay",
}


def from_scheduler(scheduler: Any, *, steps: int | None = None, group: int = 0) -> Schedule:
    """The rates that a PyTorch scheduler gives from its first step on, wherever it is now.

    The scheduler and its optimizer are left as they are. One call of its `step()` is one step.

    Args:
        steps: The length of the run. A scheduler with no known formula needs it.
        group: The parameter group whose rates are wanted.

    >>> import torch
    >>> optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
    >>> print(from_scheduler(torch.optim.lr_scheduler.StepLR(optimizer, 30, gamma=0.5)))
    step_decay(0.1, every=30, gamma=0.5)
    """
    _check(scheduler)
    groups, facts = scheduler.optimizer.param_groups, Facts({"steps": steps})
    if arguments.whole("group", group) >= len(groups):
        raise ScheduleError(f"group={group}, but the optimizer has {len(groups)} parameter groups.")
    if len({float(each.get("initial_lr", each["lr"])) for each in groups}) > 1 and not group:
        facts.note("the parameter groups have different rates. This is the first's: see group=.")
    total, now = facts.get("steps"), position(scheduler)
    schedule = _convert(scheduler, group, total, facts)
    if schedule.total is not None and schedule.total < now and total is None:
        facts.notes.clear()
        schedule = _convert(scheduler, group, now + 1, facts)  # the run has outlived the plan
    if now >= 0 and (schedule.total is None or now < schedule.total):
        _check_rate(schedule, now, float(scheduler.get_last_lr()[group]), groups[group])
    for note in dict.fromkeys(facts.notes):
        warnings.warn(note, ImportNote, stacklevel=2)
    return schedule


def _check(scheduler: Any) -> None:
    if isinstance(scheduler, stock.ReduceLROnPlateau):
        raise cannot_reproduce("ReduceLROnPlateau", "it follows a metric. See lrplan.Plateau")
    if isinstance(scheduler, Scheduler):
        raise ScheduleError("this scheduler is lrplan's own. Use the schedule that it was given.")
    if not isinstance(scheduler, stock.LRScheduler):
        inner = " Give the one inside it, .scheduler." if hasattr(scheduler, "scheduler") else ""
        raise ScheduleError(f"expected a PyTorch LRScheduler, not {quoted(scheduler)}.{inner}")
    for child in getattr(scheduler, "_schedulers", ()):
        _check(child)


def _check_rate(schedule: Schedule, step: int, rate: float, group: dict[str, Any]) -> None:
    """The scheduler's settings must explain the rate that it has now."""
    dust = 1e-6 * max(float(group.get("initial_lr", 0)), schedule(0))
    if not math.isclose(schedule(step), rate, rel_tol=1e-3, abs_tol=dust):
        raise ScheduleError(
            f"the scheduler's rate is {rate:g}, but its settings give {schedule(step):g} at step "
            f"{step:,}. Something else has changed the rate, such as a second scheduler. "
            "Convert a newly built one, with any second scheduler in a ChainedScheduler."
        )


def _convert(scheduler: Any, group: int, total: int | None, facts: Facts) -> Schedule:
    found = _known(scheduler, group, total, facts)
    if isinstance(found, Schedule):
        return fit(found, total)
    if found is not None:
        return draw(found, total)
    name = type(scheduler).__name__
    if type(scheduler) in (stock.LambdaLR, stock.CyclicLR):
        rate = rate_at(scheduler, group)
        if total is None:
            facts.note(f"this {name} is kept as a function. For a text form, give steps=.")
            return as_schedule(rate)
    elif total is None:
        raise Missing(f"this {name} has no known formula, so a copy is run step by step", "steps")
    else:
        rate = replay(scheduler, group)
    return tabulate(Table(0, rate, name), total)


def _known(s: Any, group: int, total: int | None, facts: Facts) -> Schedule | list[Piece] | None:
    """The curve of a stock scheduler. A subclass may do anything, so only exact types count."""
    kind = type(s)
    if kind is stock.SequentialLR:
        return _sequence(s, group, total, facts)
    if kind is stock.ChainedScheduler:
        return _product(s, group, total, facts)
    if getattr(s, "cycle_momentum", False):
        facts.note(f"{kind.__name__} also cycles the momentum. Only the rate is converted.")
    if kind is stock.OneCycleLR:
        return _one_cycle(s, s.optimizer.param_groups[group], total)
    base = float(s.base_lrs[group])
    if kind in _FACTORS:
        return _factor(s, base, total)
    if kind is stock.CosineAnnealingLR:
        if total is None:
            facts.note("past T_max, PyTorch's cosine rises again. To include that, give steps=.")
        levels, turns = (base, float(s.eta_min)), range(math.ceil((total or 1) / s.T_max))
        if len(turns) > 1:
            facts.note(f"this cosine rises again after T_max={s.T_max:,} steps.")
        if len(turns) > 3 and s.T_max % 1 == 0:
            down, up = (
                ramp(*ends, over=s.T_max, shape="cosine") for ends in (levels, levels[::-1])
            )
            return chain(down, up).repeat()
        return [
            arc(levels[i % 2], levels[1 - i % 2], i * s.T_max, (i + 1) * s.T_max, "cosine")
            for i in turns
        ]
    if kind is stock.CosineAnnealingWarmRestarts and s.eta_min <= base:
        return endless(restarts, base, total, period=s.T_0, growth=s.T_mult, end=s.eta_min)
    if kind is stock.CyclicLR:
        return _triangles(s, base, float(s.max_lrs[group]))
    if kind is stock.LambdaLR:
        return _from_transformers(s.lr_lambdas[group], base, total, facts)
    return None


def _factor(s: Any, base: float, total: int | None) -> Schedule | list[Piece] | None:
    kind = type(s)
    if kind is stock.ConstantLR:
        return [flat(base * s.factor), flat(base, s.total_iters)] if s.total_iters else None
    if kind is stock.LinearLR:
        ends = base * s.start_factor, base * s.end_factor
        return [arc(*ends, 0, s.total_iters)] if _is_count(s.total_iters) else None
    if kind is stock.PolynomialLR:
        return [arc(base, 0, 0, s.total_iters, s.power)] if _is_count(s.total_iters) else None
    if s.gamma <= 0 or (kind is stock.StepLR and not _is_count(s.step_size)):
        return None
    if kind is stock.StepLR:
        return endless(step_decay, base, total, every=s.step_size, gamma=s.gamma)
    if kind is stock.MultiStepLR:
        reached = [step for step in s.milestones.elements() if step >= 0 and step % 1 == 0]
        return endless(multistep, base, total, milestones=reached, gamma=s.gamma)
    return endless(exponential, base, total, gamma=s.gamma)


def _is_count(steps: float) -> bool:
    return steps > 0 and steps % 1 == 0


def _sequence(s: Any, group: int, total: int | None, facts: Facts) -> list[Piece] | None:
    """Each child starts afresh from its own base rate."""
    initial = float(s.optimizer.param_groups[group]["initial_lr"])
    edges: list[Any] = [0, *s._milestones, None]
    pieces: list[Piece] = []
    for child, (start, stop) in zip(s._schedulers, pairwise(edges), strict=True):
        if total is not None:
            stop = total if stop is None else min(stop, total)
        if stop is not None and stop <= start:
            continue
        if hasattr(child, "_schedulers") or start % 1:
            return None
        if not start and float(child.base_lrs[group]) != initial:
            return None  # a later child has changed the rate that the first one starts from
        length = stop and int(stop - start)
        found = _known(child, group, length, facts)
        if found is None and type(child) in (stock.LambdaLR, stock.CyclicLR):
            found = _convert(child, group, length, facts)
        if found is None:
            return None
        if isinstance(found, Schedule):
            pieces.append(Excerpt(start, found))
        else:
            pieces += _later([p for p in found if length is None or p.start < length], start)
    return pieces


def _later(pieces: list[Any], steps: int) -> list[Piece]:
    return [
        p._replace(start=p.start + steps, begin=p.begin + steps, end=p.end + steps) for p in pieces
    ]


def _product(s: Any, group: int, total: int | None, facts: Facts) -> Schedule | None:
    """Chained factors multiply. A cosine to 0 is such a factor too, until it turns."""
    factors: list[Schedule] = []
    for child in s._schedulers:
        base = 1.0 if factors else float(s.optimizer.param_groups[group]["initial_lr"])
        found = _factor(child, base, None) if type(child) in _FACTORS else None
        if type(child) is stock.CosineAnnealingLR and not child.eta_min:
            found = (
                [arc(base, 0, 0, child.T_max, "cosine")] if (total or 0) <= child.T_max else None
            )
        if found is None:
            return None
        factors.append(found if isinstance(found, Schedule) else draw(found, None))
    return reduce(mul, factors)


def _one_cycle(s: Any, group: dict[str, Any], total: int | None) -> Schedule | list[Piece]:
    if (total or 0) > s.total_steps:
        raise ScheduleError(f"steps={total:,}, but this OneCycleLR stops after {s.total_steps:,}.")
    shape = "cosine" if s._anneal_func_type == "cos" else "linear"
    begin, pieces = 0.0, list[Piece]()
    for phase in s._schedule_phases:
        first, last, end = (
            float(group[phase["start_lr"]]),
            float(group[phase["end_lr"]]),
            phase["end_step"],
        )
        pieces.append(arc(first, last, begin, end, shape))
        begin = end
    return draw(pieces, total or s.total_steps)


def _triangles(s: Any, low: float, peak: float) -> Schedule | None:
    period, up = s.total_size, tidy(s.total_size * s.step_ratio)
    if s._scale_fn_custom or s.mode == "exp_range" or period % 1 or low > peak:
        return None
    if 2 * up == period > 1:
        return cyclic(low, peak, period=period, decay=1 if s.mode == "triangular" else 0.5)
    if s.mode != "triangular":
        return None
    return draw([arc(low, peak, 0, up), arc(peak, low, up, period)], int(period)).repeat()


def _from_transformers(
    function: Callable[[int], float], base: float, total: int | None, facts: Facts
) -> Schedule | None:
    """The schedules of transformers are `LambdaLR`s of known functions."""
    if not isinstance(function, partial) or function.func.__module__ != "transformers.optimization":
        return None
    kind, kwargs = _TRANSFORMERS.get(function.func.__name__), dict(function.keywords)
    warmup, planned = kwargs.get("num_warmup_steps", 0), kwargs.get("num_training_steps", total)
    if kind == "warmup_stable_decay":
        planned = total or warmup + kwargs["num_stable_steps"] + kwargs["num_decay_steps"]
        if "warmup_type" not in kwargs or kwargs["num_stable_steps"] < 0:
            return None
    if kind is None or warmup % 1 or (planned or 0) % 1 or (total or 0) > (planned or 0):
        return None
    if kind == "polynomial":
        kwargs["lr_end"] *= base / kwargs["lr_init"]
    kwargs.setdefault("min_lr_rate", 0)
    return transformers.scheduled(
        kind, base, int(warmup), planned and int(planned), Settings(kwargs), facts
    )
