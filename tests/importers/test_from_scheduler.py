import copy
import random
import warnings

import numpy as np
import pytest
import torch
from peer_runs import optimizer, stepped, torch_case
from torch.optim import lr_scheduler as stock

import lrplan as lp
from lrplan.importers import ImportNote
from lrplan.torch import from_scheduler

pytestmark = pytest.mark.filterwarnings("ignore::lrplan.importers.ImportNote")


def test_random_schedulers_agree_and_are_not_disturbed():
    for seed in range(700):
        scheduler, rates = torch_case(random.Random(seed))
        if min(rates) < -1e-15:  # a chained cosine can go below 0
            with pytest.raises(lp.ScheduleError, match="0 or more"):
                from_scheduler(scheduler, steps=len(rates))
            continue
        before = copy.deepcopy((scheduler.state_dict(), scheduler.optimizer.state_dict()))
        schedule = lp.parse(str(from_scheduler(scheduler, steps=len(rates))))
        assert np.abs(schedule.values() - rates).max() <= 1e-9 * max(rates), seed
        assert repr((scheduler.state_dict(), scheduler.optimizer.state_dict())) == repr(before)


def warmup_then_cosine(opt):
    parts = [stock.LinearLR(opt, 0.01, total_iters=10), stock.CosineAnnealingLR(opt, 90, 1e-3)]
    return stock.SequentialLR(opt, parts, [10])


@pytest.mark.parametrize(
    ("build", "text"),
    [
        (warmup_then_cosine, "cosine(0.1, warmup=10, warmup_from=1e-3, end=1e-3, total=100)"),
        (lambda o: stock.MultiStepLR(o, [30, 60]), "multistep(0.1, milestones=[30, 60])"),
        (
            lambda o: stock.CosineAnnealingWarmRestarts(o, 10, 2),
            "restarts(0.1, period=10, growth=2)",
        ),
        (lambda o: stock.CyclicLR(o, 0.01, 0.1, 5), "cyclic(0.01, 0.1, period=10)"),
        (
            lambda o: stock.OneCycleLR(o, 1.0, 100),
            'one_cycle(1, rise=29, start=0.04, shape="cosine", end=4e-6, total=99).until(100)',
        ),
    ],
)
def test_usual_schedulers_become_short_calls_without_a_length(build, text):
    assert str(from_scheduler(build(optimizer(0.1)))) == text


@pytest.mark.parametrize(
    ("kind", "kwargs"),
    [
        ("linear", {}),
        ("cosine", {}),
        ("constant_with_warmup", {}),
        ("inverse_sqrt", {}),
        ("polynomial", {"power": 2}),
        ("cosine_with_restarts", {"num_cycles": 3}),
        ("cosine_with_min_lr", {"min_lr": 0.01}),
        ("cosine_warmup_with_min_lr", {"min_lr": 0.01}),
        ("warmup_stable_decay", {"num_decay_steps": 20}),
    ],
)
def test_schedulers_of_transformers_are_recognised(kind, kwargs):
    from transformers import get_scheduler

    scheduler = get_scheduler(kind, optimizer(0.1), 10, 100, kwargs)
    schedule = lp.parse(str(from_scheduler(scheduler)))
    rates = stepped(scheduler.optimizer, scheduler.step, 100)
    np.testing.assert_allclose(schedule.values(100), rates, atol=1e-12, rtol=0)
    assert len(str(schedule)) < 100


def test_a_lambda_needs_no_length_and_gets_a_text_form_with_one():
    scheduler = stock.LambdaLR(optimizer(0.1), lambda step: min(step / 4, 1))
    assert from_scheduler(scheduler)(2) == 0.05
    assert str(from_scheduler(scheduler, steps=1000)) == "interpolate([0, 4, 1000], [0, 0.1, 0.1])"


def test_a_subclass_is_replayed_from_its_start():
    class Halving(stock.StepLR):
        def get_lr(self):
            return [base / (1 + self.last_epoch) for base in self.base_lrs]

    scheduler = Halving(optimizer(1.0), 1)
    stepped(scheduler.optimizer, scheduler.step, 3)
    with pytest.raises(lp.ScheduleError, match="steps="):
        from_scheduler(scheduler)
    np.testing.assert_allclose(
        from_scheduler(scheduler, steps=4).values(), [1, 1 / 2, 1 / 3, 1 / 4]
    )
    assert scheduler.last_epoch == 2


def test_a_cosine_past_its_end_rises_again():
    scheduler = stock.CosineAnnealingLR(optimizer(1.0), 4)
    rates = stepped(scheduler.optimizer, scheduler.step, 8)
    with pytest.warns(ImportNote, match="rises again"):
        np.testing.assert_allclose(from_scheduler(scheduler).values(), rates, atol=1e-12)


def test_groups_tensor_rates_and_momentum():
    groups = [{"params": [torch.zeros(1)], "lr": torch.tensor(lr)} for lr in (0.5, 0.25)]
    scheduler = stock.StepLR(torch.optim.SGD(groups), 3)
    with pytest.warns(ImportNote, match="group="):
        assert from_scheduler(scheduler)(0) == 0.5
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert from_scheduler(scheduler, group=1)(0) == 0.25
    with pytest.warns(ImportNote, match="momentum"):
        from_scheduler(stock.OneCycleLR(optimizer(0.1), 1.0, 100))


def test_what_cannot_be_reproduced_is_refused():
    with pytest.raises(lp.ScheduleError, match="ReduceLROnPlateau"):
        from_scheduler(stock.ReduceLROnPlateau(optimizer(0.1)))
    with pytest.raises(lp.ScheduleError, match="LRScheduler"):
        from_scheduler(optimizer(0.1))
    opt = optimizer(0.1)
    first, second = stock.ExponentialLR(opt, 0.9), stock.ExponentialLR(opt, 0.5)
    stepped(opt, lambda: (second.step(), first.step()), 3)
    with pytest.raises(lp.ScheduleError, match="second scheduler"):
        from_scheduler(first)
