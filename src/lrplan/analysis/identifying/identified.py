"""The result of `identify`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lrplan.analysis.checking.logged import Floats
from lrplan.analysis.drawing import draw_run
from lrplan.core.schedule import Schedule
from lrplan.logs.record import Log, Series
from lrplan.report.result import Block, Reportable, plain_data
from lrplan.report.text import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Identified(Reportable):
    """The schedule that a log followed. Without one, `problem` says why."""

    log: Log
    rates: Series
    """The group that was identified."""
    schedule: Schedule | None = None
    problem: str | None = None
    error: float | None = None
    """The largest difference from a logged rate, as a share of the peak."""
    exact: bool = False
    """Whether every difference is within the rounding of the log. If so, `check` passes it."""
    offset: int = 0
    skipped: int = 0
    notes: tuple[str, ...] = ()
    unit: str = "step"
    """What the schedule's steps are."""
    fitted: Floats | None = None
    """The schedule's rate for each entry."""

    def to_dict(self) -> dict[str, Any]:
        names = ("schedule", "problem", "error", "exact", "offset", "skipped", "notes", "unit")
        source = {"log": self.log.source or None, "run": self.log.name or None}
        entries = {"column": self.rates.name, "entries": len(self.rates)}
        return {**{name: plain_data(getattr(self, name)) for name in names}, **source, **entries}

    def plot(self) -> Figure:
        entries = self.rates.steps, self.rates.values, self.fitted
        return draw_run(self.headline(), self.log, self.schedule, entries)

    def headline(self) -> str:
        return str(self.schedule or self.problem)

    def blocks(self) -> list[Block]:
        """The text form alone, so that it can be piped into another command."""
        return [str(self.schedule)] if self.schedule else []

    def __str__(self) -> str:
        return self.headline()

    def _repr_html_(self) -> str:
        table = Table(["Schedule", str(self.schedule)], [["", text] for text in self.remarks()], 2)
        return table.html()

    def remarks(self) -> Iterator[str]:
        if self.problem:
            yield self.problem
        if self.error is not None:
            error = f"{100 * self.error:.2g}%" if self.error > 1e-8 else "0%"
            kind = "within the log's rounding" if self.exact else "so it is near, not exact"
            yield f"Largest error over {len(self.rates):,} entries: {error} of the peak, {kind}."
        yield from self.notes
