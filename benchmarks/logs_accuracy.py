"""How often `check` and `identify` are right, on seeded random runs and on real logs.

    python benchmarks/logs_accuracy.py [--runs 200] [--mistakes 100] [--data FOLDER] [--verbose]

FOLDER holds the eight public `trainer_state.json` files named in REAL.
"""

from __future__ import annotations

import argparse
import random
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import lrplan as lp
from lrplan.analysis.checking import CannotTell, check
from lrplan.analysis.identifying import identify
from lrplan.logs import read

REAL = {
    "linear-long": (lp.linear, 5e-5, 0, 215_337),
    "constant-after-warmup": (lp.constant, 3e-6, 1000, 100_000),
    "cosine-every-step": (lp.cosine, 2e-5, 26, 837),
    "linear-skipped-updates": (lp.linear, 1e-5, 500, 5000),
    "linear-unfinished": (lp.linear, 5e-5, 0, 4440),
    "linear-newer-offset": (lp.linear, 2e-4, 0, 375),
    "cosine-six-points": (lp.cosine, 2e-5, 21, 692),
    "constant": (lp.constant, 1e-5, 0, 12_030),
}
ROUNDINGS = {
    "exact": lambda rates, peak: rates,
    "float32": lambda rates, peak: rates.astype(np.float32).astype(float),
    "2 digits": lambda rates, peak: np.array([float(f"{r:.1e}") for r in rates]),
    "3 digits": lambda rates, peak: np.array([float(f"{r:.2e}") for r in rates]),
    "4 digits": lambda rates, peak: np.array([float(f"{r:.3e}") for r in rates]),
    "decimals": lambda rates, peak: np.array(
        [round(r, 2 - int(np.floor(np.log10(peak)))) for r in rates.tolist()]
    ),
}


def random_plan(rng):
    """A family and its arguments."""
    total = rng.choice([100, 375, 692, 1000, 4440, 20_000, 215_337])
    part = lambda *shares: max(round(total * rng.choice(shares)), 2)  # noqa: E731
    end = {"end": rng.choice([0, 0, "10%", "1%"])}
    family, own = rng.choice(
        [
            *[("linear", end), ("cosine", end)] * 3,
            ("constant", {}),
            ("polynomial", {"power": rng.choice([0.5, 0.9, 2]), **end}),
            ("wsd", {"decay": part(0.2, 0.4), "shape": rng.choice(["linear", "cosine", "sqrt"])}),
            ("step_decay", {"every": part(0.2, 0.3), "gamma": rng.choice([0.1, 0.5])}),
            ("multistep", {"milestones": [part(0.5), part(0.75)]}),
            ("exponential", {"gamma": rng.choice([0.5, 0.9]), "every": part(0.1, 0.25)}),
            ("inverse_time", {"timescale": part(0.1), "power": rng.choice([1, 0.75])}),
            ("inverse_sqrt", {"warmup": part(0.05, 0.1)}),
            ("restarts", {"period": part(0.2), "growth": rng.choice([1, 2]), **end}),
            ("cyclic", {"low": "10%", "period": part(0.2, 0.4), "decay": rng.choice([1, 0.5])}),
            ("one_cycle", {"rise": part(0.3), "shape": rng.choice(["linear", "cosine"])}),
        ]
    )
    arguments = {"peak": rng.choice([0.1, 1e-3, 3e-4, 5e-5, 2.5e-5]), "total": total}
    if family not in ("cyclic", "one_cycle") and rng.random() < 0.75:
        arguments["warmup"] = part(0.03, 0.06, 0.1)
        arguments |= rng.choice(
            [{}] * 3
            + [{"warmup_from": 0}] * 5
            + [{"warmup_from": "10%"}, {"warmup_from": "1%", "warmup_shape": "geometric"}]
            + [{"warmup_shape": rng.choice(["cosine", "log", "sqrt", 2])}]
        )
    return family, arguments | own


def random_log(rng, schedule):
    """The steps and rates that a logger might keep, and a description of it."""
    total, offset = schedule.total, rng.choice([0, 1])
    every = max(1, total // rng.choice([20, 50, 200, 1000]))
    steps = np.arange(rng.choice([every, offset]), total + offset, every)
    skips = []
    if total > 300 and rng.random() < 0.3:
        skips = rng.sample(range(30), rng.choice([1, 2, 4, total // 100 if total < 2000 else 16]))
        skips += rng.sample(range(30, total), total // 2000)
    lags = offset + np.searchsorted(sorted(skips), steps - offset)
    rounding = rng.choice(["exact", "exact", *ROUNDINGS])
    rates = ROUNDINGS[rounding](schedule(steps - lags), schedule.peak)
    return steps, rates, lags, f"every {every}, {rounding}, offset {offset}, {len(skips)} skips"


def verdict_on(plan, steps, rates):
    """A question counts as neither a pass nor a failure."""
    try:
        return check(plan, steps, rates)
    except CannotTell as doubt:
        return SimpleNamespace(passed=None, cause=None, first_bad_step=None, notes=str(doubt))


def trials(family, arguments, steps, rates, lags):
    """Each question, whether the answer was right, and the answer."""

    def against(**changes):
        return verdict_on(family(**{**arguments, **changes}), steps, rates)

    right = against()
    yield "the true schedule passes", bool(right.passed), (right.cause, right.notes)
    yield "the true schedule does not fail", right.passed is not False, right.cause
    wrong = {"peak 5% higher": ("factor", {"peak": arguments["peak"] * 1.05})}
    if family in (lp.linear, lp.cosine, lp.polynomial, lp.wsd, lp.one_cycle):
        wrong["total 10% longer"] = "total", {"total": round(arguments["total"] * 1.1)}
        wrong["total 10% shorter"] = "total", {"total": round(arguments["total"] * 0.9)}
    for name, (cause, changes) in wrong.items():
        verdict = against(**changes)
        yield f"{name} fails", verdict.passed is False, verdict.notes
        if verdict.cause:
            yield f"{name} is named", verdict.cause.name == cause, verdict.cause.text
    try:
        found = identify(steps, rates)
    except CannotTell as doubt:
        found = SimpleNamespace(schedule=None, problem=str(doubt), exact=False)
    if found.exact:
        passes = verdict_on(found.schedule, steps, rates).passed
        yield "what identify calls exact passes", bool(passes), found.schedule
    truth = family(**arguments)
    near = found.schedule is not None and any(
        np.abs(
            found.schedule(np.maximum(steps - lag, 0)) - truth(np.maximum(steps - lags, 0))
        ).max()
        <= 0.01 * truth.peak
        for lag in (0, 1, -1, lags)
    )
    answer = found.problem or f"{found.schedule}, offset {found.offset}, {found.skipped} skips"
    yield "identify is within 1% of the peak", near, answer
    yield "identify is exact to the rounding", found.exact, answer


def mistakes(rng):
    """A plain plan, and a log of it with each mistake made in turn."""
    total, offset = rng.choice([24, 60, 200, 5000, 100_000]), rng.choice([0, 1])
    family, warmup = rng.choice([lp.linear, lp.cosine, lp.wsd]), rng.choice([0, total // 8])
    every, rounding = (
        max(1, total // rng.choice([20, 100, 1000])),
        rng.choice(["exact", *ROUNDINGS]),
    )
    shared = {"warmup": warmup, "warmup_from": rng.choice([None, 0]), "total": total}
    plan, steps = family(1e-3, **shared), np.arange(every * offset, total + offset, every)
    t, at = steps - offset, total * rng.choice([3, 5]) // 12
    made = {
        "too-fast": plan(t * rng.choice([2, 3, 4])),
        "once-per-epoch": plan(t // (total // rng.choice([3, 6]))),
        "restarted": plan(np.where(t < at, t, t - at)),
        "frozen": plan(np.minimum(t, at)),
        "factor": plan(t) * rng.choice([0.1, 0.5, 8]),
        "total": family(1e-3, **{**shared, "total": total * rng.choice([5, 9, 13]) // 4})(t),
        "warmup": family(1e-3, **{**shared, "warmup": total // 4})(t),
    }
    if (
        family is lp.wsd
    ):  # A run that never leaves the flat stretch looks frozen, whatever the cause.
        made = {cause: made[cause] for cause in ("too-fast", "frozen", "factor", "warmup")}
    for cause, rates in made.items():
        verdict = verdict_on(plan, steps, ROUNDINGS[rounding](rates, rates.max()))
        answer = f"{plan}, every {every}, {rounding}, offset {offset}: {verdict.cause}"
        yield f"{cause} is named", bool(verdict.cause and verdict.cause.name == cause), answer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--mistakes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2000)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--verbose", action="store_true", help="print each wrong answer")
    options = parser.parse_args()
    tally = defaultdict(list)

    def record(source, about, results):
        for question, right, answer in results:
            tally[source, question].append(right)
            if options.verbose and not right:
                print(f"{question}: {about}\n    {answer}")

    for name, (family, peak, warmup, total) in REAL.items() if options.data else ():
        rates = read(options.data / f"{name}.json").rates
        arguments = {"peak": peak, "warmup": warmup, "warmup_from": 0, "total": total}
        verdict = check(family(**arguments), rates.steps, rates.values)
        results = [*trials(family, arguments, rates.steps, rates.values, verdict.offset)][:-2]
        found = identify(options.data / f"{name}.json")
        error = np.abs(found.schedule(rates.steps) - family(**arguments)(rates.steps)).max() / peak
        print(f"{name:24}{found.schedule!s:58}{error:.2%} off the true schedule")
        record("real", name, [*results, ("identify is within 1% of the peak", error <= 0.01, "")])
    for run in range(options.seed, options.seed + options.runs):
        rng = random.Random(run)
        name, arguments = random_plan(rng)
        schedule = getattr(lp, name)(**arguments)
        *log, about = random_log(rng, schedule)
        record("random", f"#{run} {schedule}, {about}", trials(getattr(lp, name), arguments, *log))
    for run in range(options.seed, options.seed + options.mistakes):
        record("mistake", f"#{run}", mistakes(random.Random(run)))
    for (source, question), answers in tally.items():
        print(f"{source:8}{question:36}{sum(answers):5} of {len(answers)}")


if __name__ == "__main__":
    main()
