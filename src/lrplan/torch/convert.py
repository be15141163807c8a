"""PyTorch's own schedulers as schedules."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from torch.optim import lr_scheduler as stock

from lrplan.core import arguments
from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Schedule, as_schedule
from lrplan.importers import ImportNote, get_scheduler, torch_classes
from lrplan.importers.arcs import StepByStep, tabulate, tidy
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.questions import ask, cannot_reproduce
from lrplan.importers.torch_classes import Drawn, Stepping
from lrplan.torch.replay import position, rate_at, replay
from lrplan.torch.scheduler import Scheduler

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
    tolerance = 1e-6 * max(float(group.get("initial_lr", 0)), schedule(0))
    if not math.isclose(schedule(step), rate, rel_tol=1e-3, abs_tol=tolerance):
        raise ScheduleError(
            f"the scheduler's rate is {rate:g}, but its settings give {schedule(step):g} at step "
            f"{step:,}. Something else has changed the rate, such as a second scheduler. "
            "Convert a newly built one, with any second scheduler in a ChainedScheduler."
        )


class _NoFormula(Exception):
    """The scheduler has to be run."""


def _convert(scheduler: Any, group: int, total: int | None, facts: Facts) -> Schedule:
    name = type(scheduler).__name__
    if type(scheduler) is stock.OneCycleLR and (total or 0) > scheduler.total_steps:
        last = scheduler.total_steps
        raise ScheduleError(f"steps={total:,}, but this OneCycleLR stops after {last:,}.")
    try:
        return torch_classes.finished(_drawn(scheduler, group, facts, total), Stepping(0, total))
    except _NoFormula:
        if total is None:
            why = f"this {name} has no known formula, so a copy is run step by step"
            raise ask(why, "steps") from None
        return tabulate(StepByStep(0, replay(scheduler, group), name), total)


def _drawn(scheduler: Any, group: int, facts: Facts, total: int | None) -> Drawn:
    """The curve of a stock scheduler. A subclass may do anything, so only exact types count."""
    kind = type(scheduler)
    if kind is stock.SequentialLR:
        return _sequence(scheduler, group, total, facts)
    try:
        if kind is stock.ChainedScheduler:
            children = [_described(child, group) for child in scheduler._schedulers]
            use = Stepping(_initial_rate(scheduler, group), total)
            return torch_classes.chained(children, use, facts)
        if kind is stock.LambdaLR:
            base = float(scheduler.base_lrs[group])
            return _from_transformers(scheduler.lr_lambdas[group], base, total, facts)
        name, settings = _described(scheduler, group)
        use = Stepping(float(scheduler.base_lrs[group]), total)
        return torch_classes.CLASSES[name].draw(settings, use, facts)
    except (ScheduleError, _NoFormula):  # arguments that no family takes
        if kind not in (stock.LambdaLR, stock.CyclicLR):
            raise _NoFormula from None
    if total is not None:
        return tabulate(StepByStep(0, rate_at(scheduler, group), kind.__name__), total)
    facts.note(f"this {kind.__name__} is kept as a function. For a text form, give steps=.")
    return as_schedule(rate_at(scheduler, group))


def _initial_rate(scheduler: Any, group: int) -> float:
    return float(scheduler.optimizer.param_groups[group]["initial_lr"])


def _described(scheduler: Any, group: int) -> tuple[str, Config]:
    """A stock scheduler's class, and the arguments that would build it again."""
    kind, found = type(scheduler), dict(vars(scheduler))
    if kind.__name__ not in torch_classes.CLASSES or kind.__module__ != stock.__name__:
        raise _NoFormula
    if kind is stock.MultiStepLR:
        found["milestones"] = list(scheduler.milestones.elements())
    elif kind is stock.OneCycleLR:
        rates, phases = scheduler.optimizer.param_groups[group], scheduler._schedule_phases
        found["max_lr"] = rates["max_lr"]
        found["div_factor"] = rates["max_lr"] / rates["initial_lr"]
        found["final_div_factor"] = rates["initial_lr"] / rates["min_lr"]
        found["pct_start"] = (phases[0]["end_step"] + 1) / scheduler.total_steps
        found["three_phase"] = len(phases) == 3
        found["anneal_strategy"] = scheduler._anneal_func_type
    elif kind is stock.CyclicLR:
        found["base_lr"], found["max_lr"] = scheduler.base_lrs[group], scheduler.max_lrs[group]
        found["step_size_up"] = tidy(scheduler.total_size * scheduler.step_ratio)
        found["step_size_down"] = scheduler.total_size - found["step_size_up"]
        found["scale_fn"] = scheduler._scale_fn_custom
    return kind.__name__, Config(found)


def _sequence(scheduler: Any, group: int, total: int | None, facts: Facts) -> Drawn:
    children, starts = scheduler._schedulers, scheduler._milestones
    if any(hasattr(child, "_schedulers") for child in children) or any(at % 1 for at in starts):
        raise _NoFormula
    first = children[list(starts).count(0)]
    if float(first.base_lrs[group]) != _initial_rate(scheduler, group):
        raise _NoFormula  # a later child has changed the rate that the first one starts from
    drawers = [partial(_drawn, child, group, facts) for child in children]
    return torch_classes.sequential(drawers, list(map(int, starts)), total)


def _from_transformers(
    function: Callable[[int], float], base: float, total: int | None, facts: Facts
) -> Schedule:
    """The schedules of transformers are `LambdaLR`s of known functions."""
    if not isinstance(function, partial) or function.func.__module__ != "transformers.optimization":
        raise _NoFormula
    kind, kwargs = _TRANSFORMERS.get(function.func.__name__), dict(function.keywords)
    warmup, planned = kwargs.get("num_warmup_steps", 0), kwargs.get("num_training_steps", total)
    if kind == "warmup_stable_decay":
        planned = total or warmup + kwargs["num_stable_steps"] + kwargs["num_decay_steps"]
        if "warmup_type" not in kwargs or kwargs["num_stable_steps"] < 0:
            raise _NoFormula
    if kind is None or warmup % 1 or (planned or 0) % 1 or (total or 0) > (planned or 0):
        raise _NoFormula
    if kind == "polynomial":
        kwargs["lr_end"] *= base / kwargs["lr_init"]
    kwargs.setdefault("min_lr_rate", 0)
    taken = Config({name: kwargs.get(name) for name in get_scheduler.KWARGS[kind]})
    call = get_scheduler.SchedulerCall(
        kind, base, int(warmup), planned and int(planned), taken, (5,)
    )
    return get_scheduler.schedule(call, facts)
