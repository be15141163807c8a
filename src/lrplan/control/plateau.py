"""A controller that lowers the rate when a metric stops improving."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, SupportsFloat
from weakref import WeakMethod

from lrplan.core import arguments
from lrplan.core.calls import check_format
from lrplan.core.errors import ScheduleError, quoted, unknown

FORMAT = 1


class Plateau:
    """A `scale` that shrinks by `factor` after more than `patience` reports with no improvement.

    Multiply any schedule by it, or give it to `lrplan.torch.Scheduler(..., plateau=)`.
    The rules are those of torch's `ReduceLROnPlateau`.

    >>> plateau = Plateau(factor=0.5, patience=1)
    >>> [plateau.step(loss) for loss in (3.0, 2.0, 2.0, 2.0)]
    [1.0, 1.0, 1.0, 0.5]
    """

    def __init__(
        self,
        *,
        factor: float = 0.1,
        patience: int = 10,
        mode: str = "min",
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_scale: float = 0.0,
    ) -> None:
        if mode not in ("min", "max"):
            raise unknown("mode", mode, ("min", "max"))
        if threshold_mode not in ("rel", "abs"):
            raise unknown("threshold_mode", threshold_mode, ("rel", "abs"))
        self.factor = arguments.shrink("factor", factor)
        self.patience = arguments.whole("patience", patience)
        self.threshold = arguments.rate("threshold", threshold)
        self.cooldown = arguments.whole("cooldown", cooldown)
        self.min_scale = min_scale and arguments.shrink("min_scale", min_scale)
        self.mode, self.threshold_mode = mode, threshold_mode
        self._listeners: list[WeakMethod[Callable[[], None]]] = []
        self.reset()

    def reset(self) -> None:
        """Forget every report, for a new run."""
        self.scale = 1.0
        self.best = math.inf if self.mode == "min" else -math.inf
        self.bad_reports = 0
        self.resting = 0
        self.reports = 0  # that this object has had; it is not saved

    @property
    def is_from_another_run(self) -> bool:
        return bool(self.reports and self._listeners)

    def step(self, metric: SupportsFloat) -> float:
        """Report the metric, usually after each validation. Returns the scale."""
        if not isinstance(metric, SupportsFloat):
            raise ScheduleError(f"the metric must be a number, but it is {quoted(metric)}.")
        self.reports += 1
        if self._improves(float(metric)):
            self.best, self.bad_reports = float(metric), 0
        else:
            self.bad_reports += 1
        if self.resting:
            self.resting, self.bad_reports = self.resting - 1, 0
        if self.bad_reports > self.patience:
            self.scale = max(self.scale * self.factor, self.min_scale)
            self.resting, self.bad_reports = self.cooldown, 0
        self._announce()
        return self.scale

    def _improves(self, metric: float) -> bool:
        margin = self.threshold if self.mode == "max" else -self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return metric > bar if self.mode == "max" else metric < bar

    def listen(self, method: Callable[[], None]) -> None:
        """Call `method` whenever the scale may have changed, for as long as its object lives."""
        self._listeners.append(WeakMethod(method))

    def _announce(self) -> None:
        for reference in self._listeners:
            if listener := reference():
                listener()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_listeners": []}

    def state_dict(self) -> dict[str, Any]:
        """What it has seen, as plain data. Its settings are not saved, so they can be changed."""
        return {"format": FORMAT, **{key: getattr(self, key) for key in _STATE}}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.restore(state)
        self._announce()

    def restore(self, state: Mapping[str, Any]) -> None:
        """Load without telling the listeners, for a scheduler that is itself being loaded."""
        check_format("plateau state", state, FORMAT)
        self.scale, self.best, self.bad_reports, self.resting = (state[key] for key in _STATE)


_STATE = ("scale", "best", "bad_reports", "resting")
