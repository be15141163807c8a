"""Checks a scheduler's arguments against its optimizers, before anything is changed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from torch.optim import Optimizer

from lrplan.control.timetable import Address, Parts, Timetable, for_each_group
from lrplan.core import arguments
from lrplan.core.errors import ScheduleError, unknown
from lrplan.torch.groups.roster import Roster
from lrplan.torch.groups.scales import AddedRates
from lrplan.torch.groups.setting import Group, has_setting, momentum_label, no_such_setting
from lrplan.torch.wrappers import has_hooks, unwrapped

_BELOW_ONE = ("momentum", "betas")


def roster_for(
    optimizers: Sequence[Any],
    schedule: Parts,
    *,
    count: str,
    scales: Sequence[float] | str | None,
    weight_decay: Parts | None,
    momentum: Parts | None,
    settings: Mapping[str, Parts] | None,
    added_rates: AddedRates | None,
) -> Roster:
    inner = _checked(optimizers, count)
    sizes = [len(optimizer.param_groups) for optimizer in inner]
    groups = [group for optimizer in inner for group in optimizer.param_groups]
    if added_rates is not None and added_rates not in get_args(AddedRates):
        raise unknown("added_rates", added_rates, get_args(AddedRates))

    named = [("lr", schedule), *(settings or {}).items()]
    if weight_decay is not None:
        named.append(("weight_decay", weight_decay))
    if momentum is not None:
        named.append((momentum_label(_chosen(groups, momentum, sizes)), momentum))
    parts: dict[str, Parts] = {}
    for label, part in named:
        if label in parts:
            raise ScheduleError(f"{label} was given two schedules. Take it out of settings=.")
        if not any(has_setting(group, label) for group in groups):
            raise no_such_setting(groups, label)
        parts[label] = part

    timetable = Timetable(parts, sizes, count)
    for name, wanted in timetable.wanted.items():
        if name.startswith(_BELOW_ONE) and wanted.peak >= 1:
            raise ScheduleError(
                f"{name} must stay below 1, but its schedule reaches {wanted.peak:g}."
            )
    if scales is None and isinstance(schedule, list | tuple):
        scales = [1.0] * len(groups)
    return Roster(timetable, _given_scales(scales, sizes), added_rates)


def _checked(optimizers: Sequence[Any], count: str) -> list[Optimizer]:
    inner = [unwrapped(optimizer) for optimizer in optimizers]
    if not inner or len(set(inner)) < len(inner):
        raise ScheduleError("give one optimizer, or a list that has each of several once.")
    for optimizer in inner:
        if count in ("updates", "seconds") and not has_hooks(optimizer):
            raise ScheduleError(
                f"{type(optimizer).__name__} has no step hooks, so its updates cannot be seen. "
                'Give count="calls", and call step() once after each update.'
            )
    return inner


def _chosen(groups: Sequence[Group], parts: Parts, sizes: Sequence[int]) -> list[Group]:
    """The groups that have a schedule in `parts`."""
    if not isinstance(parts, list | tuple):
        return list(groups)
    each = for_each_group(parts, sizes, "momentum schedules").values()
    return [group for group, part in zip(groups, each, strict=True) if part is not None]


def _given_scales(
    scales: Sequence[float] | str | None, sizes: Sequence[int]
) -> dict[Address, float | None]:
    if scales is None:
        return {}
    if isinstance(scales, str):
        if scales != "own":
            raise unknown("scales", scales, ["own"])
        return for_each_group([None] * sum(sizes), sizes, "scales")
    return for_each_group([arguments.rate("scales", scale) for scale in scales], sizes, "scales")
