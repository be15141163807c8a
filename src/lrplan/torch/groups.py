"""An optimizer's groups: what share of the schedule each gets, and writing values into them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule

Group = dict[str, Any]

# Kept in the groups, so that they travel in the optimizer's checkpoint.
SCALE = "lrplan_scale"
DECAY_SCALE = "lrplan_decay_scale"


def unwrapped(optimizer: Optimizer) -> Optimizer:
    """The real optimizer inside Accelerate's or Lightning's wrapper: the one whose hooks fire."""
    while isinstance(inner := getattr(optimizer, "optimizer", None), Optimizer):
        optimizer = inner
    return optimizer


def _same(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-6)  # a tensor rate may be float32


def _own_scale(group: Group) -> float:
    return float(group.get("lr_scale", 1.0))  # timm's layer-wise decay


def _base(group: Group) -> float:
    return float(group["initial_lr" if "initial_lr" in group else "lr"])


def assign_scales(groups: Sequence[Group], given: Mapping[int, float], schedule: Schedule) -> None:
    """Each group's ratio to the schedule: as given, as saved, or from its first rate."""
    for index, scale in given.items():
        groups[index][SCALE] = scale * _own_scale(groups[index])
    new = [group for group in groups if SCALE not in group]
    if not new:
        return
    bases = [_base(group) for group in groups]
    # Some scripts multiply lr_scale into the rate themselves; it must not count twice.
    unscaled = [base / (_own_scale(g) or math.nan) for base, g in zip(bases, groups, strict=True)]
    if any(all(_same(rate, rates[0]) for rate in rates) for rates in (bases, unscaled)):
        first = groups[0]
        ratio = first[SCALE] / (_own_scale(first) or 1.0) if SCALE in first else 1.0
        scales = [ratio * _own_scale(group) for group in new]
    else:
        scales = [_ratio(group, groups, bases, schedule.peak) * _own_scale(group) for group in new]
    for group, scale in zip(new, scales, strict=True):
        group[SCALE] = scale


def _ratio(group: Group, groups: Sequence[Group], bases: Sequence[float], peak: float) -> float:
    base = _base(group)
    for other, other_base in zip(groups, bases, strict=True):
        if SCALE in other and _same(base, other_base) and _own_scale(other):
            return float(other[SCALE]) / _own_scale(other)
    for reference in bases:
        if reference and _same(reference, peak):
            return base / reference
    if base == 0:
        return 0.0
    rates = ", ".join(f"{rate:g}" for rate in list(dict.fromkeys(bases))[:6])
    raise ScheduleError(
        f"the groups have different rates ({rates}) and none is the schedule's peak ({peak:g}), "
        "so it is unclear which should follow the schedule. Give scales=, a factor for each "
        "group; for a group added later, use scheduler.add_param_group(group, scale=...)."
    )


def assign_decay_scales(groups: Sequence[Group]) -> None:
    """The strongest decay follows the schedule, and the others keep their ratio to it."""
    if any("weight_decay" not in group for group in groups):
        raise ScheduleError("weight_decay= was given, but this optimizer has no weight decay.")
    for group in groups:
        group.setdefault("initial_weight_decay", float(group["weight_decay"]))
    known = [g["initial_weight_decay"] / g[DECAY_SCALE] for g in groups if g.get(DECAY_SCALE)]
    strongest = known[0] if known else max(group["initial_weight_decay"] for group in groups)
    if not strongest:
        raise ScheduleError(
            "weight_decay= was given, but every group's weight decay is 0, and such groups stay "
            "without. Build the optimizer with a weight_decay above 0."
        )
    for group in groups:
        group.setdefault(DECAY_SCALE, group["initial_weight_decay"] / strongest)


def check_momentum(groups: Sequence[Group], highest: float) -> None:
    if not all("betas" in group or "momentum" in group for group in groups):
        raise ScheduleError("momentum= was given, but this optimizer has no momentum or betas.")
    if highest >= 1:
        raise ScheduleError(f"momentum must stay below 1, but its schedule reaches {highest:g}.")


def separate_tensors(optimizer: Optimizer) -> None:
    """Groups that inherit a tensor rate share it, and would all get the last one's value."""
    seen: set[int] = set()
    for group in [*optimizer.param_groups, optimizer.defaults]:
        rate = group.get("lr")
        if isinstance(rate, Tensor) and id(rate) in seen:
            group["lr"] = rate.clone()
        seen.add(id(rate))


def _filled(old: Any, value: float) -> Any:
    return old.fill_(value) if isinstance(old, Tensor) else value


def write(group: Group, name: str, value: float) -> None:
    """A tensor is filled in place, so that compiled and captured steps see the new value."""
    if name == "momentum" and "betas" in group:
        group["betas"] = (_filled(group["betas"][0], value), *group["betas"][1:])
    else:
        group[name] = _filled(group[name], value)
