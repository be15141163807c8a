"""Adam on a Transformer at high rates, with and without warmup.

python -m benchmarks.experiments.warmup
"""

from functools import partial

import numpy as np
import torch

import lrplan as lp
from benchmarks.experiments import datasets, runs
from benchmarks.tiny_transformer import Transformer
from lrplan.report import figures

STEPS = 400
PEAKS = (0.002, 0.004, 0.008, 0.016, 0.032, 0.064)
SEEDS = (0, 1, 2)
WARMUPS = {"no warmup": 0, "10% warmup": "10%"}
SHOWN = 0.016  # the peak whose training curves are drawn


@runs.cached
def train(sources: runs.Sources, norm: str, warmup: str, peak: float, seed: int) -> dict:
    torch.manual_seed(seed)
    model, data = Transformer(32, 4, post_norm=norm == "post-norm"), datasets.text(sources)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    schedule = lp.cosine(peak, warmup=WARMUPS[warmup], total=STEPS)
    losses = list(runs.updates(model, optimizer, schedule, data, seed, batch_size=8))
    return {"losses": losses, **runs.scores(data, partial(runs.predict, model))}


def main() -> None:
    sources = runs.start(__doc__).sources
    figure, panels = figures.panels(2, 2, size=(4.4, 2.9), share_x=False)
    headers, rows = ["Peak"], [[peak] for peak in PEAKS]
    for column, norm in enumerate(("post-norm", "pre-norm")):
        by_peak, by_step = panels[column], panels[2 + column]
        for warmup, colour in zip(WARMUPS, figures.COLOURS[1::-1], strict=True):
            results = {p: [train(sources, norm, warmup, p, s) for s in SEEDS] for p in PEAKS}
            best = min(PEAKS, key=lambda peak: runs.mean_and_error(results[peak], "validation"))
            headers.append(f"{norm}, {warmup}")
            for row, peak in zip(rows, PEAKS, strict=True):
                row.append(("**{}**" if peak == best else "{}").format(runs.cell(results[peak])))
            tests = np.array([[result["test"] for result in results[peak]] for peak in PEAKS])
            by_peak.semilogx(PEAKS, tests.mean(1), color=colour, label=warmup)
            by_peak.semilogx(PEAKS, tests, ".", color=colour)
            for result in results[SHOWN]:
                smooth = np.convolve(result["losses"], np.full(10, 0.1), "valid")
                by_step.plot(smooth, color=colour, linewidth=0.8)
        by_peak.set(title=norm, xlabel="peak", ylabel="test loss")
        by_peak.set_xticks(PEAKS, map(str, PEAKS))
        by_peak.minorticks_off()
        by_step.set(xlabel="step", ylabel=f"training loss at peak {SHOWN}")
    panels[0].legend()
    runs.print_table(headers, rows)
    runs.save(figure, "choosing-warmup")


if __name__ == "__main__":
    main()
