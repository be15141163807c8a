"""Score `fit_sweep`'s advice on public sweeps, each under priors that were pooled without it.

    python benchmarks/scaling_accuracy.py DATA [--curves] [--train] [--priors]

DATA holds sweeps/{steplaw,openeurollm,porian}.csv, with the columns params, tokens, batch_tokens,
peak and loss. Regret is the loss of the measured run nearest the advice, over the best loss of that
size and length, in parts per thousand.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lrplan import ScheduleError
from lrplan.forecast.sweep import Sweep, fit_sweep
from lrplan.forecast.sweep.pooling import pool
from lrplan.forecast.sweep.surface import Surface
from lrplan.forecast.sweep.trials import Trials

COLUMNS = ("params", "tokens", "batch_tokens", "peak", "loss")
PARAMS, TOKENS, BATCH, PEAK, LOSS = range(5)
DRAWS, REPLAYS = 50, 10

# The greatest size and length that are fitted, and the least size that is tested (None: all else).
SPLITS = {
    "steplaw": (450e6, 26e9, None),
    "openeurollm": (310e6, 30e9, 900e6),
    "porian": (30e6, np.inf, None),
}
# Other places to cut each sweep. Every larger size is then tested.
OTHER_SPLITS = {
    "steplaw": ((220e6, 270e6, 450e6), (15e9, 26e9, 51e9)),
    "openeurollm": ((130e6, 310e6, 600e6), (20e9, 30e9, 80e9)),
    "porian": ((10e6, 20e6, 30e6, 60e6), (np.inf,)),
}


class Case(NamedTuple):
    small: np.ndarray  # a row for each run
    cells: list[np.ndarray]
    prior: Surface

    def fit(self, rows=slice(None)) -> Sweep:
        return Sweep(Trials(*self.small[rows].T), self.prior)


class Score(NamedTuple):
    regret: float
    holds_peak: bool
    holds_batch: bool
    holds_both: bool
    peak_span: float
    batch_span: float
    loss_error: float
    holds_loss: bool


def load(data: Path, name: str) -> np.ndarray:
    runs = np.loadtxt(data / "sweeps" / f"{name}.csv", delimiter=",", skiprows=1)
    if name == "porian":  # lengths differ by up to 1% with the batch
        runs[:, TOKENS] = 20 * runs[:, PARAMS]
    return runs


def split(runs, prior, size: float, length: float, tested_above: float | None) -> Case:
    small = (runs[:, PARAMS] <= size) & (runs[:, TOKENS] <= length)
    tested = runs[runs[:, PARAMS] > tested_above] if tested_above else runs[~small]
    cells = [tested[(tested[:, :2] == key).all(axis=1)] for key in np.unique(tested[:, :2], axis=0)]
    return Case(runs[small], cells, prior)


def regret(cell: np.ndarray, peak: float, batch: float) -> float:
    distance = np.hypot(np.log(cell[:, PEAK] / peak), np.log(cell[:, BATCH] / batch))
    return 1000 * (cell[distance.argmin(), LOSS] / cell[:, LOSS].min() - 1)


def score(sweep: Sweep, cell: np.ndarray) -> Score | None:
    """None where advice is refused."""
    try:
        advice = sweep.advise(*cell[0, :2])
    except ScheduleError:
        return None
    best = cell[cell[:, LOSS].argmin()]
    holds_peak = advice.peak_low <= best[PEAK] <= advice.peak_high
    holds_batch = advice.batch_tokens_low <= best[BATCH] <= advice.batch_tokens_high
    return Score(
        regret(cell, advice.peak, advice.batch_tokens),
        holds_peak,
        holds_batch,
        holds_peak and holds_batch,
        advice.peak_high / advice.peak_low,
        advice.batch_tokens_high / advice.batch_tokens_low,
        abs(advice.loss - best[LOSS]),
        advice.loss_low <= best[LOSS] <= advice.loss_high,
    )


def scores(sweep: Sweep, cells: list[np.ndarray]) -> list[Score]:
    return [scored for cell in cells if (scored := score(sweep, cell))]


def mean(scored: list[Score]) -> Score:
    return Score(*np.mean(scored, axis=0))


def summary(scored: list[Score], asked: int) -> str:
    average = mean(scored)
    return (
        f"regret {average.regret:5.2f} (worst {max(scored).regret:4.1f}), "
        f"answered {len(scored) / asked:4.0%}; "
        f"ranges hold peak {average.holds_peak:4.0%} batch {average.holds_batch:4.0%} "
        f"both {average.holds_both:4.0%}, span {average.peak_span:.1f}x {average.batch_span:.1f}x; "
        f"loss off {average.loss_error:.3f}, held {average.holds_loss:4.0%}"
    )


def step_law(params: float, tokens: float) -> tuple[float, float]:
    return 1.79 * params**-0.713 * tokens**0.307, 0.58 * tokens**0.571


def rule_regret(case: Case, rule: Callable[[float, float], tuple[float, float]]) -> float:
    return np.mean([regret(cell, *rule(*cell[0, :2])) for cell in case.cells])


def reused_best(case: Case) -> tuple[float, float]:
    """The best settings of the largest small cell."""
    largest = case.small[np.lexsort((case.small[:, LOSS], -case.small[:, 1], -case.small[:, 0]))[0]]
    return largest[PEAK], largest[BATCH]


def from_random_runs(case: Case, count: int) -> str:
    scored = []
    for seed in range(DRAWS):
        rows = np.random.default_rng(seed).choice(len(case.small), count, replace=False)
        scored += scores(case.fit(rows), case.cells)
    return summary(scored, DRAWS * len(case.cells))


def from_one_run(case: Case) -> str:
    """The best run of each small cell in turn."""
    scored, keys = [], np.unique(case.small[:, :2], axis=0)
    for key in keys:
        cell = case.small[(case.small[:, :2] == key).all(axis=1)]
        best = Trials(*cell[[cell[:, LOSS].argmin()]].T)
        scored += scores(Sweep(best, case.prior, tuned=True), case.cells)
    return summary(scored, len(keys) * len(case.cells))


def from_one_size(case: Case) -> str:
    sizes = np.unique(case.small[:, PARAMS])
    fits = [case.fit(case.small[:, PARAMS] == size) for size in sizes]
    scored = [one for sweep in fits for one in scores(sweep, case.cells)]
    return summary(scored, len(sizes) * len(case.cells))


def at_fixed_batches(case: Case, one_batch: bool) -> str:
    """Each batch of a tested cell that has four peaks. `one_batch` fits only that batch's runs."""
    regrets, held, everything = [], [], case.fit()
    for batch in np.unique(case.small[:, BATCH]):
        alike = case.small[:, BATCH] == batch
        columns = [cell[cell[:, BATCH] == batch] for cell in case.cells]
        if one_batch and alike.sum() < 12:
            continue
        sweep = case.fit(alike) if one_batch else everything
        for column in (column for column in columns if len(column) >= 4):
            with suppress(ScheduleError):
                advice = sweep.advise(*column[0, :3])
                regrets.append(regret(column, advice.peak, batch))
                best = column[column[:, LOSS].argmin(), PEAK]
                held.append(advice.peak_low <= best <= advice.peak_high)
    return (
        f"regret {np.mean(regrets):5.2f} (worst {max(regrets):4.1f}) in {len(regrets)} answers; "
        f"ranges hold peak {np.mean(held):4.0%}"
    )


def replay(case: Case, seed: int, choose: bool) -> float:
    """The regret after a tenth of the grid's compute, from four random runs of the cheapest cell.

    Runs are asked for eight at a time, and each is the nearest of the grid that is not yet made.
    """
    random = np.random.default_rng(seed)
    cost = case.small[:, PARAMS] * case.small[:, TOKENS]
    made = list(random.choice(np.flatnonzero(cost == cost.min()), 4, replace=False))
    while True:
        if choose:
            wanted = case.fit(made).suggest(8, *case.cells[-1][0, :2]).runs
            wanted = [[getattr(run, name) for name in COLUMNS[:4]] for run in wanted]
        else:
            wanted = case.small[random.choice(len(cost), 8), :4]
        for run in wanted:
            # A size or length is matched before a batch or peak.
            distance = np.linalg.norm(np.log(case.small[:, :4] / run) * [10, 10, 1, 1], axis=1)
            distance[made] = np.inf
            if cost[made].sum() + cost[distance.argmin()] > cost.sum() / 10:
                return mean(scores(case.fit(made), case.cells)).regret
            made.append(distance.argmin())


def seconds_for_a_thousand(runs: np.ndarray) -> float:
    rows = np.random.default_rng(0).choice(len(runs), 1000, replace=False)
    started = time.process_time()
    fit_sweep(dict(zip(COLUMNS, runs[rows].T, strict=True))).advise("7B", "2T")
    return time.process_time() - started


def report(data: Path) -> None:
    sweeps = {name: load(data, name) for name in SPLITS}
    every_cell = []
    for name, runs in sweeps.items():
        prior = pool([Trials(*other.T) for other in sweeps.values() if other is not runs])
        case = split(runs, prior, *SPLITS[name])
        print(f"{name}: {len(case.small)} runs fitted, {len(case.cells)} cells tested")
        reuse = rule_regret(case, lambda *_, case=case: reused_best(case))
        print(f"  Step Law {rule_regret(case, step_law):.2f}; reusing the best run {reuse:.2f}")
        scored = scores(case.fit(), case.cells)
        every_cell += scored
        print(f"  all small runs  {summary(scored, len(case.cells))}")
        seen = mean(scores(Sweep(Trials(*runs.T), prior), case.cells)).regret
        print(f"  fitted on the tested cells too: regret {seen:.2f}")

        cuts = product(*OTHER_SPLITS[name])
        others = [split(runs, prior, size, length, size) for size, length in cuts]
        scored = [one for other in others for one in scores(other.fit(), other.cells)]
        print(f"  other splits    {summary(scored, sum(len(other.cells) for other in others))}")
        for count in (24, 12):
            print(f"  {count} random runs  {from_random_runs(case, count)}")
        print(f"  one size        {from_one_size(case)}")
        print(f"  one tuned run   {from_one_run(case)}")
        print(f"  fixed batch     {at_fixed_batches(case, one_batch=False)}")
        print(f"  one batch       {at_fixed_batches(case, one_batch=True)}")
        if name != "porian":
            chosen, at_random = (
                np.mean([replay(case, seed, choose) for seed in range(REPLAYS)])
                for choose in (True, False)
            )
            print(f"  a tenth of the compute: --next {chosen:.2f}, at random {at_random:.2f}")
    print(f"every tested cell {summary(every_cell, len(every_cell))}")
    seconds = seconds_for_a_thousand(sweeps["steplaw"])
    print(f"1,000 runs are fitted and advised from in {seconds:.2f} CPU seconds")


def print_priors(data: Path) -> None:
    """What `priors.PUBLIC` is set from."""
    pooled = pool([Trials(*load(data, name).T) for name in SPLITS])
    for name, value in pooled._asdict().items():
        print(f"    {name}={round(value, 2)},")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--priors", action="store_true", help="print the priors that are shipped")
    parser.add_argument("--train", action="store_true", help="also sweep the tiny Transformer")
    parser.add_argument("--curves", action="store_true", help="also score the curve forecasts")
    arguments = parser.parse_args()
    if arguments.priors:
        print_priors(arguments.data)
    else:
        report(arguments.data)
    if arguments.curves:
        import forecast_accuracy

        forecast_accuracy.report(arguments.data)
    if arguments.train:
        from scaling_training import confirm

        confirm()
