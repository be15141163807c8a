"""Seeded random configs give the real peer's rate at every update."""

import random

import numpy as np
import pytest
from peer_runs import CASES
from tool_runs import TOOL_CASES

import lrplan as lp
from lrplan import importers


@pytest.mark.parametrize(
    ("peer", "configs", "tolerance"),
    [
        ("transformers", 300, 1e-9),
        ("timm", 300, 1e-9),
        ("deepspeed", 300, 1e-9),
        ("megatron", 300, 1e-9),
        ("keras", 40, 1e-6),  # float32
        *((tool, 200, 1e-9) for tool in TOOL_CASES),
    ],
)
def test_random_configs_agree_with_the_peer(peer, configs, tolerance, save):
    for seed in range(configs):
        name, text, facts, rates = (CASES | TOOL_CASES)[peer](random.Random(seed))
        schedule = importers.convert(save(name, text), **facts).schedule
        # What is printed must give the same rates, also once another command has bound it.
        printed = lp.parse(str(schedule)).bind(steps=len(rates))
        for each in (schedule, printed):
            assert each.total == len(rates), text
            error = np.abs(each.values() - rates).max()
            assert error <= tolerance * max(max(rates), 1e-12), (text, str(schedule))
