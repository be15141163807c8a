"""What a search found, and how it is shown."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lrplan.core.schedule import Schedule
from lrplan.lab.tuning.landscape import Landscape
from lrplan.lab.tuning.trial import Trial
from lrplan.report import figures
from lrplan.report.result import Block, Reportable, plain_data
from lrplan.report.text import Table, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Reportable):
    """`schedule` is the one to use. Peaks from `peak_low` to `peak_high` are nearly as good."""

    task: str
    schedule: Schedule
    peak_low: float
    peak_high: float
    steps: int
    steps_spent: int
    trials: Sequence[Trial]
    """The runs that found the peak."""
    shape_trials: Sequence[Trial]
    """The runs that chose the warmup and the decay, if the budget reached that far."""
    warnings: Sequence[str]
    _landscape: Landscape

    @property
    def peak(self) -> float:
        return self.schedule.peak

    def to_dict(self) -> dict[str, Any]:
        answer = ("task", "schedule", "peak", "peak_low", "peak_high", "steps", "steps_spent")
        evidence = ("trials", "shape_trials", "warnings")
        return {name: plain_data(getattr(self, name)) for name in (*answer, *evidence)}

    def headline(self) -> str:
        return f"{self.schedule}, found in {self.steps_spent:,} steps"

    def blocks(self) -> list[Block]:
        runs = len(self.trials) + len(self.shape_trials)
        cost = f"{self.steps_spent:,} steps, {self.steps_spent / self.steps:.2g} × one whole run"
        blocks: list[Block] = [f"{self.task}: {runs} runs in {cost}", self._peaks_table()]
        if self.shape_trials:
            rows = [[t.schedule, f"{t.steps:,}", t.outcome()] for t in self.shape_trials]
            blocks += ["", Table(["shape", "steps", "loss"], rows)]
        return [
            *blocks,
            "",
            *(f"Warning: {warning}" for warning in self.warnings),
            f"Peaks from {number(self.peak_low)} to {number(self.peak_high)} should be nearly "
            "as good as this one. Use:",
            "",
            f"  {self.schedule}",
        ]

    def _rungs(self) -> dict[int, list[Trial]]:
        """The runs of each length, by rising peak."""
        rungs: dict[int, list[Trial]] = {}
        for trial in sorted(self.trials, key=lambda trial: (trial.steps, trial.peak)):
            rungs.setdefault(trial.steps, []).append(trial)
        return rungs

    def _peaks_table(self) -> Table:
        rows = []
        for steps, trials in self._rungs().items():
            best = min(trials, key=lambda trial: trial.loss)
            peaks = " ".join(number(trial.peak) for trial in trials)
            if math.isfinite(best.loss):
                rows.append([f"{steps:,}", peaks, number(best.peak), best.outcome()])
            else:
                rows.append([f"{steps:,}", peaks, "", "failed"])
        return Table(["steps", "peaks tried", "best", "its loss"], rows, left=2)

    def plot(self) -> Figure:
        """The runs and the forecast that they lead to, beside the schedule."""
        figure, (evidence, rates) = figures.panels(1, 2, size=(5.4, 4), share_x=False)
        self.draw_evidence(evidence)
        figures.draw_rates(rates, {str(self.schedule): self.schedule})
        rates.set_title(figures.plain(str(self.schedule), 56), fontsize=10)
        rates.set_xlabel("step")
        return figure

    def draw_evidence(self, axes: Axes) -> None:
        """Loss against peak: a bowl for each length of run, and the forecast for a whole one."""
        peaks, forecast = self._landscape.losses(self.steps)
        finished = [trial.loss for trial in self.trials if math.isfinite(trial.loss)]
        bottom = min(*finished, np.nanmin(forecast, initial=math.inf))
        top = min(max(finished), 2 * self._landscape.untrained_loss - bottom)
        for index, (steps, trials) in enumerate(self._rungs().items()):
            colour = figures.COLOURS[index % len(figures.COLOURS)]
            shown = [trial for trial in trials if trial.loss <= top]
            ruined = [trial.peak for trial in trials if trial.loss > top]
            points = [trial.peak for trial in shown], [trial.loss for trial in shown]
            axes.plot(*points, "o", color=colour, label=f"{steps:,} steps", zorder=3)
            axes.plot(ruined, [top] * len(ruined), "x", color=colour)
            axes.plot(*self._landscape.losses(steps), color=colour, alpha=0.35)
        axes.plot(peaks, forecast, "k--", label=f"forecast for {self.steps:,}")
        axes.axvspan(self.peak_low, self.peak_high, color="k", alpha=0.08, linewidth=0)
        axes.axvline(self.peak, color="k", linewidth=1, label=f"peak {number(self.peak)}")
        axes.set(xscale="log", yscale="log" if top > 10 * bottom > 0 else "linear")
        axes.set(xlabel="peak", ylabel="final loss")
        axes.legend(loc="lower left", frameon=False, fontsize=9)
