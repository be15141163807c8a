"""The result of a check."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lrplan.analysis.checking.causes import Cause
from lrplan.analysis.checking.logged import Floats, Ints
from lrplan.analysis.drawing import draw_run
from lrplan.analysis.losses import LossEvent
from lrplan.core.errors import shorten
from lrplan.core.schedule import Schedule
from lrplan.logs.record import Log
from lrplan.report.result import Block, Reportable, plain_data
from lrplan.report.text import Table, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EVENTS_SHOWN = 3


@dataclass(frozen=True, eq=False, repr=False)
class Verdict(Reportable):
    """True if the run followed its schedule. Of several runs, it is the first that failed."""

    schedule: Schedule
    log: Log
    column: str
    steps: Ints
    logged: Floats
    planned: Floats
    """The plan's rate for each entry, once its lag is allowed for."""
    offset: int
    skipped: int
    first_bad_step: int | None
    cause: Cause | None
    notes: tuple[str, ...]
    loss_events: tuple[LossEvent, ...]
    config: str | None = None
    """The file that the schedule came from."""
    runs: tuple[Verdict, ...] = ()
    """A verdict for each run, if the log holds several."""

    @property
    def passed(self) -> bool:
        return self.cause is None

    def __bool__(self) -> bool:
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = plain_data(
            {
                "passed": self.passed,
                "schedule": self.schedule,
                "config": self.config,
                "log": self.log.source or None,
                "run": self.log.name or None,
                "column": self.column,
                "unit": self.log.unit,
                "entries": len(self.steps),
                "first_bad_step": self.first_bad_step,
                "cause": self.cause and {**self.cause._asdict(), "mend": self.cause.fix},
                "offset": self.offset,
                "skipped": self.skipped,
                "notes": self.notes,
                "loss_events": self.loss_events,
            }
        )
        return {**data, "runs": [run.to_dict() for run in self.runs]}

    def plot(self) -> Figure:
        title = self.cause.text if self.cause else str(self.schedule)
        entries = self.steps, self.logged, self.planned
        return draw_run(
            title, self.log, self.schedule, entries, self.first_bad_step, self.loss_events
        )

    def headline(self) -> str:
        if not self.runs:
            return self._outcome("The run")
        failed = sum(not run for run in self.runs)
        if failed:
            return f"FAIL  {failed:,} of {len(self.runs):,} runs did not follow the plan."
        return f"PASS  All {len(self.runs):,} runs followed the plan."

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [self.headline()]
        for run in self.runs:
            blocks += ["", run._outcome(f"Run {shorten(run.log.name, 100)!r}"), *run._details()]
        if not self.runs:
            blocks += self._details()
        if self.config:
            sources = dict.fromkeys(run.log.source for run in self.runs or [self])
            blocks += [f"Plan: {self.config}", f"Log: {shorten(', '.join(sources))}"]
        return blocks

    def _repr_html_(self) -> str:
        notes = [[remark] for remark in self.remarks()]
        return super()._repr_html_() + (Table(["Notes"], notes).html() if notes else "")

    def remarks(self) -> Iterator[str]:
        """The notes, and the first few events of each kind in the loss."""
        if self.runs:
            yield from (f"{run.log.name}: {text}" for run in self.runs for text in run.remarks())
            yield from (note for note in self.notes if all(note not in r.notes for r in self.runs))
            return
        yield from self.notes
        counts: Counter[str] = Counter()
        for event in self.loss_events:
            counts[event.kind] += 1
            if counts[event.kind] <= _EVENTS_SHOWN:
                yield event.text
        for kind, count in counts.items():
            if count > _EVENTS_SHOWN:
                yield f"More {kind}s in the loss: {count - _EVENTS_SHOWN:,}."

    def _outcome(self, run: str) -> str:
        plan = shorten(str(self.schedule))
        return f"PASS  {run} followed {plan}." if self else f"FAIL  {run} did not follow {plan}."

    def _details(self) -> list[str]:
        steps, unit, column = self.steps, self.log.unit, shorten(self.column, 60)
        if self.cause is None:
            span = f"{unit}s {steps[0]:,} to {steps[-1]:,}"
            return [f"Checked: {len(steps):,} entries of {column}, {span}."]
        bad = int(np.searchsorted(steps, self.first_bad_step or 0))
        logged, planned = _told_apart(self.logged[bad], self.planned[bad])
        return [
            f"First bad {unit}: {steps[bad]:,}, where {column} is {logged} "
            f"and the plan has {planned}.",
            f"Likely cause: {self.cause.text}",
            f"Fix: {self.cause.fix}",
        ]


def _told_apart(first: float, second: float) -> tuple[str, str]:
    """Two rates with enough digits to differ."""
    digits = next((n for n in (4, 6) if number(first, n) != number(second, n)), 8)
    return number(first, digits), number(second, digits)
