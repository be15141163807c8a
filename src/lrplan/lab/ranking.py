"""What a comparison found, and how it is shown."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.console import Console, ConsoleOptions

from lrplan.core.errors import shorten
from lrplan.core.schedule import Schedule
from lrplan.lab.tasks import Outcome, loss_name
from lrplan.report import charts, figures
from lrplan.report.result import Block, Reportable, plain_data
from lrplan.report.text import Table, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SKETCH_WIDTH = 36


class Result(NamedTuple):
    """How one schedule did. `loss` is the mean over seeds, and infinite if any run diverged."""

    name: str
    schedule: Schedule
    loss: float
    spread: float | None
    """The standard deviation of the loss across seeds."""
    accuracy: float | None
    diverged: int
    outcomes: Sequence[Outcome]

    @classmethod
    def of(cls, name: str, schedule: Schedule, outcomes: Sequence[Outcome]) -> Result:
        losses = np.array([outcome.loss for outcome in outcomes])
        accuracies = [outcome.accuracy for outcome in outcomes if outcome.accuracy is not None]
        if diverged := int(np.isinf(losses).sum()):
            return cls(name, schedule, math.inf, None, None, diverged, outcomes)
        spread = float(losses.std(ddof=1)) if len(losses) > 1 else None
        accuracy = float(np.mean(accuracies)) if accuracies else None
        return cls(name, schedule, float(losses.mean()), spread, accuracy, 0, outcomes)

    def __repr__(self) -> str:
        return f"<Result: {shorten(self.name)!r}, loss {self.loss:.4g}>"

    def is_close_to(self, best: Result) -> bool:
        """Whether the gap is within two standard errors. Seeds are shared, so runs are paired."""
        if self.spread is None:
            return False
        pairs = zip(self.outcomes, best.outcomes, strict=True)
        gaps = np.array([mine.loss - theirs.loss for mine, theirs in pairs])
        return bool(gaps.mean() <= 2 * gaps.std(ddof=1) / math.sqrt(len(gaps)))

    def mean_curve(self, points: int) -> NDArray[np.float64]:
        """The training loss over the seeds, averaged into at most so many points."""
        curves = [outcome.losses for outcome in self.outcomes if len(outcome.losses)]
        if self.diverged or not curves:
            return np.empty(0)
        shortest = min(map(len, curves))
        mean = np.mean([curve[:shortest] for curve in curves], axis=0)
        return np.array([block.mean() for block in np.array_split(mean, min(shortest, points))])


class Comparison(Reportable, list[Result]):
    """A list of results, best first."""

    def __init__(self, results: Iterable[Result], task: str, tuning_steps: int) -> None:
        super().__init__(sorted(results, key=lambda result: (result.diverged, result.loss)))
        self.task, self.tuning_steps = task, tuning_steps
        self.steps = self[0].schedule.run.steps or 1
        self.seeds = len(self[0].outcomes)
        finished = (run for result in self for run in result.outcomes if math.isfinite(run.loss))
        self.loss_name = loss_name(next(finished, Outcome(math.inf)))

    def to_dict(self) -> dict[str, Any]:
        rows = []
        for result in self:
            row = {**result._asdict(), "peak": result.schedule.peak}
            row["losses"] = [outcome.loss for outcome in row.pop("outcomes")]
            rows.append(plain_data(row))
        facts = ("task", "steps", "seeds", "loss_name", "tuning_steps")
        return {**{name: getattr(self, name) for name in facts}, "results": rows}

    def headline(self) -> str:
        best = self[0]
        if best.diverged:
            return f"every schedule diverged on {self.task}"
        return f"{best.name} is first of {len(self)}, with a {self.loss_name} of {best.loss:.4g}"

    def blocks(self) -> list[Block]:
        seeds = f"{self.seeds} seed{'s' if self.seeds > 1 else ''}"
        blocks: list[Block] = [f"{self.task}: {self.steps:,} steps, {seeds}", self._table()]
        if self.loss_name == "training loss":
            blocks.append(
                "The task gave only a list of losses, so this is the mean of its last 5%."
            )
        ranked = list(enumerate(self, 1))
        if close := [str(rank) for rank, result in ranked[1:] if result.is_close_to(self[0])]:
            blocks.append(f"Too close to number 1 to call on these seeds: {', '.join(close)}.")
        if self.tuning_steps:
            blocks += ["", f"The schedules, with peaks tuned in {self.tuning_steps:,} steps:"]
            blocks += [f"{rank:<2} {result.schedule}" for rank, result in ranked]
        return [*blocks, "", _Sketches(self)]

    def _table(self) -> Table:
        rows = []
        for rank, result in enumerate(self, 1):
            row = [str(rank), shorten(result.name), number(result.schedule.peak, 3)]
            if result.diverged:
                row += ["diverged", f"{result.diverged} of {self.seeds}", ""]
            else:
                row.append(f"{result.loss:#.4g}")
                row.append("" if result.spread is None else f"{result.spread:#.2g}")
                row.append("" if result.accuracy is None else f"{result.accuracy:.1%}")
            rows.append(row)
        headers = ["#", "schedule", "peak", self.loss_name, "spread"]
        if any(result.accuracy is not None for result in self):
            headers.append("accuracy")
        return Table(headers, [row[: len(headers)] for row in rows], left=2)

    def plot(self) -> Figure:
        """Each schedule's rates, above its training loss."""
        figure, (rates, losses) = figures.panels(2, size=(9, 3))
        named = {r.name + (" (diverged)" if r.diverged else ""): r.schedule for r in self}
        figures.draw_rates(rates, named, self.steps)
        has_curves = False
        for result, line in zip(self, rates.lines, strict=True):
            if len(curve := result.mean_curve(60)):
                has_curves = True
                at = (np.arange(len(curve)) + 0.5) * self.steps / len(curve)
                losses.plot(at, curve, color=line.get_color())
            elif not result.diverged:
                losses.plot([self.steps], [result.loss], "o", color=line.get_color())
        if losses.lines and losses.dataLim.y0 > 0:
            losses.set_yscale("log")
        losses.set(xlabel="step", ylabel="training loss" if has_curves else self.loss_name)
        if max(map(len, named)) > 24:
            figure.legend(loc="outside lower center", frameon=False)
        else:
            figure.legend(loc="outside right upper", frameon=False)
        return figure


@dataclass(frozen=True)
class _Sketches:
    """Each schedule's rate and training loss as a line of bars, for Rich to print."""

    results: Comparison

    def __rich_console__(self, screen: Console, options: ConsoleOptions) -> Iterator[Table]:
        steps = np.linspace(0, self.results.steps - 1, _SKETCH_WIDTH).astype(np.int64)
        rates = [charts.sparklines(screen, [[0, *r.schedule(steps)]])[0][1:] for r in self.results]
        curves = [result.mean_curve(_SKETCH_WIDTH) for result in self.results]
        if all((curve > 0).all() for curve in curves):
            curves = [np.log(curve) for curve in curves]
        losses = charts.sparklines(screen, [curve.tolist() for curve in curves])
        rows = [
            [str(rank), *lines] for rank, lines in enumerate(zip(rates, losses, strict=True), 1)
        ]
        yield Table(["#", "rate", "training loss" if any(losses) else ""], rows, left=3)
