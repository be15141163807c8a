"""A law as JSON: the averaged runs and what was fitted to them."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from lrplan.core.errors import ScheduleError, quoted
from lrplan.forecast.formula import HIGH, LOW, PRIORS
from lrplan.forecast.posterior import MAX_POINTS, MAX_RUNS, Evidence, Posterior, Sizes
from lrplan.forecast.profile import CELLS, MAX_STEPS, Floats, Profile
from lrplan.forecast.runs import Curve, whole_steps

KIND = "lrplan loss law"
FORMAT = 1


def dumps(posterior: Posterior, left_out: tuple[str, ...]) -> str:
    data = {
        "kind": KIND,
        "format": FORMAT,
        "parameters": dict(zip(PRIORS, posterior.parameters, strict=True)),
        "sizes": posterior.sizes._asdict(),
        "left_out": left_out,
        "runs": [
            {**curve._asdict(), "profile": curve.profile._asdict()}
            for curve in posterior.evidence.curves
        ],
    }
    return json.dumps(data, default=np.ndarray.tolist) + "\n"


def loads(text: str | bytes) -> tuple[Posterior, tuple[str, ...]]:
    try:
        data = json.loads(text)
    except (TypeError, ValueError, RecursionError):
        data = None
    if not isinstance(data, dict) or data.get("kind") != KIND:
        raise ScheduleError("this is not a saved law. Give the whole JSON that lrplan wrote.")
    if isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise ScheduleError(
            f"this law has format {quoted(data['format'])}, and this lrplan reads format "
            f"{FORMAT}. Upgrade lrplan."
        )
    try:
        with np.errstate(all="raise", under="ignore"):
            return _posterior(data), tuple(map(str, data["left_out"]))
    except (LookupError, TypeError, ValueError, ArithmeticError):
        raise ScheduleError("this saved law is damaged. Fit it again from the logs.") from None


def _posterior(data: dict[str, Any]) -> Posterior:
    _demand(data["format"] == FORMAT)
    curves = tuple(map(_curve, data["runs"]))
    parameters = _finite([data["parameters"][name] for name in PRIORS])
    sizes = Sizes(*_finite([data["sizes"][name] for name in Sizes._fields]).tolist())
    _demand(len(curves) <= MAX_RUNS and sum(len(curve.steps) for curve in curves) <= MAX_POINTS)
    _demand(np.all((parameters >= LOW) & (parameters <= HIGH)) and min(sizes) >= 1)
    return Posterior(Evidence(curves), parameters, sizes)


def _curve(run: dict[str, Any]) -> Curve:
    stored = run["profile"]
    edges, rates = whole_steps(stored["edges"]), _finite(stored["rates"])
    peak, steps = float(stored["peak"]), whole_steps(run["steps"])
    losses, variances = _finite(run["losses"]), _finite(run["variances"])
    _demand(len(edges) - 1 == len(rates) <= CELLS and len(steps) == len(losses) == len(variances))
    _demand(edges[0] == 0 and np.diff(edges).min() > 0 and steps.max() <= edges[-1] <= MAX_STEPS)
    _demand(0 < peak < np.inf and min(rates.min(), variances.min()) >= 0)
    profile = Profile(edges, rates, peak, int(stored["warmup"]), bool(stored["rises"]))
    return Curve(str(run["name"]), profile, steps, losses, variances)


def _finite(values: Any) -> Floats:
    numbers = np.array(values, dtype=float)
    _demand(numbers.ndim == 1 and np.isfinite(numbers).all())
    return numbers


def _demand(holds: object) -> None:
    if not holds:
        raise ValueError
