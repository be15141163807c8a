"""The families as smooth functions of real parameters, so that they can be fitted.

A form is a rise and a body. Only the schedule built from a fit is judged against the log, so a
form has to be near its family, not equal to it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from lrplan.analysis.checking.logged import Floats

Parameters = Mapping[str, Any]
"""Numbers, or columns of numbers, named as the families name their arguments."""
Shape = Callable[[Floats, Parameters], Floats]

DEFAULTS = {
    "end": 0.0,
    "warmup": 0.0,
    "warmup_from": 0.0,
    "power": 1.0,
    "growth": 1.0,
    "shrink": 1.0,
}
LENGTHS = ("warmup", "total", "decay", "period", "timescale")

_RISES: dict[str, Shape] = {
    "linear": lambda x, p: x,
    "cosine": lambda x, p: np.sin(np.pi / 2 * x) ** 2,
    "sqrt": lambda x, p: np.sqrt(x),
    "log": lambda x, p: np.log1p(x * p["warmup"]) / np.log1p(p["warmup"]),
    "power": lambda x, p: x ** p["warmup_shape"],
    "geometric": lambda x, p: _geometric(x, p["warmup_from"] / p["peak"]),
}
_FALLS: dict[str, Shape] = {
    "linear": lambda x, p: 1 - x,
    "cosine": lambda x, p: np.cos(np.pi / 2 * x) ** 2,
    "sqrt": lambda x, p: 1 - np.sqrt(x),
    "power": lambda x, p: (1 - x) ** p["power"],
    "geometric": lambda x, p: _geometric(1 - x, p["end"] / p["peak"]),
}


def _geometric(x: Floats, low: Any) -> Floats:
    low = np.clip(low, 1e-30, 1 - 1e-9)
    share: Floats = (low ** (1 - x) - low) / (1 - low)
    return share


class Rise(NamedTuple):
    shape: str = "linear"
    ahead: bool = True
    """Whether it is the default warmup, (t + 1) / W, which has no `warmup_from`."""


RISES = [Rise(shape, ahead) for shape in _RISES for ahead in (True, False)]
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

    def rates(self, steps: Floats, given: Parameters) -> Floats:
        p = {**DEFAULTS, **given}
        t = np.maximum(steps - p["lag"], -1 if self.rise.ahead else 0)
        ahead = self.rise.ahead
        if ahead and "warmup" in given and self.body.family == "inverse_sqrt":
            t, ahead = t + 1, False  # Its decay is a step ahead too.
        body: Floats = self._body(steps, np.maximum(t - p["warmup"], 0), p)
        if "warmup" not in given:
            return body
        done = np.clip((t + ahead) / np.maximum(p["warmup"], 1e-9), 0, 1)
        rise = p["warmup_from"] + (p["peak"] - p["warmup_from"]) * _RISES[self.rise.shape](done, p)
        # At a jump, half a step keeps the entry there on its side while the fit closes in.
        return np.where(t + 0.5 * (self.body.family == "overlaid") < p["warmup"], rise, body)

    def _body(self, steps: Floats, t: Floats, p: Parameters) -> Any:
        """The rates `t` steps after the warmup."""
        family, peak, end, warmup = self.body.family, p["peak"], p["end"], p["warmup"]
        if family == "overlaid":
            t, warmup = t + warmup, 0
        if "total" in p:
            length = np.maximum(p.get("decay", p["total"] - warmup), 1e-9)
            done = np.clip(1 - (p["total"] - warmup - t) / length, 0, 1)
            return end + (peak - end) * _FALLS[self.body.shape](done, p)
        if self.body.drops:
            _, at, gammas = self.body.drops
            count = np.append(0, np.cumsum(gammas))[np.searchsorted(at, steps, "right")]
            return peak * p["gamma"] ** count
        if family == "exponential":
            return peak * np.exp(np.minimum(-p["rate"] * t, 70))
        if family == "inverse_time":
            return peak / (1 + t / p["timescale"]) ** p["power"]
        if family == "inverse_sqrt":
            return peak / np.sqrt(1 + t / np.maximum(warmup, 1))
        if family == "restarts":
            # The half step puts an entry on a boundary into the new cycle, even if the fit is off.
            more = np.maximum(p["growth"] - 1, 1e-12)
            cycle = np.floor(np.log1p((t + 0.5) / p["period"] * more) / np.log1p(more))
            grown = np.expm1(cycle * np.log1p(more))
            done = (t / p["period"] - grown / more) / (1 + grown)
            return end + (peak * p["shrink"] ** cycle - end) * _FALLS["cosine"](done, p)
        if family == "cyclic":
            cycle, done = np.divmod(t / p["period"], 1)
            return end + (peak - end) * p["shrink"] ** cycle * (1 - np.abs(2 * done - 1))
        return peak + 0 * t
