"""One setting of one parameter group: reading it, writing it, and seeing that another has."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from numbers import Real
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from lrplan.control.checkpoint import SavedSetting
from lrplan.core.errors import ScheduleError, quoted

Group = dict[str, Any]


class Setting:
    """Holds `scale` times the value of the schedule called `name`."""

    def __init__(self, group: Group, label: str, name: str) -> None:
        self.group = group
        self.label = label
        self.name = name
        self.key, self.index = _located(label)
        self.base = 1.0
        self.scale = 1.0
        self.written: Any = None
        """The very object that was last put in the group."""
        self.filled = 0.0
        self.version = 0
        self.loaded: list[float] = []
        """Values from checkpoints, which a wrapper may copy back into the group."""
        self.accept()
        self.first_value = self.last_value()

    def held(self) -> Any:
        held = self.group[self.key]
        return held if self.index is None else held[self.index]

    def read(self) -> float:
        """What the group holds. A tensor is read only if someone else has changed it."""
        return float(self.held()) if self.is_rewritten() else self.last_value()

    def last_value(self) -> float:
        return self.filled if isinstance(self.written, Tensor) else float(self.written)

    def is_rewritten(self) -> bool:
        held = self.held()
        return held is not self.written or (
            isinstance(held, Tensor) and held._version != self.version
        )

    def is_at(self, value: float) -> bool:
        rounding = 1e-6 if isinstance(self.held(), Tensor) else 1e-12
        return math.isclose(self.read(), value, rel_tol=rounding)

    def write(self, value: float) -> None:
        """A tensor is filled in place, so that compiled and captured steps see the new value."""
        held = self.held()
        if isinstance(held, Tensor):
            self.written = held.fill_(value)
            self.filled = value
            self.version = held._version
        else:
            self.put(value)

    def put(self, value: Any) -> None:
        self.written = value
        if self.index is not None:
            items = self.group[self.key]
            value = (*items[: self.index], value, *items[self.index + 1 :])
        self.group[self.key] = value

    def accept(self) -> None:
        """Take what the group holds for our own, so that the next write replaces it."""
        self.written = self.held()
        if isinstance(self.written, Tensor):
            self.filled = float(self.written)
            self.version = self.written._version

    def expect(self, value: float | None) -> None:
        """If the group holds anything but `value`, someone else wrote it."""
        if value is not None:
            self.written = value

    def start_at(self, scale: float) -> None:
        self.base = self.scale = scale

    def move_to(self, group: Group) -> None:
        """A load has replaced the group. Keep our tensor, or our lack of one."""
        ours = self.held()
        self.group = group
        loaded = float(self.held()) if has_setting(group, self.label) else float(ours)
        self.put(ours)
        self.write(loaded)
        self.loaded.append(loaded)

    def restore(self, saved: SavedSetting, keep_base: bool) -> None:
        if keep_base and saved.base:
            self.scale = saved.scale * (self.base / saved.base)
        elif keep_base and self.base:
            self.scale = self.base
        else:
            self.base, self.scale = saved.base, saved.scale
        if saved.value is not None:
            self.loaded = [saved.value]


def _located(label: str) -> tuple[str, int | None]:
    """The key, and the index of a label such as "betas[1]"."""
    indexed = re.fullmatch(r"(.+)\[(\d+)\]", label)
    return (indexed[1], int(indexed[2])) if indexed else (label, None)


def has_setting(group: Group, label: str) -> bool:
    key, index = _located(label)
    held = group.get(key)
    if index is not None:
        held = held[index] if isinstance(held, list | tuple) and index < len(held) else None
    return isinstance(held, Real | Tensor) and not isinstance(held, bool)


def no_such_setting(groups: Sequence[Group], label: str) -> ScheduleError:
    if label == "lr":
        return ScheduleError(
            "this optimizer has no lr to set. An Adafactor works out its own unless it is built "
            "with relative_step=False, warmup_init=False and an lr."
        )
    keys = dict.fromkeys(key for group in groups for key in group)
    labels = [key + index for key in keys for index in ("", "[0]", "[1]")]
    known = [name for name in labels if any(has_setting(group, name) for group in groups)]
    own = [name for name in known if not name.startswith(("lrplan_", "initial_", "params"))]
    return ScheduleError(
        f"the optimizer has no number called {quoted(label)}. It has: {', '.join(own)}."
    )


def momentum_label(groups: Sequence[Group]) -> str:
    """What `momentum=` means for these groups: SGD's momentum, or Adam's first beta."""
    labels = [
        name for name in ("momentum", "betas[0]") if any(has_setting(g, name) for g in groups)
    ]
    if not labels:
        raise ScheduleError("momentum= was given, but this optimizer has no momentum or betas.")
    if len(labels) > 1:
        raise ScheduleError(
            'the groups have both "momentum" and "betas", so momentum= could mean either. Say '
            'which with settings={"momentum": ...} or settings={"betas[0]": ...}. A list there '
            "has a schedule, or None, for each group."
        )
    return labels[0]


def separate_tensors(*optimizers: Optimizer) -> None:
    """Groups that were given one tensor share it, and would all get the last one's value."""
    seen: set[int] = set()

    def own(value: Any) -> Any:
        if isinstance(value, tuple) and any(isinstance(item, Tensor) for item in value):
            return tuple(own(item) for item in value)
        if not isinstance(value, Tensor):
            return value
        if id(value) in seen:
            return value.clone()
        seen.add(id(value))
        return value

    for optimizer in optimizers:
        for group in [*optimizer.param_groups, optimizer.defaults]:
            group.update({key: own(value) for key, value in group.items()})


def write(group: Group, label: str, value: float) -> None:
    Setting(group, label, label).write(value)
