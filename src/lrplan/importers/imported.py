"""The result of an import."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from lrplan.core.schedule import Schedule
from lrplan.report import figures
from lrplan.report.result import Block, Reportable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Imported(Reportable):
    """A schedule, the tool whose rules gave it, the file that held it, and what may surprise."""

    schedule: Schedule
    tool: str
    file: Path | None
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {
            "text": str(self.schedule),
            "total": self.schedule.total,
            "tool": self.tool,
            "file": self.file and str(self.file),
            "notes": self.notes,
            "schedule": self.schedule.to_dict(),
        }

    def plot(self) -> Figure:
        name = self.file.name if self.file else self.tool
        figure, (axes,) = figures.panels()
        figures.draw_rates(axes, {name: self.schedule})
        axes.set_title(figures.plain(name), loc="left")
        axes.set_xlabel("step")
        return figure

    def headline(self) -> str:
        return f"{self.schedule}, from {self.tool}"

    def blocks(self) -> list[Block]:
        return [str(self.schedule), *(f"Note: {note}" for note in self.notes)]

    def print(self, screen: Console) -> None:
        """The text form alone and on one line, so that it can be saved or copied."""
        screen.out(str(self.schedule), highlight=False)
