"""A small network that reads scikit-learn's 8x8 images of handwritten digits."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import islice

import numpy as np

from lrplan.core.extras import require
from lrplan.core.schedule import Schedule
from lrplan.lab.classifier import Batch, Classifier
from lrplan.lab.tasks import Outcome, Task

require("sklearn", extra="tools")

BATCH, HIDDEN, WEIGHT_DECAY = 32, 64, 5e-4
TRAINING, VALIDATION = 1088, 350  # of 1,797 images; the other 359 are the test data


@cache
def _splits() -> list[Batch]:
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    parts = np.split(order, [TRAINING, TRAINING + VALIDATION])
    return [(images[part] / 8 - 0.6, labels[part]) for part in parts]


def _batches(random: np.random.Generator) -> Iterator[Batch]:
    images, labels = _splits()[0]
    while True:
        for chosen in random.permutation(TRAINING).reshape(-1, BATCH):
            yield images[chosen], labels[chosen]


def run(schedule: Schedule, seed: int) -> Outcome:
    random = np.random.default_rng(seed)
    network = Classifier(64, HIDDEN, 10, random, WEIGHT_DECAY)
    network.train(islice(_batches(random), schedule.run.steps), schedule)
    _, validation, test = _splits()
    return network.outcome(validation, test)


_EPOCH = TRAINING // BATCH
TASK = Task("digits", run, 30 * _EPOCH, peak=0.15, steps_per_epoch=_EPOCH, samples_per_step=BATCH)
