"""Imports, and commands from start to exit."""

import compileall
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import best_times, header, process, row

import lrplan as lp

compileall.compile_dir(lp.__path__[0], quiet=1)  # as pip does when it installs

LRPLAN = Path(sys.executable).with_name("lrplan")
SWEEP = Path(__file__).parents[2] / "examples" / "tiny_sweep.csv"
COSINE = "cosine(3e-4, warmup=1%, end=10%, total=10k)"


def time_in_new_process(code):
    timed = f"from time import perf_counter as now; t = now(); {code}; print(now() - t)"
    return float(subprocess.check_output([sys.executable, "-c", timed]))


def imports():
    header("In a new process", "lrplan", "`import numpy`", "Share of NumPy's")
    for label, code in {
        "`import lrplan`": "import lrplan",
        "... and a first schedule, called": "import lrplan; lrplan.cosine(1, total=9)(5)",
    }.items():
        rounds = [list(map(time_in_new_process, (code, "import numpy"))) for _ in range(15)]
        ours, numpy = map(min, zip(*rounds, strict=True))
        row(label, ours, numpy, f"{ours / numpy:.2f}")


def write_log(path, text):
    """A made-up run whose loss falls with the rates so far, and sits higher at a high rate."""
    rates = lp.parse(text).values()
    losses = 2.5 + 0.5 * rates.cumsum() ** -0.5 + 300 * rates
    rows = np.column_stack([np.arange(1, len(rates) + 1), rates, losses])[::20]
    np.savetxt(path, rows, ["%d", "%.9g", "%.5f"], ",", header="step,lr,loss", comments="")
    return path


def commands():
    header("Command", "Start to exit")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        texts = [
            COSINE,
            "wsd(3e-4, warmup=100, total=10k)",
            "constant(3e-4, warmup=100, total=10k)",
        ]
        logs = [write_log(folder / f"{i}.csv", text) for i, text in enumerate(texts)]
        config = folder / "config.json"
        config.write_text(json.dumps({"lr_scheduler_type": "cosine", "max_steps": 10_000}))
        for label, arguments in {
            "show": [COSINE],
            "show (10^12 steps)": ["restarts(1e-3, period=1000, growth=2, total=1T)"],
            "show --csv (1M steps)": ["cosine(1e-3, total=1M)", "--csv"],
            "show --plot": [COSINE, "--plot", folder / "a.png"],
            "tune --task quadratic": ["--task", "quadratic"],
            "tune --task prose": ["--task", "prose"],
            "compare --task quadratic": [],
            "compare --task digits": ["--task", "digits"],
            "find": [],
            "scale": [SWEEP, "--params", "2M", "--steps", "5000"],
            "scale --next 8": [SWEEP, "--params", "2M", "--steps", "5000", "--next", "8"],
            "import": [config],
            "check": [logs[0], "--against", COSINE],
            "identify": [logs[0]],
            "forecast": [*logs, "--for", "linear(3e-4, warmup=100, total=10k)"],
            "optimize": [*logs, "--steps", "10k"],
        }.items():
            job = process(LRPLAN, label.split()[0], *arguments)
            row(f"`{label}`", *best_times(job, rounds=3))
