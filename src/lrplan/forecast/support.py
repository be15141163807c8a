"""What a set of runs can speak for. Each refusal names the run that would lift it."""

from __future__ import annotations

from lrplan.core.errors import ScheduleError
from lrplan.forecast.posterior import Posterior
from lrplan.forecast.profile import Floats, Profile
from lrplan.forecast.results import Z90
from lrplan.forecast.runs import Curve

DECAYED = 0.7
"""A run shows what decay does once its rate is down to this share of its peak."""
BEYOND_PEAKS = 1.25
BETWEEN_PEAKS = 2.5
LONGEST = 100
"""Times the longest run."""


def check_runs(curves: tuple[Curve, ...]) -> None:
    if all(curve.profile.lowest() > DECAYED for curve in curves):
        profile = curves[0].profile
        raise ScheduleError(
            f"no run lowers its rate to {DECAYED:.0%} of the peak or less, and constant runs "
            "cannot show what decay gains. Add a run with a decay, such as "
            f"{_like(profile, profile.peak, curves)}."
        )


def check_schedule(profile: Profile, last: int, curves: tuple[Curve, ...]) -> None:
    """Refuse to forecast up to step `last` of a schedule that the runs say too little about."""
    horizon = max(int(curve.profile.edges[-1]) for curve in curves)
    first = min(int(curve.steps[0]) for curve in curves)
    length = int(profile.edges[-1])
    if last > LONGEST * horizon:
        raise ScheduleError(
            f"step {last:,} is over {LONGEST} times as far as the longest run. "
            f"Add a run of about {last // 10:,} steps."
        )
    if length < first:
        raise ScheduleError(
            f"the schedule ends at step {length:,}, and the law starts at step {first:,}. "
            f"Add a run of about {length:,} steps."
        )
    _check_peak(profile.peak, curves)
    if profile.rises and not any(curve.profile.rises for curve in curves):
        raise ScheduleError(
            "the rate rises again after it has fallen, which none of the runs does. "
            "Add a run with a restart or a re-warming."
        )
    warmup = max(curve.profile.warmup for curve in curves)
    if profile.warmup > max(2 * warmup, length / 4):
        raise ScheduleError(
            f"the rate rises for {profile.warmup:,} steps, and for at most {warmup:,} in the "
            f"runs. Add a run with a warmup of {profile.warmup // 2 + 1:,} steps or more."
        )


def check_losses(losses: Floats, posterior: Posterior) -> None:
    if losses.min() < 0 <= posterior.units.lowest_loss:
        raise ScheduleError(
            "the law would take the loss below 0, so it does not hold that far. If the runs "
            "memorise their data, give their validation loss; or add a run like this one."
        )


def check_decay_helps(posterior: Posterior) -> None:
    """Without this, the optimum would be to hold the peak to the end, on no evidence."""
    noise, deviation = posterior.parameter("noise")
    if noise < Z90 * deviation:
        curves = posterior.evidence.curves
        profile = curves[0].profile
        raise ScheduleError(
            "the runs do not show that decay lowers the loss, so no best decay can be found. "
            f"Add a run with a short cooldown, such as {_like(profile, profile.peak, curves)}."
        )


def _check_peak(peak: float, curves: tuple[Curve, ...]) -> None:
    peaks = sorted({float(f"{curve.profile.peak:.4g}") for curve in curves})
    gap = min(max(peak / known, known / peak) for known in peaks)
    if gap > (BETWEEN_PEAKS if peaks[0] < peak < peaks[-1] else BEYOND_PEAKS):
        raise ScheduleError(
            f"the peak {peak:.4g} is too far from the runs' "
            f"({', '.join(f'{known:g}' for known in peaks)}) to forecast: it might even diverge. "
            f"Add a run at that peak, such as {_like(curves[0].profile, peak, curves)}."
        )


def _like(profile: Profile, peak: float, curves: tuple[Curve, ...]) -> str:
    shortest = min(int(curve.profile.edges[-1]) for curve in curves)
    return f"wsd({peak:.4g}, warmup={min(profile.warmup, shortest // 2)}, total={shortest})"
