"""What optimisation theory says about a schedule."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lrplan.core import arguments
from lrplan.core.errors import MissingFact, ScheduleError
from lrplan.core.schedule import Part, Schedule, as_schedule

EXACT_STEPS = 2_000_000
MAX_WORK = 50_000_000  # steps times dimensions, for the noisy quadratic
_SAMPLES = 60_000
_CHECKPOINTS = 2000


def run_length(schedule: Schedule, steps: int | None = None) -> int:
    """`steps` if given, or else the run's length, or else the schedule's total."""
    length = (schedule.run.steps or schedule.curve.total) if steps is None else steps
    if length is None:
        raise MissingFact("steps", "this needs the length of the run, and the schedule has no end")
    return arguments.count("steps", length)


def _with_length(given: Part, steps: int | None) -> tuple[Schedule, int]:
    schedule = as_schedule(given)
    length = run_length(schedule, steps)
    return schedule if schedule.is_complete else schedule.bind(steps=length), length


class Sums(NamedTuple):
    rates: float
    squares: float
    exact: bool
    """False for runs of over two million steps, which are sampled."""


def sums(schedule: Part, steps: int | None = None) -> Sums:
    """The sums of the rates and of their squares over the run.

    >>> sums(lp.linear(1, total=4))
    Sums(rates=2.5, squares=1.875, exact=True)
    """
    schedule, length = _with_length(schedule, steps)
    if length <= EXACT_STEPS:
        rates = schedule.values(length)
        return Sums(float(rates.sum()), float(np.square(rates).sum()), True)
    # Blocks grow with their distance from the start of a phase, where decays move fastest.
    starts = [start for start, _ in schedule.curve.marks if start < length]
    growth = np.geomspace(1, length, max(_SAMPLES // len(starts), 2)).astype(np.int64)
    even = np.linspace(0, length, _SAMPLES).astype(np.int64)
    ends = [*starts, length, schedule.total or 0]
    edges = np.concatenate([np.add.outer(starts, growth).ravel(), even, ends])
    edges = np.sort(edges[edges <= length])
    widths = np.diff(edges)
    # The golden ratio spreads the samples, so that they never fall in step with a cycle.
    offsets = np.arange(len(widths)) * 0.6180339887498949 % 1 * widths
    rates = schedule(edges[:-1] + offsets.astype(np.int64))
    return Sums(float((rates * widths).sum()), float((rates * rates * widths).sum()), False)


class RobbinsMonro(NamedTuple):
    """SGD converges when both hold."""

    sum_is_infinite: bool
    squares_are_finite: bool


def robbins_monro(schedule: Part) -> RobbinsMonro:
    """The two conditions, decided from the form of the schedule's tail.

    >>> robbins_monro(lp.inverse_time(0.1, timescale=100))
    RobbinsMonro(sum_is_infinite=True, squares_are_finite=True)
    """
    power = as_schedule(schedule).curve.tail
    if power is None:
        raise ScheduleError("the tail of a plain function is unknown, so this cannot be decided.")
    power = round(power, 12)  # 0.1 + 0.2 + 0.7 is 1
    return RobbinsMonro(power <= 1, power > 0.5)


def gradient_bound(
    schedule: Part, *, smoothness: float, noise: float, gap: float, steps: int | None = None
) -> float:
    """An upper bound on plain SGD's mean squared gradient over the run, weighted by the rates.

    Args:
        smoothness: L, the largest curvature of the loss. The bound needs rates up to 1/L.
        noise: σ, the standard deviation of the gradient.
        gap: The first loss minus the lowest possible.

    >>> round(gradient_bound(lp.constant(0.1, total=100), smoothness=1, noise=1, gap=2), 9)
    0.5
    """
    smoothness = arguments.positive("smoothness", smoothness)
    noise, gap = arguments.rate("noise", noise), arguments.rate("gap", gap)
    schedule, length = _with_length(schedule, steps)
    if schedule.peak * smoothness > 1 + 1e-12:
        raise ScheduleError(
            f"the bound holds for rates up to 1/L = {1 / smoothness:.4g}, "
            f"but the peak is {schedule.peak:.4g}."
        )
    total, squares, _ = sums(schedule, length)
    return (2 * gap + smoothness * noise**2 * squares) / total if total else math.inf


class Quadratic(NamedTuple):
    """The loss ½ Σ h·θ², with independent noise on each gradient.

    `curvature` (h), `start` (the first θ) and `noise` (one sample's standard deviation) are numbers
    or arrays. The optimizer is that of `lab.train`.

    >>> bowl = Quadratic(curvature=1, start=2, noise=0)
    >>> bowl.expected_loss(lp.constant(0.5, total=2))[1].tolist()
    [2.0, 0.5, 0.125]
    """

    curvature: ArrayLike
    start: ArrayLike
    noise: ArrayLike
    momentum: float = 0.0
    batch_size: int = 1

    def _checked(self) -> tuple[NDArray[np.float64], ...]:
        h, start, noise = np.broadcast_arrays(*(np.ravel(x).astype(float) for x in self[:3]))
        if not (np.isfinite([h, start, noise]).all() and h.min() > 0 and noise.min() >= 0):
            raise ScheduleError("curvature must be above 0, noise 0 or more, and all finite.")
        if arguments.rate("momentum", self.momentum) >= 1:
            raise ScheduleError(f"momentum must be below 1, but it is {self.momentum}.")
        return h, start, noise**2 / arguments.count("batch_size", self.batch_size)

    def noise_floor(self, rate: float) -> float:
        """The expected loss that a constant rate settles at. Infinite if it diverges."""
        h, _, variance = self._checked()
        beta = self.momentum
        margin = 2 * (1 + beta) - arguments.rate("rate", rate) * h
        if margin.min() <= 0:
            return math.inf
        return float((0.5 * rate * variance * (1 + beta) / (1 - beta) / margin).sum())

    def expected_loss(
        self, schedule: Part, steps: int | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Numbers of updates from 0 to the end, and the exact expected loss after each.

        Every step is worked through. A run of over 2,000 steps is reported at 2,000 of them.
        """
        h, start, variance = self._checked()
        schedule, length = _with_length(schedule, steps)
        if length * len(h) > MAX_WORK:
            raise ScheduleError(
                f"the exact loss takes up to {MAX_WORK:,} steps times dimensions, "
                f"and this is {length * len(h):,}."
            )
        stride = -(-length // _CHECKPOINTS)
        firsts = np.arange(0, length, stride)
        # The state (θ, v) moves linearly. All blocks of steps are composed at once, then chained.
        shape = (len(firsts), len(h), 2, 2)
        move, kick = np.zeros(shape) + np.eye(2), np.zeros(shape)
        with np.errstate(over="ignore", invalid="ignore"):
            for offset in range(stride):
                rate = schedule(firsts[firsts + offset < length] + offset)[:, None]
                step, push = self._update(rate, h)
                live = slice(len(rate))
                move[live] = step @ move[live]
                kick[live] = _moved(step, kick[live]) + push * push.swapaxes(-1, -2)
            moments = np.zeros(shape[1:])
            moments[:, 0, 0] = start**2
            losses = [h @ moments[:, 0, 0] / 2]
            for block_move, block_kick in zip(move, kick * variance[:, None, None], strict=True):
                moments = _moved(block_move, moments) + block_kick
                losses.append(h @ moments[:, 0, 0] / 2)
        return np.append(firsts, length), np.nan_to_num(losses, nan=math.inf, posinf=math.inf)

    def _update(
        self, rate: NDArray[np.float64], h: NDArray[np.float64]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """One update at each rate: the matrix that moves (θ, v), and where a unit of noise goes."""
        step = np.empty((len(rate), len(h), 2, 2))
        step[..., 0, 0] = 1 - rate * h
        step[..., 0, 1] = -rate * self.momentum
        step[..., 1, 0] = h
        step[..., 1, 1] = self.momentum
        push = np.ones((len(rate), 1, 2, 1))
        push[..., 0, 0] = -rate
        return step, push


def _moved(move: NDArray[np.float64], moments: NDArray[np.float64]) -> NDArray[np.float64]:
    return move @ moments @ move.swapaxes(-1, -2)
