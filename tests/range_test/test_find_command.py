import json
import sys

import pytest

TASKS = '''
def bowl(schedule, seed, steps=None):
    """Gradient descent on 5x², which diverges above a rate of 0.2."""
    x, losses = 1.0, []
    for step in range(steps or schedule.total):
        losses.append(5 * x * x)
        x -= schedule(step) * 10 * x
    return losses

def gives_up(schedule, seed):
    losses = bowl(schedule, seed)
    return losses[: next(t for t, loss in enumerate(losses) if loss > 1e6) + 1]

def fixed_length(schedule, seed):
    return bowl(schedule, seed, 150)

def final_loss_only(schedule, seed):
    return 1.0
'''


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    (tmp_path / "swept.py").write_text(TASKS)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("swept", None)


@pytest.mark.parametrize("task", ["quadratic", "digits"])
def test_the_suggestion_trains_a_built_in_task(cli, task):
    import lrplan as lp
    from lrplan.lab.tasks import resolve

    peak = json.loads(cli("find", "--task", task, "--json").out)["suggestion"]
    chosen = resolve(task)
    outcome = chosen.train(lp.cosine(peak, warmup="5%").bind(steps=chosen.steps), 0)
    assert outcome.loss < 0.1 * outcome.losses[0]


def test_the_command_prints_what_one_call_returns(cli):
    from lrplan import lab

    result = lab.find("quadratic", steps=100, seed=3)
    assert json.loads(cli("find", "--steps", 100, "--seed", 3, "--json").out) == result.to_dict()
    assert repr(result) == f"<RangeTest: {result.message}>"


def test_the_screen_and_the_plot(cli, tmp_path):
    ran = cli("find", "--plot", tmp_path / "sweep.png")
    assert ran.code == 0
    assert ran.out.splitlines()[-1].startswith("Suggested peak: ")
    assert max(map(len, ran.out.splitlines())) <= 80
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")


def test_no_suggestion_fails_and_names_the_option(cli):
    ran = cli("find", "--high", "0.01")
    assert ran.code == 1
    assert "never diverged" in ran.out
    assert "--high" in ran.out
    assert json.loads(cli("find", "--high", "0.01", "--json").out)["suggestion"] is None


@pytest.mark.parametrize("call", ["bowl", "gives_up", "fixed_length --steps 150"])
def test_a_task_of_ones_own(cli, tasks, call):
    result = json.loads(cli("find", "--json", "--task", *f"swept:{call}".split()).out)
    assert 0.01 < result["suggestion"] < 0.2 < result["diverged_at"]
    assert len(result["rates"]) == len(result["losses"]) < 200


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("--task swept:final_loss_only", "no training losses"),
        ("--task swept:fixed_length --steps 100", "150 losses for a sweep of 100"),
        ("--task digitz", "digits"),
        ("--low 0", "low must be above 0"),
        ("--steps 3", "30 to 10,000 steps"),
    ],
)
def test_bad_input(cli, tasks, call, cause):
    ran = cli("find", *call.split())
    assert (ran.code, ran.out) == (2, "")
    assert cause in ran.err


def test_what_a_task_prints_stays_out_of_the_json(cli, tmp_path, monkeypatch):
    (tmp_path / "chatty.py").write_text(
        "def train(s, seed):\n    print('epoch 1')\n    return [1.0] * s.total\n"
    )
    monkeypatch.chdir(tmp_path)
    _, out, err = cli("find", "--task", "chatty:train", "--json")
    assert json.loads(out)["verdict"] == "never fell"
    assert "epoch 1" in err
