"""The linear scaling rule, and where it stops holding.

python -m benchmarks.experiments.scaling
"""

from functools import partial

import torch

import lrplan as lp
from benchmarks.experiments import datasets, runs
from benchmarks.experiments.models import OPTIMIZERS, mlp
from lrplan.report import figures

SAMPLES = 2**17  # every run sees as many, 2.6 epochs
BATCH_SIZES = (16, 32, 64, 128, 256, 512, 1024, 2048)
GUESS = 0.025


@runs.cached
def train(sources: runs.Sources, batch_size: int, peak: float, seed: int) -> dict:
    torch.manual_seed(seed)
    model, data = mlp(datasets.PIXELS, 128, 10), datasets.fashion(sources)
    optimizer = OPTIMIZERS["momentum"](model.parameters())
    schedule = lp.cosine(peak, warmup="10%", total=SAMPLES // batch_size)
    list(runs.updates(model, optimizer, schedule, data, seed, batch_size))
    return runs.scores(data, partial(runs.predict, model))


def main() -> None:
    sources = runs.start(__doc__).sources
    base, best = BATCH_SIZES[0], GUESS
    found = {"tuned": [], "linear rule": [], "unscaled": []}  # a peak and its runs, by batch size
    for size in BATCH_SIZES:
        run = partial(train, sources, size)
        best, results = runs.tuned(run, best)
        found["tuned"].append((best, results))
        first = found["tuned"][0][0]
        scaled = lp.scale_lr(first, batch_size=size, base_batch_size=base)
        for way, peak in (("linear rule", scaled), ("unscaled", first)):
            found[way].append((peak, [run(peak, seed) for seed in runs.TEST_SEEDS]))

    figure, (peaks, losses) = figures.panels(1, 2, size=(4.4, 3.2))
    rows = [[size, SAMPLES // size] for size in BATCH_SIZES]
    for (way, column), style in zip(found.items(), ("o-", ".--", ".:"), strict=True):
        peaks.loglog(BATCH_SIZES, [peak for peak, _ in column], style, label=way)
        means = [min(runs.mean_and_error(results, "test")[0], 10) for _, results in column]
        losses.semilogx(BATCH_SIZES, means, style)
        for row, (peak, results) in zip(rows, column, strict=True):
            row.append(f"{runs.cell(results)} ({peak:g})")
    peaks.set(xlabel="batch size", ylabel="peak")
    peaks.legend()
    losses.set(xlabel="batch size", ylabel="test loss", ylim=(0.33, 0.7))
    losses.set_xticks(BATCH_SIZES, map(str, BATCH_SIZES))
    losses.tick_params(axis="x", which="minor", bottom=False)
    peaks.tick_params(axis="x", which="minor", bottom=False)
    runs.print_table(["Batch", "Steps", *(way.capitalize() for way in found)], rows)
    runs.save(figure, "choosing-scaling")


if __name__ == "__main__":
    main()
