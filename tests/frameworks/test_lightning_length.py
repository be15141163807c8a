"""The length that a schedule takes from Lightning."""

import pytest
import runs
import torch
from runs import PLAN

import lrplan as lp


def close_to(rates, tolerance=1e-9):
    return pytest.approx(list(rates), abs=tolerance)


class Endless(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(range(10**9))


def test_lightning_says_when_it_does_not_know_the_length(tmp_path):
    with pytest.raises(lp.ScheduleError, match="Lightning does not know"):
        runs.lightning(tmp_path, dataset=Endless())
    with pytest.raises(lp.ScheduleError, match="max_steps="):
        runs.lightning(tmp_path, max_epochs=-1)


def test_lightning_with_max_steps_and_a_changed_length(tmp_path):
    shorter = PLAN.bind(steps=18, steps_per_epoch=6)
    assert runs.lightning(tmp_path, max_epochs=None, max_steps=18) == close_to(shorter.values())
    with pytest.raises(lp.ScheduleError, match='on_change="extend"'):
        runs.lightning(tmp_path, stop=12)
