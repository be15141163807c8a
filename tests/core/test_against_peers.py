"""Each family against the real torch, transformers and Optax, at every step."""

import jax
import numpy as np
import optax
import pytest
import torch
import transformers as hf
from torch.optim import lr_scheduler as stock

import lrplan as lp

PEAK, STEPS = 0.1, 300


def rates_of(make):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=PEAK, momentum=0.9)
    scheduler, rates = make(optimizer), []
    for _ in range(STEPS):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return rates


TORCH = {
    "constant(0.1)": lambda o: stock.ConstantLR(o, 1.0),
    "step_decay(0.1, every=30, gamma=0.5)": lambda o: stock.StepLR(o, 30, 0.5),
    "multistep(0.1, milestones=[90, 30, 30])": lambda o: stock.MultiStepLR(o, [30, 30, 90]),
    "exponential(0.1, gamma=0.96)": lambda o: stock.ExponentialLR(o, 0.96),
    "cosine(0.1, end=0.01, total=300)": lambda o: stock.CosineAnnealingLR(o, 300, 0.01),
    "linear(0.1, end=10%, total=200)": lambda o: stock.LinearLR(o, 1, 0.1, 200),
    "polynomial(0.1, power=2, total=250)": lambda o: stock.PolynomialLR(o, 250, 2),
    "restarts(0.1, period=40)": lambda o: stock.CosineAnnealingWarmRestarts(o, 40),
    "restarts(0.1, period=7, growth=3, end=1e-3)": lambda o: stock.CosineAnnealingWarmRestarts(
        o, 7, 3, 1e-3
    ),
    "cyclic(0.01, 0.1, period=40)": lambda o: stock.CyclicLR(o, 0.01, PEAK, 20),
    "cyclic(0.01, 0.1, period=40, decay=0.5)": lambda o: stock.CyclicLR(
        o, 0.01, PEAK, 20, mode="triangular2"
    ),
    "one_cycle(0.1, rise=89, shape=cosine, end=4e-7, total=299)": lambda o: stock.OneCycleLR(
        o, PEAK, total_steps=300
    ),
    "one_cycle(0.1, rise=89, end=4e-7, total=299)": lambda o: stock.OneCycleLR(
        o, PEAK, total_steps=300, anneal_strategy="linear"
    ),
    "cosine(0.1, warmup=20, warmup_from=1%, total=300)": lambda o: stock.SequentialLR(
        o, [stock.LinearLR(o, 0.01, 1, 20), stock.CosineAnnealingLR(o, 280)], [20]
    ),
}
WARM = "0.1, warmup=20, warmup_from=0"
TRANSFORMERS = {
    f"constant({WARM})": lambda o: hf.get_constant_schedule_with_warmup(o, 20),
    f"linear({WARM}, total=250)": lambda o: hf.get_linear_schedule_with_warmup(o, 20, 250),
    f"cosine({WARM}, total=300)": lambda o: hf.get_cosine_schedule_with_warmup(o, 20, 300),
    f"polynomial({WARM}, power=2, end=1e-7, total=250)": lambda o: (
        hf.get_polynomial_decay_schedule_with_warmup(o, 20, 250, power=2)
    ),
    f"inverse_sqrt({WARM})": lambda o: hf.get_inverse_sqrt_schedule(o, 20),
    "inverse_sqrt(0.1, warmup=20).shift(-1) * chain(hold(0, over=1), hold(1))": lambda o: (
        hf.get_inverse_sqrt_schedule(o, 20)
    ),
    f"restarts({WARM}, period=70)": lambda o: hf.get_cosine_with_hard_restarts_schedule_with_warmup(
        o, 20, 300, 4
    ),
    f"wsd({WARM}, decay=50, shape=sqrt, total=280)": lambda o: hf.get_wsd_schedule(
        o, 20, 50, 280, decay_type="1-sqrt"
    ),
    f"wsd({WARM}, decay=50, shape=cosine, warmup_shape=cosine, total=280)": lambda o: (
        hf.get_wsd_schedule(o, 20, 50, 280, warmup_type="cosine")
    ),
}


@pytest.mark.parametrize(("text", "make"), [*TORCH.items(), *TRANSFORMERS.items()])
def test_torch_and_transformers(text, make):
    ours = lp.parse(text).values(STEPS)
    np.testing.assert_allclose(ours, rates_of(make), rtol=0, atol=1e-12 * PEAK)


OPTAX = {
    "constant(0.1)": optax.constant_schedule(PEAK),
    f"constant({WARM})": optax.warmup_constant_schedule(0, PEAK, 20),
    "linear(0.1, end=0.01, total=200)": optax.linear_schedule(PEAK, 0.01, 200),
    "polynomial(0.1, power=1.5, end=0.01, total=200)": optax.polynomial_schedule(
        PEAK, 0.01, 1.5, 200
    ),
    "cosine(0.1, end=10%, total=200)": optax.cosine_decay_schedule(PEAK, 200, 0.1),
    f"cosine({WARM}, end=0.01, total=250)": optax.warmup_cosine_decay_schedule(
        0, PEAK, 20, 250, 0.01
    ),
    "exponential(0.1, gamma=0.5, every=40)": optax.exponential_decay(PEAK, 40, 0.5),
    f"exponential({WARM}, gamma=0.5, every=40)": optax.warmup_exponential_decay_schedule(
        0, PEAK, 20, 40, 0.5
    ),
    "step_decay(0.1, every=40, gamma=0.5)": optax.exponential_decay(PEAK, 40, 0.5, staircase=True),
    "multistep(0.1, milestones=[30, 90])": optax.piecewise_constant_schedule(
        PEAK, {30: 0.1, 90: 0.1}
    ),
    "one_cycle(0.1, rise=30%, shape=cosine, end=4e-7, total=200)": optax.cosine_onecycle_schedule(
        200, PEAK
    ),
    "interpolate([0, 50, 120], [0.1, 0.05, 0.1])": optax.piecewise_interpolate_schedule(
        "linear", PEAK, {50: 0.5, 120: 2.0}
    ),
    "restarts(0.1, period=100, growth=2)": optax.sgdr_schedule(
        [
            {"init_value": 0, "peak_value": PEAK, "warmup_steps": 0, "decay_steps": n}
            for n in (100, 200)
        ]
    ),
}


@pytest.mark.parametrize(("x64", "tolerance"), [(False, 1e-6), (True, 1e-12)])
@pytest.mark.parametrize("text", OPTAX)
def test_optax(text, x64, tolerance):
    with jax.enable_x64(x64):
        steps = jax.numpy.arange(STEPS)
        ours, theirs = jax.jit(lp.parse(text))(steps), jax.vmap(OPTAX[text])(steps)
    assert ours.dtype == ("float64" if x64 else "float32")
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * PEAK)
