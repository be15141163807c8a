"""The model and optimizer pairs on which the range test and `tune` are judged.

The rule in lrplan.lab.finding was settled on DEVELOPMENT. REPORTED has other models.
The same holds for lrplan.lab.tuning, TUNE_DEVELOPMENT and TUNE_REPORTED.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import nn

import lrplan as lp
from benchmarks.experiments import datasets, runs
from benchmarks.experiments.datasets import PIXELS, completion, fashion, reconstruction, text
from benchmarks.experiments.models import (
    OPTIMIZERS,
    CharacterLSTM,
    Factors,
    PretrainedClassifier,
    RowReader,
    cnn,
    mlp,
    residual_mlp,
)
from benchmarks.tiny_transformer import Transformer


class Problem(NamedTuple):
    build: Callable[[], nn.Module]
    data: Callable[[runs.Sources], runs.Data]
    batch_size: int
    steps: int
    pretraining: int = 0  # steps of Adam before the weights count as the start
    source_data: Callable[[runs.Sources], runs.Data] | None = None  # to be fine-tuned from


def tanh(width):
    return [nn.Tanh()]


def batch_norm(width):
    return [nn.BatchNorm1d(width), nn.ReLU()]


def dropout(width):
    return [nn.GELU(), nn.Dropout(0.2)]


PROBLEMS = {
    "MLP": Problem(partial(mlp, PIXELS, 128, 10), fashion, 64, 1000),
    "MLP, batch 8": Problem(partial(mlp, PIXELS, 64, 64, 10), fashion, 8, 1500),
    "deep tanh MLP": Problem(partial(mlp, PIXELS, *[48] * 4, 10, between=tanh), fashion, 32, 600),
    "BatchNorm MLP": Problem(
        partial(mlp, PIXELS, 64, 64, 10, between=batch_norm), fashion, 64, 600
    ),
    "linear": Problem(partial(mlp, PIXELS, 10), fashion, 32, 1000),
    "plain CNN": Problem(partial(cnn, 8, 16), fashion, 32, 500),
    "autoencoder": Problem(partial(mlp, PIXELS, 64, 16, 64, PIXELS), reconstruction, 32, 800),
    "RNN": Problem(partial(RowReader, nn.RNN, 48), fashion, 32, 600),
    "pre-norm Transformer": Problem(partial(Transformer, 32, 1), text, 8, 500),
    "half-trained MLP": Problem(partial(mlp, PIXELS, 96, 10), fashion, 128, 500, pretraining=20),
    "regression MLP": Problem(partial(mlp, 10, 64, 64, 1), datasets.friedman, 32, 1000),
    "digits MLP": Problem(partial(mlp, 64, 64, 10), datasets.digits, 32, 1000),
    "matrix factors": Problem(partial(Factors, 8), datasets.ratings, 64, 1500),
    "MLP, 500 images": Problem(
        partial(mlp, PIXELS, 96, 10), partial(datasets.few_images, count=500), 32, 1200
    ),
    "MLP, 3,000 images": Problem(
        partial(mlp, PIXELS, 96, 10), partial(datasets.few_images, count=3000), 64, 1500
    ),
    "diabetes MLP": Problem(partial(mlp, 10, 64, 64, 1), datasets.diabetes, 20, 800),
    "trained MLP": Problem(partial(mlp, PIXELS, 64, 10), fashion, 32, 300, pretraining=300),
    "pretrained BERT-Tiny": Problem(
        partial(PretrainedClassifier, datasets.BERT_TINY), datasets.docstrings, 8, 400
    ),
    "fine-tuned MLP": Problem(
        partial(mlp, PIXELS, 64, 10), datasets.shifted_images, 32, 400, source_data=fashion
    ),
    "fine-tuned Transformer": Problem(partial(Transformer, 32, 1), text, 8, 300, source_data=text),
    # Reported:
    "BatchNorm CNN": Problem(partial(cnn, 8, 16, nn.BatchNorm2d), fashion, 32, 800),
    "residual MLP": Problem(partial(residual_mlp, 48, 2, nn.LayerNorm), fashion, 64, 800),
    "dropout MLP": Problem(partial(mlp, PIXELS, 128, 64, 10, between=dropout), fashion, 32, 1500),
    "L1 regression": Problem(partial(mlp, 98, 96, 96, 98), completion, 64, 1000),
    "GRU": Problem(partial(RowReader, nn.GRU, 32), fashion, 32, 600),
    "character LSTM": Problem(partial(CharacterLSTM, 48), text, 8, 600),
    "post-norm Transformer": Problem(partial(Transformer, 32, 2, True), text, 8, 600),
    "pretrained MiniLM": Problem(
        partial(PretrainedClassifier, datasets.MINILM), datasets.docstrings, 8, 200
    ),
    "CNN, 400 images": Problem(
        partial(cnn, 8, 16), partial(datasets.few_images, count=400), 16, 1000
    ),
    "tanh MLP, 300 points": Problem(
        partial(mlp, 10, 96, 1, between=tanh),
        partial(datasets.friedman, count=300, noise=2.0),
        30,
        1500,
    ),
}
DEVELOPMENT = [
    *[("MLP", name) for name in ("SGD", "momentum", "Adam", "Adagrad")],
    *[("MLP, batch 8", name) for name in ("momentum", "AdamW")],
    *[("deep tanh MLP", name) for name in ("momentum", "RMSprop")],
    *[("BatchNorm MLP", name) for name in ("momentum", "Adam")],
    *[("linear", name) for name in ("SGD", "Adam")],
    *[("plain CNN", name) for name in ("momentum", "AdamW")],
    *[("autoencoder", name) for name in ("momentum", "Adam")],
    *[("RNN", name) for name in ("SGD", "Adam")],
    *[("pre-norm Transformer", name) for name in ("momentum", "AdamW")],
    *[("half-trained MLP", name) for name in ("momentum", "Adam")],
]
REPORTED = [
    ("BatchNorm CNN", "Nesterov"),
    ("BatchNorm CNN", "Adam"),
    ("residual MLP", "SGD"),
    ("residual MLP", "AdamW"),
    ("dropout MLP", "momentum"),
    ("L1 regression", "NAdam"),
    ("GRU", "RMSprop"),
    ("character LSTM", "Adam"),
    ("post-norm Transformer", "AdamW"),
]
TUNE_DEVELOPMENT = [
    ("MLP, 500 images", "Adam"),
    ("MLP, 500 images", "momentum"),
    ("regression MLP", "Adam"),
    ("regression MLP", "momentum"),
    ("MLP", "momentum"),
    ("MLP", "Adagrad"),
    ("digits MLP", "Adam"),
    ("digits MLP", "SGD"),
    ("diabetes MLP", "Adam"),
    ("diabetes MLP", "SGD"),
    ("matrix factors", "Adam"),
    ("matrix factors", "momentum"),
    ("pre-norm Transformer", "AdamW"),
    ("MLP, 3,000 images", "Adam"),
    ("trained MLP", "Adam"),
    ("MLP, batch 8", "AdamW"),
    ("deep tanh MLP", "RMSprop"),
    ("BatchNorm MLP", "momentum"),
    ("linear", "SGD"),
    ("plain CNN", "AdamW"),
    ("autoencoder", "momentum"),
    ("autoencoder", "Adam"),
    ("RNN", "SGD"),
    ("RNN", "Adam"),
    ("half-trained MLP", "momentum"),
    ("pretrained BERT-Tiny", "fine-tuning AdamW"),
    ("fine-tuned MLP", "Adam"),
    ("fine-tuned MLP", "momentum"),
    ("fine-tuned Transformer", "AdamW"),
]
TUNE_REPORTED = [
    *REPORTED,
    ("pretrained MiniLM", "fine-tuning AdamW"),
    ("CNN, 400 images", "AdamW"),
    ("tanh MLP, 300 points", "Adam"),
]


def prepare(sources: runs.Sources, pair: tuple[str, str], seed: int):
    """A pair's problem, data, fresh model and optimizer."""
    problem = PROBLEMS[pair[0]]
    data = problem.data(sources)
    if problem.data is not datasets.text:  # a fifth of the held-out images is enough to rank rates
        data = data._replace(
            validation=tuple(part[:2000] for part in data.validation),
            test=tuple(part[:2000] for part in data.test),
        )
    torch.manual_seed(seed)
    model = problem.build()
    if problem.source_data:
        model.load_state_dict(_pretrained(sources, pair[0]))
    if problem.pretraining:
        schedule = lp.constant(1e-3, total=problem.pretraining)
        optimizer = OPTIMIZERS["Adam"](model.parameters())
        list(runs.updates(model, optimizer, schedule, data, seed + 1000, problem.batch_size))
    return problem, data, model, OPTIMIZERS[pair[1]](model.parameters(), lr=1e-7)


@cache
def _pretrained(sources: runs.Sources, name: str) -> dict:
    problem = PROBLEMS[name]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model, schedule = problem.build(), lp.linear(0.01, warmup="10%", total=1500)
        optimizer = OPTIMIZERS["Adam"](model.parameters())
        data = problem.source_data(sources)
        list(runs.updates(model, optimizer, schedule, data, 1000, problem.batch_size))
    return model.state_dict()


@runs.cached
def train(sources: runs.Sources, pair: tuple[str, str], peak: float, seed: int) -> dict:
    """A whole run: 5% warmup to `peak`, then a cosine to 0."""
    problem, data, model, optimizer = prepare(sources, pair, seed)
    before = runs.scores(data, partial(runs.predict, model))["test"]
    schedule = lp.cosine(peak, warmup="5%", total=problem.steps)
    list(runs.updates(model, optimizer, schedule, data, seed, problem.batch_size))
    return {"before": before, **runs.scores(data, partial(runs.predict, model))}


def grid(sources: runs.Sources, pair: tuple[str, str]) -> dict[float, float]:
    guess = 0.16 if pair[1] in ("SGD", "momentum", "Nesterov") else 0.01
    return runs.grid(partial(train, sources, pair), guess)
