"""What an optimizer's groups tell of an earlier scheduler, and what a new start keeps of it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from torch.optim import Optimizer

from lrplan.control.checkpoint import KEYS, Checkpoint, SavedGroup, SavedSetting
from lrplan.core.errors import ScheduleError
from lrplan.torch.groups.scales import same
from lrplan.torch.groups.setting import Group, has_setting

PREFIX = "lrplan_"
SCALE = PREFIX + "scale"
_COPIED = "_lrplan_checkpoint"


def read(optimizer: Optimizer) -> tuple[Checkpoint | None, list[SavedGroup]]:
    """The checkpoint that an optimizer has loaded or was copied with, and its groups' scales."""
    groups = optimizer.param_groups
    copied = vars(optimizer).get(_COPIED, {})
    checkpoint = Checkpoint.read(groups[0], PREFIX) or Checkpoint.read(copied, PREFIX)
    if checkpoint and checkpoint.groups:
        return checkpoint, checkpoint.groups[0]
    return checkpoint, [_marked(group) for group in groups]


def _marked(group: Group) -> SavedGroup:
    """Format 1 kept the scale in the group, and a reused group still has it."""
    if SCALE not in group or not has_setting(group, "lr"):
        return {}
    scale = group[SCALE]
    return {"lr": SavedSetting(scale, scale, None if scale else 0.0)}


def reserve_keys(groups: Sequence[Group]) -> None:
    """A flattened distributed checkpoint restores only the keys that the live group has.

    They stay empty: the group may be the user's own dict, and be used for another run.
    """
    groups[0].update(dict.fromkeys(PREFIX + key for key in KEYS))


def add_to_copies(optimizer: Optimizer, fields: Callable[[], dict[str, Any]]) -> None:
    """Some scripts pickle the optimizer itself, for which torch has no hook."""
    reference = weakref.ref(optimizer)

    def state_with_position() -> dict[str, Any]:
        live: Any = reference()
        kind: Any = type(live)
        state = {**kind.__getstate__(live), _COPIED: fields()}
        state.pop("__getstate__", None)
        return state

    vars(optimizer).pop(_COPIED, None)
    vars(optimizer)["__getstate__"] = state_with_position


def release(optimizer: Optimizer) -> None:
    vars(optimizer).pop("__getstate__", None)
    for key in KEYS:
        optimizer.param_groups[0].pop(PREFIX + key, None)


def has_stock_rates(groups: Sequence[Group]) -> bool:
    """Whether one of torch's own schedulers has moved the rates from where they began."""
    return any(
        SCALE not in group
        and "initial_lr" in group
        and not same(float(group["lr"]), float(group["initial_lr"]))
        for group in groups
    )


def afresh(
    groups: Sequence[Group], saved: Sequence[SavedGroup], *, keeps_own: bool
) -> list[SavedGroup]:
    """For a new start, groups keep their ratios to each other. One whose rate was set is new."""
    pairs = [(group, old["lr"]) for group, old in zip(groups, saved, strict=False) if "lr" in old]
    rewritten = {id(group) for group in _rewritten(pairs, keeps_own)}
    kept = [rate for group, rate in pairs if id(group) not in rewritten]
    common = max((rate.scale / rate.base for rate in kept if rate.base), default=0.0)
    fresh: list[SavedGroup] = []
    for group, old in zip(groups, saved, strict=False):
        if id(group) in rewritten:
            group["initial_lr"] = float(group["lr"])
        if id(group) in rewritten or "lr" not in old:
            fresh.append({})
        else:
            scale = old["lr"].scale / common if common else old["lr"].base or old["lr"].scale
            fresh.append({"lr": SavedSetting(scale, scale, None)})
    return fresh


def _rewritten(pairs: Sequence[tuple[Group, SavedSetting]], keeps_own: bool) -> list[Group]:
    known = [(group, rate.value) for group, rate in pairs if rate.value is not None]
    rewritten = [group for group, value in known if not same(float(group["lr"]), value)]
    # Of reused groups only the scales are known, and a scheduler leaves its rates in those ratios.
    reused = [
        (group, float(group["lr"]) / rate.scale) for group, rate in pairs if rate.value is None
    ]
    if not all(same(level, reused[0][1]) for _, level in reused):
        if keeps_own:
            raise ScheduleError(
                'scales="own" needs each group\'s own rate, but these dicts have been through '
                "another run and their rates have changed since. Build the groups anew."
            )
        rewritten += [group for group, level in reused if level]
    return rewritten
