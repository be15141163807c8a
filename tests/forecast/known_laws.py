"""Losses from known laws, summed plainly over every step, and runs made from them."""

import functools
import math

import numpy as np

import lrplan as lp
from lrplan import forecast

PEAK, WARMUP, TOTAL, START = 1e-3, 100, 5000, 0.05
TRUTH = {
    "level": 2.95,
    "gain": 0.09,
    "alpha": 0.42,
    "head_start": 0.01,
    "progress_power": 0.75,
    "transient": 0.0,
    "noise": 0.22,
    "noise_power": 0.95,
    "log_memory": 3.0,
    "log_tail": -0.4,
    "log_decay": 1.0,
    "log_first_norm": 6.0,
}
CONSTANT = lp.constant(PEAK, warmup=WARMUP).bind(steps=TOTAL)
COSINE = lp.cosine(PEAK, warmup=WARMUP, end="10%", total=TOTAL)
TWO_STAGE = lp.multistep(PEAK, warmup=WARMUP, milestones=[2500], gamma=0.3).bind(steps=TOTAL)
WSD = lp.wsd(PEAK, warmup=WARMUP, total=TOTAL)
LINEAR = lp.linear(PEAK, warmup=WARMUP, total=TOTAL)
RESTARTS = lp.restarts(PEAK, warmup=WARMUP, period=2450, end="10%").bind(steps=TOTAL)
FITTED = (CONSTANT, COSINE, TWO_STAGE)


def plain_loss(schedule, steps, unit=TOTAL, truth=TRUTH):
    """The formula of docs/evidence/forecasting.md, one update at a time."""
    level, gain, alpha, head_start, p, transient, noise, q, *logs = truth.values()
    memory, tail, decay, first = map(math.exp, logs)
    square, rates = first / unit, []
    constant_run = square * math.exp(-decay) + (1 - math.exp(-decay)) / decay
    for rate in (schedule.values(int(max(steps))) / PEAK).tolist():
        change = (rate**2 - decay * rate * square) / unit
        rates.append(rate / math.sqrt((square + change / 2) / constant_run))
        square += change
    losses = []
    for step in steps:
        past = np.array(rates[:step][::-1])
        kept = (1 + np.r_[0, np.cumsum(past)] / (memory * tail)) ** -tail
        progress = head_start + np.sum(past**p) / unit
        recent_rate = np.sum(past**q * -np.diff(kept))
        early = transient / (0.12 + (progress / START) ** 2)
        losses.append(level + gain * (progress**-alpha - 1) / alpha + early + noise * recent_rate)
    return np.array(losses)


def multi_power_loss(schedule, steps):
    """The law of Luo et al., which has another form than the one that is fitted."""
    rates, losses = schedule.values(int(max(steps))), []
    for step in steps:
        after = np.maximum(rates[WARMUP:step], 1e-12)
        since = np.cumsum(after[::-1])[::-1]
        drops = -np.diff(rates[WARMUP - 1 : step])
        cooled = np.sum(drops * (1 - (1 + 2 * after**-0.5 * since) ** -0.6))
        losses.append(2.6 + 0.6 * rates[:step].sum() ** -0.5 - 150 * cooled)
    return np.array(losses)


@functools.cache
def clean_run(schedule, law=plain_loss):
    steps = np.arange(50, schedule.total + 1, 50)
    return forecast.Run(schedule, steps, law(schedule, steps))


def noisy_run(schedule, noise=0.001, seed=0, law=plain_loss):
    run = clean_run(schedule, law)
    jitter = np.random.default_rng(seed).normal(0, noise, len(run.steps))
    return run._replace(losses=run.losses + jitter)


def usual_runs(noise=0.001, law=plain_loss):
    return [noisy_run(schedule, noise, seed, law) for seed, schedule in enumerate(FITTED)]


@functools.cache
def usual_law():
    return forecast.fit(usual_runs())


def true_final(schedule):
    return plain_loss(schedule, [schedule.total])[0]
