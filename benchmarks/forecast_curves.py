"""Reads a folder of public loss curves: `index.json`, and a `step,lr,loss` file for each run."""

import json
from pathlib import Path

import numpy as np

import lrplan as lp
from lrplan import forecast


def read(folder: Path) -> tuple[dict[str, dict[str, list[str]]], dict[str, forecast.Run]]:
    """The train and test runs of each benchmark by name, and every run."""
    index = json.loads((folder / "index.json").read_text())
    runs = {}
    for name, phases in index["schedules"].items():
        ramps = (
            lp.ramp(start, to, over=length, shape=shape) for shape, length, start, to in phases
        )
        steps, _, losses = np.loadtxt(folder / name, delimiter=",", skiprows=1, unpack=True)
        runs[name] = forecast.Run(lp.chain(*ramps), steps.astype(int), losses, name)
    return index["benchmarks"], runs
