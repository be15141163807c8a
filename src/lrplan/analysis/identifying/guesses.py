"""First guesses at the families that could have drawn a log."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lrplan.analysis.checking.logged import Floats, Logged
from lrplan.analysis.checking.tracking import OFFSETS
from lrplan.analysis.identifying.forms import Body
from lrplan.analysis.identifying.spelling import MOST_LEVELS, common_period

_MOST_DROPS = 5000


def bodies(logged: Logged, top: int) -> Iterator[Body]:
    """Guesses for the entries from `top` on, as if the warmup ended there."""
    steps, rates = logged.steps[top:].astype(np.float64), logged.rates[top:]
    start, peak = float(steps[0]) if top else 0.0, float(rates[0])
    span, fallen = max(steps[-1] - start, 1.0), 1 - rates / peak
    yield Body("constant", {"peak": peak})
    if top == len(logged) - 1 and logged.rates[0] > 0:  # It only grows, as in a range test.
        growth = np.log(peak / logged.rates[0]) / (steps[-1] - logged.steps[0])
        yield Body("exponential", {"peak": logged.rates[0], "rate": -growth})
    if fallen.max() <= 0:
        return
    # Where the fall is half done is enough to place each family.
    half = int(np.argmax(fallen >= fallen.max() / 2))
    share, at = float(np.clip(fallen[half], 1e-9, 0.99)), max(steps[half] - start, 1.0)
    lowest = float(steps[np.argmax(fallen >= fallen.max())])
    done = {"linear": share, "cosine": np.arcsin(np.sqrt(share)) * 2 / np.pi, "sqrt": share**2}
    floor = {"end": max(float(rates.min()), 1e-3 * peak)}
    for family in ("linear", "cosine"):
        yield Body(family, {"peak": peak, "total": start + at / done[family]}, family)
        yield Body(family, {"peak": peak, "total": lowest, **floor}, family)
    if top:  # timm lays the warmup over the start of the decay.
        yield Body("overlaid", {"peak": peak, "total": lowest, **floor}, "cosine")
    for power, end in ((2.0, {}), (0.5, {}), (2.0, floor), (0.5, floor)):
        total = lowest + 1 if end else start + at / (1 - (1 - share) ** (1 / power))
        guess = {"peak": peak, "total": max(total, lowest + 1), "power": power, **end}
        yield Body("polynomial", guess, "power")
    flat = int(np.argmax(fallen > 0)) - 1
    if flat or not top:
        stable, falling = float(steps[flat]), max(steps[half] - steps[flat], 1.0)
        whole = {"peak": peak, "total": lowest + 1, "decay": lowest + 1 - stable}
        for shape, part in done.items():
            decay = falling / part
            yield Body("wsd", {"peak": peak, "total": stable + decay, "decay": decay}, shape)
            yield Body("wsd", {**whole, **floor}, shape)
        yield Body("wsd", {**whole, "power": 2.0}, "power")
        yield Body("wsd", {**whole, **floor}, "geometric")
    yield Body("exponential", {"peak": peak, "rate": -np.log1p(-share) / at})
    yield Body("inverse_time", {"peak": peak, "timescale": at * (1 - share) / share})
    yield Body("inverse_time", {"peak": peak, "timescale": min(at, span / 4), "power": 0.75})
    yield Body("inverse_sqrt", {"peak": peak})
    yield from _staircases(steps, rates)
    yield from _cycles(logged, top, start)


def _staircases(steps: Floats, rates: Floats) -> Iterator[Body]:
    changes = np.flatnonzero(np.abs(np.diff(rates)) > 1e-6 * rates[1:])
    if not 0 < len(changes) <= _MOST_DROPS or rates[changes].min() <= 0:
        return
    falls = -np.log(np.maximum(rates[changes + 1] / rates[changes], 1e-30))
    if falls.min() <= 0:
        return
    before, at = steps[changes], steps[changes + 1]
    # Milestones can draw any curve, so they need flat stretches between them.
    flats = len(at) <= MOST_LEVELS and (len(at) < 3 or (before[1:] > at[:-1]).mean() >= 0.5)
    # Drops that share a gap between two entries show as one deeper fall.
    for counts in (np.ones(len(falls)), np.rint(falls / falls.min())):
        periods = (common_period(before - n, at - n, np.cumsum(counts), counts) for n in OFFSETS)
        if (flats and counts.max() <= 2) or any(periods):
            guess = {"peak": float(rates[0]), "gamma": float(np.exp(-falls[0] / counts[0]))}
            yield Body("staircase", guess, drops=(before, at, counts))
        if falls.max() < 1.5 * falls.min():
            return


def _cycles(logged: Logged, top: int, start: float) -> Iterator[Body]:
    steps, rates = logged.steps.astype(np.float64), logged.rates
    moves = np.flatnonzero(np.abs(np.diff(rates)) > 1e-6 * logged.peak)
    rising = rates[moves + 1] > rates[moves]
    lows, highs = (moves[1:][turn] for turn in (rising[1:] > rising[:-1], rising[1:] < rising[:-1]))
    lows = lows[lows > top]
    if not len(lows):
        return
    shrink = (rates[highs[-1]] / rates[top]) ** (1 / len(lows)) if len(highs) else 1.0
    levels = {"peak": float(rates[top]), "end": max(float(rates[top:].min()), 1e-3 * rates[top])}
    levels["shrink"] = float(np.clip(shrink, 0.05, 1))
    restarts = (steps[lows] + steps[lows + 1] + 1) / 2 - start
    lengths = np.diff(restarts, prepend=0)
    seen = (lengths[-1] / lengths[0]) ** (1 / max(len(lows) - 1, 1))
    for growth in {1.0, max(round(seen, 1), 1.0), 2.0} if len(lows) < 60 else {1.0}:
        period = restarts[-1] / np.sum(growth ** np.arange(len(lows)))
        yield Body("restarts", {**levels, "period": float(period), "growth": growth})
    if top:
        yield Body("cyclic", {**levels, "period": steps[lows[-1]] / len(lows)})
