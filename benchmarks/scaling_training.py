"""Sweep the tiny Transformer at three widths, advise a wider one, and train a grid there.

    python benchmarks/scaling_training.py

It takes about 10 minutes of one core. Finished runs are kept in out/scaling, beside the table
that `lrplan scale` reads. Delete that folder to train them again.
"""

import csv
import io
import json
import statistics
from pathlib import Path

import tiny_transformer

import lrplan as lp
from lrplan.files import write_whole
from lrplan.forecast import fit_sweep

FOLDER = Path(__file__).resolve().parents[1] / "out" / "scaling"
BATCH_TOKENS = 16 * tiny_transformer.CONTEXT
PEAKS = [6.25e-4 * 2**doublings for doublings in range(8)]
SMALL_WIDTHS, SMALL_STEPS = (16, 32, 64), (400, 1200)
WIDTH, STEPS, SEEDS = 160, 1200, (0, 1)


def params(width: int) -> int:
    return sum(p.numel() for p in tiny_transformer.Transformer(width).blocks.parameters())


def final_loss(width: int, steps: int, peak: float, seed: int = 0) -> float:
    kept = FOLDER / f"{width}-{steps}-{peak:.4g}-{seed}.json"
    if not kept.exists():
        schedule = lp.cosine(peak, warmup="5%", end="10%", total=steps)
        history = tiny_transformer.train(schedule, steps, seed, width=width, validate_every=steps)
        write_whole(kept, json.dumps(history.validation[-1]).encode())
    return json.loads(kept.read_text())


def small_sweep() -> Path:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["params", "tokens", "batch_tokens", "peak", "loss"])
    for width in SMALL_WIDTHS:
        for steps in SMALL_STEPS:
            for peak in PEAKS:
                loss = round(final_loss(width, steps, peak), 4)
                table.writerow([params(width), steps * BATCH_TOKENS, BATCH_TOKENS, peak, loss])
    write_whole(FOLDER / "sweep.csv", text.getvalue().encode())
    return FOLDER / "sweep.csv"


def wide_loss(peak: float) -> float:
    return statistics.mean(final_loss(WIDTH, STEPS, peak, seed) for seed in SEEDS)


def confirm() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    table = small_sweep()
    grid = {peak: wide_loss(peak) for peak in PEAKS[1:7]}

    advice = fit_sweep(table).advise(params(WIDTH), STEPS * BATCH_TOKENS, BATCH_TOKENS)
    print(advice, end="\n\n")
    best = min(grid.values())
    print(f"Trained at width {WIDTH}, the mean of {len(SEEDS)} seeds:")
    for peak, loss in sorted({**grid, advice.peak: wide_loss(advice.peak)}.items()):
        mark = "  advised" if peak == advice.peak else ""
        print(f"  peak {peak:<8.3g} loss {loss:.4f}  {1000 * (loss / best - 1):+6.1f}‰{mark}")


if __name__ == "__main__":
    confirm()
