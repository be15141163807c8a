"""The results: advice for a run, and the small runs that would improve it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from lrplan.core.schedule import Schedule
from lrplan.forecast.sweep.planning import PlannedRun
from lrplan.report.result import Block, Reportable, plain_data
from lrplan.report.text import Table, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, kw_only=True)
class Advice(Reportable):
    """The settings for one run. A count that the table gives no way to know is None.

    From `_low` to `_high`, a peak or a batch is nearly as good, as far as the runs can tell.
    For the loss, that is a 90% interval.
    """

    params: int
    tokens: int | None
    samples: int | None
    steps: int | None
    peak: float
    peak_low: float
    peak_high: float
    batch_tokens: int | None
    batch_tokens_low: int | None
    batch_tokens_high: int | None
    batch_size: int | None
    batch_size_low: int | None
    batch_size_high: int | None
    loss: float
    loss_low: float
    loss_high: float
    schedule: Schedule
    notes: tuple[str, ...]
    _title: str
    _draw: Callable[[], Figure] = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        public = (entry.name for entry in fields(self) if not entry.name.startswith("_"))
        return {name: plain_data(getattr(self, name)) for name in public}

    def plot(self) -> Figure:
        """Each small sweep's bowl, and the lines from their best settings out to the target."""
        return self._draw()

    def headline(self) -> str:
        batch = f"{self.batch_tokens:,} tokens" if self.batch_tokens else self.batch_size
        at_batch = f" at a batch of {batch}" if batch else ""
        return f"a peak of {number(self.peak)}{at_batch}, for a loss of {self.loss:#.4g}"

    def blocks(self) -> Sequence[Block]:
        rows = [self._row("peak", "peak", number)]
        if self.batch_tokens:
            rows.append(self._row("batch, in tokens", "batch_tokens", "{:,}".format))
        if self.batch_size:
            rows.append(self._row("batch, in samples", "batch_size", "{:,}".format))
        interval = f"90% interval {self.loss_low:#.4g} to {self.loss_high:#.4g}"
        return [
            self._title,
            "",
            Table(("", "advice", "nearly as good"), rows),
            "",
            f"Forecast loss {self.loss:#.4g} ({interval}).",
            *self.notes,
            "",
            str(self.schedule),
        ]

    def _row(self, label: str, name: str, write: Callable[[Any], str]) -> tuple[str, str, str]:
        best, low, high = (getattr(self, name + end) for end in ("", "_low", "_high"))
        return label, write(best), f"{write(low)} to {write(high)}" if low < high else "fixed"


@dataclass(frozen=True, repr=False)
class NextRuns(Reportable):
    """The runs that would teach the most for their compute, best first.

    `advice` is what the sweep says so far, or None if it would only be guessing.
    """

    runs: tuple[PlannedRun, ...]
    share_of_target: float  # their compute together, over that of the run to be advised
    advice: Advice | None
    _draw: Callable[[], Figure] = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        so_far = self.advice.to_dict() if self.advice else {}
        return {**so_far, "next": plain_data(self.runs), "share_of_target": self.share_of_target}

    def plot(self) -> Figure:
        return self._draw()

    def headline(self) -> str:
        share = number(100 * self.share_of_target, 2)
        return f"{len(self.runs)} to run next, for {share}% of the target's compute"

    def blocks(self) -> Sequence[Block]:
        names = [name for name in PlannedRun._fields if getattr(self.runs[0], name)]
        rows = [[_cell(getattr(run, name)) for name in names] for run in self.runs]
        so_far = self.advice.blocks() if self.advice else ["The runs so far give no advice."]
        request = f"{self.headline()}. Add each to the table with its loss:"
        return [*so_far, "", request, "", Table(names, rows, left=0)]


def _cell(value: float) -> str:
    return str(value) if isinstance(value, int) else number(value)
