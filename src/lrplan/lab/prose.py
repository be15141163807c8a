"""A small language model, which predicts the next character of Python's own reference manual."""

from __future__ import annotations

from functools import cache
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lrplan.core.schedule import Schedule
from lrplan.lab.classifier import Classifier
from lrplan.lab.tasks import Outcome, Task

Array = NDArray[Any]

CONTEXT, ALPHABET, HIDDEN, BATCH = 5, 28, 96, 64
HELD_OUT = 8_000  # windows to validate on, and as many to test on


@cache
def _windows() -> Array:
    """Every run of CONTEXT + 1 characters: a to z, a space, and one code for everything else."""
    words = " ".join(topics.values()).lower().split()
    raw = np.frombuffer(" ".join(words).encode(), dtype=np.uint8)
    is_letter = (raw >= ord("a")) & (raw <= ord("z"))
    codes = np.where(is_letter, raw - ord("a"), np.where(raw == ord(" "), 26, 27))
    return np.random.default_rng(0).permutation(sliding_window_view(codes, CONTEXT + 1))


def _batch(windows: Array) -> tuple[Array, Array]:
    one_hot = np.eye(ALPHABET, dtype=np.float32)[windows[:, :-1]]
    return one_hot.reshape(len(windows), -1), windows[:, -1]


def run(schedule: Schedule, seed: int) -> Outcome:
    random = np.random.default_rng(seed)
    validation, test, training = np.split(_windows(), [HELD_OUT, 2 * HELD_OUT])
    network = Classifier(CONTEXT * ALPHABET, HIDDEN, ALPHABET, random, dtype=np.float32)
    picks = (random.integers(len(training), size=BATCH) for _ in range(schedule.run.steps or 0))
    network.train((_batch(training[rows]) for rows in picks), schedule)
    return network.outcome(_batch(validation), _batch(test))


TASK = Task("prose", run, steps=4000, peak=0.3)
