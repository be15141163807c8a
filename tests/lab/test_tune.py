import json
import math
import sys
from fractions import Fraction

import numpy as np
import pytest

import lrplan as lp
from lrplan import lab
from lrplan.lab import quadratic


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bowl(best, power=-0.25):
    """A task whose best peak is `best` at 1,000 steps, and goes as the length to `power`."""

    def task(schedule, seed):
        steps = schedule.total
        miss = math.log(schedule.peak / (best * (steps / 1000) ** power))
        return 1 + 10 / steps**0.5 + 0.1 * miss**2

    return task


def recorded(task):
    def recording(schedule, seed):
        recording.runs.append(schedule)
        return task(schedule, seed)

    recording.runs = []
    return recording


def expected_loss(schedule):
    """The quadratic task's mean final loss, from the recursion of its second moments."""
    beta, curvature = quadratic.MOMENTUM, quadratic.CURVATURES
    ww, wv, vv = np.full(32, 9.0), np.zeros(32), np.zeros(32)
    for rate in schedule.values():
        vv = beta**2 * vv + 2 * beta * curvature * wv + curvature**2 * ww + quadratic.NOISE**2
        wv = beta * wv + curvature * ww
        ww, wv = ww - 2 * rate * wv + rate**2 * vv, wv - rate * vv
    return 0.5 * curvature @ ww


@pytest.mark.parametrize("best", [3e-7, 2e-4, 0.03, 40])
def test_it_needs_no_starting_peak(best):
    found = lp.tune(bowl(best), steps=1000)
    assert best / 1.6 < found.peak < best * 1.6
    assert found.peak_low < found.schedule.peak < found.peak_high
    assert found.schedule.total == found.schedule.run.steps == 1000


def test_the_noisy_quadratic_ends_near_its_best_loss():
    found = lp.tune(lambda s, seed: expected_loss(s), steps=1000)
    best = min(expected_loss(found.schedule.with_peak(p)) for p in np.geomspace(0.005, 0.5, 14))
    assert expected_loss(found.schedule) < 1.1 * best


def test_a_task_that_overfits_gets_a_peak_far_below_that_of_its_short_runs():
    """Gradient descent on 40 noisy points in 40 dimensions, worked out in closed form."""
    random = np.random.default_rng(0)
    inputs, truth = random.normal(size=(40, 40)), random.normal(size=40) / 6
    targets = inputs @ truth + random.normal(size=40)
    curvatures, directions = np.linalg.eigh(inputs.T @ inputs / 40)
    exact = directions.T @ np.linalg.solve(inputs, targets)

    def task(schedule, seed):
        left = np.prod(1 - np.outer(schedule.values(), curvatures), axis=0)
        return 1 + np.sum((directions @ (exact * (1 - left)) - truth) ** 2)

    found = lp.tune(task, steps=1000)
    losses = {p: task(found.schedule.with_peak(p), 0) for p in np.geomspace(1e-4, 1, 30)}
    assert task(found.schedule, 0) < 1.03 * min(losses.values())
    assert task(found.schedule.with_peak(0.1), 0) > 2 * min(losses.values())


@pytest.mark.parametrize(
    ("steps", "budget"), [(20, 1), (100, 0.29), (57, 2.5), (10**9, 0.01), (333, 3), (40, 100)]
)
def test_the_budget_is_stated_first_and_never_exceeded(steps, budget, capsys):
    def task(schedule, seed):
        print("training", file=sys.stderr)
        return bowl(300)(schedule, seed)

    task = recorded(task)
    found = lp.tune(task, steps=steps, budget=budget)
    allowed = int(Fraction(str(budget)) * steps)
    assert sum(run.total for run in task.runs) == found.steps_spent <= allowed
    assert all(run.total == run.run.steps <= steps for run in task.runs)
    out, err = capsys.readouterr()
    assert f"at most {allowed:,} steps" in err.splitlines()[0]
    assert (out, err.count("%")) == ("", len(task.runs))


@pytest.mark.parametrize(
    "text",
    [
        "wsd(7, warmup=100, decay=300, end=0.7, total=1000)",
        "multistep(7, milestones=[5ep], total=10ep).bind(steps_per_epoch=100)",
        "cosine(7, warmup=20%)",
    ],
)
def test_a_given_schedule_keeps_its_shape_in_every_run(text):
    task = recorded(bowl(0.01))
    found = lp.tune(task, text, steps=1000, budget=4)
    shape = lp.parse(text).bind(steps=1000).values() / 7
    assert found.schedule.values() == pytest.approx(found.peak * shape)
    for run in task.runs:
        stretched = run.values()[np.arange(1000) * run.total // 1000] / run.peak
        assert np.abs(stretched - shape).mean() < 2 / run.total


def test_a_larger_budget_buys_the_warmup_and_the_decay():
    def task(schedule, seed):  # it likes a long warmup, and a rate that stays high
        rates = schedule.values() / schedule.peak
        return bowl(0.01)(schedule, seed) - rates.argmax() / len(rates) - rates.mean()

    assert "linear(" in str(lp.tune(task, steps=1000, budget=2).schedule)
    found = lp.tune(task, steps=1000, budget=4)
    assert found.schedule == lp.wsd(found.peak, warmup="25%", decay="40%").bind(steps=1000)
    assert found.shape_trials[-1].schedule in str(found)


@pytest.mark.parametrize("failure", [math.nan, math.inf, 1e30, RuntimeError("no"), OverflowError()])
def test_runs_that_diverge_or_raise_are_evidence(failure):
    def task(schedule, seed):
        if schedule.peak < 0.02:
            return bowl(0.015, power=0)(schedule, seed)
        if isinstance(failure, Exception):
            raise failure
        return failure

    found = lp.tune(task, steps=1000)
    assert 0.005 < found.peak < 0.02
    assert ("RuntimeError: no" in str(found)) == isinstance(failure, RuntimeError)
    json.dumps(found.to_dict(), allow_nan=False)
    assert found.plot().axes


def test_an_accident_at_a_low_peak_is_not_taken_for_a_cliff():
    def task(schedule, seed):
        if schedule.peak == 1e-3:
            raise MemoryError
        return bowl(0.03)(schedule, seed)

    assert 0.02 < lp.tune(task, steps=1000).peak < 0.05


def test_a_task_that_cannot_make_very_short_runs():
    def task(schedule, seed):
        return bowl(0.01)(schedule, seed) + 0 / (schedule.total // 25)

    assert 0.004 < lp.tune(task, steps=1000).peak < 0.025


@pytest.mark.parametrize(
    ("power", "warning"), [(1, "no run learnt anything"), (-1, "highest peak tried was the best")]
)
def test_a_loss_with_no_best_peak_gets_a_warning(power, warning):
    assert warning in str(lp.tune(lambda s, seed: (1 + s.peak) ** power, steps=1000))
    assert lp.tune(bowl(0.01), steps=1000).warnings == []


def test_losses_may_be_negative():
    assert 0.005 < lp.tune(lambda s, seed: bowl(0.01)(s, seed) - 9, steps=1000).peak < 0.02


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": lambda s, seed: 1 / 0}, "every run failed.*ZeroDivisionError"),
        ({"task": lambda s, seed: math.nan}, "every run failed.*diverged"),
        ({"task": lambda s, seed: 1.0}, "same loss"),
        ({"task": lambda s, seed: "fine"}, "returned 'fine'"),
        ({"task": lambda s, seed: [1.0] * 1000}, "must train for schedule.total"),
        ({"steps": None}, "need a length"),
        ({"steps": 10}, "`budget=2`"),
        ({"schedule": "cosine(1, total=5000)"}, "total is 5,000"),
        ({"budget": 0}, "above 0"),
        ({"schedule": "constant(0)"}, "no peak"),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(arguments, message, tmp_path):
    with pytest.raises(lp.ScheduleError, match=message):
        lp.tune(**{"task": bowl(0.01), "steps": 1000, **arguments})
    assert list(tmp_path.iterdir()) == []


def test_the_command_prints_what_the_call_returns(cli, tmp_path):
    found = lab.tune("quadratic", "wsd(1)", steps=400, budget=0.5, seed=2)
    command = ["tune", "wsd(1)", "--task", "quadratic", "--steps", 400, "--budget", 0.5]
    assert json.loads(cli(*command, "--seed", 2, "--json").out) == found.to_dict()
    code, out, err = cli(*command, "--seed", 2, "--plot", "evidence.png")
    assert (code, lp.parse(out.splitlines()[-1])) == (0, found.schedule)
    assert "at most 200 steps" in err
    assert [path.name for path in tmp_path.iterdir()] == ["evidence.png"]
    assert "--budget 2" in cli("tune", "--task", "quadratic", "--steps", 10).err
    assert len(repr(found)) < 100
