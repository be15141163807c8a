"""Checkpoints that released versions wrote resume exactly."""

import base64
import json
import pickle
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from sgd_run import Run

import lrplan as lp
from lrplan.torch import Scheduler

FORMATS = Path(__file__).parents[1] / "formats"


def stored(name):
    return json.loads((FORMATS / name).read_text(encoding="utf-8"))


@pytest.mark.parametrize("order", ["BOS", "BSO", "OBS", "BO", "OB"])
def test_format_1_with_settings_and_a_late_group(order):
    """The sample also holds the values that 0.1.0 went on to use."""
    sample, run = stored("torch-v1-settings.json"), Run(None, [1e-3, 1e-3, 1e-4], kind=adam)
    plan = lp.restarts(1e-3, period="25%").bind(steps=1001)
    decay, momentum = lp.ramp(0.04, 0.4, over=1000), lp.ramp(0.95, 0.85, over=1000)
    run.resume(sample, order, plan, weight_decay=decay, momentum=momentum)
    for expected in sample["next"]:
        run.update()
        groups = run.optimizer.param_groups
        assert [[g["lr"], g["weight_decay"], g["betas"][0]] for g in groups] == expected
        run.scheduler.step()


def adam(groups, lr):
    groups[1]["weight_decay"] = 0
    return torch.optim.AdamW(groups, lr=lr, weight_decay=0.1)


def test_format_1_notices_a_changed_momentum():
    run = Run(None, [1e-3, 1e-3, 1e-4], kind=adam)
    plan = lp.restarts(1e-3, period="25%").bind(steps=1001)
    with pytest.raises(lp.ScheduleError, match=r"betas\[0\] schedule differs"):
        run.resume(stored("torch-v1-settings.json"), "OB", plan, momentum=lp.constant(0.5))


@pytest.mark.filterwarnings("ignore")
def test_format_1_through_a_distributed_checkpoint(tmp_path):
    """It refuses a checkpoint that lacks any key of today's state."""
    sample = stored("torch-v1.json")
    dcp.save(sample, checkpoint_id=tmp_path)
    plan = lp.cosine(1e-3, warmup="10%", end="10%").bind(steps=100)
    run = Run(plan, [1e-3, 1e-4], plateau=lp.Plateau())
    loaded = run.save()
    dcp.load(loaded, checkpoint_id=tmp_path)
    assert run.resume(loaded, "OS").update() == pytest.approx([plan(40) / 2, plan(40) / 20])


@pytest.mark.parametrize("order", ["BS", "OB"])
def test_format_2(order):
    plan, plateau = lp.linear(1e-3, total=100), lp.Plateau()
    run = Run(None, [1e-3, 1e-4]).resume(stored("torch-v2.json"), order, plan, plateau=plateau)
    assert run.update() == pytest.approx([6e-4 / 2, 6e-5 / 4])


def test_a_whole_scheduler_pickled_by_the_first_release():
    scheduler = pickle.loads(base64.b64decode(stored("torch-v1-pickle.json")["pickle"]))
    run = Run(None)
    run.optimizer, run.scheduler = scheduler.optimizer, scheduler
    run.model = [group["params"][0] for group in run.optimizer.param_groups]
    assert run.train(1) == pytest.approx([0.03])
    assert run.update() == pytest.approx([0.025, 0.0025])


def test_a_damaged_checkpoint():
    scheduler = Scheduler(Run(None).optimizer, lp.linear(1e-3, total=100))
    for damage in ({"schedules": "{"}, {"schedules": "[]"}, {"clock": None}):
        with pytest.raises(lp.ScheduleError, match="damaged"):
            scheduler.load_state_dict({**stored("torch-v2.json")["S"], **damage})
