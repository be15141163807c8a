"""What a set of runs can speak for. Each refusal names the run that would lift it, if one can."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from lrplan.core.errors import ScheduleError
from lrplan.forecast.curves.profile import WOBBLE, RateProfile
from lrplan.forecast.curves.runs import MIN_POINTS, LossCurve

DECAYED = 0.7
"""A run shows what decay does once its rate is down to this share of its peak."""
BEYOND_PEAKS = 1.25
BETWEEN_PEAKS = 2.5
LONGEST = 100
"""Times the longest run."""
PAST_TURN = 1.1
"""How far past the runs a forecast may go, once a loss has stopped falling."""


@dataclass(frozen=True, eq=False)
class Limits:
    curves: tuple[LossCurve, ...]
    turn: str | None
    """The sign, if the runs give one, that training further would not lower the loss."""
    left_out: tuple[str, ...]

    def check(self, profile: RateProfile, last: int) -> None:
        """Refuse to forecast up to step `last` of a schedule that the runs say too little about."""
        self._check_length(profile, last)
        self._check_peak(profile.peak)
        self._check_turn(profile, last)
        self._check_decay(profile.until(max(last, 1)))
        self._check_rises(profile)

    def overshoot(self, profile: RateProfile, last: int) -> float:
        """How far a schedule trains, as a multiple of what is allowed. Over 1 is refused."""
        if self.turn is None:
            return 0.0
        further = max(last / self._horizon, float(profile.summed(last)) / self._most_summed)
        return further / PAST_TURN

    def refusal(self, message: str) -> ScheduleError:
        """The run that is asked for may be one that was given, so say what became of those."""
        return ScheduleError(" ".join([message, *self.left_out]))

    @cached_property
    def _horizon(self) -> int:
        return max(curve.profile.length for curve in self.curves)

    @cached_property
    def _most_summed(self) -> float:
        return max(float(curve.profile.summed(curve.profile.length)) for curve in self.curves)

    def _check_length(self, profile: RateProfile, last: int) -> None:
        first = min(int(curve.steps[0]) for curve in self.curves)
        if last > LONGEST * self._horizon:
            raise self.refusal(
                f"step {last:,} is over {LONGEST} times as far as the longest run. "
                f"Add a run of about {last // 10:,} steps."
            )
        if profile.length < first:
            raise self.refusal(
                f"the schedule ends at step {profile.length:,}, and the law starts at step "
                f"{first:,}. Add a run of about {profile.length:,} steps."
            )

    def _check_peak(self, peak: float) -> None:
        peaks = sorted({float(f"{curve.profile.peak:.4g}") for curve in self.curves})
        gap = min(max(peak / known, known / peak) for known in peaks)
        if gap <= (BETWEEN_PEAKS if peaks[0] < peak < peaks[-1] else BEYOND_PEAKS):
            return
        shortest = min((curve.profile for curve in self.curves), key=lambda run: run.length)
        warmup = min(shortest.warmup, shortest.length // 2)
        raise self.refusal(
            f"the peak {peak:.4g} is too far from the runs' "
            f"({', '.join(f'{known:g}' for known in peaks)}) to forecast: it might even diverge. "
            f"Add a run at that peak, such as wsd({peak:.4g}, warmup={warmup}, "
            f"total={shortest.length})."
        )

    def _check_turn(self, profile: RateProfile, last: int) -> None:
        if self.overshoot(profile, last) > 1:
            raise ScheduleError(
                f"{self.turn}. This schedule trains further than any run did while its loss still "
                "fell, so it may well end higher. Ask for a shorter one, or add data or "
                "regularisation and fit again."
            )

    def _check_decay(self, profile: RateProfile) -> None:
        seen = min(curve.profile.lowest() for curve in self.curves)
        if seen <= DECAYED or profile.lowest() >= seen - WOBBLE:
            return
        nearest = min(self.curves, key=lambda curve: abs(curve.profile.peak - profile.peak))
        run = nearest.profile
        warmup = f", warmup={run.warmup}" if run.warmup > 1 else ""
        over = max(run.length // 10, MIN_POINTS)
        raise self.refusal(
            f"no run lowers its rate to {DECAYED:.0%} of the peak or less, and constant runs "
            "cannot show what decay gains. Add a run with a decay. The cheapest is a branch of "
            f"{over:,} steps from the last checkpoint of {nearest.name}, with {MIN_POINTS} losses "
            f"or more logged, such as constant({run.peak:.4g}{warmup})"
            f".cooldown(at={run.length}, over={over})."
        )

    def _check_rises(self, profile: RateProfile) -> None:
        if profile.rises and not any(curve.profile.rises for curve in self.curves):
            raise self.refusal(
                "the rate rises again after it has fallen, which none of the runs does. "
                "Add a run with a restart or a re-warming."
            )
        warmup = max(curve.profile.warmup for curve in self.curves)
        if profile.warmup > max(2 * warmup, profile.length / 4):
            raise self.refusal(
                f"the rate rises for {profile.warmup:,} steps, and for at most {warmup:,} in the "
                f"runs. Add a run with a warmup of {profile.warmup // 2 + 1:,} steps or more."
            )
