"""The questions that a fitted law answers."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lrplan.core import arguments
from lrplan.core.durations import Length
from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Part, Schedule, as_schedule
from lrplan.families.annealed import linear
from lrplan.forecast import search, storage, support
from lrplan.forecast.posterior import Posterior
from lrplan.forecast.profile import MAX_STEPS, Floats, Profile, profile_of
from lrplan.forecast.results import Z90, Gain, Prediction, Ranked, RunFit
from lrplan.forecast.runs import whole_steps

STRETCHES = (0.5, 0.7, 0.85, 1, 1.1, 1.25, 1.5, 2, 3, 4)
"""The lengths at which a baseline is tried, as multiples of the schedule's."""


class Law:
    """How one model's loss depends on its schedule. Make one with `fit` or `Law.from_json`.

    A question that the runs cannot answer raises a `ScheduleError` that names the run to add.
    """

    def __init__(self, posterior: Posterior, left_out: tuple[str, ...] = ()) -> None:
        self._posterior = posterior
        self._curves = posterior.evidence.curves
        self.left_out = left_out
        """A sentence for each run that was not used, with its name and the reason."""

    @property
    def horizon(self) -> int:
        """The last step of the longest run."""
        return self._posterior.units.steps

    @cached_property
    def runs(self) -> tuple[RunFit, ...]:
        """The runs that were used, and how well the law follows each."""
        return tuple(
            RunFit(
                name,
                profile.peak,
                int(profile.edges[-1]),
                steps,
                losses,
                self._posterior.along(profile, steps)[0],
            )
            for name, profile, steps, losses, _ in self._curves
        )

    def predict(self, schedule: Part, steps: ArrayLike) -> Prediction:
        """The loss after each number of updates in `steps`, with a 90% interval."""
        schedule, asked = as_schedule(schedule), whole_steps(steps)
        last = int(asked.max())
        # The whole schedule decides what is supported, even if only its start is asked for.
        length = max(last, min(schedule.total or self.horizon, MAX_STEPS))
        loss, deviation = self._posterior.along(self._supported(schedule, length, last), asked)
        support.check_losses(loss, self._posterior)
        return Prediction(asked, loss, loss - Z90 * deviation, loss + Z90 * deviation)

    def rank(self, schedules: Iterable[Schedule]) -> list[Ranked]:
        """The candidates by final loss, best first.

        Ties are judged on the difference of two losses. That is known better than either,
        because most of what the law may have wrong is common to both.
        """
        candidates = [as_schedule(schedule) for schedule in schedules]
        if not candidates:
            return []
        loss, covariance = self._posterior.finals([self._whole(each) for each in candidates])
        support.check_losses(loss, self._posterior)
        margins = Z90 * np.sqrt(covariance.diagonal())
        tied = np.abs(loss[:, None] - loss) <= _margins_between(covariance)
        np.fill_diagonal(tied, False)
        return [
            Ranked(
                i,
                candidates[i],
                float(loss[i]),
                float(loss[i] - margins[i]),
                float(loss[i] + margins[i]),
                tuple(np.flatnonzero(tied[i]).tolist()),
            )
            for i in np.argsort(loss, kind="stable").tolist()
        ]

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
        self._whole(plain)
        rise = sum(phase.stop or 0 for phase in plain.phases if phase.name == "warmup")
        if rise >= total:
            raise ScheduleError(
                f"the warmup takes all {total:,} steps. Shorten it, or raise total."
            )
        support.check_decay_helps(self._posterior)
        best = search.best_schedule(self._posterior, total, peak, rise)
        self.rank([best])  # so that it is refused if its forecast would be
        return best

    def gain(self, schedule: Schedule, over: Schedule) -> Gain:
        """How much lower `schedule` ends than a baseline, and what that is worth in steps.

        Give the baseline `over` without a total, so that it can be tried at other lengths.
        """
        own = self._whole(as_schedule(schedule))
        total = int(own.edges[-1])
        if as_schedule(over).total is not None:
            raise ScheduleError(f"the baseline {over} has a total. Give it without one.")
        same = self._supported(over.bind(steps=total), total, total)
        lengths = {round(stretch * total) for stretch in STRETCHES}
        tried = sorted(n for n in lengths if n == total or 2 * same.warmup < n <= MAX_STEPS)
        others = [profile_of(over.bind(steps=n), n) for n in tried]
        loss, covariance = self._posterior.finals([own, *others])
        gains = loss[1:] - loss[0] + np.outer([0, -1, 1], _margins_between(covariance)[0, 1:])
        middle, low, high = gains[:, tried.index(total)].tolist()
        extra = np.array(tried, dtype=float) - total
        return Gain(middle, low, high, *(_first_zero(extra, row) for row in gains))

    def to_json(self) -> str:
        """The law as versioned JSON, which `from_json` reads back."""
        return storage.dumps(self._posterior, self.left_out)

    @classmethod
    def from_json(cls, text: str | bytes) -> Law:
        return cls(*storage.loads(text))

    def __repr__(self) -> str:
        return f"<Law fitted to {quoted([curve.name for curve in self._curves])}>"

    def _whole(self, schedule: Schedule) -> Profile:
        if (total := schedule.curve.total) is None:
            raise ScheduleError(f"{schedule} has no end, so no final loss. Give it a total.")
        return self._supported(schedule, total, total)

    def _supported(self, schedule: Schedule, length: int, last: int) -> Profile:
        profile = profile_of(schedule, length)
        support.check_schedule(profile, last, self._curves)
        return profile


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
