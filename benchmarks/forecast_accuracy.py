"""Scores the curve forecast on public runs.

    python benchmarks/forecast_accuracy.py DATA

DATA holds the folders `curves` and `more-curves`: see docs/evidence/forecasting.md. Errors are
taken from step 2,000, per curve, and then averaged over curves. Only calls that version 0.1.0 has
are used, so the script scores that too.
"""

import argparse
import contextlib
import warnings
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

import forecast_curves
import numpy as np

import lrplan as lp
from lrplan import forecast

FIRST_STEP = 2_000
SPLITS = 8
HEADER = f"{'runs':>5}{'curve':>8}{'final':>8}{'bias':>8}{'covered':>9}{'half-width':>12}"


class Score(NamedTuple):
    curve: float
    final: float
    """The forecast less the outcome."""
    covered: bool
    half_width: float


def score(law: forecast.Law, run: forecast.Run, since: float = FIRST_STEP) -> Score:
    late = run.steps >= since
    _, loss, low, high = law.predict(run.schedule, run.steps[late])
    errors = loss - run.losses[late]
    covered = low[-1] <= run.losses[-1] <= high[-1]
    return Score(abs(errors).mean(), errors[-1], covered, (high - low)[-1] / 2)


def title(text: str) -> None:
    print(f"\n{text:<42}{HEADER}")


def show(name: str, scores: list[Score]) -> None:
    if not scores:
        print(f"{name:<42}  all refused")
        return
    curve, final, covered, half_width = np.array(scores).T
    print(
        f"{name:<42}{len(scores):5}{curve.mean():8.4f}{abs(final).mean():8.4f}{final.mean():+8.4f}"
        f"{covered.mean():9.0%}{np.median(half_width):12.4f}"
    )


def from_its_start(run: forecast.Run, share: float) -> list[Score]:
    """The rest of a run, forecast from its first `share`. A refusal gives no score."""
    seen = run.steps <= share * run.steps[-1]
    try:
        law = forecast.fit([run._replace(steps=run.steps[seen], losses=run.losses[seen])])
        return [score(law, run, since=run.steps[seen][-1])]
    except lp.ScheduleError:
        return []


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


def published_splits(benchmarks: dict, runs: dict[str, forecast.Run]) -> None:
    title("The published splits")
    scores, pairs = [], []
    for name, split in benchmarks.items():
        law = forecast.fit(runs[file] for file in split["train"])
        tests = [runs[file] for file in split["test"]]
        row = [score(law, run) for run in tests]
        show(name, row)
        scores += row
        pairs += ranking(law, tests)
    show("all", scores)
    apart, right = np.array(pairs).T
    print(
        f"Of {len(pairs)} pairs of equal length, {apart.sum()} are told apart, "
        f"{right[apart].sum()} of them in the right order."
    )


def other_splits(runs: dict[str, forecast.Run]) -> None:
    title(f"{SPLITS} random splits of each model's runs")
    pools = {}
    for name, run in runs.items():
        pools.setdefault(name.split("/")[0], []).append(run)
    for size in (3, 2, 1):
        scores = [each for pool in pools.values() for each in random_splits(pool, size)]
        show(f"fitted to {size}", scores)
    short = [runs[f"llama-124m/{shape}_15000_lr0.001.csv"] for shape in ("lin20", "cos10")]
    law = forecast.fit(short)
    show("3 to 13 times the horizon", [score(law, run) for run in pools["llama-124m-long"]])

    refused = 0
    mixed = list(product(pools["llama-124m"][::6], pools["llama-210m"][::2]))
    for pair in mixed:
        try:
            forecast.fit(pair)
        except lp.ScheduleError:
            refused += 1
    print(f"Of {len(mixed)} pairs of a 124M run and a 210M run, {refused} are refused.")


def ladder(folder: Path) -> None:
    title("OLMo's ladder, from its two shortest runs")
    runs, scores = forecast_curves.olmo(folder), []
    for size, use in (("190M", "seen"), ("370M", "held out")):
        law = forecast.fit(runs[f"{size}-{length}xC"] for length in (0.5, 1))
        for length in (2, 5, 10):
            scores.append(score(law, runs[f"{size}-{length}xC"]))
            show(f"{size} ({use}) at {length} times", scores[-1:])
        show(f"{size} ({use})", scores[-3:])
    show("all", scores)


def constant_runs(folder: Path) -> None:
    title("Gemstones, constant runs carried on")
    runs = forecast_curves.gemstones(folder)
    parts = {"seen": runs[::4], "held out": [run for i, run in enumerate(runs) if i % 4]}
    for times, (use, part) in product((3, 10), parts.items()):
        scores = [each for run in part for each in from_its_start(run, 1 / times)]
        show(f"{len(part)} models ({use}) at {times} times", scores)


def other_domains(folder: Path) -> None:
    title("AlgoPerf from 60%, as shares of the loss")
    runs = [
        (seed, run._replace(losses=run.losses / run.losses[-1]))
        for seed, run in forecast_curves.algoperf(folder)
    ]
    parts = {
        "of seed 0 (seen)": [run for seed, run in runs if seed == 0 and run.name != "ogbg"],
        "of other seeds (held out)": [run for seed, run in runs if seed and run.name != "ogbg"],
        "on graphs, which overfit (held out)": [run for _, run in runs if run.name == "ogbg"],
    }
    for name, part in parts.items():
        show(f"{len(part)} {name}", [each for run in part for each in from_its_start(run, 0.6)])


def report(data: Path) -> None:
    """Print every figure of the curve forecast."""
    benchmarks, runs = forecast_curves.read(data / "curves")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of runs that are left out
        ladder(data / "more-curves")
        constant_runs(data / "more-curves")
        other_domains(data / "more-curves")
        published_splits(benchmarks, runs)
        other_splits(runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    report(parser.parse_args().data)
