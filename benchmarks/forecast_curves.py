"""Reads the public loss curves. docs/evidence/forecasting.md gives their sources and layout."""

import csv
import json
from collections import defaultdict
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


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _curves(path: Path, *keys: str) -> dict[tuple[str, ...], np.ndarray]:
    """The steps, rates and losses of each run in a table of many."""
    points = defaultdict(list)
    for row in _rows(path):
        run = tuple(row[key] for key in keys)
        points[run].append([float(row[name] or "nan") for name in ("step", "lr", "loss")])
    return {run: np.array(rows).T for run, rows in points.items()}


def olmo(folder: Path) -> dict[str, forecast.Run]:
    """OLMo's ladder, by names such as "190M-2xC"."""
    curves, runs = _curves(folder / "olmo-curves.csv", "run"), {}
    for row in _rows(folder / "olmo-runs.csv"):
        steps, _, losses = curves[row["run"],]
        warmup, total = int(row["warmup"]), int(row["steps"])
        schedule = lp.cosine(float(row["peak"]), warmup=warmup, end="10%", total=total)
        runs[row["run"]] = forecast.Run(schedule, steps, losses, row["run"])
    return runs


def gemstones(folder: Path) -> list[forecast.Run]:
    """Each model's constant run, in the order of their names. The warmup is not in the data."""
    curves = _curves(folder / "gemstones-curves.csv", "model", "run")
    return [
        forecast.Run(lp.constant(1.0, warmup=80), steps, losses, model)
        for (model, run), (steps, _, losses) in sorted(curves.items())
        if run == "constant"
    ]


def algoperf(folder: Path) -> list[tuple[int, forecast.Run]]:
    """Each run of one cycle, named by its workload, with its seed."""
    curves, runs = _curves(folder / "algoperf-curves.csv", "run"), []
    for row in _rows(folder / "algoperf-runs.csv"):
        if row["cycles"] == "1":
            steps, _, losses = curves[row["run"],]
            warmup, total = int(row["warmup"]), int(row["steps"])
            schedule = lp.cosine(float(row["peak"]), warmup=warmup, total=total)
            runs.append((int(row["study"]), forecast.Run(schedule, steps, losses, row["workload"])))
    return runs
