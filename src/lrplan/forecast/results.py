"""What a law answers. Every `low` and `high` bound a 90% interval."""

from __future__ import annotations

from typing import NamedTuple

from lrplan.core.schedule import Schedule
from lrplan.forecast.profile import Floats, Steps

Z90 = 1.6449
"""Standard deviations from the middle of a normal 90% interval to its ends."""


class Prediction(NamedTuple):
    """The loss after each of `steps` updates, without the jitter of a single measurement."""

    steps: Steps
    loss: Floats
    low: Floats
    high: Floats


class Ranked(NamedTuple):
    """One candidate's final loss."""

    position: int
    """Its place in the list that was ranked."""
    schedule: Schedule
    loss: float
    low: float
    high: float
    ties: tuple[int, ...]
    """The `position` of each other candidate that cannot be told apart from this one."""


class Gain(NamedTuple):
    """How far a schedule ends below a baseline; negative if it ends above."""

    loss: float
    low: float
    high: float
    steps: int | None
    """The extra steps that the baseline needs to match it. None if no length tried matches."""
    steps_low: int | None
    steps_high: int | None


class RunFit(NamedTuple):
    """How well the law follows a run that it was fitted to, at that run's averaged points."""

    name: str
    peak: float
    length: int
    """The last step with a loss."""
    steps: Steps
    losses: Floats
    fitted: Floats

    @property
    def error(self) -> float:
        """The mean absolute error."""
        return float(abs(self.fitted - self.losses).mean())
