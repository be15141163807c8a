"""Every row of the migration table holds."""

import re
from ast import literal_eval
from importlib import import_module
from pathlib import Path

import jax
import numpy as np
import pytest
from peer_runs import megatron_rates, optimizer, stepped
from peers import import_deepspeed_schedules, import_part

import lrplan as lp

PAGE = (Path(__file__).parents[2] / "docs" / "migration.md").read_text(encoding="utf-8")
ROWS = [
    (section.partition("\n")[0], *row)
    for section in PAGE.split("\n## ")[1:]
    for row in re.findall(r"^\| `(.*)` \| `(.*)` \|$", section, re.MULTILINE)
]
MODULES = {
    "PyTorch": lambda: import_module("torch.optim.lr_scheduler"),
    "transformers": lambda: import_module("transformers.optimization"),
    "timm": lambda: import_part("timm.scheduler.scheduler_factory"),
    "Optax": lambda: import_module("optax.schedules"),
    "Keras": lambda: import_module("keras.optimizers.schedules"),
    "DeepSpeed": import_deepspeed_schedules,
}


def peer_rates(peer, call):
    if peer == "Megatron-LM":
        flags = {"lr": 0.1, "train-iters": 100, "lr-warmup-iters": 10, "global-batch-size": 8}
        for flag, value in re.findall(r"--(\S+) (\S+)", call):
            flags[flag] = literal_eval(value) if value[0].isdigit() else value
        return megatron_rates(flags, "iters")
    opt = optimizer(0.1)
    scheduler = eval(call, {**vars(MODULES[peer]()), "o": opt})
    if peer in ("Optax", "Keras"):
        return jax.vmap(scheduler)(np.arange(100))
    epochs = iter(range(1, 100))
    return stepped(
        opt, (lambda: scheduler.step(next(epochs))) if peer == "timm" else scheduler.step, 100
    )


def test_every_peer_has_rows():
    assert {peer for peer, *_ in ROWS} == {*MODULES, "Megatron-LM"}


@pytest.mark.parametrize(("peer", "theirs", "ours"), ROWS)
def test_row(peer, theirs, ours):
    tolerance = 1e-7 if peer in ("Optax", "Keras") else 1e-10
    rates = lp.parse(ours).values(100)
    np.testing.assert_allclose(rates, peer_rates(peer, theirs), rtol=0, atol=tolerance)
