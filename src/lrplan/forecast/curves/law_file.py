"""A law as JSON: the averaged runs, what was fitted to them, and the calibration that was used."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lrplan.core.errors import ScheduleError, quoted
from lrplan.forecast.curves.calibration import HIGH, LOW, PRIORS, Calibration, Scatter
from lrplan.forecast.curves.formula import Units
from lrplan.forecast.curves.likelihood import MAX_POINTS, Evidence, Sizes, units_of
from lrplan.forecast.curves.posterior import Posterior
from lrplan.forecast.curves.profile import CELLS, MAX_STEPS, Floats, RateProfile
from lrplan.forecast.curves.runs import MAX_RUNS, LossCurve, whole_steps

KIND = "lrplan loss law"
FORMAT = 2
LARGEST_FILE = 2**24

# Format 1 stored no calibration, since there was only this one. It had no transient.
FORMAT_1_DEVIATIONS = (10, 2, 0.12, 0.05, 0.25, 1e-12, 2, 0.15, 1.5, 0.7, 1.5, 1.5)
FORMAT_1_SCATTER = Scatter(0.003, 0.003, 0.01, 0.02, 0.008, 0.0015, 0.0015, 0.005)


class Remarks(NamedTuple):
    """What was noticed while the runs were read and fitted. `Law` explains each."""

    left_out: tuple[str, ...] = ()
    turn: str | None = None
    loss_columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def dumps(posterior: Posterior, remarks: Remarks) -> str:
    calibration = posterior.evidence.calibration
    data = {
        "kind": KIND,
        "format": FORMAT,
        "parameters": dict(zip(PRIORS, posterior.parameters, strict=True)),
        "prior_deviations": dict(zip(PRIORS, calibration.deviations, strict=True)),
        "scatter": calibration.scatter._asdict(),
        "sizes": posterior.sizes._asdict(),
        "units": posterior.units._asdict(),
        **remarks._asdict(),
        "runs": [
            {**curve._asdict(), "profile": curve.profile._asdict()}
            for curve in posterior.evidence.curves
        ],
    }
    return json.dumps(data, default=np.ndarray.tolist) + "\n"


def loads(text: str | bytes) -> tuple[Posterior, Remarks]:
    data = _law_data(text)
    if data is None:
        raise ScheduleError("this is not a saved law. Give the whole JSON that lrplan wrote.")
    if isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise ScheduleError(
            f"this law has format {quoted(data['format'])}, and this lrplan reads up to format "
            f"{FORMAT}. Upgrade lrplan."
        )
    try:
        with np.errstate(all="raise", under="ignore"):
            curves = tuple(map(_curve, data["runs"]))
            if data["format"] == 1:
                data = _from_format_1(data, curves)
            return _posterior(data, curves), _remarks(data)
    except (LookupError, TypeError, ValueError, ArithmeticError):
        raise ScheduleError("this saved law is damaged. Fit it again from the logs.") from None


def read(path: str | os.PathLike[str]) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(LARGEST_FILE)


def check_target(path: str | os.PathLike[str]) -> None:
    """Refuse to save over anything but a law or an empty file."""
    path = Path(path)
    if not path.exists():
        return
    if not path.is_file() or (path.stat().st_size and _law_data(read(path)) is None):
        raise ScheduleError(
            f"saving the law would overwrite {str(path)!r}, which is not a saved law. "
            "Name another file."
        )


def _law_data(text: str | bytes) -> dict[str, Any] | None:
    try:
        data = json.loads(text)
    except (TypeError, ValueError, RecursionError):
        return None
    return data if isinstance(data, dict) and data.get("kind") == KIND else None


def _from_format_1(data: dict[str, Any], curves: tuple[LossCurve, ...]) -> dict[str, Any]:
    falls = [max(curve.fall_since(1 / 8), np.ptp(curve.losses) / 5) for curve in curves]
    units = units_of(curves)._replace(loss=float(np.mean(falls)) / 0.55)
    return {
        **data,
        **Remarks(data["left_out"])._asdict(),
        "format": 2,
        "parameters": {**data["parameters"], "transient": 0.0},
        "prior_deviations": dict(zip(PRIORS, FORMAT_1_DEVIATIONS, strict=True)),
        "scatter": FORMAT_1_SCATTER._asdict(),
        "units": units._asdict(),
    }


def _posterior(data: dict[str, Any], curves: tuple[LossCurve, ...]) -> Posterior:
    def numbers(key: str, names: Any) -> Floats:
        return _finite([data[key][name] for name in names])

    parameters, deviations = numbers("parameters", PRIORS), numbers("prior_deviations", PRIORS)
    scatter = Scatter(*numbers("scatter", Scatter._fields).tolist())
    sizes = Sizes(*numbers("sizes", Sizes._fields).tolist())
    rate, steps, loss, lowest_loss, start = numbers("units", Units._fields).tolist()
    _require(data["format"] == FORMAT)
    _require(len(curves) <= MAX_RUNS and sum(len(curve.steps) for curve in curves) <= MAX_POINTS)
    _require(np.all((parameters >= LOW) & (parameters <= HIGH)) and min(sizes) >= 1)
    _require(min(*deviations, *scatter, rate, loss) > 0 and 0 < start <= 1 <= steps <= MAX_STEPS)
    units = Units(rate, int(steps), loss, lowest_loss, start)
    return Posterior(Evidence(curves, units, Calibration(deviations, scatter)), parameters, sizes)


def _remarks(data: dict[str, Any]) -> Remarks:
    def texts(key: str) -> tuple[str, ...]:
        return tuple(map(str, data[key]))

    turn = None if data["turn"] is None else str(data["turn"])
    return Remarks(texts("left_out"), turn, texts("loss_columns"), texts("notes"))


def _curve(run: dict[str, Any]) -> LossCurve:
    stored = run["profile"]
    edges, rates = whole_steps(stored["edges"]), _finite(stored["rates"])
    peak, steps = float(stored["peak"]), whole_steps(run["steps"])
    losses, variances = _finite(run["losses"]), _finite(run["variances"])
    _require(len(edges) - 1 == len(rates) <= CELLS and len(steps) == len(losses) == len(variances))
    _require(edges[0] == 0 and np.diff(edges).min() > 0 and steps.max() <= edges[-1] <= MAX_STEPS)
    _require(0 < peak < np.inf and min(rates.min(), variances.min()) >= 0)
    profile = RateProfile(edges, rates, peak, int(stored["warmup"]), bool(stored["rises"]))
    return LossCurve(str(run["name"]), profile, steps, losses, variances)


def _finite(values: Any) -> Floats:
    numbers = np.array(values, dtype=float)
    _require(numbers.ndim == 1 and np.isfinite(numbers).all())
    return numbers


def _require(holds: object) -> None:
    if not holds:
        raise ValueError
