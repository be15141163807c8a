"""Runs on DeepSpeed. Every gradient is -1, so under AdamW each parameter moves by its rate."""

from itertools import pairwise

import deepspeed
import torch
from accelerate.state import AcceleratorState
from deepspeed.utils import safe_get_full_fp32_param
from trainer_runs import TOKENS, Line, Moves, falling, make_trainer, samples

import lrplan as lp

# Without its shared-memory extension, DeepSpeed communicates over gloo and needs no compiler.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False

PLAN = lp.linear(0.5, total=8)
BATCH = torch.ones(1, TOKENS)


def config(stage, **more):
    return {
        "train_micro_batch_size_per_gpu": 1,
        "gradient_accumulation_steps": 2,
        "gradient_clipping": 0,
        "zero_optimization": {"stage": stage, **more.pop("zero", {})},
        **more,
    }


def positions(model, _=None):
    def whole(parameter):
        master = safe_get_full_fp32_param(parameter)
        return parameter if master is None else master

    return {name: whole(p).sum().item() for name, p in model.named_parameters()}


def two_groups(model):
    return [
        {"params": [model.linear.weight], "lr": 0.5},
        {"params": [model.linear.bias], "lr": 0.125},
    ]


def adamw(model):
    return torch.optim.AdamW(two_groups(model), weight_decay=0)


def moves_of(model, update, count):
    """How far each of `count` updates moves the weight, and the bias."""
    seen = [positions(model)]
    for _ in range(count):
        update()
        seen.append(positions(model))
    return [[after[name] - before[name] for before, after in pairwise(seen)] for name in seen[0]]


def both_falling(peak, total, start=0, stop=None):
    return [falling(rate, total, start, stop, tolerance=1e-5) for rate in (peak, peak / 4)]


def deepspeed_trainer(folder, settings, **arguments):
    """Eight updates, of four samples each."""
    AcceleratorState._reset_state()  # as in a new process: it holds the last DeepSpeed config
    moves = Moves(positions)
    trainer, _ = make_trainer(
        folder,
        data=samples(32),
        trainer={"model": Line().float()},
        moves=moves,
        deepspeed=settings,
        optim="adamw_torch",
        gradient_accumulation_steps=2,
        use_cpu=False,
        accelerator_config={"use_configured_state": True},
        **arguments,
    )
    assert trainer.is_deepspeed_enabled and trainer.args.world_size == 2
    return trainer, moves


def accumulate(accelerator, engine, optimizer, scheduler):
    """One update, in the loop from Accelerate's manual."""
    for _ in range(2):
        with accelerator.accumulate(engine):
            accelerator.backward(engine(BATCH)["loss"])
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
