"""Does `check` ever pass a run that left its plan?

    python benchmarks/logs_mistakes.py [--logs 1000] [--seed 0] [--verbose]

Each seed draws a plan, one mistake, and a way to save the log. The rates come from formulas
written here, not from lrplan. A draw is taken again if no logged rate differs from the right run's
by 2% of the peak, because that log is also a log of the right run. The right run is then saved in
the same way, and must not fail.
"""

from __future__ import annotations

import argparse
import json
import random
import struct
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event

from lrplan import ScheduleError
from lrplan.analysis import check


@dataclass(frozen=True)
class Recipe:
    family: str
    peak: float
    warmup: int
    total: int
    end: float

    def __call__(self, t):
        peak, warmup, total, end = self.peak, self.warmup, self.total, self.end * self.peak
        start = round(0.8 * total) if self.family == "wsd" else warmup
        done = np.clip((t - start) / (total - start), 0, 1)
        left = (1 + np.cos(np.pi * done)) / 2 if self.family == "cosine" else 1 - done
        rates = end + (peak - end) * left
        if self.family == "multistep":
            rates = peak * 0.1 ** np.searchsorted([total // 2, 3 * total // 4], t, "right")
        return np.where(t < warmup, peak * t / max(warmup, 1), rates)

    def __str__(self):
        own = {
            "wsd": f"decay={self.total - round(0.8 * self.total)}, end={self.end * self.peak}",
            "multistep": f"milestones=[{self.total // 2}, {3 * self.total // 4}]",
        }.get(self.family, f"end={self.end * self.peak}")
        rise = f"warmup={self.warmup}, warmup_from=0"
        return f"{self.family}({self.peak}, {rise}, {own}, total={self.total})"


def mistakes(plan, t, rng):
    """The rates of the updates `t` under each mistake."""
    total = plan.total
    at, epoch = round(total * rng.uniform(0.2, 0.8)), max(total // rng.choice([3, 5, 10]), 2)
    other_total = round(total * rng.choice([0.5, 0.9, 1.1, 1.25, 2, 4]))
    other_warmup = (
        rng.choice([0, 2 * plan.warmup, plan.warmup // 2]) if plan.warmup else total // 10
    )
    lost = round(total * rng.uniform(0.12, 0.2))
    return {
        "too fast": plan(t * rng.choice([2, 4, 8])),
        "too slow": plan(t // rng.choice([2, 4])),
        "stepped each epoch": plan(t // epoch),
        "changed each epoch": plan(t // epoch * epoch),
        "restarted": plan(np.where(t < at, t, t - at)),
        "resumed at another rate": plan(t) * np.where(t < at, 1, rng.choice([0.1, 0.5, 3])),
        "resumed from an old step": plan(np.where(t < at, t, t - lost)),
        "resumed ahead": plan(np.where(t < at, t, t + lost)),
        "frozen": plan(np.minimum(t, at)),
        "frozen at first": plan(np.maximum(t - round(total * rng.uniform(0.12, 0.5)), 0)),
        "factor": plan(t) * rng.choice([0.1, 0.5, 0.95, 1.05, 2, 10]),
        "total": replace(plan, total=other_total)(t),
        "warmup": replace(plan, warmup=other_warmup)(t),
        "end": replace(plan, end=0.1 - plan.end)(t),
        "family": replace(plan, family="linear" if plan.family == "cosine" else "cosine")(t),
    }, at


def lines(header, row, *columns):
    return header + "".join(row.format(*cells) + "\n" for cells in zip(*columns, strict=True))


def write_events(folder, steps, rates):
    folder.mkdir(parents=True)
    with (folder / "events.out.tfevents.1").open("wb") as file:
        for step, rate in zip(steps, rates, strict=True):
            event = Event(step=step)
            event.summary.value.add(tag="train/learning_rate", simple_value=rate)
            data = event.SerializeToString()
            file.write(struct.pack("<QI", len(data), 0) + data + bytes(4))


def save(folder, layout, steps, rates, right, cut):
    """`right` are the rates of the right run, and `cut` is where a split log resumes."""
    if layout == "two event folders":
        write_events(folder / "runs/Jan01_10-00-00_a", steps[:cut], rates[:cut])
        write_events(folder / "runs/Jan02_10-00-00_a", steps[cut:], rates[cut:])
        return folder
    entries = [{"step": s, "learning_rate": r} for s, r in zip(steps, rates, strict=True)]
    again = max(cut - 3, 2)
    tenths = [rate / 10 for rate in right]
    content = {
        "csv": lines("step,lr\n", "{},{}", steps, rates),
        "text": lines("starting\n", "step {} | loss 2.5 | lr {} | 3 ms", steps, rates),
        "trainer state": json.dumps({"log_history": entries}),
        "resumed in one file": lines(
            "step,lr\n", "{},{}", steps[:cut] + steps[again:], rates[:cut] + rates[again:]
        ),
        "a row for each group": lines(
            "step,group,lr\n", "{0},0,{1}\n{0},1,{2}", steps, rates, tenths
        ),
        "a row for each run": lines("run,step,lr\n", "a,{0},{1}\nb,{0},{2}", steps, rates, right),
        "two runs appended": lines("step,lr\n", "{},{}", steps + steps, rates + right),
        "W&B export of two jobs": lines("Step,a - lr,b - lr\n", "{},{},", steps[:cut], rates[:cut])
        + lines("", "{},,{}", steps[cut:], rates[cut:]),
    }[layout]
    (folder / "log.txt").write_text(content)
    return folder / "log.txt"


LAYOUTS = [
    "csv", "text", "trainer state", "resumed in one file", "a row for each group",
    "a row for each run", "two runs appended", "W&B export of two jobs", "two event folders",
]  # fmt: skip


def outcome(plan, *log):
    with tempfile.TemporaryDirectory() as folder:
        try:
            return "passes" if check(str(plan), save(Path(folder), *log)) else "fails"
        except ScheduleError:
            return "asks"


def trial(seed):
    """What `check` says of the wrong run and of the right one, and what was drawn."""
    rng = random.Random(seed)
    while True:
        total = rng.choice([20, 30, 50, 100, 200, 1000, 5000, 100_000])
        family = rng.choice(["cosine", "cosine", "linear", "linear", "wsd", "multistep"])
        warmup = round(total * rng.choice([0, 0.05, 0.1, 0.2]))
        plan = Recipe(family, rng.choice([0.1, 3e-4, 2e-5]), warmup, total, rng.choice([0, 0.1]))
        every, offset = max(total // rng.choice([10, 20, 100, 500]), 1), rng.choice([0, 1])
        steps = np.arange(every * offset, total * rng.choice([1, 1, 0.7]) + offset, every, int)
        made, at = mistakes(plan, steps - offset, rng)
        mistake = rng.choice([*made])
        gaps = [np.abs(made[mistake] - plan(np.maximum(steps - lag, 0))) for lag in (-1, 0, 1)]
        if min(gap.max() for gap in gaps) > 0.02 * plan.peak:
            break
    digits, layout = rng.choice([17, 17, 7, 4, 3, 2]), rng.choice(LAYOUTS)
    if layout == "two event folders":
        digits = 17
    wrong, right = (
        [float(f"{rate:.{digits}g}") for rate in rates]
        for rates in (made[mistake], plan(steps - offset))
    )
    cut = int(np.clip(np.searchsorted(steps - offset, at), 3, len(steps) - 1))
    said = [outcome(plan, layout, steps.tolist(), rates, right, cut) for rates in (wrong, right)]
    return *said, f"{mistake}; {layout}; {plan}; every {every} to {steps[-1]}, {digits} digits"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="print each ask too")
    options = parser.parse_args()
    wrong_runs, right_runs = Counter(), Counter()
    for seed in range(options.seed, options.seed + options.logs):
        wrong, right, drawn = trial(seed)
        wrong_runs[wrong] += 1
        right_runs[right] += 1
        if wrong == "passes" or right == "fails" or (options.verbose and "asks" in (wrong, right)):
            print(f"#{seed}: wrong {wrong}, right {right}: {drawn}")
    print(f"Runs with a mistake: {dict(wrong_runs)}\nRight runs: {dict(right_runs)}")


if __name__ == "__main__":
    main()
