"""Both processes run these tests in step, under `torchrun --nproc_per_node 2 -m pytest -x`."""

import os
import sys
import sysconfig
from datetime import timedelta

import pytest
import torch.distributed as dist
from accelerate import PartialState

os.environ["DS_ACCELERATOR"] = "cpu"
os.environ.setdefault("TORCH_EXTENSIONS_DIR", os.path.join(sys.prefix, "extensions"))
os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")  # where ninja is
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"


@pytest.fixture(scope="session", autouse=True)
def two_processes():
    dist.init_process_group("gloo", timeout=timedelta(minutes=10))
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


@pytest.fixture
def through_accelerate(monkeypatch):
    """What `accelerate launch` sets up where there are GPUs."""
    monkeypatch.setenv("ACCELERATE_USE_DEEPSPEED", "true")
    assert PartialState(backend="gloo").num_processes == 2
