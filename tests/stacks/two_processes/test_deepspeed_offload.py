"""To offload, Accelerate replaces the optimizer with DeepSpeed's own, which is compiled here."""

import shutil

import pytest
import torch.distributed as dist
from accelerate import Accelerator, DeepSpeedPlugin
from deepspeed.ops.adam import DeepSpeedCPUAdam
from deepspeed.ops.op_builder import CPUAdamBuilder
from deepspeed_runs import (
    PLAN,
    accumulate,
    adamw,
    both_falling,
    config,
    deepspeed_trainer,
    moves_of,
)
from trainer_runs import Line, falling

import lrplan as lp
from lrplan.torch import Scheduler
from lrplan.transformers import attach

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
OFFLOAD = {"offload_optimizer": {"device": "cpu"}}


@pytest.fixture(scope="module", autouse=True)
def compiled_once(two_processes):
    if dist.get_rank() == 0:
        CPUAdamBuilder().load(verbose=False)
    dist.barrier()


def test_through_accelerate_the_scheduler_comes_after_prepare(through_accelerate):
    accelerator = Accelerator(
        deepspeed_plugin=DeepSpeedPlugin(hf_ds_config=config(3, zero=OFFLOAD))
    )
    model = Line().float()
    optimizer = adamw(model)
    prepared = accelerator.prepare(model, optimizer, Scheduler(optimizer, PLAN))
    with pytest.raises(lp.ScheduleError, match="Build the Scheduler after"):
        accumulate(accelerator, *prepared)

    accelerator.free_memory()
    model = Line().float()
    engine, optimizer = accelerator.prepare(model, adamw(model))
    scheduler = Scheduler(optimizer, PLAN, start=0)
    moves = moves_of(model, lambda: accumulate(accelerator, engine, optimizer, scheduler), 8)
    assert moves == both_falling(0.5, 8)


def test_through_the_trainer_with_offload(folder, through_accelerate):
    for stop in (0, 3):
        trainer, moves = deepspeed_trainer(folder, config(2, zero=OFFLOAD), save_steps=3)
        attach(trainer, "linear(0.5)").train(str(folder / f"checkpoint-{stop}") if stop else None)
        assert isinstance(trainer.optimizer.optimizer.optimizer, DeepSpeedCPUAdam)
        assert moves.of() == falling(0.5, 8, stop, tolerance=1e-5)
