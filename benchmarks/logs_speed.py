"""The time and memory that `lrplan check` takes on long logs, and the TensorBoard reader's speed.

python benchmarks/logs_speed.py [--rows 1000000] [--identify 10000000] [--events 100000]
"""

from __future__ import annotations

import argparse
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = [sys.executable, "-c", "from lrplan.cli.app import main; main()"]
FORMATS = {
    "log.csv": ("epoch,step,lr,loss,grad_norm\n", "{},{},{!r},{:.4f},{!r}\n"),
    "log.jsonl": (
        "",
        '{{"epoch": {}, "step": {}, "lr": {!r}, "loss": {:.4f}, "grad_norm": {!r}}}\n',
    ),
    "short-lines.log": (
        "starting\n",
        "epoch {} | step {:7} | lr {:.6e} | loss {:.4f} | norm {:.3f}\n",
    ),
    "megatron.log": (
        "starting\n",
        " [2025-02-28 16:25:34] iteration {1:8}/ 1000000 | consumed samples: {1:12} | elapsed time "
        "per iteration (ms): 46298.6 | learning rate: {2:.6E} | global batch size:  256 | "
        "lm loss: {3:.6E} | loss scale: 65536.0 | grad norm: {4:.3f} |\n",
    ),
}


def entries(rows):
    """A cosine run in mixed precision, which skips one update in 2,000."""
    rng = random.Random(0)
    for step in range(rows):
        rate = 3e-4 * (1 + math.cos(math.pi * (step - step // 2000) / rows)) / 2
        yield (
            step // 10_000,
            step,
            rate,
            2 + 9 / (1 + step) ** 0.3 + rng.gauss(0, 0.05),
            rng.random(),
        )


def measure(label, *arguments, expect):
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([*PROGRAM, *map(str, arguments)], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    assert os.waitstatus_to_exitcode(status) == expect, label
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{label:48}{wall:6.2f} s wall{cpu:6.2f} s CPU{megabytes:6.0f} MB")


def commands(folder, rows):
    for name, (header, row) in FORMATS.items():
        with (folder / name).open("w") as file:
            file.write(header)
            file.writelines(row.format(*entry) for entry in entries(rows))
    for name in FORMATS:
        for label, total, code in (("passes", rows, 0), ("fails", rows * 11 // 10, 1)):
            plan = f"cosine(3e-4, total={total})"
            label = f"check {name}, {rows:,} rows, {label}"
            measure(label, "check", folder / name, "--against", plan, expect=code)


def identify(folder, rows):
    log = folder / "long.csv"
    with log.open("w") as file:
        file.write("step,lr\n")
        file.writelines(f"{t},{1.5e-4 * (1 + math.cos(math.pi * t / rows))}\n" for t in range(rows))
    measure(f"identify a CSV of {rows:,} rows", "identify", log, expect=0)


def tensorboard(folder, most):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    from lrplan.logs import read

    def theirs(path):
        events = EventAccumulator(str(path), size_guidance={"scalars": 0}).Reload()
        return [event.value for event in events.Scalars("lr")]

    def ours(path):
        return read(path).rates.values.tolist()

    for count in (100, 100, most // 10, most):  # The first round loads the modules.
        path = folder / f"events.out.tfevents.{count}"
        first = not path.exists() and count == 100
        with path.open("wb") as file:
            writer = RecordWriter(file)
            for _, step, rate, loss, _ in entries(count // 2):
                for tag, value in (("lr", rate), ("loss", loss)):
                    event = Event(step=step, wall_time=1e9)
                    event.summary.value.add(tag=tag, simple_value=value)
                    writer.write(event.SerializeToString())
        times, results = [], []
        for reader in (ours, theirs):
            start = time.process_time()
            results.append(reader(path))
            times.append(time.process_time() - start)
        assert results[0] == results[1]
        if not first:
            print(
                f"TensorBoard, {count:,} events: {times[0]:.4f} s CPU, "
                f"EventAccumulator {times[1]:.4f} s ({times[1] / times[0]:.1f}×)"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--identify", type=int, default=10_000_000)
    parser.add_argument("--events", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        commands(Path(folder), options.rows)
        identify(Path(folder), options.identify)
        tensorboard(Path(folder), options.events)


if __name__ == "__main__":
    main()
