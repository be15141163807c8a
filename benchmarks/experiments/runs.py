"""What the experiments share: one training loop, a search for the best peak, and a cache.

Finished runs are kept in out/experiments. Delete that folder to train them again.
"""

import argparse
import functools
import hashlib
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

import lrplan as lp
from lrplan.files import write_whole
from lrplan.report import figures

ROOT = Path(__file__).resolve().parents[2]
TUNING_SEEDS = (0, 1)
TEST_SEEDS = (2, 3, 4, 5, 6)

Batch = tuple[torch.Tensor, torch.Tensor]


class Sources(NamedTuple):
    images: Path
    text: Path | None


class Data(NamedTuple):
    batches: Callable[[int, int], Iterator[Batch]]  # endless, given a seed and a batch size
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    validation: Batch
    test: Batch


def start(description: str, parser: argparse.ArgumentParser | None = None) -> argparse.Namespace:
    """Read the command line, and set torch to one thread."""
    parser = parser or argparse.ArgumentParser()
    parser.description = description
    parser.add_argument(
        "--images",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="the folder of Fashion-MNIST's four .gz files (default: Debian's)",
    )
    parser.add_argument("--text", type=Path, help="a text file (default: Python's own source)")
    arguments = parser.parse_args()
    if not (arguments.images / "train-images-idx3-ubyte.gz").is_file():
        parser.error(
            f"Fashion-MNIST is not in {arguments.images}. "
            "Install Debian's dataset-fashion-mnist, or give --images FOLDER."
        )
    arguments.sources = Sources(arguments.images, arguments.text)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # dead units would otherwise slow a run tenfold
    return arguments


def cached(function):
    """Keep a function's JSON results on disk, by the repr of its arguments."""
    name = f"{Path(function.__code__.co_filename).stem}.{function.__name__}"

    @functools.wraps(function)
    def call(*arguments):
        key = hashlib.sha256(repr(arguments).encode()).hexdigest()[:20]
        path = ROOT / "out" / "experiments" / name / f"{key}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, json.dumps(function(*arguments)).encode())
        return json.loads(path.read_text())

    return call


def updates(
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    schedule: lp.Schedule,
    data: Data,
    seed: int,
    batch_size: int,
) -> Iterator[float]:
    """Train, yielding each batch's loss after its update. Ends after one that is not finite."""
    for rate, (inputs, targets) in zip(
        schedule.values().tolist(), data.batches(seed, batch_size), strict=False
    ):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        loss = data.loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        yield loss.item()
        if not loss.isfinite():
            return


def predict(model: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    model.eval()
    with torch.no_grad():
        outputs = model(inputs)
    model.train()
    return outputs


def scores(data: Data, outputs: Callable[[torch.Tensor], torch.Tensor]) -> dict[str, float]:
    """The validation loss, the test loss and, for classes, the test accuracy in percent."""
    validation, test = outputs(data.validation[0]), outputs(data.test[0])
    result = {
        "validation": data.loss(validation, data.validation[1]).item(),
        "test": data.loss(test, data.test[1]).item(),
    }
    if not data.test[1].is_floating_point():
        result["accuracy"] = 100 * (test.argmax(-1) == data.test[1]).double().mean().item()
    return {name: value if math.isfinite(value) else math.inf for name, value in result.items()}


def grid(
    run: Callable[[float, int], dict], guess: float, seeds=TUNING_SEEDS, margin: int = 2
) -> dict[float, float]:
    """Mean validation loss at peaks a factor of 2 apart, until `margin` lie each side of the best.

    `run(peak, seed)` gives the scores of one run.
    """
    losses: dict[int, float] = {}
    best = 0
    while wanted := [k for k in range(best - margin, best + margin + 1) if k not in losses]:
        for k in wanted:
            losses[k] = float(np.mean([run(guess * 2.0**k, seed)["validation"] for seed in seeds]))
        best = min(sorted(losses), key=losses.__getitem__)
    return {guess * 2.0**k: losses[k] for k in sorted(losses)}


def tuned(run: Callable[[float, int], dict], guess: float) -> tuple[float, list[dict]]:
    """The best peak on validation data, and its runs on seeds that the tuning never saw."""
    losses = grid(run, guess)
    peak = min(losses, key=losses.__getitem__)
    return peak, [run(peak, seed) for seed in TEST_SEEDS]


def mean_and_error(results: list[dict], score: str) -> tuple[float, float]:
    """A score's mean over seeds, and the standard error of that mean."""
    values = np.array([result[score] for result in results])
    if not np.isfinite(values).all():
        return math.inf, 0.0
    return values.mean(), values.std(ddof=1) / math.sqrt(len(values))


def cell(results: list[dict], score: str = "test") -> str:
    mean, error = mean_and_error(results, score)
    digits = 2 if score == "accuracy" else 3
    error = max(error, 10.0**-digits)  # never shown as 0
    return f"{mean:.{digits}f} ± {error:.{digits}f}" if math.isfinite(mean) else "diverged"


def print_table(headers: list[str], rows: list[list]) -> None:
    """In Markdown, as the docs hold it."""
    for row in (headers, ["---"] * len(headers), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def save(figure, name: str) -> None:
    path = ROOT / "docs" / "images" / f"{name}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    figures.save(figure, path)
    print(f"Saved {path.relative_to(ROOT)}")
