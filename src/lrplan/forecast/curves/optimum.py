"""The best schedule under a law, beside the two that most people use."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.annealed import cosine, wsd
from lrplan.forecast.curves.answers import Gain, gains_table, interval
from lrplan.forecast.curves.law import Law
from lrplan.report.result import Block, Reportable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLES = {"cosine": "cosine to 10%", "wsd": "WSD, 20% decay"}


class Optimum(Reportable):
    """A `schedule`, its final `loss` from `low` to `high`, and its `gains` over `baselines`."""

    def __init__(self, law: Law, schedule: Schedule) -> None:
        self.law, self.schedule = law, schedule
        ranking = law.rank([schedule])
        self.notes = ranking.notes
        self.loss, self.low, self.high = ranking[0].loss, ranking[0].low, ranking[0].high
        warmup = schedule.to_dict().get("warmup", 0)
        self.baselines = {
            "cosine": cosine(schedule.peak, warmup=warmup, end="10%"),
            "wsd": wsd(schedule.peak, warmup=warmup),
        }
        self.gains: dict[str, Gain] = {}
        for name, baseline in self.baselines.items():
            with suppress(ScheduleError):  # it may train past the point where the runs overfit
                self.gains[name] = law.gain(schedule, over=baseline)

    def to_dict(self) -> dict[str, Any]:
        gains = {
            name: {"baseline": str(self.baselines[name]), **gain.to_dict()}
            for name, gain in self.gains.items()
        }
        final = {"loss": self.loss, "low": self.low, "high": self.high}
        return {"schedule": str(self.schedule), **final, "gains": gains, **self.law.to_dict()}

    def headline(self) -> str:
        return str(self.schedule)

    def blocks(self) -> list[Block]:
        form = self.law.loss_format
        bounds = interval(self.low, self.high, form)
        final = f"Final loss {self.loss:{form}} (90% interval {bounds})."
        gains = {TITLES[name]: gain for name, gain in self.gains.items()}
        table = [gains_table(gains, form)] if gains else []
        tied = [f"It cannot be told apart from {t}." for t, gain in gains.items() if gain.low <= 0]
        beyond = [
            f"There is no forecast for {title}, which goes beyond what the runs show."
            for title in TITLES.values()
            if title not in gains
        ]
        return [self.headline(), "", final, "", *table, *tied, *beyond, "", *self.law.blocks()]

    def plot(self) -> Figure:
        total = self.schedule.total
        others = {TITLES[name]: self.baselines[name].bind(steps=total) for name in self.gains}
        return self.law.rank({str(self.schedule): self.schedule, **others}).plot()
