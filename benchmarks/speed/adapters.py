"""What a training step pays for its schedule. Lightning, Trainer and Accelerate use Scheduler."""

import os
import sys
import warnings
from itertools import count
from pathlib import Path

import jax
import optax
import torch
import transformers
from timing import RACE, header, race

import lrplan as lp

os.environ.setdefault("KERAS_BACKEND", "jax")
sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

TOTAL, WARMUP, BATCH = 10**8, 1000, 200
S = lp.cosine(1e-3, warmup=WARMUP, total=TOTAL)


def optimizer(rates):
    groups = [{"params": [torch.zeros(1, requires_grad=True)], "lr": rate} for rate in rates]
    return torch.optim.SGD(groups)


def ours(rates):
    """Our hooks run inside optimizer.step(), so they are called here just as torch calls them."""
    sgd = optimizer(rates)
    scheduler = lp.torch.Scheduler(sgd, S)

    hooks = [*sgd._optimizer_step_pre_hooks.values(), *sgd._optimizer_step_post_hooks.values()]

    def job():
        for _ in range(BATCH):
            for hook in hooks:
                hook(sgd, (), {})
            scheduler.step()

    return job


def stock(scheduler):
    def job():
        for _ in range(BATCH):
            scheduler.step()

    return job


def timm(rates):
    from peers import import_part

    scheduler = import_part("timm.scheduler").CosineLRScheduler(
        optimizer(rates), TOTAL, warmup_t=WARMUP, t_in_epochs=False
    )
    starts = count(0, BATCH)

    def job():
        start = next(starts)
        for step in range(start, start + BATCH):
            scheduler.step_update(step)

    return job


def schedulers():
    warnings.simplefilter("ignore")
    header("`Scheduler.step()` and its hooks", *RACE)
    cases = {f"{n} group{'s' * (n > 1)}": [1e-3] * n for n in (1, 8, 300)}
    cases |= {f"{n} groups, different rates": [1e-3 * 0.99**i for i in range(n)] for n in (8, 300)}
    for label, rates in cases.items():
        peers = {
            "timm": timm(rates),
            "torch": stock(torch.optim.lr_scheduler.CosineAnnealingLR(optimizer(rates), TOTAL)),
            "transformers": stock(
                transformers.get_cosine_schedule_with_warmup(optimizer(rates), WARMUP, TOTAL)
            ),
        }
        race(label, ours(rates), peers, calls=BATCH, rounds=15)
    mine, theirs = (optimizer([torch.tensor(1e-3) for _ in range(8)]) for _ in range(2))
    peer = stock(transformers.get_cosine_schedule_with_warmup(theirs, WARMUP, TOTAL))
    rates = [group["lr"] for group in mine.param_groups]
    race("8 groups, tensor rates", ours(rates), {"transformers": peer}, calls=BATCH)


def traced():
    import keras

    header("JAX and Keras", *RACE)
    peer = optax.warmup_cosine_decay_schedule(0, 1e-3, WARMUP, TOTAL)
    step, steps = jax.numpy.int32(5000), jax.numpy.arange(100_000) * 1000

    def waiting(function, argument):
        return lambda: jax.block_until_ready(function(argument))

    def scanned(schedule):
        return jax.jit(lambda steps: jax.lax.scan(lambda _, t: (0, schedule(t)), 0, steps)[1])

    for label, wrap, argument, calls in (
        ("one call under `jit`", jax.jit, step, 1),
        ("a step of a `scan`", scanned, steps, len(steps)),
        ("one call without `jit`", lambda schedule: schedule, step, 1),
    ):
        race(
            label,
            waiting(wrap(S), argument),
            {"Optax": waiting(wrap(peer), argument)},
            calls,
            rounds=25,
        )
    variable = keras.Variable(5000, dtype="int32")
    theirs = keras.optimizers.schedules.CosineDecay(
        0, TOTAL, warmup_target=1e-3, warmup_steps=WARMUP
    )
    mine = lp.keras.Schedule(S)
    race("Keras, eager", waiting(mine, variable), {"Keras": waiting(theirs, variable)})
    race(
        "Keras, under `jit`",
        waiting(jax.jit(mine), step),
        {"Keras": waiting(jax.jit(theirs), step)},
        rounds=25,
    )
