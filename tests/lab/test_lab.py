import json
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import lrplan as lp
from lrplan import lab
from lrplan.lab import quadratic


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


def test_tuning_keeps_to_its_budget_and_never_looks_at_the_test_loss(capsys):
    steps = []

    def task(schedule, seed):
        steps.append(schedule.total)
        area = schedule.values().mean()
        return {"loss": 1 / area, "validation_loss": 1 + math.log(area / 0.02) ** 2}

    results = lab.compare(["constant(0.5)", "linear(1e-3)"], task, seeds=1, steps=500, tune=10)
    peaks = {result.name: result.schedule.peak for result in results}
    assert peaks == pytest.approx({"constant(0.5)": 0.02, "linear(1e-3)": 0.04}, rel=0.25)
    assert sum(steps) - 2 * 500 == results.tuning_steps <= 2 * 10 * 500
    assert "1,000 steps, and up to 10,000 to tune" in capsys.readouterr().err
    assert results[0].loss == 1 / results[0].schedule.values().mean()


def test_tuning_needs_no_peak_and_prints_each_schedule_in_full():
    results = lab.compare(
        task=lambda s, seed: quadratic.run(s, seed), steps=200, seeds=1, tune=True
    )
    assert "linear" in [result.name for result in results]
    printed = [
        lp.parse(line.split(maxsplit=1)[1])
        for line in str(results).splitlines()
        if ".bind(" in line
    ]
    assert printed == [result.schedule for result in results]


@pytest.mark.parametrize(
    ("returned", "name"),
    [
        (1.0, "loss"),
        ({"loss": 1.0, "losses": [2.0]}, "loss"),
        ([2.0, 1.0], "training loss"),
        ({"loss": 1.0, "validation_loss": 1.1}, "test loss"),
    ],
)
def test_a_loss_is_called_what_it_is(returned, name):
    results = lab.compare(["constant(1)"], lambda s, seed: returned, steps=2, seeds=1)
    assert results.to_dict()["loss_name"] == name
    assert ("test loss" in f"{results} {results!r}") == (name == "test loss")


def test_one_lucky_last_batch_does_not_decide_the_ranking():
    curves = {1: [1.0] * 100, 2: [2.0] * 99 + [0.0]}
    results = lab.compare(["constant(2)", "constant(1)"], lambda s, seed: curves[s(0)], steps=100)
    assert [result.loss for result in results] == [1, 1.6]


def test_a_comparison_is_a_list_and_a_report(cli, tmp_path):
    results = lab.compare(["constant(99)", "linear(0.03)"], steps=200, seeds=2)
    assert isinstance(results, list)
    assert len(repr(results) + repr(results[0]) + repr(results[0].outcomes)) < 400
    assert "<td" in results._repr_html_()
    assert pickle.loads(pickle.dumps(results)).to_dict() == results.to_dict()
    command = ["compare", "constant(99)", "linear(0.03)", "--steps", 200, "--seeds", 2]
    assert json.loads(cli(*command, "--json").out) == results.to_dict()
    code, out, err = cli(*command, "--plot", tmp_path / "a.svg")
    first, second = out.splitlines()[2:4]
    assert (code, first.split()[:2]) == (0, ["1", "linear(0.03)"])
    assert second.split()[3:] == ["diverged", "2", "of", "2"]
    assert err.startswith("Training 4 × 200 steps: 800 steps.")
    assert (tmp_path / "a.svg").exists()


def test_the_command_tunes_a_users_task(cli, tmp_path, monkeypatch):
    (tmp_path / "own_bowl.py").write_text(
        "import math\ndef train(s, seed):\n    print('noise')\n"
        "    return 1 + math.log(s(0) / 0.1) ** 2\n"
    )
    monkeypatch.chdir(tmp_path)
    arguments = "constant(0.9) --task own_bowl:train --steps 50 --tune --trials 8 --json"
    (result,) = json.loads(cli("compare", *arguments.split()).out)["results"]
    assert result["peak"] == pytest.approx(0.1, rel=0.3)


def test_two_processes_give_the_same_results():
    arguments = {"schedules": ["cosine(0.03)", "wsd(9)"], "steps": 100, "seeds": 2, "tune": 3}
    assert lab.compare(**arguments, jobs=2) == lab.compare(**arguments)


def test_what_other_processes_print_stays_out_of_the_json(tmp_path):
    (tmp_path / "loud.py").write_text(
        "print('loading')\ndef train(s, seed):\n    print('epoch')\n    return 1\n"
    )
    command = "compare constant(1) --task loud:train --steps 5 --seeds 2 --jobs 2 --json"
    ran = subprocess.run(
        [sys.executable, "-m", "lrplan", *command.split()], cwd=tmp_path, capture_output=True
    )
    assert json.loads(ran.stdout)["results"][0]["losses"] == [1, 1]
    assert ran.stderr.count(b"epoch") == 2


def test_prose_is_learnt():
    (result,) = lab.compare(["linear(0.5, warmup=10%)"], "prose", seeds=1, steps=500)
    assert result.loss < 2  # the letters' frequencies alone give about 2.8


def test_digits_are_learnt():
    (result,) = lab.compare(["cosine(0.15, warmup=1ep)"], "digits", seeds=1)
    assert result.accuracy > 0.97
