"""A small network that reads scikit-learn's 8x8 images of handwritten digits."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lrplan.core.extras import require
from lrplan.core.schedule import Schedule
from lrplan.lab.loop import train
from lrplan.lab.tasks import Outcome, Task

require("sklearn", extra="tools")

Array = NDArray[Any]
Batch = tuple[Array, Array]

BATCH, HIDDEN, WEIGHT_DECAY = 32, 64, 5e-4
TRAINING, VALIDATION = 1088, 350  # of 1,797 images; the other 359 are the test data


@cache
def _splits() -> list[Batch]:
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    parts = np.split(order, [TRAINING, TRAINING + VALIDATION])
    return [(images[part] / 8 - 0.6, labels[part]) for part in parts]


def _forward(weights: list[Array], batch: Batch) -> tuple[Array, Array, float]:
    """The hidden layer, each class's log probability, and the loss."""
    (first, first_bias, second, second_bias), (images, labels) = weights, batch
    hidden = np.maximum(images @ first + first_bias, 0)
    scores = hidden @ second + second_bias
    scores -= scores.max(axis=1, keepdims=True)
    scores -= np.log(np.exp(scores).sum(axis=1, keepdims=True))
    return hidden, scores, float(-scores[np.arange(len(labels)), labels].mean())


def _batches(random: np.random.Generator) -> Iterator[Batch]:
    images, labels = _splits()[0]
    while True:
        for chosen in random.permutation(TRAINING).reshape(-1, BATCH):
            yield images[chosen], labels[chosen]


def run(schedule: Schedule, seed: int) -> Outcome:
    random, losses = np.random.default_rng(seed), []

    def gradient(weights: list[Array], batch: Batch) -> list[Array]:
        hidden, scores, loss = _forward(weights, batch)
        losses.append(loss)
        error = np.exp(scores)
        error[np.arange(BATCH), batch[1]] -= 1
        error /= BATCH
        back = (error @ weights[2].T) * (hidden > 0)
        return [
            batch[0].T @ back + WEIGHT_DECAY * weights[0],
            back.sum(axis=0),
            hidden.T @ error + WEIGHT_DECAY * weights[2],
            error.sum(axis=0),
        ]

    weights = [
        random.normal(0, (2 / 64) ** 0.5, (64, HIDDEN)),
        np.zeros(HIDDEN),
        random.normal(0, (1 / HIDDEN) ** 0.5, (HIDDEN, 10)),
        np.zeros(10),
    ]
    weights = train(gradient, weights, islice(_batches(random), schedule.run.steps), schedule)
    _, validation, test = _splits()
    _, scores, loss = _forward(weights, test)
    accuracy = float((scores.argmax(axis=1) == test[1]).mean())
    return Outcome(loss, losses, _forward(weights, validation)[2], accuracy)


_EPOCH = TRAINING // BATCH
TASK = Task("digits", run, 30 * _EPOCH, peak=0.15, steps_per_epoch=_EPOCH, samples_per_step=BATCH)
