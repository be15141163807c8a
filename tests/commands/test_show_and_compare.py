import csv
import io
import json

import pytest

import lrplan as lp
from lrplan.files import write_whole

COSINE = "cosine(0.1, warmup=5, total=100)"


def test_show_draws_and_lists_phases_within_80_columns(cli):
    code, out, err = cli("show", COSINE)
    assert (code, err) == (0, "")
    assert ["warmup", "0", "4", "0.02", "0.1"] in [line.split() for line in out.splitlines()]
    assert any("\u2800" < character <= "\u28ff" for character in out)
    assert max(map(len, out.splitlines())) <= 80
    assert "\x1b" not in out


def test_at(cli):
    rows = [line.split() for line in cli("show", COSINE, "--at", "0,5,50%").out.splitlines()[1:]]
    assert [int(step) for step, _ in rows] == [0, 5, 50]
    assert [float(rate) for _, rate in rows] == pytest.approx([0.02, 0.1, 0.05412897])


def test_csv_is_exact(cli):
    rows = list(csv.reader(io.StringIO(cli("show", COSINE, "constant(1, total=5)", "--csv").out)))
    assert rows[0] == ["step", COSINE, "constant(1, total=5)"]
    assert [float(row[1]) for row in rows[1:]] == lp.parse(COSINE).values().tolist()


def test_json_with_facts_and_theory(cli):
    arguments = "--steps 1k --steps-per-epoch 10 --at 7 --smoothness 1 --noise 1 --gap 2 --json"
    (report,) = json.loads(cli("show", "constant(0.1, warmup=0ep)", *arguments.split()).out)[
        "schedules"
    ]
    assert (report["total"], report["at"]) == (1000, [{"step": 7, "rate": 0.1}])
    floor = 0.05 / 1.9
    assert report["theory"] == pytest.approx(
        {"bound": 0.14, "expected_loss": floor, "noise_floor": floor}
    )


def test_two_schedules_are_told_apart(cli):
    out = cli("show", "constant(1, total=100)", "multistep(1, milestones=[20, 40], total=100)").out
    assert "differ most at step 40: 1 against 0.01" in out
    assert "first differ at step 20" in out
    assert "are the same" in cli("show", COSINE, "warmup(5, then=cosine(0.1, total=95))").out


def test_a_trillion_steps_and_a_remark(cli):
    out = cli("show", "cosine(1, warmup=40%, total=1T)").out
    assert "about 5e+11" in out
    assert "! The warmup lasts until step 400,000,000,000" in out


def test_a_plot(cli, tmp_path):
    assert cli("show", COSINE, "noam(512)", "--plot", tmp_path / "a.png").code == 0
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "cosine(1)"], "Give --steps."),
        (["show", "recipes.resnet()"], "Give --steps-per-epoch."),
        (["show", "cosin(1)"], "Did you mean 'cosine'"),
        (["show", "missing.yaml"], "no file"),
        (["show", COSINE, "--at", "-1"], "--at"),
        (["show", COSINE, "--steps", "0.5"], "whole number"),
        (["show", COSINE, "--plot", "a.txt"], "must end in"),
        (["show", COSINE, "--noise", "1"], "needs all of"),
        (["show", "cosine(\x1b[2J)"], "\\x1b"),
        (["compare", "--task", "nothing"], "unknown task"),
        (["shwo"], "show"),
    ],
)
def test_bad_input_exits_with_2_and_a_short_message(cli, arguments, message):
    code, out, err = cli(*arguments)
    assert (code, out) == (2, "")
    assert message in err
    assert "Traceback" not in err
    assert "\x1b" not in err


def test_compare_ranks_and_plots(cli, tmp_path):
    code, out, err = cli(
        "compare", "constant(99)", "linear(0.03)", "--steps", 200, "--plot", tmp_path / "a.svg"
    )
    first, second = out.splitlines()[2:4]
    assert code == 0
    assert first.split()[:2] == ["1", "linear(0.03)"]
    assert second.split()[3:] == ["diverged", "5", "of", "5"]
    assert "100%" in err
    assert (tmp_path / "a.svg").exists()


def test_compare_tunes_a_users_task(cli, tmp_path, monkeypatch):
    (tmp_path / "own_task.py").write_text(
        "def train(s, seed):\n    print('noise')\n    return abs(s(0) - 0.1)\n"
    )
    monkeypatch.chdir(tmp_path)
    arguments = "constant(0.9) --task own_task:train --steps 5 --tune --jobs 1 --json"
    (result,) = json.loads(cli("compare", *arguments.split()).out)["results"]
    assert result["peak"] == 0.1


def test_an_interrupted_write_leaves_the_old_file(tmp_path, monkeypatch):
    target = tmp_path / "plot.png"
    target.write_bytes(b"old")

    def interrupted(path, content):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(type(target), "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_whole(target, b"new")
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(target, "old")]
