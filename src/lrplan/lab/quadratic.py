"""A noisy quadratic bowl: the simplest problem in which the schedule matters."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from lrplan.core.schedule import Schedule
from lrplan.lab.loop import train
from lrplan.lab.tasks import Outcome, Task

CURVATURES = np.geomspace(0.01, 1, 32)
NOISE = 0.3
MOMENTUM = 0.9


def _loss(weights: NDArray[np.float64]) -> float:
    return float(0.5 * CURVATURES @ weights**2)


def run(schedule: Schedule, seed: int) -> Outcome:
    random, losses = np.random.default_rng(seed), []

    def gradient(weights: NDArray[np.float64], noise: NDArray[np.float64]) -> NDArray[np.float64]:
        losses.append(_loss(weights))
        return CURVATURES * weights + noise

    noises = (random.normal(0, NOISE, len(CURVATURES)) for _ in range(schedule.run.steps or 0))
    start = np.full(len(CURVATURES), 3.0)
    return Outcome(_loss(train(gradient, start, noises, schedule, momentum=MOMENTUM)), losses)


TASK = Task("quadratic", run, steps=1000, peak=0.03)
