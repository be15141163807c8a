"""Seven families at equal steps, each at its own best peak.

python -m benchmarks.experiments.families
"""

from functools import partial

import torch

import lrplan as lp
from benchmarks.experiments import datasets, runs
from benchmarks.experiments.models import OPTIMIZERS, mlp
from benchmarks.tiny_transformer import Transformer
from lrplan.report import figures

WARMUP = "5%"
FAMILIES = {
    "constant": partial(lp.constant, warmup=WARMUP),
    "step": partial(lp.multistep, milestones=["50%", "75%"], warmup=WARMUP),
    "exponential": partial(lp.exponential, gamma=0.01, every="95%", warmup=WARMUP),
    "cosine": partial(lp.cosine, warmup=WARMUP),
    "one-cycle": lp.one_cycle,
    "linear": partial(lp.linear, warmup=WARMUP),
    "WSD": partial(lp.wsd, warmup=WARMUP),
}
TASKS = {  # model, data, optimizer, batch size, steps, a first guess at the peak
    "MLP": (partial(mlp, datasets.PIXELS, 128, 10), datasets.fashion, "momentum", 64, 3000, 0.1),
    "Transformer": (partial(Transformer, 32, 2), datasets.text, "AdamW", 8, 800, 0.016),
}


@runs.cached
def train(sources: runs.Sources, task: str, family: str, peak: float, seed: int) -> dict:
    build, load, optimizer, batch_size, steps, _ = TASKS[task]
    torch.manual_seed(seed)
    model, data = build(), load(sources)
    optimizer = OPTIMIZERS[optimizer](model.parameters())
    schedule = FAMILIES[family](peak).bind(steps=steps)
    list(runs.updates(model, optimizer, schedule, data, seed, batch_size))
    return runs.scores(data, partial(runs.predict, model))


def main() -> None:
    sources = runs.start(__doc__).sources
    figure, panels = figures.panels(2, 2, size=(4.4, 2.9), share_x=False)
    rows = {family: [family] for family in FAMILIES}
    for column, (task, (*_, guess)) in enumerate(TASKS.items()):
        tuning, final = panels[column], panels[2 + column]
        lowest = []
        for family, colour in zip(FAMILIES, figures.COLOURS, strict=False):
            run = partial(train, sources, task, family)
            losses = runs.grid(run, guess)
            peak, results = runs.tuned(run, guess)
            rows[family] += [f"{peak:g}", runs.cell(results)]
            lowest.append(losses[peak])
            tuning.semilogx(losses.keys(), losses.values(), ".-", color=colour)
            tests = [result["test"] for result in results]
            final.plot(tests, [family] * len(tests), "o", color=colour, alpha=0.6)
        spread = max(lowest) - min(lowest)
        tuning.set(title=task, xlabel="peak", ylabel="validation loss")
        tuning.set_ylim(min(lowest) - 0.1 * spread, max(lowest) + 1.2 * spread)
        final.set_xlabel("test loss at the best peak, one dot a seed")
        final.invert_yaxis()
        final.locator_params(axis="x", nbins=5)
    headers = [f"{task}: {what}" for task in TASKS for what in ("peak", "test loss")]
    runs.print_table(["Family", *headers], list(rows.values()))
    runs.save(figure, "choosing-families")


if __name__ == "__main__":
    main()
