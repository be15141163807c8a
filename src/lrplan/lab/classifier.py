"""The built-in tasks' network: one hidden layer, in NumPy."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lrplan.core.schedule import Schedule
from lrplan.lab.loop import train
from lrplan.lab.tasks import Outcome

Array = NDArray[Any]
Batch = tuple[Array, Array]


class Classifier:
    def __init__(
        self,
        inputs: int,
        hidden: int,
        classes: int,
        random: np.random.Generator,
        weight_decay: float = 0.0,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self._weight_decay = weight_decay
        self._losses: list[float] = []
        self._weights = [
            random.normal(0, (2 / inputs) ** 0.5, (inputs, hidden)).astype(dtype),
            np.zeros(hidden, dtype),
            random.normal(0, (1 / hidden) ** 0.5, (hidden, classes)).astype(dtype),
            np.zeros(classes, dtype),
        ]

    def train(self, batches: Iterable[Batch], schedule: Schedule) -> None:
        self._weights = train(self._gradient, self._weights, batches, schedule)

    def outcome(self, validation: Batch, test: Batch) -> Outcome:
        _, scores, loss = _forward(self._weights, test)
        accuracy = float((scores.argmax(axis=1) == test[1]).mean())
        return Outcome(loss, self._losses, _forward(self._weights, validation)[2], accuracy)

    def _gradient(self, weights: list[Array], batch: Batch) -> list[Array]:
        inputs, labels = batch
        hidden, scores, loss = _forward(weights, batch)
        self._losses.append(loss)
        error = np.exp(scores)
        error[np.arange(len(labels)), labels] -= 1
        error /= len(labels)
        back = (error @ weights[2].T) * (hidden > 0)
        return [
            inputs.T @ back + self._weight_decay * weights[0],
            back.sum(axis=0),
            hidden.T @ error + self._weight_decay * weights[2],
            error.sum(axis=0),
        ]


def _forward(weights: list[Array], batch: Batch) -> tuple[Array, Array, float]:
    """The hidden layer, each class's log probability, and the loss."""
    first, first_bias, second, second_bias = weights
    inputs, labels = batch
    hidden = np.maximum(inputs @ first + first_bias, 0)
    scores = hidden @ second + second_bias
    scores -= scores.max(axis=1, keepdims=True)
    scores -= np.log(np.exp(scores).sum(axis=1, keepdims=True))
    return hidden, scores, float(-scores[np.arange(len(labels)), labels].mean())
