"""FSDP2, with torch.distributed.checkpoint."""

import json
import subprocess
import sys

import fsdp_run
import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from fsdp_run import WAYS, Sharded, resume
from trainer_runs import falling

import lrplan as lp


def both_falling(start=0, stop=None):
    return [falling(peak, 8, start, stop, tolerance=1e-5) for peak in (0.5, 0.125)]


def test_saved_on_two_processes_and_resumed_on_two_and_on_one(folder):
    for way in WAYS:
        run = Sharded(way).add_scheduler()
        assert run.model.weight.to_local().shape == (1, 2)
        assert run.train(3) == both_falling(stop=3)
        dcp.save(run.state(), checkpoint_id=folder / way)
        assert run.train(5) == both_falling(3)
        assert resume(way, folder / way) == both_falling(3), way
    if dist.get_rank() == 0:
        alone = subprocess.check_output([sys.executable, fsdp_run.__file__, folder], timeout=240)
        assert json.loads(alone) == {way: both_falling(3) for way in WAYS}


def test_a_checkpoint_taken_before_the_first_update(folder):
    """To give the state of a fresh optimizer, torch makes a step with it."""
    run = Sharded("with the scheduler").add_scheduler()
    dcp.save(run.state(), checkpoint_id=folder)
    run.optimizer.state.clear()  # that step's zero gradients would bias AdamW's averages
    assert run.train(3) == both_falling(stop=3)


def test_find_lr_refuses_a_sharded_model_and_leaves_it_alone():
    run = Sharded(WAYS[0])
    before = run.positions()
    batches = [(torch.ones(4, 2), torch.zeros(4, 2))] * 50
    with pytest.raises(lp.ScheduleError, match="sharded"):
        lp.torch.find_lr(run.model, run.optimizer, batches, torch.nn.functional.mse_loss)
    assert run.positions() == before
