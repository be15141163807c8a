"""A model sharded by FSDP2. As a script, it resumes a checkpoint in a world of one process."""

import json
import sys
from itertools import pairwise

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import lrplan as lp

PLAN = lp.linear(0.5, total=8)
# What is saved, and when the scheduler is built.
WAYS = ["with the scheduler", "optimizer only", "flattened", "scheduler built last"]


def sharded_model():
    model = torch.nn.Linear(2, 2)
    return fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))


class Sharded:
    """Each gradient is constant, so under AdamW with no decay each parameter moves by its rate."""

    def __init__(self, way):
        self.way, self.model = way, sharded_model()
        groups = [
            {"params": [self.model.weight], "lr": 0.5},
            {"params": [self.model.bias], "lr": 0.125},
        ]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=0)
        self.options = StateDictOptions(flatten_optimizer_state_dict=way == "flattened")
        self.scheduler = None

    def add_scheduler(self, **options):
        self.scheduler = lp.torch.Scheduler(self.optimizer, PLAN, **options)
        return self

    def train(self, count):
        seen = [self.positions()]
        for _ in range(count):
            (-self.model(torch.ones(1, 2)).sum()).backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.scheduler.step()
            seen.append(self.positions())
        return [[after[i] - before[i] for before, after in pairwise(seen)] for i in range(2)]

    def positions(self):
        return [p.full_tensor().mean().item() for p in self.model.parameters()]

    def state(self):
        model, optimizer = get_state_dict(self.model, self.optimizer, options=self.options)
        state = {"model": model, "optimizer": optimizer}
        if self.way == "with the scheduler":
            state["scheduler"] = self.scheduler
        return state

    def load(self, folder):
        state = self.state()
        dcp.load(state, checkpoint_id=folder)
        set_state_dict(
            self.model,
            self.optimizer,
            model_state_dict=state["model"],
            optim_state_dict=state["optimizer"],
            options=self.options,
        )
        return self


def resume(way, folder):
    """The moves of the five updates after the checkpoint's three."""
    if way != "scheduler built last":
        return Sharded(way).add_scheduler().load(folder).train(5)
    # Only the keys that the new optimizer has are loaded, and the position is not among them.
    with pytest.raises(lp.ScheduleError, match="start=3"):
        Sharded(way).load(folder).add_scheduler(scales=[1, 0.25]).train(1)
    return Sharded(way).load(folder).add_scheduler(scales=[1, 0.25], start=3).train(5)


if __name__ == "__main__":
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    print(json.dumps({way: resume(way, f"{sys.argv[1]}/{way}") for way in WAYS}))
    dist.destroy_process_group()
