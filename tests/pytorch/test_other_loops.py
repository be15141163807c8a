"""Runs each section of docs/other-loops.md, and reads the rates that its updates used."""

import re
from math import cos, pi
from pathlib import Path

import numpy as np
import pytest
from torch.optim.optimizer import register_optimizer_step_post_hook

PAGE = (Path(__file__).parents[2] / "docs" / "other-loops.md").read_text(encoding="utf-8")
OPENING, *SECTIONS = PAGE.split("\n## ")
SECTION = {section.partition("\n")[0]: section for section in SECTIONS}

# cosine(0.01, warmup=10%, end=10%) over 40 steps, worked from the formula
WARMUP = [0.0025, 0.005, 0.0075, 0.01]
RATES = WARMUP + [0.001 + 0.009 * (1 + cos(pi * step / 36)) / 2 for step in range(36)]


@pytest.fixture
def used(tmp_path, monkeypatch):
    """The rate in each optimizer step, as it stands when the step has just been made."""
    monkeypatch.chdir(tmp_path)
    rates = []
    with register_optimizer_step_post_hook(lambda o, *_: rates.append(o.param_groups[0]["lr"])):
        yield rates


def run(title, change=lambda code: code):
    names = {"__name__": "page"}
    for code in re.findall(r"^```python\n(.*?)^```", OPENING + SECTION[title], re.M | re.S):
        exec(change(code), names)
    return names


def replacing(old, new):
    assert old in PAGE
    return lambda code: code.replace(old, new)


@pytest.mark.parametrize("title", ["By hand", "Fabric", "ignite", "skorch", "stable-baselines3"])
def test_each_update_uses_its_rate(title, used):
    run(title)
    assert used == pytest.approx(RATES)


def test_fabric_resumes(used):
    run("Fabric", replacing("for _ in range(5):", "for _ in range(2):"))
    state = '{"model": model, "optimizer": optimizer, "scheduler": scheduler}'
    load = f'fabric.load("last.ckpt", {state})\nfor _ in range(3):'
    run("Fabric", replacing("for _ in range(5):", load))
    assert used == pytest.approx(RATES)


def test_ignite_s_own_handler(used):
    line = "trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: scheduler.step())"
    added = (
        "from ignite.handlers import LRScheduler\n"
        "trainer.add_event_handler(Events.ITERATION_STARTED, LRScheduler(scheduler))"
    )
    run("ignite", replacing(line, added))
    assert used == pytest.approx(RATES)


def test_skorch_carries_on_with_partial_fit_and_starts_again_with_fit(used):
    names = run("skorch", replacing("max_epochs=5", "max_epochs=2"))
    net, x, y = names["net"], names["x"], names["y"]
    net.partial_fit(x, y, epochs=3)
    net.fit(x, y)
    assert used == pytest.approx(RATES + RATES[:16])


def test_lightgbm():
    """A leaf's value is the rate times the mean residual of its rows."""
    names = run("LightGBM")
    booster, x, y = names["booster"], names["x"].numpy(), names["y"].numpy().ravel()
    leaves, rates = booster.predict(x, pred_leaf=True), []
    before = np.full(len(y), y.mean(dtype=float))
    for tree in range(40):
        after = booster.predict(x, num_iteration=tree + 1)
        rows = leaves[:, tree] == 0
        rates.append((after - before)[rows].mean() / (y - before)[rows].mean())
        before = after
    assert rates == pytest.approx(RATES, rel=1e-3)
