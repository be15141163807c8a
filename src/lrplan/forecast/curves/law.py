"""The questions that a fitted law answers."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lrplan.core import arguments
from lrplan.core.durations import Length
from lrplan.core.errors import ScheduleError, quoted, shorten
from lrplan.core.schedule import Part, Schedule, as_schedule
from lrplan.families.annealed import linear
from lrplan.files import write_whole
from lrplan.forecast.curves import best_decay, law_file
from lrplan.forecast.curves.answers import Z90, Gain, Prediction, Ranked, RunFit
from lrplan.forecast.curves.final_losses import Ranking
from lrplan.forecast.curves.law_file import Remarks
from lrplan.forecast.curves.limits import Limits
from lrplan.forecast.curves.posterior import Posterior
from lrplan.forecast.curves.profile import MAX_STEPS, Floats, RateProfile, profile_of
from lrplan.forecast.curves.runs import whole_steps
from lrplan.report import figures
from lrplan.report.result import Block, Reportable
from lrplan.report.text import Table, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

STRETCHES = (0.5, 0.7, 0.85, 1, 1.1, 1.25, 1.5, 2, 3, 4)
"""The lengths at which a baseline is tried, as multiples of the schedule's."""
CURVE_POINTS = 200

Candidates = Schedule | Iterable[Part] | Mapping[str, Part]
"""Schedules or their text forms. A mapping gives each a name."""


class Law(Reportable):
    """How one model's loss depends on its schedule. Make one with `fit` or `Law.load`.

    A question that the runs cannot answer raises a `ScheduleError` that names the run to add.
    """

    def __init__(self, posterior: Posterior, remarks: Remarks) -> None:
        self._posterior, self._remarks = posterior, remarks
        self._curves = posterior.evidence.curves
        self._limits = Limits(self._curves, remarks.turn, remarks.left_out)
        self.left_out = remarks.left_out
        """A sentence for each run that was not used, with its name and the reason."""
        self.turn = remarks.turn
        """The sign that the model overfits, or None. With one, longer schedules are refused."""
        self.loss_columns = remarks.loss_columns
        """What the loss is called in the logs."""
        self.notes = remarks.notes
        """What was chosen while the logs were read."""

    @property
    def horizon(self) -> int:
        """The last step of the longest run."""
        return self._posterior.units.steps

    @cached_property
    def runs(self) -> tuple[RunFit, ...]:
        """The runs that were used, and how well the law follows each."""
        fits = []
        for name, profile, steps, losses, _ in self._curves:
            fitted, _ = self._posterior.along(profile, steps)
            fits.append(RunFit(name, profile.peak, profile.length, steps, losses, fitted))
        return tuple(fits)

    def predict(self, schedule: Part, steps: ArrayLike) -> Prediction:
        """The loss after each number of updates in `steps`, with a 90% interval."""
        schedule, asked = as_schedule(schedule), whole_steps(steps)
        last = int(asked.max())
        # The whole schedule decides what is supported, even if only its start is asked for.
        length = max(last, min(schedule.total or self.horizon, MAX_STEPS))
        mean, deviation = self._posterior.along(self._supported(schedule, length, last), asked)
        return Prediction(asked, *self._with_interval(mean, deviation))

    def curve(self, schedule: Part) -> Prediction:
        """The forecast from the first fitted step to the schedule's end."""
        total = as_schedule(schedule).total or self.horizon
        first = min(total, *(curve.steps[0] for curve in self._curves))
        return self.predict(schedule, np.unique(np.linspace(first, total, CURVE_POINTS).round()))

    def rank(self, schedules: Candidates) -> Ranking:
        """The candidates by final loss, best first.

        Ties are judged on the difference of two losses. That is known better than either,
        because most of what the law may have wrong is common to both.
        """
        names, candidates = named_schedules(schedules)
        if not candidates:
            return Ranking([], self, names)
        mean, covariance = self._posterior.finals([self._whole(each) for each in candidates])
        finals = np.column_stack(self._with_interval(mean, np.sqrt(covariance.diagonal())))
        tied = np.abs(mean[:, None] - mean) <= _margins_between(covariance)
        np.fill_diagonal(tied, False)
        ranked = []
        for position in np.argsort(mean, kind="stable").tolist():
            loss, low, high = finals[position].tolist()
            ties = tuple(np.flatnonzero(tied[position]).tolist())
            ranked.append(Ranked(position, candidates[position], loss, low, high, ties))
        return Ranking(ranked, self, names)

    def optimize(
        self, total: Length, peak: float | None = None, warmup: Length | None = None
    ) -> Schedule:
        """The smooth schedule of `total` steps with the lowest forecast final loss.

        The peak and the warmup are never searched, because the law cannot see a divergence
        coming. By default they are those of the run that ended lowest.
        """
        model = min(self._curves, key=lambda curve: curve.losses[-1]).profile
        total = arguments.count("total", total)
        peak = float(f"{model.peak:.6g}") if peak is None else arguments.positive("peak", peak)
        if warmup is None:
            warmup = model.warmup if model.warmup > 1 else 0
        plain = linear(peak, warmup=warmup, total=total)
        self._supported(plain, total, total)
        rise = sum(phase.stop or 0 for phase in plain.phases if phase.name == "warmup")
        if rise >= total:
            raise ScheduleError(
                f"the warmup takes all {total:,} steps. Shorten it, or raise total."
            )
        best = best_decay.best_schedule(self._posterior, self._limits, total, peak, rise)
        self.rank([best])  # so that it is refused if its forecast would be
        return best

    def gain(self, schedule: Part, over: Part) -> Gain:
        """How much lower `schedule` ends than a baseline, and what that is worth in steps.

        Give the baseline `over` without a total, so that it can be tried at other lengths.
        """
        own, over = self._whole(as_schedule(schedule)), as_schedule(over)
        total = own.length
        if over.total is not None:
            raise ScheduleError(f"the baseline {over} has a total. Give it without one.")
        same = self._supported(over.bind(steps=total), total, total)
        lengths = sorted({round(stretch * total) for stretch in STRETCHES})
        possible = [n for n in lengths if n == total or 2 * same.warmup < n <= MAX_STEPS]
        profiles = (profile_of(over.bind(steps=n), n) for n in possible)
        others = [each for each in profiles if self._limits.overshoot(each, each.length) <= 1]
        extra = np.array([each.length - total for each in others], dtype=float)
        loss, covariance = self._posterior.finals([own, *others])
        gains, margins = loss[1:] - loss[0], _margins_between(covariance)[0, 1:]
        bounds = (gains, gains - margins, gains + margins)
        middle, low, high = (row[extra == 0].item() for row in bounds)
        return Gain(middle, low, high, *(_first_zero(extra, row) for row in bounds))

    # Storage

    def to_json(self) -> str:
        """The law as versioned JSON, which `from_json` reads back."""
        return law_file.dumps(self._posterior, self._remarks)

    @classmethod
    def from_json(cls, text: str | bytes) -> Law:
        return cls(*law_file.loads(text))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the law to a file. Only another law is ever overwritten."""
        law_file.check_target(path)
        write_whole(path, self.to_json().encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Law:
        try:
            return cls.from_json(law_file.read(path))
        except ScheduleError as error:
            raise ScheduleError(f"{os.fspath(path)}: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_json, (self.to_json(),)

    # The report

    @property
    def loss_format(self) -> str:
        """The format that shows a thousandth of the losses' range."""
        span = np.ptp(np.hstack([curve.losses for curve in self._curves]))
        return f".{max(0, int(np.ceil(3.3 - np.log10(span))))}f"

    def to_dict(self) -> dict[str, Any]:
        """A summary of the fit. To store the law itself, use `save` or `to_json`."""
        runs = [
            {"name": run.name, "peak": run.peak, "steps": run.length, "error": run.error}
            for run in self.runs
        ]
        return {
            "runs": runs,
            "left_out": list(self.left_out),
            "loss_columns": list(self.loss_columns),
            "turn": self.turn,
        }

    def headline(self) -> str:
        return f"fitted to {quoted([curve.name for curve in self._curves])}"

    def blocks(self) -> list[Block]:
        rows = [
            (run.name, number(run.peak), f"{run.length:,}", f"{run.error:{self.loss_format}}")
            for run in self.runs
        ]
        blocks: list[Block] = [Table(("fitted run", "peak", "steps", "mean error"), rows)]
        if self.loss_columns:
            blocks.append(f"The loss was read from {', '.join(map(repr, self.loss_columns))}.")
        if self.turn:
            blocks.append(f"Longer runs cannot be forecast, since {self.turn}.")
        return blocks

    def plot(self) -> Figure:
        figure, (axes,) = figures.panels()
        self.draw(axes)
        return figure

    def draw(self, axes: Axes, first_colour: int = 0) -> None:
        """The law over the runs that it was fitted to."""
        for run in self.runs:
            axes.plot(run.steps, run.losses, ".", color="0.5", markersize=4)
        for index, run in enumerate(self.runs, first_colour):
            colour = figures.COLOURS[index % len(figures.COLOURS)]
            axes.plot(run.steps, run.fitted, color=colour, lw=1, label=figures.plain(run.name))
        axes.set(xlabel="step", ylabel="runs (dots) and the law")
        axes.legend(fontsize="small", loc="upper right", ncols=1 + len(self.runs) // 8)

    # Helpers

    def _whole(self, schedule: Schedule) -> RateProfile:
        """The profile of a schedule that has an end. A refusal names the schedule."""
        if (total := schedule.curve.total) is None:
            raise ScheduleError(f"{schedule} has no end, so no final loss. Give it a total.")
        try:
            return self._supported(schedule, total, total)
        except ScheduleError as error:
            raise ScheduleError(f"cannot forecast {shorten(str(schedule), 100)}: {error}") from None

    def _supported(self, schedule: Schedule, length: int, last: int) -> RateProfile:
        profile = profile_of(schedule, length)
        self._limits.check(profile, last)
        return profile

    def _with_interval(self, mean: Floats, deviation: Floats) -> tuple[Floats, Floats, Floats]:
        """The loss and its bounds. None is below 0, unless the runs' losses are."""
        margin = Z90 * deviation
        if self._posterior.units.lowest_loss < 0:
            return mean, mean - margin, mean + margin
        if np.any(mean + margin < 0):
            raise ScheduleError(
                "the law would take the loss below 0, so it does not hold that far. If the runs "
                "memorise their data, give their validation loss; or add a run like this one."
            )
        loss = np.maximum(mean, 0)
        return loss, np.maximum(mean - margin, 0), loss + margin


def named_schedules(candidates: Candidates) -> tuple[list[str], list[Schedule]]:
    """Each candidate's name, which by default is its text, and each as a schedule."""
    if isinstance(candidates, Mapping):
        return list(candidates), [as_schedule(each) for each in candidates.values()]
    given: list[Part] = [candidates] if isinstance(candidates, str | Schedule) else list(candidates)
    return [str(each) for each in given], [as_schedule(each) for each in given]


def _margins_between(covariance: Floats) -> Floats:
    """Half the 90% interval of each difference."""
    variances = covariance.diagonal()
    return Z90 * np.sqrt(np.maximum(variances[:, None] + variances - 2 * covariance, 0))


def _first_zero(steps: Floats, gains: Floats) -> int | None:
    """Where the gain, which shrinks as the baseline gets longer, first runs out."""
    after = int(np.argmax(gains <= 0))
    if after == 0:
        return None
    return round(float(np.interp(0, gains[[after, after - 1]], steps[[after, after - 1]])))
