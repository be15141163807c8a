"""The families as smooth functions of real parameters, so that they can be fitted.

A form is a rise and a body. The curves are the engine's own; only the places where they meet are
worked out here, between whole steps. The log then judges the schedule built from a fit.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lrplan.analysis.checking.logged import Floats
from lrplan.core.engine.backends.arrays import ArrayMaths
from lrplan.core.engine.periods import Cycles
from lrplan.core.engine.pieces import Exponential, PowerLaw, Triangles
from lrplan.core.engine.shapes import PLAIN, Span, power_ramp

Parameters = Mapping[str, Any]
"""Numbers, or columns of numbers, named as the families name their arguments."""

DEFAULTS = {
    "end": 0.0,
    "warmup": 0.0,
    "warmup_from": 0.0,
    "power": 1.0,
    "growth": 1.0,
    "shrink": 1.0,
}
LENGTHS = ("warmup", "total", "decay", "period", "timescale")

_NUMPY = ArrayMaths(np)
_TRIANGLE = Triangles(0.0, 1.0, 1.0, Cycles(2)).formula(_NUMPY, 0)
_GROWTH = Exponential(1.0, 1.0).formula(_NUMPY, 0)


def _ramp(
    shape: str, t: Floats, length: Any, first: Any, last: Any, power: Any, rising: bool
) -> Any:
    """The engine's own ramp, over a length that need not be whole."""
    length = np.maximum(length, 1e-9)
    t = np.clip(t, 0, length)
    if shape == "geometric":  # A straight line in the logarithms.
        first, last = (np.log(np.maximum(rate, 1e-60)) for rate in (first, last))
        return _GROWTH(_ramp("linear", t, length, first, last, 1, rising))
    if rising:
        span = Span(0, 0, length, first, first, last - first, True)
    else:
        span = Span(0, length, -length, first, last, first - last, False)
    formula = power_ramp(_NUMPY, span, power) if shape == "power" else PLAIN[shape](_NUMPY, span)
    return formula(t)


class Rise(NamedTuple):
    shape: str = "linear"
    ahead: bool = True
    """Whether it is the default warmup, (t + 1) / W, which has no `warmup_from`."""


RISES = [Rise(shape, ahead) for shape in (*PLAIN, "power", "geometric") for ahead in (True, False)]
RISES.remove(Rise("geometric", True))


class Body(NamedTuple):
    family: str
    guess: Mapping[str, float]
    """A first value for each parameter."""
    shape: str = "linear"
    drops: tuple[Floats, Floats, Floats] | None = None
    """For a staircase: the logged steps before and at each drop, and the gammas in it."""


class Form(NamedTuple):
    body: Body
    rise: Rise
    window: int = 1
    """Each logged rate is the mean over so many steps."""

    def rates(self, steps: Floats, given: Parameters) -> Floats:
        n = self.window
        if n == 1:
            return self._rates(steps, given)
        # Gauss's rule for a sum over whole steps: three points are exact up to the fifth power.
        middle, reach = steps + (n - 1) / 2, np.sqrt((3 * n**2 - 7) / 20)
        weight = (n**2 - 1) / (24 * reach**2)
        before, centre, after = (self._rates(middle + x, given) for x in (-reach, 0, reach))
        means: Floats = centre + weight * (before + after - 2 * centre)
        return means

    def _rates(self, steps: Floats, given: Parameters) -> Floats:
        p, ahead = {"warmup_shape": 1.0, **DEFAULTS, **given}, self.rise.ahead
        t = np.maximum(steps - p["lag"], -1 if ahead else 0)
        if ahead and "warmup" in given and self.body.family == "inverse_sqrt":
            t, ahead = t + 1, False  # Its decay is a step ahead too.
        body: Floats = self._body(steps, np.maximum(t - p["warmup"], 0), p)
        if "warmup" not in given:
            return body
        levels = p["warmup_from"], p["peak"]
        rise = _ramp(self.rise.shape, t + ahead, p["warmup"], *levels, p["warmup_shape"], True)
        # At a jump, half a step keeps the entry there on its side while the fit closes in.
        margin = 0.5 if self.body.family == "overlaid" else 0
        return np.where(t + margin < p["warmup"], rise, body)

    def _body(self, steps: Floats, t: Floats, p: Parameters) -> Any:
        """The rates `t` steps after the warmup."""
        family, peak, end, warmup = self.body.family, p["peak"], p["end"], p["warmup"]
        if family == "overlaid":
            t, warmup = t + warmup, 0
        if "total" in p:
            rest = p["total"] - warmup
            decay = p.get("decay", rest)
            return _ramp(self.body.shape, t - (rest - decay), decay, peak, end, p["power"], False)
        if self.body.drops:
            _, at, gammas = self.body.drops
            count = np.append(0, np.cumsum(gammas))[np.searchsorted(at, steps, "right")]
            return peak * p["gamma"] ** count
        if family == "exponential":
            return peak * _GROWTH(np.minimum(-p["rate"] * t, 70))
        if family == "inverse_time":
            return peak * PowerLaw(1.0, 1, p["power"]).formula(_NUMPY, 0)(t / p["timescale"])
        if family == "inverse_sqrt":
            return peak * PowerLaw(1.0, 1, 0.5).formula(_NUMPY, 0)(t / np.maximum(warmup, 1))
        if family == "restarts":
            cycle, done = _place_in_cycles(t, p["period"], p["growth"])
            return _ramp("cosine", done, 1, peak * p["shrink"] ** cycle, end, 1, False)
        if family == "cyclic":
            height = p["shrink"] ** (t // p["period"]) * _TRIANGLE(2 * t / p["period"])
            return end + (peak - end) * height
        return peak + 0 * t


def _place_in_cycles(t: Floats, period: Any, growth: Any) -> tuple[Floats, Floats]:
    """The number of the cycle, and the share of it that is done."""
    more = np.maximum(growth - 1, 1e-12)
    # The half step puts an entry on a boundary into the new cycle, even if the fit is off.
    cycle = np.floor(np.log1p((t + 0.5) / period * more) / np.log1p(more))
    grown = np.expm1(cycle * np.log1p(more))
    return cycle, (t / period - grown / more) / (1 + grown)
