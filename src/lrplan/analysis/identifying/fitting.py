"""FormFit a form to a log, then round its parameters as far as the log allows."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from lrplan.analysis.checking.logged import Floats, Logged
from lrplan.analysis.identifying.forms import DEFAULTS, LENGTHS, Form

_ROUNDING_ORDER = ("peak", "shrink", "growth", "power", "warmup_shape", "warmup_from", "end")
_MOST_DEAD_ENDS = 3
_BOUNDS = {
    "lag": (-2, 64),
    "rate": (-np.inf, np.inf),
    "growth": (1, 100),
    "shrink": (1e-3, 1),
    "power": (0.02, 50),
    "warmup_shape": (0.02, 50),
    "period": (1, np.inf),
    "timescale": (1, np.inf),
}


class FormFit(NamedTuple):
    form: Form
    values: Mapping[str, float]
    error: float
    """The root mean square error, in units of what rounding and a small floor allow."""
    within_rounding: bool


def fit(form: Form, start: Mapping[str, float], free: Collection[str], logged: Logged) -> FormFit:
    """Levenberg-Marquardt, with all of a step's slopes and trial dampings in one call each.

    A search makes hundreds of these tiny fits, and SciPy's overhead on them would take seconds.
    """
    names, steps, peak = [*free], logged.steps.astype(np.float64), logged.peak
    allowed = _allowed(logged)
    x = np.array([start[name] for name in names], np.float64)
    low, high = np.array([_BOUNDS.get(name, (0, np.inf)) for name in names]).reshape(-1, 2).T
    floors = {"end": peak, "warmup_from": peak, "rate": 1e-3 / (steps[-1] + 1)}
    floors |= dict.fromkeys(["lag", *LENGTHS], 1.0)
    unit = np.abs(x) + np.array([floors.get(name, 1e-300) for name in names])

    def errors(points: Floats) -> Floats:
        rates = form.rates(steps, {**start, **dict(zip(names, points.T[..., None], strict=True))})
        scaled = np.broadcast_to((rates - logged.rates) / allowed, (len(points), len(steps)))
        return np.where(np.abs(scaled) < 1e12, scaled, 1e12)

    error = errors(x[None])[0]
    dampings = np.array([1e-16, 1e-10, 1e-7, 1e-5, 1e-3, 1e-2, 0.1, 1.0])[:, None]
    for _ in range(40 if names else 0):
        nudge = np.where(x + 1e-7 * unit > high, -1e-7, 1e-7)
        slopes = (errors(x + np.diag(nudge * unit)) - error) / nudge[:, None]
        # A parameter that presses against its bound stays there.
        pull = slopes @ error
        slopes[((x <= low) & (pull > 0)) | ((x >= high) & (pull < 0))] = 0
        sizes, axes = np.linalg.eigh(slopes @ slopes.T)
        damped = np.abs(sizes) + dampings * sizes[-1] + 1e-300
        moves = (axes.T @ (slopes @ error)) / damped @ axes.T
        trials = np.clip(x - np.concatenate([moves, moves[1:2] / 4]) * unit, low, high)
        tried = errors(trials)
        squares, before = (tried**2).sum(axis=1), error @ error
        best = int(squares.argmin())
        if squares[best] < before:
            x, error = trials[best], tried[best]
        if not 1e-15 < squares[best] < 0.998 * before:
            break
    values = {**start, **dict(zip(names, x.tolist(), strict=True))}
    within = bool((np.abs(error) * allowed <= logged.tolerance).all())
    return FormFit(form, values, float(np.sqrt(np.mean(error**2))), within)


def rounded(best: FormFit, logged: Logged, loosely: bool, pinned: Collection[str] = ()) -> FormFit:
    """Give each parameter in turn the roundest value that the others can make up for.

    Skipped updates bend a whole log one way, which no test for noise allows: `loosely` does.
    """
    names = sorted(best.values.keys() - {"lag", *pinned}, key=lambda name: (_place(name), name))
    limit = best.error * np.sqrt(1 + 12 / max(len(logged) - len(names), 1))
    if loosely:
        limit = max(
            limit, 2 * best.error, best.error + 1e-3 * logged.peak / _allowed(logged).mean()
        )
    endings: list[FormFit] = []

    def descend(current: FormFit, free: list[str]) -> FormFit | None:
        """Depth first: a round `end` is no use if the total is then not a whole number."""
        if not free:
            return current
        name, *rest = free
        for value in _round_values(name, current.values):
            trial = fit(best.form, {**current.values, name: value}, rest, logged)
            good = trial.within_rounding or trial.error <= limit
            if good and (done := descend(trial, rest)):
                return done
            if len(endings) >= _MOST_DEAD_ENDS:
                return None
        if not good:
            endings.append(_forced(trial, rest, logged))
        return None

    return descend(best, names) or min(endings, key=lambda ending: ending.error)


def _forced(current: FormFit, free: list[str], logged: Logged) -> FormFit:
    """Round what is left no further than it must be."""
    for index, name in enumerate(free):
        choices = _round_values(name, current.values)
        value = choices[-1] if name in LENGTHS or len(choices) == 1 else choices[-2]
        current = fit(current.form, {**current.values, name: value}, free[index + 1 :], logged)
    return current


def _allowed(logged: Logged) -> Floats:
    return logged.tolerance + 1e-4 * logged.peak


def _place(name: str) -> int:
    return (*_ROUNDING_ORDER, name).index(name)


def _round_values(name: str, current: Mapping[str, float]) -> list[float]:
    """From the roundest to the closest."""
    value = current[name]
    values = [DEFAULTS[name]] if name in DEFAULTS and name != "warmup" else []
    if name == "end" and "total" in current:
        values += [float(f"{share * current['peak']:.12g}") for share in (0.1, 0.01)]
        values += [1e-6, 1e-7]  # The usual floors of torch's users and of transformers.
    values += [float(f"{value:.{digits}g}") for digits in range(1, 17 if name in LENGTHS else 11)]
    if name in LENGTHS:
        values = [float(round(length)) for length in values]
    return [*dict.fromkeys(values)]
