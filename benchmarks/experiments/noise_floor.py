"""The noise floor is proportional to rate / batch size, and decay removes it.

    python -m benchmarks.experiments.noise_floor

The model is softmax regression with an L2 penalty, on 20 principal components of Fashion-MNIST.
That is convex, so its lowest loss is known and the excess over it can be measured.
"""

import functools
from itertools import product

import numpy as np
import torch
from torch.nn import functional

import lrplan as lp
from benchmarks.experiments import datasets, runs
from lrplan.report import figures

IMAGES, COMPONENTS, PENALTY = 5000, 20, 0.05
RATES = (0.05, 0.1, 0.2, 0.4)
BATCH_SIZES = (8, 32, 128)
SEEDS = (0, 1, 2)
STEPS, COOLDOWN, EVERY = 4000, 2000, 20
SETTLED = 1000  # the floor is averaged from here to the cooldown


def objective(weights: torch.Tensor, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(inputs @ weights, labels) + PENALTY / 2 * weights.square().sum()


@functools.cache
def problem(sources: runs.Sources) -> tuple[torch.Tensor, torch.Tensor, float, float]:
    """Whitened inputs, labels, the lowest loss, and the variance of one image's gradient there."""
    images, labels = (part[:IMAGES] for part in datasets.read_images(sources.images, "train"))
    left = torch.linalg.svd((images - images.mean(0)).double(), full_matrices=False)[0]
    inputs = left[:, :COMPONENTS] * IMAGES**0.5
    weights = torch.zeros(COMPONENTS, 10, dtype=torch.double, requires_grad=True)
    for _ in range(500):  # whole-batch descent gains a factor of at least 1 - PENALTY a step
        weights = weights - torch.autograd.grad(objective(weights, inputs, labels), weights)[0]
    errors = (inputs @ weights).softmax(1) - functional.one_hot(labels)
    variance = (inputs[:, :, None] * errors[:, None, :]).var(0).sum()
    return inputs, labels, objective(weights, inputs, labels).item(), variance.item()


@runs.cached
def excess(sources: runs.Sources, rate: float, batch_size: int, seed: int) -> list[float]:
    """The whole training set's loss above its lowest, after every EVERY steps of plain SGD."""
    inputs, labels, lowest, _ = problem(sources)
    generator = torch.Generator().manual_seed(seed)
    weights = torch.zeros(COMPONENTS, 10, dtype=torch.double, requires_grad=True)
    schedule, curve = lp.wsd(rate, decay=COOLDOWN, total=STEPS), []
    for step, rows in enumerate(torch.randint(IMAGES, (STEPS, batch_size), generator=generator)):
        (gradient,) = torch.autograd.grad(objective(weights, inputs[rows], labels[rows]), weights)
        with torch.no_grad():
            weights -= schedule(step) * gradient
            if (step + 1) % EVERY == 0:
                curve.append(objective(weights, inputs, labels).item() - lowest)
    return curve


def main() -> None:
    sources = runs.start(__doc__).sources
    settings = list(product(RATES, BATCH_SIZES))
    curves = np.array([[excess(sources, *each, seed) for seed in SEEDS] for each in settings]).mean(
        1
    )
    steps = np.arange(EVERY, STEPS + 1, EVERY)
    ratios = np.array([rate / size for rate, size in settings])
    floors = curves[:, (steps > SETTLED) & (steps <= STEPS - COOLDOWN)].mean(1)
    predicted = ratios * problem(sources)[3] / 4

    figure, (by_step, by_ratio) = figures.panels(1, 2, size=(4.4, 3.2), share_x=False)
    for rate, size in ((0.4, 8), (0.1, 8), (0.4, 32), (0.1, 128)):
        curve = curves[settings.index((rate, size))]
        by_step.semilogy(steps, curve, linewidth=1, label=f"rate {rate}, batch {size}")
    by_step.axvspan(STEPS - COOLDOWN, STEPS, color="0.93", zorder=0)
    by_step.set(xlabel="step (shaded: decay to 0)", ylabel="loss above the lowest", ylim=(1e-5, 1))
    by_step.legend(fontsize="small", ncols=2, loc="lower left")
    by_ratio.loglog(ratios, floors, "o", label="at a constant rate")
    by_ratio.loglog(ratios, curves[:, -1], "o", label="after the decay")
    by_ratio.loglog(np.sort(ratios), np.sort(predicted), "k-", linewidth=0.8, label="theory")
    by_ratio.set_xlabel("rate / batch size")
    by_ratio.legend(fontsize="small")

    logs = np.column_stack([np.log(settings), np.ones(len(settings))])
    powers = np.linalg.lstsq(logs, np.log(floors), rcond=None)[0]
    agreement, gains = floors / predicted, floors / curves[:, -1]
    print(f"floor ∝ rate^{powers[0]:.2f} × batch^{powers[1]:.2f}")
    print(f"floor / theory: {agreement.min():.2f} to {agreement.max():.2f}")
    print(f"the decay divides the excess by {gains.min():.0f} to {gains.max():.0f}")
    runs.save(figure, "choosing-noise-floor")


if __name__ == "__main__":
    main()
