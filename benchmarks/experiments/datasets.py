"""The data that the experiments train on, each split into training, validation and test.

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research (MIT licence).
"""

import functools
import gzip
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from benchmarks import tiny_transformer
from benchmarks.experiments.runs import Batch, Data, Sources

SIDE = 14
PIXELS = SIDE * SIDE
TRAINING_IMAGES = 50_000


@functools.cache
def read_images(folder: Path, part: str) -> Batch:
    """Fashion-MNIST's "train" or "t10k", halved to 14 × 14, flat, and of about unit variance."""
    images, labels = (
        np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)
        for name, header in (
            (f"{part}-images-idx3-ubyte.gz", 16),
            (f"{part}-labels-idx1-ubyte.gz", 8),
        )
    )
    halved = functional.avg_pool2d(torch.tensor(images).float().view(-1, 1, 28, 28), 2)
    return (halved.flatten(1) - 73) / 83, torch.tensor(labels).long()


def in_memory(training: Batch, validation: Batch, test: Batch, loss) -> Data:
    inputs, targets = training

    def batches(seed: int, size: int):
        generator = torch.Generator().manual_seed(seed)
        while True:
            order = torch.randperm(len(inputs), generator=generator)
            for rows in order[: len(order) // size * size].view(-1, size):
                yield inputs.index_select(0, rows), targets.index_select(0, rows)

    return Data(batches, loss, validation, test)


def _fashion_splits(sources: Sources) -> list[Batch]:
    images, labels = read_images(sources.images, "train")
    return [
        (images[:TRAINING_IMAGES], labels[:TRAINING_IMAGES]),
        (images[TRAINING_IMAGES:], labels[TRAINING_IMAGES:]),
        read_images(sources.images, "t10k"),
    ]


def fashion(sources: Sources) -> Data:
    """Name the garment."""
    return in_memory(*_fashion_splits(sources), functional.cross_entropy)


def reconstruction(sources: Sources) -> Data:
    """Give back the image."""
    splits = [(images, images) for images, _ in _fashion_splits(sources)]
    return in_memory(*splits, functional.mse_loss)


def completion(sources: Sources) -> Data:
    """Draw the lower half of the image from the upper."""
    splits = [images.chunk(2, dim=1) for images, _ in _fashion_splits(sources)]
    return in_memory(*splits, functional.l1_loss)


def text(sources: Sources) -> Data:
    """Predict the next character. The held-out windows are halved into validation and test."""
    inputs, targets = tiny_transformer.validation_batch(sources.text)
    return Data(
        lambda seed, size: tiny_transformer.batches(seed, size, sources.text),
        tiny_transformer.loss,
        (inputs[::2], targets[::2]),
        (inputs[1::2], targets[1::2]),
    )
