"""Candidate schedules in the order of their forecast final loss."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from lrplan.core.errors import shorten
from lrplan.forecast.curves.answers import Ranked, interval
from lrplan.report import figures
from lrplan.report.result import Block, Reportable
from lrplan.report.text import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lrplan.forecast.curves.law import Law

TESTED_REACH = 10
"""The multiple of the longest run up to which forecasts have been checked against real ones."""


class Ranking(Reportable, list[Ranked]):
    """A list of the candidates, best first."""

    def __init__(self, ranked: Iterable[Ranked], law: Law, names: Sequence[str]) -> None:
        super().__init__(ranked)
        self.law = law
        self.names = names
        """What each candidate is called, by its `position`."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What was chosen or left out on the way, and whether this reaches far past the runs."""
        notes = (*self.law.notes, *self.law.left_out)
        steps = max((each.schedule.total or 0 for each in self), default=0)
        if steps <= 1.1 * TESTED_REACH * self.law.horizon:
            return notes
        reach = (
            f"{steps:,} steps are {steps / self.law.horizon:.0f} times the longest run, which is "
            f"further than forecasts have been checked. A run of {steps / TESTED_REACH:,.0f} "
            "steps would narrow the intervals."
        )
        return (*notes, reach)

    def to_dict(self) -> dict[str, Any]:
        candidates = [
            {
                "rank": rank,
                "schedule": str(each.schedule),
                "loss": each.loss,
                "low": each.low,
                "high": each.high,
                "ties": self._tied_ranks(each),
                "curve": self.law.curve(each.schedule).to_dict(),
            }
            for rank, each in enumerate(self, 1)
        ]
        return {"candidates": candidates, **self.law.to_dict()}

    def headline(self) -> str:
        if not self:
            return "no candidates"
        best = self[0]
        return f"of {len(self)}, {self.names[best.position]} ends lowest, at {best.loss:.4g}"

    def blocks(self) -> list[Block]:
        if not self:
            return self.law.blocks()
        form = self.law.loss_format
        rows = [
            (
                str(rank),
                shorten(self.names[each.position]),
                f"{each.schedule.total:,}",
                f"{each.loss:{form}}",
                interval(each.low, each.high, form),
            )
            for rank, each in enumerate(self, 1)
        ]
        table = Table(("", "schedule", "steps", "final loss", "90% interval"), rows, left=2)
        return [table, *self._verdicts(), "", *self.law.blocks()]

    def plot(self) -> Figure:
        """The schedules, their forecasts, and the law over the runs that it was fitted to."""
        if not self:
            return self.law.plot()
        figure, (rates, forecasts, fitted) = figures.panels(3, size=(8, 2.8))
        schedules = {
            f"{rank}. {self.names[each.position]}": each.schedule
            for rank, each in enumerate(self, 1)
        }
        figures.draw_rates(rates, schedules)
        curves = {name: self.law.curve(schedule) for name, schedule in schedules.items()}
        for name, curve in curves.items():
            curve.draw(forecasts, name)
        # The steep start would squeeze the ends, which are what is compared.
        top = max(curve.high[len(curve.steps) // 4 :].max() for curve in curves.values())
        bottom = min(curve.low[len(curve.steps) // 4 :].min() for curve in curves.values())
        forecasts.set_ylim(bottom - (top - bottom) / 20, top)
        forecasts.legend(fontsize="small", loc="lower left")
        self.law.draw(fitted, first_colour=len(self))
        return figure

    def _tied_ranks(self, candidate: Ranked) -> list[int]:
        return [rank for rank, each in enumerate(self, 1) if each.position in candidate.ties]

    def _verdicts(self) -> list[str]:
        lines = []
        for rank, each in enumerate(self, 1):
            if later := [str(other) for other in self._tied_ranks(each) if other > rank]:
                lines.append(f"{rank} cannot be told apart from {' or '.join(later)}.")
        if len(self) > 1 and not self[0].ties:
            lines.append("1 is ahead of every other by more than the difference's uncertainty.")
        return lines
