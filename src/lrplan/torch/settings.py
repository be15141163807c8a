"""Which schedule drives which setting of which group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from lrplan.core import arguments
from lrplan.core.errors import ScheduleError, unknown
from lrplan.core.schedule import Part, Schedule, as_schedule
from lrplan.torch import groups as grouping
from lrplan.torch import state as states
from lrplan.torch.groups import DECAY_SCALE, SCALE, Group

_COUNTS = ("updates", "calls", "tokens", "samples")


def _ready(part: Part, count: str) -> Schedule:
    """A schedule that can be called, with a step for each token or sample if none is bound."""
    schedule = as_schedule(part)
    fact = f"{count}_per_step"
    if getattr(schedule.run, fact, 1) is None:
        if name := schedule._call.argument_in_steps():
            raise ScheduleError(
                f"this scheduler counts {count}, but {name} is in steps. Write it in {count}, "
                f"or bind {fact}= to say how many make a step."
            )
        schedule = schedule.bind(**{fact: 1})
    _ = schedule.curve  # names a missing fact now, not at the first step
    return schedule


class Settings:
    """The schedules are named "lr", or "lr[0]", "lr[1]"..., and "weight_decay" and "momentum"."""

    def __init__(
        self,
        optimizer: Optimizer,
        rate: Part | Sequence[Part],
        scales: Sequence[float] | None,
        weight_decay: Part | None,
        momentum: Part | None,
        count: str,
    ) -> None:
        if count not in _COUNTS:
            raise unknown("count", count, _COUNTS)
        size = len(optimizer.param_groups)
        own = list(rate) if isinstance(rate, list | tuple) else None
        for name, items in (("schedules", own), ("scales", scales)):
            if items is not None and len(items) != size:
                raise ScheduleError(f"there are {len(items)} {name}, but {size} parameter groups.")
        parts: dict[str, Any] = {f"lr[{i}]": s for i, s in enumerate(own)} if own else {"lr": rate}
        parts.update(weight_decay=weight_decay, momentum=momentum)
        self.optimizer, self.count = optimizer, count
        self.wanted = {
            name: _ready(part, count)
            for name, part in parts.items()
            if part is not None or name == "lr"
        }
        given = scales if scales is not None else [1.0] * len(own or ())
        self.given_scales = {i: arguments.rate("scales", scale) for i, scale in enumerate(given)}
        self.gain = 1.0
        self.size = 0
        self.written: object = None  # the very object last put in the first group's "lr"
        self.use(self.wanted)

    def use(self, schedules: dict[str, Schedule]) -> None:
        self.schedules = dict(schedules)
        self.first = schedules.get("lr[0]") or schedules["lr"]
        self.low = self.high = 0  # the steps that `formula` is good for
        self.described = states.describe(schedules)
        self.step_size = states.step_size(self.first, self.count)
        totals = [s.total for name, s in schedules.items() if name.startswith("lr")]
        self.total = None if None in totals else max(filter(None, totals))

    def __getstate__(self) -> dict[str, Any]:
        """A formula cannot be pickled, so it is looked up again."""
        return {**self.__dict__, "high": 0, "shared_until": 0, "formula": None}

    def add(self, group: Group, scale: float | None, schedule: Part | None) -> None:
        index = len(self.optimizer.param_groups)
        own = {} if schedule is None else {f"lr[{index}]": _ready(schedule, self.count)}
        scale = None if scale is None else arguments.rate("scale", scale)
        self.optimizer.add_param_group(group)
        if own or scale is not None:
            self.given_scales[index] = 1.0 if scale is None else scale
        self.wanted.update(own)
        self.use({**self.schedules, **own})

    def is_stale(self) -> bool:
        return len(self.optimizer.param_groups) != self.size

    def adopt(self) -> None:
        """Look at the groups afresh: some may be new, or replaced by a checkpoint's."""
        groups = self.optimizer.param_groups
        own = [self.schedules.get(f"lr[{index}]") for index in range(len(groups))]
        shared = self.schedules.get("lr")
        if shared is None and not all(own):
            raise ScheduleError(
                "each group has a schedule of its own, but a new group has none. "
                "Add it with scheduler.add_param_group(group, schedule=...)."
            )
        if "momentum" in self.schedules:
            grouping.check_momentum(groups, self.schedules["momentum"].peak)
        if "weight_decay" in self.schedules:
            grouping.assign_decay_scales(groups)
        grouping.assign_scales(groups, self.given_scales, self.first)
        for group in groups:
            group.setdefault("initial_lr", float(group["lr"]))
        grouping.separate_tensors(self.optimizer)
        self.size = len(groups)
        self.shared_until = 0  # before this step, every group's rate is just `formula(step)`
        self.scales = [group[SCALE] * self.gain for group in groups]
        self.sources = [schedule or shared or self.first for schedule in own]
        self.others = [(name, s) for name, s in self.schedules.items() if not name.startswith("lr")]
        self.has_tensors = any(isinstance(group["lr"], Tensor) for group in groups)
        self.plain = not (self.has_tensors or any(own) or self.others or self.step_size > 1)
        self.uniform = self.plain and all(scale == 1 for scale in self.scales)

    def carry_over(self, replaced: Sequence[Group]) -> None:
        """After a load, keep our own tensors, and what a foreign checkpoint does not know."""
        for old, group in zip(replaced, self.optimizer.param_groups, strict=True):
            for key in (SCALE, DECAY_SCALE, "initial_weight_decay", "initial_lr"):
                if key in old:
                    group.setdefault(key, old[key])
            group.setdefault("initial_lr", float(group["lr"]))
            group["lr"] = old["lr"]
            for name, _ in self.others:
                key = "betas" if name == "momentum" and "betas" in old else name
                group[key] = (old[key][0], *group[key][1:]) if key == "betas" else old[key]

    def write(self, clock: int) -> None:
        groups = self.optimizer.param_groups
        if len(groups) != self.size:
            self.adopt()
        if self.plain:
            if not (self.low <= clock and clock < self.high):
                self.low, self.high, self.formula = self.first.curve.stretch_at(clock)
            self.shared_until = self.high if self.uniform else 0
            rate = self.formula(clock)
            for group, scale in zip(groups, self.scales):  # noqa: B905 (the keyword is slow)
                group["lr"] = rate * scale
        else:
            self.last_step = step = clock // self.step_size
            for group, rate in zip(groups, self._rates_at(step), strict=True):
                grouping.write(group, "lr", rate)
            for name, schedule in self.others:
                value = schedule(step)
                for group in groups:
                    scale = group[DECAY_SCALE] if name == "weight_decay" else 1.0
                    grouping.write(group, name, value * scale)
        self.written = groups[0]["lr"]

    def _rates_at(self, step: int) -> list[float]:
        first, rate = self.first, self.first(step)
        pairs = zip(self.sources, self.scales, strict=True)
        return [(rate if source is first else source(step)) * scale for source, scale in pairs]

    def rates(self) -> list[float]:
        if self.plain:
            return [group["lr"] for group in self.optimizer.param_groups]
        return self._rates_at(self.last_step)

    def peaks(self) -> list[float]:
        pairs = zip(self.sources, self.optimizer.param_groups, strict=False)
        return [source.peak * group[SCALE] for source, group in pairs]
