"""Both processes run these tests in step, under `torchrun --nproc_per_node 2 -m pytest -x`."""

import os
import sys
from datetime import timedelta

import pytest
import torch.distributed as dist

os.environ["DS_ACCELERATOR"] = "cpu"
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"


@pytest.fixture(scope="session", autouse=True)
def two_processes():
    dist.init_process_group("gloo", timeout=timedelta(minutes=5))
    assert dist.get_world_size() == 2
    yield
    dist.barrier()
    dist.destroy_process_group()


@pytest.fixture
def folder(tmp_path):
    """A folder that both processes share."""
    shared = [tmp_path]
    dist.broadcast_object_list(shared)
    return shared[0]
