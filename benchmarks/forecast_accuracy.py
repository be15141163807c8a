"""Scores the forecast on public loss curves.

    python benchmarks/forecast_accuracy.py FOLDER

FOLDER holds `index.json` and the curves of Luo et al. and Schaipp et al.: see docs/forecasting.md.
Errors are taken from step 2,000, per curve, and then averaged over curves.
"""

import argparse
import contextlib
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import forecast_curves
import numpy as np

import lrplan as lp
from lrplan import forecast

FIRST_STEP = 2_000
SPLITS = 8
HEADER = f"{'':<28}{'runs':>5}{'curve':>8}{'final':>8}{'covered':>9}{'half-width':>12}"


class Score(NamedTuple):
    curve: float
    final: float
    covered: bool
    half_width: float


def score(law: forecast.Law, run: forecast.Run) -> Score:
    late = run.steps >= FIRST_STEP
    _, loss, low, high = law.predict(run.schedule, run.steps[late])
    errors = abs(loss - run.losses[late])
    return Score(
        errors.mean(), errors[-1], low[-1] <= run.losses[-1] <= high[-1], (high - low)[-1] / 2
    )


def show(name: str, scores: list[Score]) -> None:
    curve, final, covered, half_width = np.array(scores).T
    print(
        f"{name:<28}{len(scores):5}{curve.mean():8.4f}{final.mean():8.4f}{covered.mean():9.0%}"
        f"{np.median(half_width):12.4f}"
    )


def random_splits(pool: list[forecast.Run], size: int) -> list[Score]:
    """Fit a few runs drawn at random, and score others. Refused questions are passed over."""
    random, scores = np.random.default_rng(0), []
    for _ in range(SPLITS):
        drawn = [pool[i] for i in random.permutation(len(pool))]
        with contextlib.suppress(lp.ScheduleError):
            law = forecast.fit(drawn[:size])
            for run in drawn[size : size + 6]:
                with contextlib.suppress(lp.ScheduleError):
                    scores.append(score(law, run))
    return scores


def ranking(law: forecast.Law, runs: list[forecast.Run]) -> list[tuple[bool, bool]]:
    """For each pair of equal length: whether the law tells them apart, and orders them rightly."""
    ranked = law.rank(run.schedule.until(int(run.steps[-1])) for run in runs)
    return [
        (b.position not in a.ties, runs[a.position].losses[-1] < runs[b.position].losses[-1])
        for a, b in combinations(ranked, 2)
        if runs[a.position].schedule.total == runs[b.position].schedule.total
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    benchmarks, runs = forecast_curves.read(parser.parse_args().folder)

    print(f"The published splits\n{HEADER}")
    scores, pairs = {}, []
    for name, split in benchmarks.items():
        law = forecast.fit(runs[file] for file in split["train"])
        tests = [runs[file] for file in split["test"]]
        scores[name] = [score(law, run) for run in tests]
        pairs += ranking(law, tests)
        show(name, scores[name])
    show("all", [each for row in scores.values() for each in row])
    same_peak = (row for name, row in scores.items() if "cross" not in name)
    show("all at a fitted peak", [each for row in same_peak for each in row])
    apart, right = np.array(pairs).T
    print(
        f"Of {len(pairs)} pairs of equal length, {apart.sum()} are told apart, "
        f"{right[apart].sum()} of them in the right order."
    )

    print(f"\n{SPLITS} random splits of each model's runs\n{HEADER}")
    models = sorted({name.split("/")[0] for name in runs})
    pools = {
        model: [run for run in runs.values() if run.name.startswith(f"{model}/")]
        for model in models
    }
    for size in (3, 2, 1):
        rows = {model: random_splits(pool, size) for model, pool in pools.items()}
        if size == 3:
            for model, row in rows.items():
                show(model, row)
        show(f"all, fitted to {size}", [each for row in rows.values() for each in row])

    short = [runs[f"llama-124m/{shape}_15000_lr0.001.csv"] for shape in ("lin20", "cos10")]
    law = forecast.fit(short)
    show("3 to 13 times the horizon", [score(law, run) for run in pools["llama-124m-long"]])


if __name__ == "__main__":
    main()
