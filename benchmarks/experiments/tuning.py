"""`lrplan.tune` beside a grid, the range test, Optuna, Schedule-Free and Prodigy.

    pip install schedulefree prodigyopt
    python -m benchmarks.experiments.tuning [--development]

Each cell is a way's mean test loss, as a percentage above that of a dense sweep's best cosine run.
"""

import argparse
import contextlib
import io
import math
from functools import partial
from statistics import fmean

import numpy as np

import lrplan as lp
from benchmarks.experiments import pairs, runs
from benchmarks.experiments import tuning_peers as peers


def search(sources, pair, seed: int, budget: float, schedule=None, with_curve=True):
    def task(schedule: lp.Schedule, seed: int):
        run = peers.train(sources, pair, schedule, seed)
        return {"loss": run["validation"], "losses": run["losses"] if with_curve else ()}

    steps = peers.steps_of(pair)
    return lp.tune(
        task, schedule, steps=steps, budget=budget, seed=seed, checkpoint=False, verbose=False
    )


def tuned(sources, pair, seed: int, **options) -> tuple[float, float]:
    found = search(sources, pair, seed, **options)
    run = peers.train(sources, pair, found.schedule, peers.scoring_seed(seed))
    return run["test"], found.steps_spent / found.steps


WAYS = {
    "tune 0.5": partial(tuned, budget=0.5),
    "tune 1": partial(tuned, budget=1),
    "Grid of five": peers.grid_of_five,
    "Range test": peers.range_test,
    "Optuna 0.5": lambda *search: peers.pruned_study(*search, 0.5),
    "Optuna 1": lambda *search: peers.pruned_study(*search, 1),
    "Schedule-Free": peers.schedule_free,
    "Prodigy": peers.prodigy,
}
VARIANTS = {
    "tune 0.5, the grid's cosine": partial(tuned, budget=0.5, schedule=peers.cosine(1)),
    "tune 1, final loss only": partial(tuned, budget=1, with_curve=False),
    "tune 4": partial(tuned, budget=4),
}


def measure(sources, pair, way) -> tuple[float, float, int]:
    """The excess test loss (NaN if there was no answer), the runs spent, and the runs diverged."""
    with contextlib.redirect_stdout(io.StringIO()):  # Prodigy prints
        losses, costs = zip(*(way(sources, pair, s) for s in peers.seeds_of(pair)), strict=True)
    answers = [loss for loss in losses if loss is not None]
    index, best = peers.dense_sweep(sources, pair)
    first = peers.whole_run(sources, pair, peers.cosine(peers.peak_at(index)), 100)["losses"][0]
    diverged = sum(not loss < first for loss in answers)  # it ends no better than it began
    return (fmean(answers) / best - 1 if answers else math.nan), fmean(costs), diverged


def percent(excess: float) -> str:
    if math.isnan(excess):
        return "no answer"
    return f"{100 * excess:+.1f}" if excess < 10 else "diverged"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--development", action="store_true", help="the pairs that set the method")
    parser.add_argument("--variants", action="store_true", help="other settings of tune instead")
    arguments = runs.start(__doc__, parser)
    chosen = pairs.TUNE_DEVELOPMENT if arguments.development else pairs.TUNE_REPORTED
    ways = VARIANTS if arguments.variants else WAYS
    measured = [[measure(arguments.sources, pair, way) for way in ways.values()] for pair in chosen]
    excess, costs, diverged = np.array(measured).transpose(2, 0, 1)
    rows = [[", ".join(pair), *map(percent, row)] for pair, row in zip(chosen, excess, strict=True)]
    rows += [
        ["**Median**", *map(percent, np.nanmedian(excess, axis=0))],
        ["**Worst**", *map(percent, np.nanmax(excess, axis=0))],
        ["Runs that diverged", *(f"{count:.0f}" for count in diverged.sum(axis=0))],
        ["Cost, in whole runs", *(f"{cost:.2g}" for cost in costs.mean(axis=0))],
    ]
    runs.print_table(["Pair", *ways], rows)


if __name__ == "__main__":
    main()
