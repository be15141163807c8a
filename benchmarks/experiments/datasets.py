"""The data that the experiments train on, each split into training, validation and test.

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research (MIT licence).
"""

import ast
import functools
import gzip
import sysconfig
from pathlib import Path

import numpy as np
import sklearn.datasets
import torch
from torch.nn import functional

from benchmarks import tiny_transformer
from benchmarks.experiments.runs import Batch, Data, Sources

SIDE = 14
PIXELS = SIDE * SIDE
TRAINING_IMAGES = 50_000
BERT_TINY = "google/bert_uncased_L-2_H-128_A-2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PACKAGES = ("asyncio", "email", "http", "importlib", "logging", "tkinter", "unittest")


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


def few_images(sources: Sources, count: int) -> Data:
    """Name the garment, from so few images that a long run learns them by heart."""
    training, *held_out = _fashion_splits(sources)
    training = tuple(part[:count] for part in training)
    return in_memory(training, *held_out, functional.cross_entropy)


def shifted_images(sources: Sources) -> Data:
    """Name the garment, from 5,000 images that have moved a pixel to the right."""
    splits = [
        (images[:5000].roll(1, 1), labels[:5000]) for images, labels in _fashion_splits(sources)
    ]
    return in_memory(*splits, functional.cross_entropy)


def _split(inputs, targets, training: int, loss) -> Data:
    """Shuffle, keep so many rows to train on, and halve the rest."""
    order = torch.randperm(len(inputs), generator=torch.Generator().manual_seed(0))
    parts = (order[:training], order[training::2], order[training + 1 :: 2])
    return in_memory(*((inputs[rows], targets[rows]) for rows in parts), loss)


def _standardized(array: np.ndarray) -> torch.Tensor:
    table = torch.tensor(array).float().view(len(array), -1)
    return (table - table.mean(0)) / table.std(0)


@functools.cache
def friedman(sources: Sources, count: int = 8000, noise: float = 1.0) -> Data:
    """Friedman's first regression problem, with ten inputs."""
    inputs, targets = sklearn.datasets.make_friedman1(count + 2000, noise=noise, random_state=0)
    return _split(_standardized(inputs), _standardized(targets), count, functional.mse_loss)


@functools.cache
def diabetes(sources: Sources) -> Data:
    """The 442 patients of Efron, Hastie, Johnstone and Tibshirani, as scikit-learn has them."""
    inputs, targets = sklearn.datasets.load_diabetes(return_X_y=True)
    return _split(_standardized(inputs), _standardized(targets), 200, functional.mse_loss)


@functools.cache
def digits(sources: Sources) -> Data:
    """scikit-learn's 8 × 8 handwritten digits, by Alpaydin and Kaynak."""
    images, labels = sklearn.datasets.load_digits(return_X_y=True)
    images, labels = torch.tensor(images / 16).float(), torch.tensor(labels)
    return _split(images, labels, 900, functional.cross_entropy)


@functools.cache
def ratings(sources: Sources) -> Data:
    """Noisy entries of a 100 × 100 matrix of rank 4, by their row and column."""
    generator = torch.Generator().manual_seed(0)
    left, right = torch.randn(2, 100, 4, generator=generator)
    matrix = left @ right.T / 2 + 0.3 * torch.randn(100, 100, generator=generator)
    cells = torch.cartesian_prod(torch.arange(100), torch.arange(100, 200))
    return _split(cells, matrix.flatten(), 7000, functional.mse_loss)


@functools.cache
def docstrings(sources: Sources) -> Data:
    """Name the package of Python's standard library that a docstring's first words come from."""
    from transformers import AutoTokenizer

    labelled = {}
    for label, package in enumerate(PACKAGES):
        for file in sorted(Path(sysconfig.get_path("stdlib"), package).glob("*.py")):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
                    labelled.setdefault(ast.get_docstring(node), label)
    tokenizer = AutoTokenizer.from_pretrained(MINILM)  # BERT's vocabulary
    tokens = tokenizer(
        list(labelled), padding=True, truncation=True, max_length=12, return_tensors="pt"
    )
    labels = torch.tensor(list(labelled.values()))
    return _split(tokens["input_ids"], labels, len(labels) - 500, functional.cross_entropy)
