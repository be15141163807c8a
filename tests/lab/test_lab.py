import math

import numpy as np
import pytest
import torch

import lrplan as lp
from lrplan import lab


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_the_reference_loop_gives_torchs_weights(momentum):
    random = np.random.default_rng(0)
    batches = [(random.normal(size=(8, 3)), random.normal(size=8)) for _ in range(60)]
    start, s = [random.normal(size=3), np.zeros(1)], lp.cosine(0.1, warmup=5, total=60)

    def gradient(weights, batch):
        error = batch[0] @ weights[0] + weights[1] - batch[1]
        return [batch[0].T @ error / 4, error.sum(keepdims=True) / 4]

    ours = lab.train(gradient, start, batches, s, momentum=momentum)
    weights = [torch.tensor(array, requires_grad=True) for array in start]
    optimizer = torch.optim.SGD(weights, momentum=momentum)
    scheduler = lp.torch.Scheduler(optimizer, s)
    for x, y in batches:
        optimizer.zero_grad()
        (torch.tensor(x) @ weights[0] + weights[1] - torch.tensor(y)).square().mean().backward()
        optimizer.step()
        scheduler.step()
    for mine, theirs in zip(ours, weights, strict=True):
        np.testing.assert_allclose(mine, theirs.detach(), atol=1e-13)


def test_a_diverged_run_is_reported_and_ranked_last():
    results = lab.compare(["constant(50)", "constant(0.03)", "linear(0.03)"], seeds=3, steps=400)
    assert [(r.name, r.diverged) for r in results] == [
        ("linear(0.03)", 0),
        ("constant(0.03)", 0),
        ("constant(50)", 3),
    ]
    losses = [outcome.loss for outcome in results[0].outcomes]
    assert results[0][2:4] == pytest.approx((np.mean(losses), np.std(losses, ddof=1)))
    assert len(set(losses)) == 3


@pytest.mark.parametrize(
    "wrap", [lambda x: x, lambda x: [9, x], lambda x: {"loss": torch.tensor(x)}]
)
def test_a_task_may_return_its_loss_in_several_forms(wrap):
    results = lab.compare([lp.constant(2, total=5)], lambda s, seed: wrap(s(0) + seed), seeds=3)
    assert results[0].loss == 3


def test_bad_comparisons():
    for arguments, message in [
        ({"task": "digit"}, "Did you mean 'digits'"),
        ({"task": "no_such_module:f"}, "cannot import"),
        ({"task": lambda s, seed: 1.0}, "a peak rate"),
        ({"task": lambda s, seed: 1.0, "peak": 1}, "need a length"),
        ({"task": lambda s, seed: None, "peak": 1, "steps": 50}, "returned None"),
        ({"schedules": ["cosine(1, total=9)", "cosine(1, total=5)"]}, "different totals"),
        ({"seeds": 0}, "above 0"),
    ]:
        with pytest.raises(lp.ScheduleError, match=message):
            lab.compare(**arguments)


def test_tuning_spends_equally_and_never_looks_at_the_test_loss():
    runs = []

    def task(schedule, seed):
        runs.append(schedule.total)
        area = schedule.values().mean()
        return {"loss": 1 / area, "validation_loss": math.log(area / 0.02) ** 2}

    results = lab.compare(["constant(0.5)", "linear(1e-3)"], task, seeds=1, steps=100, tune=10)
    peaks = {result.name: result.schedule.peak for result in results}
    assert peaks == pytest.approx({"constant(0.5)": 0.02, "linear(1e-3)": 0.04}, rel=0.15)
    assert len(runs) == 2 * (10 * 2 + 1)
    assert results[0].loss == 1 / results[0].schedule.values().mean()


def test_two_processes_give_the_same_results():
    arguments = {"schedules": ["cosine(0.03)", "wsd(9)"], "steps": 100, "seeds": 2, "tune": 3}
    assert lab.compare(**arguments, jobs=2) == lab.compare(**arguments)


def test_digits_are_learnt():
    (result,) = lab.compare(["cosine(0.15, warmup=1ep)"], "digits", seeds=1)
    assert result.accuracy > 0.97
