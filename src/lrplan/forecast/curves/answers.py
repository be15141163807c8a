"""What a law answers. Every `low` and `high` bound a 90% interval."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lrplan.core.schedule import Schedule
from lrplan.forecast.curves.profile import Floats, Steps
from lrplan.report import figures
from lrplan.report.result import Block, Reportable, plain_data
from lrplan.report.text import Table, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Z90 = 1.6449
"""Standard deviations from the middle of a normal 90% interval to its ends."""
TABLE_ROWS = 12


def interval(low: float, high: float, form: str = ".4g") -> str:
    return f"{low:{form}} to {high:{form}}"


class _PredictionFields(NamedTuple):
    steps: Steps
    loss: Floats
    low: Floats
    high: Floats


class Prediction(Reportable, _PredictionFields):
    """The loss after each of `steps` updates, without the jitter of a single measurement."""

    def to_dict(self) -> dict[str, Any]:
        return dict(plain_data(self))

    def headline(self) -> str:
        last = self.steps.argmax()
        bounds = interval(self.low[last], self.high[last])
        return f"loss {self.loss[last]:.4g} at step {self.steps[last]:,} (90% interval {bounds})"

    def blocks(self) -> list[Block]:
        shown = np.unique(np.linspace(0, len(self.steps) - 1, TABLE_ROWS).round().astype(int))
        rows = [
            (f"{step:,}", f"{loss:#.5g}", interval(low, high, "#.5g"))
            for step, loss, low, high in zip(*(column[shown] for column in self), strict=True)
        ]
        return [Table(("step", "loss", "90% interval"), rows, left=0)]

    def plot(self) -> Figure:
        figure, (axes,) = figures.panels()
        self.draw(axes)
        axes.set_xlabel("step")
        return figure

    def draw(self, axes: Axes, label: str = "") -> None:
        """The loss as a line in its band, with a bar on the last step."""
        order = self.steps.argsort()
        steps, loss, low, high = (column[order] for column in self)
        (line,) = axes.plot(steps, loss, label=figures.plain(label))
        axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.plot([steps[-1]] * 2, [low[-1], high[-1]], color=line.get_color(), marker="_")
        axes.set_ylabel("forecast loss, 90% interval")


class _GainFields(NamedTuple):
    loss: float
    low: float
    high: float
    steps: int | None
    """The extra steps that the baseline needs to match it. None if no length tried matches."""
    steps_low: int | None
    steps_high: int | None


class Gain(Reportable, _GainFields):
    """How far a schedule ends below a baseline; negative if it ends above."""

    def to_dict(self) -> dict[str, Any]:
        return dict(plain_data(self))

    def headline(self) -> str:
        bounds = interval(self.low, self.high, ".3g")
        return f"ends {number(self.loss, 3)} lower (90% interval {bounds})"

    def blocks(self) -> list[Block]:
        return [gains_table({"the baseline": self}, ".3g")]

    def plot(self) -> Figure:
        figure, (axes,) = figures.panels(size=(6, 1.4))
        axes.errorbar(self.loss, 0, xerr=self.high - self.loss, marker="o", capsize=4)
        axes.axvline(0, color="0.5", linewidth=1)
        axes.set(xlabel="gain in loss over the baseline, 90% interval", yticks=[])
        return figure


def gains_table(gains: dict[str, Gain], form: str) -> Table:
    rows = [
        (
            name,
            f"{gain.loss:{form}}",
            interval(gain.low, gain.high, form),
            _rough(gain.steps),
            f"{_rough(gain.steps_low)} to {_rough(gain.steps_high)}",
        )
        for name, gain in gains.items()
    ]
    return Table(("gain over", "loss", "90% interval", "steps saved", "90% interval"), rows)


def _rough(steps: int | None) -> str:
    """To two digits, which is as well as they are known."""
    return "unknown" if steps is None else f"{round(float(f'{steps:.2g}')):,}"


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


class RunFit(NamedTuple):
    """How well the law follows a run that it was fitted to, at that run's averaged points."""

    name: str
    peak: float
    length: int
    """The last step with a loss that was used."""
    steps: Steps
    losses: Floats
    fitted: Floats

    @property
    def error(self) -> float:
        """The mean absolute error."""
        return float(abs(self.fitted - self.losses).mean())
