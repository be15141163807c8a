"""A snapshot ensemble against one model, and against separate models, at equal training cost.

python -m benchmarks.experiments.snapshots
"""

import copy
from functools import partial

import torch

import lrplan as lp
from benchmarks.experiments import datasets, runs
from benchmarks.experiments.models import OPTIMIZERS, mlp
from lrplan.report import figures

BUDGETS = (2_000, 16_000)  # steps in all: 2.6 and 20 epochs
MEMBERS = 4
WAYS = ("one model", "snapshot ensemble", "separate models")


def weights_at(data: runs.Data, schedule: lp.Schedule, steps: list[int], seed: int) -> list:
    torch.manual_seed(seed)
    model = mlp(datasets.PIXELS, 128, 10)
    optimizer = OPTIMIZERS["momentum"](model.parameters())
    training = enumerate(runs.updates(model, optimizer, schedule, data, seed, batch_size=64), 1)
    return [copy.deepcopy(model) for step, _ in training if step in steps] or [model]


@runs.cached
def train(sources: runs.Sources, budget: int, way: str, peak: float, seed: int) -> dict:
    data, share = datasets.fashion(sources), budget // MEMBERS
    if way == "one model":
        models = weights_at(data, lp.cosine(peak, total=budget), [budget], seed)
    elif way == "snapshot ensemble":
        schedule = lp.restarts(peak, period=share, total=budget)
        models = weights_at(data, schedule, schedule.cycle_ends(), seed)
    else:
        seeds = range(MEMBERS * seed, MEMBERS * (seed + 1))
        models = [weights_at(data, lp.cosine(peak, total=share), [share], s)[0] for s in seeds]

    def pooled(inputs: torch.Tensor) -> torch.Tensor:
        """Logits whose softmax is the mean of the members' probabilities."""
        return torch.stack([runs.predict(m, inputs).log_softmax(-1) for m in models]).logsumexp(0)

    return {
        **runs.scores(data, pooled),
        "last": runs.scores(data, partial(runs.predict, models[-1])),
    }


def main() -> None:
    sources = runs.start(__doc__).sources
    figure, panels = figures.panels(1, len(BUDGETS), size=(4.4, 2.3), share_x=False)
    rows = []
    for budget, axes in zip(BUDGETS, panels, strict=True):
        found = {way: runs.tuned(partial(train, sources, budget, way), 0.05) for way in WAYS}
        peak, results = found["snapshot ensemble"]
        found["last snapshot alone"] = peak, [result["last"] for result in results]
        for way, (peak, results) in found.items():
            cells = runs.cell(results), runs.cell(results, "accuracy")
            rows.append([f"{budget:,}", way, f"{peak:g}", *cells])
            axes.plot([result["test"] for result in results], [way] * len(results), "o", alpha=0.6)
        axes.set(title=f"{budget:,} steps in all", xlabel="test loss, one dot a seed")
        axes.invert_yaxis()
    panels[1].tick_params(labelleft=False)
    runs.print_table(["Steps", "Way", "Peak", "Test loss", "Accuracy, %"], rows)
    runs.save(figure, "choosing-snapshots")


if __name__ == "__main__":
    main()
