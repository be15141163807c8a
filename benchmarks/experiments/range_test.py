"""lrplan's range test beside torch-lr-finder's and Lightning's, against the best peak of a grid.

    python -m benchmarks.experiments.range_test [--development]

Each finder runs with its own defaults, and the peers again on lrplan's longer and wider sweep.
Every suggestion is then used as the peak of a whole run.
"""

import argparse
import contextlib
import io
import logging
import math
import tempfile
import warnings
from functools import partial
from itertools import islice

import lightning
import numpy as np
from lightning.pytorch.tuner import Tuner
from matplotlib.figure import Figure
from torch.utils.data import DataLoader
from torch_lr_finder import LRFinder

from benchmarks.experiments import pairs, runs
from lrplan.lab.finding import HIGH, LOW, STEPS
from lrplan.report import figures
from lrplan.torch.range_test import find_lr

SEEDS = (2, 3, 4)


def with_lrplan(model, optimizer, loader, loss):
    return find_lr(model, optimizer, loader, loss).suggestion


def with_torch_lr_finder(model, optimizer, loader, loss, **sweep):
    """It starts from the optimizer's rate, which is 1e-7 here, as in its own examples."""
    finder = LRFinder(model, optimizer, loss, device="cpu")
    finder.range_test(loader, **sweep)
    return finder.plot(ax=Figure().subplots())[1]


def with_lightning(model, optimizer, loader, loss, **sweep):
    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = model

        def training_step(self, batch):
            return loss(self.model(batch[0]), batch[1])

        def configure_optimizers(self):
            return optimizer

    with tempfile.TemporaryDirectory() as folder:
        trainer = lightning.Trainer(accelerator="cpu", logger=False, default_root_dir=folder)
        return Tuner(trainer).lr_find(Module(), loader, update_attr=False, **sweep).suggestion()


FINDERS = {
    "lrplan": with_lrplan,
    "torch-lr-finder": with_torch_lr_finder,
    "Lightning": with_lightning,
    "torch-lr-finder, same sweep": partial(with_torch_lr_finder, end_lr=HIGH, num_iter=STEPS),
    "Lightning, same sweep": partial(with_lightning, min_lr=LOW, max_lr=HIGH, num_training=STEPS),
}


@runs.cached
def suggest(sources: runs.Sources, pair: tuple[str, str], finder: str, seed: int) -> float | None:
    problem, data, model, optimizer = pairs.prepare(sources, pair, seed)
    batches = list(islice(data.batches(seed, problem.batch_size), STEPS + 1))
    chatter = io.StringIO()
    with contextlib.redirect_stdout(chatter), contextlib.redirect_stderr(chatter):
        return FINDERS[finder](model, optimizer, DataLoader(batches, batch_size=None), data.loss)


def trial(sources: runs.Sources, pair: tuple[str, str], finder: str, best: float, seed: int):
    """A suggestion, its distance from the best in decades, and how a run at it compares."""
    peak = suggest(sources, pair, finder, seed)
    if peak is None:
        raise SystemExit(f"{finder} made no suggestion for {pair} with seed {seed}.")
    run, ideal = (pairs.train(sources, pair, rate, seed) for rate in (peak, best))
    # A run has diverged if a peak above the best makes less than half of the best one's progress.
    diverged = peak > best and not run["test"] < (ideal["before"] + ideal["test"]) / 2
    return peak, abs(math.log10(peak / best)), diverged, run["test"] / ideal["test"] - 1


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--development", action="store_true", help="the pairs that set the rule")
    arguments = runs.start(__doc__, parser)
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    sources, chosen = (
        arguments.sources,
        pairs.DEVELOPMENT if arguments.development else pairs.REPORTED,
    )
    names = [", ".join(pair) for pair in chosen]
    best = np.array([min((grid := pairs.grid(sources, pair)), key=grid.get) for pair in chosen])
    trials = [
        [[trial(sources, pair, finder, float(peak), seed) for seed in SEEDS] for finder in FINDERS]
        for pair, peak in zip(chosen, best, strict=True)
    ]
    peaks, distances, diverged, excess = np.array(trials).T.swapaxes(1, 3)  # [pair, finder, seed]

    middles = np.median(peaks[:, :3], axis=2)
    runs.print_table(
        ["Pair", "Best of the grid", *list(FINDERS)[:3]],
        [
            [n, f"{b:g}", *(f"{m:.2g}" for m in row)]
            for n, b, row in zip(names, best, middles, strict=True)
        ],
    )
    runs.print_table(
        ["Finder", "Mean distance", "Median", "Worst", "Diverged", "Median extra test loss"],
        [
            [
                finder,
                f"{distances[:, i].mean():.2f}",
                f"{np.median(distances[:, i]):.2f}",
                f"{distances[:, i].max():.2f}",
                f"{diverged[:, i].sum():.0f} of {diverged[:, i].size}",
                f"{np.median(excess[:, i]):.1%}",
            ]
            for i, finder in enumerate(FINDERS)
        ],
    )
    if not arguments.development:
        draw(names, peaks / best[:, None, None])
        problem, data, model, optimizer = pairs.prepare(sources, chosen[0], SEEDS[0])
        example = find_lr(model, optimizer, data.batches(SEEDS[0], problem.batch_size), data.loss)
        runs.save(example.plot(), "range-sweep")


def draw(names: list[str], ratios: np.ndarray) -> None:
    figure, (axes,) = figures.panels(size=(8, 4))
    for i, finder in enumerate(list(FINDERS)[:3]):
        heights = np.arange(len(names)).repeat(len(SEEDS)) + 0.22 * (i - 1)
        axes.semilogx(ratios[:, i].ravel(), heights, "o", alpha=0.7, markersize=5, label=finder)
    axes.axvline(1, color="k", linewidth=0.8)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.set_xlabel("suggested peak / best peak of the grid, one dot a seed")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    runs.save(figure, "range-finders")


if __name__ == "__main__":
    main()
