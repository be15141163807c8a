"""Calling, building and reading schedules."""

import random
import tracemalloc

import jax
import lrsched
import numpy as np
import optax
from timing import RACE, best_times, header, race, row

import lrplan as lp

N, PEAK = 1_000_000, 1e-3
COSINE = lrsched.cosine(base_lr=PEAK, min_lr=0, total_steps=N)
# Our text form, then the same curve in lrsched and in Optax, where they have it.
FAMILIES = {
    "step_decay": (
        "step_decay(1e-3, every=100k, gamma=0.5)",
        lrsched.step_decay(base_lr=PEAK, drop=0.5, step_size=100_000),
        optax.exponential_decay(PEAK, 100_000, 0.5, staircase=True),
    ),
    "exponential": (
        "exponential(1e-3, gamma=0.99999)",
        lrsched.exponential(base_lr=PEAK, gamma=0.99999),
        optax.exponential_decay(PEAK, 1, 0.99999),
    ),
    "warmup + cosine": (
        "cosine(1e-3, warmup=1%, total=1M)",
        lrsched.with_warmup(COSINE, warmup_steps=10_000, start_lr=0),
        optax.warmup_cosine_decay_schedule(0, PEAK, 10_000, N),
    ),
    "restarts": (
        "restarts(1e-3, period=100k)",
        lrsched.cosine_restarts(base_lr=PEAK, min_lr=0, period=100_000, t_mult=1),
        None,
    ),
    "wsd": (
        "wsd(1e-3, warmup=1%, total=1M)",
        lrsched.warmup_stable_decay(
            base_lr=PEAK,
            warmup_steps=10_000,
            decay_steps=200_000,
            total_steps=N,
            final_lr=0,
            warmup_start=0,
            decay_shape="linear",
        ),
        None,
    ),
}
STEPS = random.Random(0).sample(range(N), 1000)


def calling(schedule):
    def job():
        for step in STEPS:
            schedule(step)

    return job


def scalars():
    header("One call, at random steps", *RACE)
    for name, (text, peer, _) in FAMILIES.items():
        ours = calling(lp.parse(text))
        race(name, ours, {"lrsched": calling(peer)}, calls=len(STEPS), rounds=25)
    text, _, eager = FAMILIES["warmup + cosine"]
    s = lp.parse(text)
    race(
        "warmup + cosine, against Optax",
        lambda: s(500_000),
        {"Optax": lambda: float(eager(500_000))},
    )
    s = lp.restarts(PEAK, period=1000, growth=1.5)
    near, far = best_times(lambda: s(10), lambda: s(10**12))
    row("restarts at step 10", near, "", "")
    row("restarts at step 10^12", far, "", "")


def curves():
    header("A whole curve", "1,000 steps", "1M steps", "Times one `np.cos`", "Speed-up over Optax")
    angles, steps = np.linspace(0, np.pi, N), jax.numpy.arange(N)
    for name, (text, _, peer) in FAMILIES.items():
        s = lp.parse(text)
        jobs = [lambda s=s: s.values(1000), lambda s=s: s.values(N), lambda: np.cos(angles)]
        jobs += [lambda peer=peer: peer(steps).block_until_ready()] * bool(peer)
        small, large, cosine, *theirs = best_times(*jobs)
        row(
            name,
            small,
            large,
            f"{large / cosine:.2f}",
            *[f"{t / large:.2f}×" for t in theirs] or [""],
        )


def large():
    header("Large and long", *RACE)
    ramps = [(i % 7 * 1e-4, i % 5 * 1e-4) for i in range(1000)]

    def build():
        return lp.chain(*(lp.ramp(a, b, over=1000) for a, b in ramps))

    chain = build()
    theirs = lrsched.sequential(
        [(1000, lrsched.linear(base_lr=a, end_lr=b, total_steps=1000)) for a, b in ramps]
    )
    race("1,000 phases: one call", calling(chain), {"lrsched": calling(theirs)}, len(STEPS))
    joined = optax.join_schedules(
        [optax.linear_schedule(a, b, 1000) for a, b in ramps], range(1000, N, 1000)
    )
    every = np.arange(N)
    race(
        "1,000 phases: the curve",
        chain.values,
        {"Optax": lambda: joined(every).block_until_ready()},
        rounds=1,
    )
    at, values = every * 3, np.random.default_rng(0).random(N)
    points, asked = lp.interpolate(at, values), np.arange(3 * N - 3)
    race(
        "1M points: the curve",
        points.values,
        {"np.interp": lambda: np.interp(asked, at, values)},
        rounds=3,
    )
    floats = at.astype(float)
    race(
        "1M points: one call",
        calling(points),
        {"np.interp": calling(lambda step: np.interp(step, floats, values))},
        len(STEPS),
    )
    short, long, longest = FAMILIES["warmup + cosine"][0], str(chain), str(points)
    huge = lp.wsd(PEAK, warmup="1%", total=10**12)

    def summarise():
        return lp.analysis.sums(huge), lp.analysis.remarks(huge), huge.phases

    def extend_often():
        s = lp.cosine(PEAK, end="10%", total=2000)
        for taken in range(1000, N + 1, 1000):
            s = s.extend(at=taken, total=taken + 2000)

    summarise()
    tracemalloc.start()
    summarise()
    memory = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    for label, job in {
        "build a family": lambda: lp.cosine(PEAK, warmup="1%", total=N),
        "parse a family": lambda: lp.parse(short),
        "1,000 phases: build": build,
        "1,000 phases: parse": lambda: lp.parse(long),
        "1,000 extensions": extend_often,
        "1M points: build": lambda: lp.interpolate(at, values),
        "1M points: parse": lambda: lp.parse(longest),
        f"summary of 10^12 steps ({memory:.0f} MB)": summarise,
    }.items():
        row(label, *best_times(job, rounds=3), "", "")
