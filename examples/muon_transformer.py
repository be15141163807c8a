"""Muon and AdamW, a momentum warmup and a growing batch, all under one scheduler.

It trains the tiny Transformer of benchmarks/, and then again from a checkpoint, to the same bits.
"""

import math
import sys
import tempfile
from pathlib import Path

import torch

import lrplan as lp

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

import tiny_transformer as tiny

RATES = lp.wsd(1.0, warmup="5%", warmup_from="10%", decay="30%", total="50k tok")
MOMENTUM = lp.ramp(0.85, 0.95, over="10k tok")
BATCH_SIZE = lp.ramp(8, 32, over="25k tok")


def build():
    torch.manual_seed(0)
    model = tiny.Transformer()
    hidden = [weight for weight in model.blocks.parameters() if weight.ndim == 2]
    others = [weight for weight in model.parameters() if all(weight is not h for h in hidden)]
    muon = torch.optim.Muon(hidden, lr=0.03)
    adamw = torch.optim.AdamW([{"params": others, "batch_size": 8}], lr=0.01)

    # Each optimizer keeps its own rate as its peak. A setting goes to the groups that have it.
    # The batch grows, so tokens are what moves the schedules on.
    settings = {"momentum": MOMENTUM, "batch_size": BATCH_SIZE}
    scheduler = lp.torch.Scheduler(
        [muon, adamw], RATES, scales="own", settings=settings, count="tokens"
    )
    return {"model": model, "muon": muon, "adamw": adamw, "scheduler": scheduler}


def train(model, muon, adamw, scheduler, stop_at=math.inf):
    while not scheduler.is_finished and scheduler.seen < stop_at:
        batch_size = round(adamw.param_groups[0]["batch_size"])
        inputs, targets = next(tiny.batches(seed=scheduler.seen, batch_size=batch_size))
        model.zero_grad()
        tiny.loss(model(inputs), targets).backward()
        muon.step()
        adamw.step()
        scheduler.step(seen=scheduler.seen + inputs.numel())


def main():
    unbroken, resumed = build(), build()
    with tempfile.TemporaryFile() as file:
        train(**unbroken, stop_at=5_000)  # the momentum and the batch are still growing
        torch.save({name: part.state_dict() for name, part in unbroken.items()}, file)
        train(**unbroken)

        file.seek(0)
        for name, state in torch.load(file, weights_only=True).items():
            resumed[name].load_state_dict(state)
        train(**resumed)

    pairs = zip(unbroken["model"].parameters(), resumed["model"].parameters(), strict=True)
    inputs, targets = tiny.validation_batch()
    print(f"held-out loss: {tiny.loss(resumed['model'](inputs), targets):.3f}")
    print(f"resumed bit for bit: {all(torch.equal(a, b) for a, b in pairs)}")


if __name__ == "__main__":
    main()
