"""Each group's ratio to its schedule, worked out from the rate that the user gave it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from torch.optim import Optimizer

from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.torch.groups.setting import Group
from lrplan.torch.optimizer_state import past_training

AddedRates = Literal["present", "peak"]


def same(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-6)  # a tensor rate may be float32


def layer_scale(group: Group) -> float:
    return float(group.get("lr_scale", 1.0))  # timm's layer-wise decay


def own_rate(group: Group) -> float:
    """The rate that the group was given, before any scheduler changed it."""
    return float(group.get("initial_lr") or group["lr"])


def own_rates(groups: Sequence[Group]) -> list[float]:
    """Without `lr_scale`, which some scripts multiply into the rate themselves."""
    rates = [own_rate(group) for group in groups]
    unscaled = [own_rate(group) / (layer_scale(group) or math.nan) for group in groups]
    return unscaled if _all_same(unscaled) else rates


def _all_same(rates: Sequence[float]) -> bool:
    return all(same(rate, rates[0]) for rate in rates)


def at_start(
    groups: Sequence[Group], known: Sequence[float | None], schedule: Schedule
) -> list[float]:
    """Fill the gaps in `known`. A group's own rate counts against the schedule's peak."""
    rates = own_rates(groups)
    ratios = [
        (rate, scale / layer_scale(group))
        for group, rate, scale in zip(groups, rates, known, strict=True)
        if scale is not None and layer_scale(group)
    ]
    if not ratios:
        ratios = [(_rate_that_follows(rates, schedule), 1.0)]

    def ratio(rate: float) -> float:
        twin = next((ratio for other, ratio in ratios if same(rate, other)), None)
        if twin is not None:
            return twin
        peak = schedule.peak
        reference = next((other for other in rates if same(other, peak)), peak)
        return rate / (reference or 1.0)

    return [
        ratio(rate) * layer_scale(group) if scale is None else scale
        for group, rate, scale in zip(groups, rates, known, strict=True)
    ]


def _rate_that_follows(rates: Sequence[float], schedule: Schedule) -> float:
    if _all_same(rates):
        return rates[0]
    for rate in rates:
        if same(rate, schedule.peak):
            return rate
    listed = ", ".join(f"{rate:g}" for rate in list(dict.fromkeys(rates))[:6])
    raise ScheduleError(
        f"the groups have different rates ({listed}) and none is the schedule's peak "
        f'({schedule.peak:g}), so it is unclear which should follow it. Give scales="own" to keep '
        "each group's rate as its peak, or scales=[...], a factor for each group."
    )


def check_not_a_multiplier(
    optimizer: Optimizer, groups: Sequence[Group], schedule: Schedule
) -> None:
    """A schedule that peaks at 1 may be meant to multiply the rate, as `LambdaLR` does."""
    group = groups[0]
    given = optimizer.defaults.get("lr", 0) if _is_leftover(optimizer, group) else group["lr"]
    given = group.get("initial_lr", given)
    rate = float(given)
    is_a_ratio = not _all_same(own_rates(groups))
    if rate in (0, 1) or is_a_ratio or _is_class_default(optimizer, given):
        return
    try:
        peak = schedule.peak
    except Exception:  # a plain function need not be defined far past the end of its run
        peak = schedule(0)
    if peak == 1:
        raise ScheduleError(
            f"the schedule peaks at 1, and the optimizer was given lr={rate:g}. If the schedule "
            'is a multiplier, give scales="own". To train at a rate of 1, build the optimizer '
            "with lr=1.0, or give scales=[1], with a 1 for each group."
        )


def check_own_rate_is_known(optimizer: Optimizer, group: Group) -> None:
    if _is_leftover(optimizer, group):
        raise ScheduleError(
            f'scales="own" needs each group\'s first rate, but this optimizer has trained and '
            f"lr={float(group['lr']):.4g} may be a later one. Build the scheduler before loading, "
            "or give scales=[...], a factor for each group."
        )


def _is_leftover(optimizer: Optimizer, group: Group) -> bool:
    """Whether the group's rate may be where an earlier schedule left it."""
    if "initial_lr" in group or same(float(group["lr"]), float(optimizer.defaults.get("lr") or 0)):
        return False
    return past_training(optimizer)[0]


def _is_class_default(optimizer: Optimizer, rate: object) -> bool:
    """The very object, since a user who types the same number has chosen it."""
    for kind in type(optimizer).__mro__[:-1]:
        parameter = inspect.signature(kind).parameters.get("lr")
        if parameter and parameter.default is rate:
            return True
    return False


def is_usual_rate(rate: float, optimizer: Optimizer, schedule: Schedule) -> bool:
    """Whether a late group has the optimizer's default rate or the peak, and so just joins in."""
    return same(rate, float(optimizer.defaults.get("lr") or 0)) or same(rate, schedule.peak)


class Moment(NamedTuple):
    """A schedule, at the step whose values the groups hold."""

    schedule: Schedule
    step: int
    gain: float
    """A plateau's scale."""
    largest_base: float

    @property
    def planned(self) -> float:
        return self.schedule(self.step) * self.gain

    def overshoot(self, value: float) -> float | None:
        """Where `value`, kept in proportion, would climb to, if that is above it and the peak."""
        scale = value / self.planned
        if scale <= self.largest_base:
            return None
        highest = scale * self.gain * self.schedule.curve.after(self.step).highest()
        ceiling = max(value, self.largest_base * self.schedule.peak)
        return highest if highest > ceiling and not same(highest, ceiling) else None


def after_write(key: str, value: float, moment: Moment) -> float:
    """The scale with which a group carries on from a value that someone else wrote."""
    written = f"{key} was set to {value:.4g} from outside at step {moment.step:,}"
    if not 0 <= value < math.inf:
        raise ScheduleError(f"{written}. It must be finite, and 0 or more.")
    if value == 0:
        return 0.0
    if moment.planned == 0:
        problem = "where the schedule is 0, so there is no proportion to keep"
    elif highest := moment.overshoot(value):
        problem = f"and kept in proportion it would climb to {highest:.4g}, above the peak"
    else:
        return value / moment.planned
    raise ScheduleError(
        f"{written}, {problem}. If it is meant as the peak, use schedule.with_peak({value:.4g}), "
        "or scales= for one group. To set it by hand from here on, call scheduler.close() first."
    )


def added_later(
    rate: float, scales: Sequence[float], moment: Moment, meaning: AddedRates | None
) -> float:
    """A late group's rate is either the one to use now, or its peak. `scales` are the others'."""
    as_peak = rate / (moment.schedule.peak or 1.0)
    if meaning == "peak" or rate == 0:
        return as_peak
    if meaning == "present":
        return after_write("a new group's lr", rate, moment)
    if moment.planned == 0 or moment.overshoot(rate):
        return as_peak
    as_present = rate / moment.planned
    # A rate worked out from another group's present one is a round fraction of it.
    roundness = max(_roundness(as_present / scale) for scale in (1.0, *scales) if scale)
    if same(as_present, as_peak) or roundness >= max(_roundness(as_peak), 1):
        return as_present
    raise ScheduleError(
        f"a group was added at step {moment.step:,} with lr={rate:.4g}, while the schedule is at "
        f"{moment.planned:.4g} and peaks at {moment.schedule.peak:.4g}. If that is its rate now, "
        'give the Scheduler added_rates="present". If it is its peak, give added_rates="peak". '
        "scheduler.add_param_group(group, scale=...) says it for one group."
    )


def _roundness(ratio: float) -> int:
    """3 for a power of ten, 2 for a half or a third, 1 for two digits, and otherwise 0."""
    if same(ratio, 10.0 ** round(math.log10(ratio))):
        return 3
    if ratio > 0.01 and same(1 / ratio, round(1 / ratio)):
        return 2
    return int(same(ratio, float(f"{ratio:.2g}")))


def decay_scales(groups: Sequence[Group], known: Sequence[float | None]) -> list[float]:
    """The strongest weight decay follows the schedule, and the others keep their ratio to it."""
    for group in groups:
        group.setdefault("initial_weight_decay", float(group["weight_decay"]))
    decays = [group["initial_weight_decay"] for group in groups]
    followed = [decay / scale for decay, scale in zip(decays, known, strict=True) if scale]
    strongest = followed[0] if followed else max(decays)
    if not strongest:
        raise ScheduleError(
            "weight_decay= was given, but every group's weight decay is 0, and such groups stay "
            "without. Build the optimizer with a weight_decay above 0."
        )
    pairs = zip(decays, known, strict=True)
    return [decay / strongest if scale is None else scale for decay, scale in pairs]
