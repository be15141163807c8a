"""An interrupted search goes on where it stopped, and only with the task that it began with."""

import json
import math
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import lrplan as lp
from lrplan.lab.tuning.fingerprint import fingerprint
from lrplan.lab.tuning.journal import read_journal
from lrplan.lab.tuning.trial import Trial

SAMPLE = Path(__file__).parents[1] / "formats" / "tune-v1.json"
TASK = """
import math, os
import numpy as np

WEIGHTS = np.arange(3.0)

def train(schedule, seed):
    from settings import BEST
    with open("runs.txt", "a") as log:
        print(schedule.total, file=log)
    if len(open("runs.txt").readlines()) == 9:
        os._exit(9)  # as when the machine is taken away
    return WEIGHTS[1] + 10 / schedule.total**0.5 + 0.1 * math.log(schedule.peak / BEST) ** 2
"""


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def interruptible(best, stop_at=None):
    runs = []

    def task(schedule, seed):
        runs.append(schedule)
        if len(runs) == stop_at:
            raise KeyboardInterrupt
        if schedule.peak > 8 * best:
            return math.nan
        return 1 + 10 / schedule.total**0.5 + 0.1 * math.log(schedule.peak / best) ** 2

    return task, runs


@pytest.mark.parametrize("stop_at", [1, 9, 15])
def test_after_ctrl_c_only_the_interrupted_run_is_made_again(stop_at, tmp_path):
    task, unbroken_runs = interruptible(0.01)
    unbroken = lp.tune(task, steps=500, budget=3)
    task, runs = interruptible(0.01, stop_at)
    with pytest.raises(KeyboardInterrupt):
        lp.tune(task, steps=500, budget=3)
    assert lp.tune(task, steps=500, budget=3).to_dict() == unbroken.to_dict()
    assert runs == unbroken_runs[:stop_at] + unbroken_runs[stop_at - 1 :]
    assert list(tmp_path.iterdir()) == []


def test_another_closure_of_the_same_function_starts_again(capsys):
    with pytest.raises(KeyboardInterrupt):
        lp.tune(interruptible(0.01, 9)[0], steps=500)
    task, runs = interruptible(1e-4)
    assert lp.tune(task, steps=500).steps_spent == sum(run.total for run in runs)
    assert "has changed" in capsys.readouterr().err


@pytest.mark.parametrize("edited", [False, True])
def test_a_killed_command_goes_on_unless_a_module_was_edited(edited, tmp_path):
    (tmp_path / "job.py").write_text(TASK)
    (tmp_path / "settings.py").write_text("BEST = 0.01")
    command = [sys.executable, "-B", "-m", "lrplan", "tune", "--task", "job:train", "--json"]
    paths = os.pathsep.join(str(Path(path).absolute()) for path in sys.path)
    run = partial(subprocess.run, capture_output=True, env={**os.environ, "PYTHONPATH": paths})
    assert run([*command, "--steps", "500"]).returncode == 9
    if edited:
        (tmp_path / "settings.py").write_text("BEST = 2e-4")
    found = json.loads(run([*command, "--steps", "500"]).stdout)
    made = len((tmp_path / "runs.txt").read_text().split())
    assert made == len(found["trials"]) + (9 if edited else 1)
    assert found["peak"] == pytest.approx(2e-4 if edited else 0.01, rel=0.6)


def test_a_fingerprint_follows_code_and_values_as_in_a_notebook():
    def notebook(cells):
        names = {"__name__": "__main__", "np": np}
        exec(compile(cells, "<cell>", "exec"), names)
        return fingerprint(names["train"])

    cells = (
        "data, config, unused = np.zeros(5), {'decay': 0.1}, 1\n"
        "class Net:\n    def __init__(self): self.width = 64\n"
        "def helper(scale=2): return [Net() for _ in data]\n"
        "def train(schedule, seed): return helper(), config\n"
    )
    assert notebook(cells) == notebook("\n" + cells.replace("}, 1", "}, 2"))
    for old, new in [("zeros", "ones"), ("0.1", "0.2"), ("64", "65"), ("scale=2", "scale=3")]:
        assert notebook(cells) != notebook(cells.replace(old, new))


@pytest.mark.parametrize(
    "content", ["my notes", "[1]", '{"format": 1}', '{"kind": "lrplan tune", "format": 1}']
)
def test_another_kind_of_file_is_left_alone(content, tmp_path):
    (tmp_path / "mine.json").write_text(content)
    with pytest.raises(lp.ScheduleError, match="not a checkpoint"):
        lp.tune("quadratic", checkpoint="mine.json")
    assert (tmp_path / "mine.json").read_text() == content


def test_format_1_opens():
    trials = read_journal(SAMPLE)["trials"]
    assert trials[0][:3] == ("linear(1e-5, warmup=10%).bind(steps=500)", 1e-5, 7)
    assert trials[0].loss == pytest.approx(1 + 10 / 7**0.5 + 0.1 * math.log(1e-3) ** 2)
    assert trials[4] == Trial("linear(0.1, warmup=10%).bind(steps=500)", 0.1, 7, math.inf)


def test_a_later_format_is_refused(tmp_path):
    later = tmp_path / "later.json"
    later.write_text(json.dumps({**json.loads(SAMPLE.read_text()), "format": 2}))
    with pytest.raises(lp.ScheduleError, match="Upgrade lrplan"):
        lp.tune("quadratic", checkpoint=later)
