"""Write a fit as calls to the families, and say how simple each call is."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from lrplan.analysis.checking.logged import Floats, Logged
from lrplan.analysis.identifying.fitting import FormFit
from lrplan.analysis.identifying.forms import DEFAULTS, LENGTHS
from lrplan.core.arguments import Level
from lrplan.core.calls import build
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.annealed import cosine
from lrplan.families.phases import chain, hold, ramp

Call = tuple[str, dict[str, Any]]

MOST_LEVELS = 30
_ARGUMENT_COST = 4


def cost(data: Any) -> float:
    """The length of a schedule's dict form: a price for each argument, and one for each digit."""
    if isinstance(data, dict):
        # Starting a warmup from 0 is as usual as the default.
        named = {key: data[key] for key in data.keys() - {"format", "call"} if data[key] != 0}
        return sum(_ARGUMENT_COST + cost(value) for value in named.values()) + 0.01 * len(data)
    if isinstance(data, list):
        return sum(1 + cost(item) for item in data) - 1
    with suppress(ArithmeticError):
        digits = len(Decimal(str(data).removesuffix("%")).normalize().as_tuple().digits)
        # Lengths come from the size of a data set, but nobody types a long rate.
        return min(digits + 2 * max(digits - 3, 0), 9) if isinstance(data, float) else digits
    return 1


def schedules(fit: FormFit, stretch: int) -> Iterator[Schedule]:
    """Each way to write `fit`. A `stretch` above 1 is the number of steps in one of the fit's."""
    for family, arguments in _calls(fit):
        for name in arguments.keys() & {*LENGTHS, "every"}:
            if isinstance(arguments[name], int):
                arguments[name] *= stretch
        with suppress(ScheduleError):
            schedule = _overlaid(**arguments) if family == "overlaid" else build(family, arguments)
            yield schedule.stairs(stretch) if stretch > 1 else schedule


def _overlaid(
    peak: float, total: int, warmup: int = 0, warmup_from: Level = 0, end: Level = 0, **_: str
) -> Schedule:
    return chain(
        ramp(warmup_from, peak, over=warmup), cosine(peak, end=end, total=total).shift(warmup)
    )


def _calls(fit: FormFit) -> Iterator[Call]:
    body, rise, lag = fit.form.body, fit.form.rise, round(fit.values["lag"])
    named: dict[str, Any] = {
        name: round(value) if name in LENGTHS else value
        for name, value in fit.values.items()
        if name != "lag" and value != DEFAULTS.get(name)
    }
    family, peak = body.family, named.setdefault("peak", 0.0)
    if named.get("warmup"):
        if not rise.ahead:
            named.setdefault("warmup_from", 0)
        shape = named.get("warmup_shape", rise.shape)
        named["warmup_shape"] = "linear" if shape == 1 else shape
    else:
        named = {name: value for name, value in named.items() if not name.startswith("warmup")}
    for name in named.keys() & {"end", "warmup_from"}:
        named[name] = _level(named[name], peak)
    if "shrink" in named:
        named["decay"] = named.pop("shrink")
    if family == "cyclic":
        named["low"] = named.pop("end", 0)
    if family == "wsd":
        named["shape"] = named.pop("power", 1.0) if body.shape == "power" else body.shape
        yield from _without_stable_phase(named)
        share = round(100 * named["decay"] / max(named["total"], 1))
        if round(share * named["total"] / 100) == named["decay"]:
            yield family, {**named, "decay": f"{share}%"}
    if body.drops:
        yield from _staircases(named, *body.drops, lag)
        return
    if family == "exponential":
        yield from _by_gamma(named)
    if family == "inverse_sqrt" and named.get("warmup") and peak > 1e-9:
        rest = {name: value for name, value in named.items() if name != "peak"}
        width = round(1 / (peak**2 * named["warmup"]))
        if width % 8 == 0:
            yield "noam", {"d_model": width, **rest}
    rises_long = "total" in named and named.get("warmup", 0) / max(named["total"], 1) > 0.15
    if rises_long and family == body.shape == rise.shape and named.get("warmup_from"):
        cycle = {"rise": named["warmup"], "start": named["warmup_from"], "shape": family}
        if 2 * named["warmup"] == named["total"]:
            del cycle["rise"]
        yield (
            "one_cycle",
            {"peak": peak, "total": named["total"], "end": named.get("end", 0), **cycle},
        )
    yield family, named


def _without_stable_phase(wsd: dict[str, Any]) -> Iterator[Call]:
    """A decay that starts at once, or after one step at the peak, is a plainer family."""
    named = {name: value for name, value in wsd.items() if name not in ("decay", "shape")}
    stable = wsd["total"] - wsd["decay"] - wsd.get("warmup", 0)
    if wsd["shape"] in ("linear", "cosine") and stable == 0:
        yield wsd["shape"], named
    elif wsd["shape"] in ("linear", "cosine") and stable == 1 and "warmup" not in wsd:
        yield wsd["shape"], {**named, "warmup": 1}


def _level(rate: float, peak: float) -> float | str:
    """A share of the peak, where that is a whole percentage and no longer to write."""
    percent = 100 * rate / (peak or 1.0)
    whole = round(percent)
    return (
        f"{whole}%"
        if whole and abs(percent - whole) < 1e-5 * whole and cost(whole) <= cost(rate)
        else rate
    )


def _by_gamma(named: dict[str, Any]) -> Iterator[Call]:
    rest, rate = {name: named[name] for name in named.keys() - {"rate"}}, named["rate"]
    for every in (10**power for power in range(7)):
        if abs(rate) * every < 10:
            for gamma in {round(math.exp(-rate * every), digits) for digits in range(1, 10)}:
                if gamma and abs(math.log(gamma) / every + rate) < 0.03 * abs(rate):
                    yield "exponential", {**rest, "gamma": gamma, "every": every}
    for gamma in (0.1, 0.5, 0.8, 0.9, 0.95, 0.96, 0.98, 0.99) if rate > 1e-15 else ():
        for every in {round(float(f"{-math.log(gamma) / rate:.{digits}g}")) for digits in (2, 4)}:
            yield "exponential", {**rest, "gamma": gamma, "every": every}


def _staircases(
    named: dict[str, Any], before: Floats, at: Floats, gammas: Floats, lag: int
) -> Iterator[Call]:
    if gammas.sum() <= MOST_LEVELS:
        milestones = [roundest(low, high) for low, high in zip(before - lag, at - lag, strict=True)]
        yield (
            "multistep",
            {**named, "milestones": np.repeat(milestones, gammas.astype(int)).tolist()},
        )
    if every := common_period(before - lag, at - lag, np.cumsum(gammas), gammas):
        yield "step_decay", {**named, "every": every}


def common_period(before: Floats, at: Floats, last: Floats, counts: Floats | int = 1) -> int | None:
    """The roundest period whose multiples fall in each gap: `counts` of them, up to the `last`."""
    low, high = (before / (last - counts + 1)).max(), (at / last).min()
    return roundest(low, high) if math.floor(high) > max(low, 0) else None


def roundest(above: float, up_to: float) -> int:
    """The whole number in a range with the most zeros at its end."""
    top = math.floor(up_to)
    sizes = (size * 10**power for power in range(16, -1, -1) for size in (5, 1))
    return next((top // size * size for size in sizes if top // size * size > max(above, 0)), top)


def _shortest(rate: float, within: float) -> float:
    spelt = (0.0, *(float(f"{rate:.{digits}g}") for digits in range(1, 17)))
    return next((short for short in spelt if abs(short - rate) <= within), float(rate))


def levels(logged: Logged, top: int, lag: int) -> Iterator[Schedule]:
    """Flat stretches at any levels from `top` on, as a scheduler that watches the loss makes."""
    changes = top + np.flatnonzero(np.diff(logged.rates[top:]))
    if not 0 < len(changes) < min(MOST_LEVELS, (len(logged) - top) / 3):
        return
    steps, firsts = logged.steps - lag, logged[np.append(top, changes + 1)]
    rates = [*map(_shortest, firsts.rates, np.minimum(firsts.tolerance, 1e-6 * firsts.rates))]
    with suppress(ScheduleError):
        phases, warmup = [], 0
        if top > 1 and logged.rates[top - 1] > logged.rates[0]:
            slope, start = np.polyfit(steps[:top], logged.rates[:top] / rates[0], 1)
            warmup = round((1 - start) / slope)
            phases.append(
                ramp(_shortest(max(start, 0) * rates[0], 1e-7 * rates[0]), rates[0], over=warmup)
            )
        lengths = np.diff(
            [warmup, *(roundest(steps[at], steps[at + 1]) for at in changes)]
        ).tolist()
        yield chain(
            *phases, *(hold(r, over=n) for r, n in zip(rates, [*lengths, None], strict=True))
        )
