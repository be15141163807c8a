import csv
import io
import json
import os
import subprocess
import sys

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


def test_sums_in_plain_words_and_robbins_monro_on_request(cli):
    out = cli("show", "constant(0.1, total=50)").out
    assert "add up to 5, like 50 steps at the peak" in out
    assert "Robbins" not in out
    assert "SGD converges" in cli("show", "inverse_time(1, timescale=9)", "--theory").out


def words(out):
    return [line.split() for line in out.splitlines()]


def test_no_length_is_drawn_against_the_share_of_the_run(cli):
    out = cli("show", "wsd(1, warmup=1%)").out
    assert "100% of the run" in out
    assert ["decay", "80%", "100%", "1", "0"] in words(out)
    assert "drawn for" not in out
    assert "100% of the run" in lp.wsd(1, warmup="1%")._repr_svg_()


@pytest.mark.parametrize(
    "text", ["wsd(1, warmup=500)", "wsd(1, warmup=1)", "wsd(1, warmup=1h)", "noam(9, warmup=1%)"]
)
def test_a_picture_that_depends_on_the_length_says_so(cli, text):
    assert "drawn for a run of 10,000 steps" in cli("show", text).out


def test_a_warmup_in_tokens_is_drawn_before_the_length_is_known(cli):
    plan = lp.wsd(1, warmup="2B tok", decay="20%")
    out = cli("show", plan).out
    assert "drawn for a run of 20B tok" in out
    assert ["stable", "10%", "80%", "1", "1"] in words(out)
    assert "20B tok" in plan._repr_svg_()
    assert "Give --tokens-per-step" in cli("show", plan, "--steps", 1000).err


@pytest.mark.parametrize(
    "text",
    [
        "linear(1, warmup=15ep, total=60ep)",
        "linear(1, warmup=500B tok, total=2T tok)",
        "chain(ramp(0, 1, over=1M samples), ramp(to=0, over=3M samples))",
    ],
)
def test_a_total_in_any_unit_is_plotted_against_the_share_of_the_run(text):
    axes = lp.plot(text).axes[0]
    shares, rates = axes.lines[0].get_data()
    assert axes.get_xlabel() == "share of the run"
    assert shares[-1] == 1
    expected = [min(4 * share, (1 - share) / 0.75) for share in shares]
    assert rates == pytest.approx(expected, abs=1e-3)


def test_a_time_budget_is_drawn_against_time(cli):
    text = "wsd(1, warmup=5min, total=2h)"
    assert ["stable", "5min", "1.6h", "1", "1"] in words(cli("show", text).out)
    assert ["stable", "150", "2,879", "1", "1"] in words(
        cli("show", text, "--seconds-per-step", 2).out
    )


@pytest.mark.parametrize(
    "texts", [[COSINE, "noam(512)"], ["wsd(1)", "linear(1)"], ["wsd(1, total=2h)"]]
)
def test_json_is_the_results_dict(cli, texts):
    result = lp.show(*texts)
    assert json.loads(cli("show", *texts, "--json").out) == result.to_dict()
    assert len(repr(result)) < 200
    assert "<table>" in result._repr_html_()


def test_plot_overlays_schedules():
    axes = lp.plot(lp.linear(1), "constant(0.5)", steps=10).axes[0]
    falling, flat = axes.lines
    assert (axes.get_xlabel(), falling.get_label()) == ("step", "linear(1)")
    assert falling.get_xydata()[[0, 5, 10]].tolist() == [[0, 1], [5, 0.5], [10, 0]]
    assert set(flat.get_ydata()) == {0.5}


def test_plot_with_no_length():
    figure = lp.plot("linear(1)", "linear(1, total=300)")
    assert figure._repr_png_().startswith(b"\x89PNG")
    for line in figure.axes[0].lines:
        assert line.get_ydata() == pytest.approx(1 - line.get_xdata(), abs=1e-5)


@pytest.mark.parametrize("name", ["a.png", "a.svg", "a.pdf", "a.jpg"])
def test_a_plot_replaces_only_a_picture(cli, tmp_path, name):
    path = tmp_path / name
    for _ in range(2):
        assert cli("show", COSINE, "--plot", path).code == 0
    for other in (b"step,lr\n0,1\n", b"%PDF-1.5\n a paper", b"<html><svg></svg></html>"):
        path.write_bytes(other)
        code, _, err = cli("show", COSINE, "--plot", path)
        assert (code, "is not a picture" in err, path.read_bytes()) == (2, True, other)


@pytest.mark.parametrize("flags", [[], ["--json"], ["--csv"]])
def test_a_closed_pipe_is_not_a_failure(flags):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "lrplan", "show", COSINE, *flags]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "cosine(1)", "--at", "5"], "Give --steps."),
        (["show", "cosine(1)", "--csv"], "Give --steps."),
        (["show", "cosine(1, warmup=5min, total=1k)"], "Give --seconds-per-step."),
        (["show", "recipes.resnet()"], "Give --steps-per-epoch."),
        (["show", "cosin(1)"], "Did you mean 'cosine'"),
        (["show", "missing.yaml"], "no file"),
        (["show", COSINE, "--at", "-1"], "--at"),
        (["show", COSINE, "--steps", "0.5"], "whole number"),
        (["show", COSINE, "--plot", "a.txt"], "must end in"),
        (["show", COSINE, "--noise", "1"], "needs all of --smoothness, --noise and --gap"),
        (["show", "cosine(\x1b[2J)"], "\\x1b"),
        (["shwo"], "show"),
    ],
)
def test_bad_input_exits_with_2_and_a_short_message(cli, arguments, message):
    code, out, err = cli(*arguments)
    assert (code, out) == (2, "")
    assert message in err
    assert "Traceback" not in err
    assert "\x1b" not in err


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
