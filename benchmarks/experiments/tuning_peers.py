"""Other ways to a learning rate, for benchmarks/experiments/tuning.py to measure `tune` against.

Each way searches on one seed and on validation data. It returns the test loss of a whole run on
another seed, and the steps that it spent searching, in whole runs.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import islice
from statistics import fmean

import optuna
import torch
from prodigyopt import Prodigy
from schedulefree import AdamWScheduleFree, SGDScheduleFree

import lrplan as lp
from benchmarks.experiments import pairs, runs
from lrplan.torch import find_lr

PEAKS_A_DECADE = 6
HALF_A_DECADE = PEAKS_A_DECADE // 2

Pair = tuple[str, str]


def seeds_of(pair: Pair) -> range:
    return range(2 if pair[0].startswith("pretrained") else 3)  # its runs cost the most


def scoring_seed(seed: int) -> int:
    return seed + 100


def cosine(peak: float) -> lp.Schedule:
    return lp.cosine(peak, warmup="5%")


def steps_of(pair: Pair) -> int:
    return pairs.PROBLEMS[pair[0]].steps


@runs.cached
def train(sources: runs.Sources, pair: Pair, schedule: lp.Schedule, seed: int) -> dict:
    problem, data, model, optimizer = pairs.prepare(sources, pair, seed)
    losses = list(runs.updates(model, optimizer, schedule, data, seed, problem.batch_size))
    return {"losses": losses, **runs.scores(data, partial(runs.predict, model))}


def whole_run(sources: runs.Sources, pair: Pair, schedule: lp.Schedule, seed: int) -> dict:
    return train(sources, pair, schedule.bind(steps=steps_of(pair)), seed)


def peak_at(index: int) -> float:
    return float(f"{10 ** (index / PEAKS_A_DECADE):.3g}")


def descend(loss_at: Callable[[int], float], start: int, stride: int, margin: int) -> int:
    """The index of the lowest loss, with `margin` higher ones on each side of it."""
    best, previous = start, None
    while best != previous:
        around = range(best - margin * stride, best + margin * stride + 1, stride)
        previous, best = best, min(around, key=loss_at)
    return best


def dense_sweep(sources: runs.Sources, pair: Pair, family=cosine) -> tuple[int, float]:
    """The best peak's index and its mean test loss. It is chosen on that very loss."""

    def loss_at(index: int) -> float:
        schedule, seeds = family(peak_at(index)), map(scoring_seed, seeds_of(pair))
        return fmean(whole_run(sources, pair, schedule, seed)["test"] for seed in seeds)

    guess = {"SGD": -6, "momentum": -6, "Nesterov": -6, "fine-tuning AdamW": -21}.get(pair[1], -15)
    coarse = descend(loss_at, guess, HALF_A_DECADE, margin=1)
    best = descend(loss_at, coarse, 1, margin=2)
    return best, loss_at(best)


def grid_of_five(sources: runs.Sources, pair: Pair, seed: int) -> tuple[float, float]:
    """Peaks such as 1e-3, 3.16e-3 and 0.01, centred on the one nearest to the dense sweep's."""
    centre = HALF_A_DECADE * round(dense_sweep(sources, pair)[0] / HALF_A_DECADE)
    schedules = [cosine(peak_at(centre + HALF_A_DECADE * i)) for i in range(-2, 3)]
    best = min(schedules, key=lambda s: whole_run(sources, pair, s, seed)["validation"])
    return whole_run(sources, pair, best, scoring_seed(seed))["test"], 5


@runs.cached
def range_test(sources: runs.Sources, pair: Pair, seed: int) -> tuple[float | None, float]:
    problem, data, model, optimizer = pairs.prepare(sources, pair, seed)
    result = find_lr(model, optimizer, data.batches(seed, problem.batch_size), data.loss)
    spent = len(result.rates) / problem.steps
    if result.suggestion is None:
        return None, spent
    return whole_run(sources, pair, cosine(result.suggestion), scoring_seed(seed))["test"], spent


@runs.cached
def pruned_study(sources: runs.Sources, pair: Pair, seed: int, budget: float):
    """TPE from 1e-5 to 1, and the median pruner.

    Trials are an eighth of a run, since Optuna never prunes its first: a whole one would be all.
    """
    length, left = steps_of(pair) // 8, int(budget * steps_of(pair))
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=4),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=1),
    )

    def objective(trial: optuna.Trial) -> float:
        nonlocal left
        schedule = cosine(trial.suggest_float("peak", 1e-5, 1, log=True)).bind(steps=length)
        problem, data, model, optimizer = pairs.prepare(sources, pair, seed)
        updates = runs.updates(model, optimizer, schedule, data, seed, problem.batch_size)
        for quarter in range(4):
            left -= len(list(islice(updates, math.ceil(length / 4))))
            outputs = runs.predict(model, data.validation[0])
            loss = data.loss(outputs, data.validation[1]).nan_to_num(math.inf, math.inf).item()
            trial.report(loss, quarter)
            if quarter < 3 and trial.should_prune():
                raise optuna.TrialPruned
        return loss

    while left >= length:
        study.optimize(objective, n_trials=1)
    best = cosine(study.best_params["peak"])
    return whole_run(sources, pair, best, scoring_seed(seed))["test"], budget - left / steps_of(
        pair
    )


@runs.cached
def _train_schedule_free(sources: runs.Sources, pair: Pair, peak: float, seed: int) -> dict:
    problem, data, model, own = pairs.prepare(sources, pair, seed)
    kind = SGDScheduleFree if isinstance(own, torch.optim.SGD) else AdamWScheduleFree
    decay = own.defaults["weight_decay"]
    optimizer = kind(model.parameters(), peak, weight_decay=decay, warmup_steps=problem.steps // 20)
    optimizer.train()
    constant = lp.constant(peak, total=problem.steps)
    list(runs.updates(model, optimizer, constant, data, seed, problem.batch_size))
    optimizer.eval()
    if any(name.endswith("running_mean") for name in model.state_dict()):
        with torch.no_grad():  # batch norm's statistics must be those of the averaged weights
            for inputs, _ in islice(data.batches(seed, problem.batch_size), 50):
                model(inputs)
    return runs.scores(data, partial(runs.predict, model))


def schedule_free(sources: runs.Sources, pair: Pair, seed: int) -> tuple[float, float]:
    """With a grid of its own, moved until its best is inside. It is charged five runs."""

    def loss_at(index: int) -> float:
        return _train_schedule_free(sources, pair, peak_at(index), seed)["validation"]

    centre = HALF_A_DECADE * round(dense_sweep(sources, pair)[0] / HALF_A_DECADE)
    best = peak_at(descend(loss_at, centre, HALF_A_DECADE, margin=1))
    return _train_schedule_free(sources, pair, best, scoring_seed(seed))["test"], 5


@runs.cached
def prodigy(sources: runs.Sources, pair: Pair, seed: int) -> tuple[float, float]:
    """As its authors advise: a rate of 1 under a cosine, and no search."""
    seed = scoring_seed(seed)
    problem, data, model, own = pairs.prepare(sources, pair, seed)
    optimizer = Prodigy(model.parameters(), weight_decay=own.defaults["weight_decay"])
    schedule = lp.cosine(1.0, total=problem.steps)
    list(runs.updates(model, optimizer, schedule, data, seed, problem.batch_size))
    return runs.scores(data, partial(runs.predict, model))["test"], 0
