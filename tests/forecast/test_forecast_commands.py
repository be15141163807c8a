import json

import numpy as np
import pytest
from known_laws import CONSTANT, COSINE, FITTED, PEAK, TOTAL, WSD, noisy_run, true_final, usual_law

import lrplan as lp
from lrplan import forecast
from lrplan.logs import read

SECOND_RISE = "restarts(1e-3, warmup=100, period=2000)"


def write_log(path, schedule, first=0, columns=("step", "lr", "loss"), spoil=None):
    _, steps, losses, _ = noisy_run(schedule)
    losses = spoil(steps, losses) if spoil else losses
    table = {"step": steps, "lr": schedule(steps), "loss": losses, "val_loss": losses + 1}
    rows = np.column_stack([table[name] for name in columns])[steps >= first]
    np.savetxt(path, rows, "%.10g", ",", header=",".join(columns), comments="")
    return path


def write_logs(folder, **how):
    return [write_log(folder / f"run{i}.csv", s, **how) for i, s in enumerate(FITTED)]


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "law.json").write_text(usual_law().to_json())
    return tmp_path / "law.json"


def wsd_loss(cli, *arguments):
    ran = cli("forecast", *arguments, "--for", WSD, "--json")
    assert ran.code == 0, ran.err
    return json.loads(ran.out)["candidates"][0]["loss"]


def test_logs_to_a_ranking_a_picture_and_a_saved_law(cli, tmp_path):
    picture, law = tmp_path / "out.png", tmp_path / "law.json"
    candidates = ["constant(1e-3, warmup=100)", "wsd(1e-3, warmup=2%)", str(WSD)]
    ran = cli(
        "forecast", *write_logs(tmp_path), "--for", *candidates, "--steps", "5k",
        "--plot", picture, "--save", law,
    )  # fmt: skip
    lines = ran.out.splitlines()
    assert (ran.code, ran.err) == (0, "")
    assert lines[3].startswith("3  constant") and "run2.csv" in lines[-2]
    assert lines[4] == "1 cannot be told apart from 2."
    assert max(map(len, lines)) <= 80
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert wsd_loss(cli, "--law", law) == pytest.approx(true_final(WSD), abs=0.005)


def test_json_holds_the_library_s_answers(cli, saved):
    result = json.loads(cli("forecast", "--law", saved, "--for", CONSTANT, WSD, "--json").out)
    first = result["candidates"][0]
    expected = np.ravel(usual_law().predict(WSD, [TOTAL])[1:])
    assert (first["rank"], lp.parse(first["schedule"]), first["ties"]) == (1, WSD, [])
    assert [first["loss"], first["low"], first["high"]] == pytest.approx(expected)
    assert first["curve"]["loss"][-1] == pytest.approx(first["loss"])
    assert [run["steps"] for run in result["runs"]] == [TOTAL] * 3


def test_logs_that_start_after_the_warmup_need_a_word_from_the_user(cli, tmp_path):
    logs = write_logs(tmp_path, first=200)
    ran = cli("forecast", *logs, "--for", WSD)
    assert ran.code == 2 and "run0.csv" in ran.err and "--run-warmup" in ran.err
    given = ["--schedule", CONSTANT, "--schedule", "log", "--schedule", FITTED[2]]
    for fix in (["--run-warmup", 100], given):
        assert wsd_loss(cli, *logs, *fix) == pytest.approx(true_final(WSD), abs=0.005)


def test_logs_without_rates(cli, tmp_path):
    logs = write_logs(tmp_path, columns=("step", "loss"))
    assert "--schedule" in cli("forecast", *logs, "--for", WSD).err
    given = [word for schedule in FITTED for word in ("--schedule", schedule)]
    assert wsd_loss(cli, *logs, *given) == pytest.approx(true_final(WSD), abs=0.005)


def test_a_schedule_of_no_family_is_followed_point_by_point(cli, tmp_path):
    odd = lp.interpolate(
        [0, 100, 1000, 1500, 3000, 4000, 5000], PEAK * np.r_[0, 10, 9, 5, 4, 1, 1] / 10
    )
    logs = [write_log(tmp_path / "odd.csv", odd), write_log(tmp_path / "flat.csv", CONSTANT)]
    assert wsd_loss(cli, *logs) == pytest.approx(true_final(WSD), abs=0.01)


def test_validation_loss_is_preferred_unless_a_column_is_named(cli, tmp_path):
    logs = write_logs(tmp_path, columns=("step", "lr", "loss", "val_loss"))
    assert wsd_loss(cli, *logs) - wsd_loss(cli, *logs, "--loss-column", "loss") == pytest.approx(1)
    assert wsd_loss(cli, *logs) == wsd_loss(cli, *logs, "--loss-column", "val_loss")


def test_a_diverged_log_is_named_and_left_out(cli, tmp_path):
    hot = write_log(tmp_path / "hot.csv", 5 * WSD, spoil=lambda t, x: np.where(t < 900, x, np.nan))
    ran = cli("forecast", hot, *write_logs(tmp_path), "--for", WSD, "--json")
    assert "hot.csv is left out: it diverged" in " ".join(ran.err.split())
    assert "hot.csv" in json.loads(ran.out)["left_out"][0]


def test_optimize_prints_a_schedule_and_its_gains_beside_it(cli, tmp_path):
    ran = cli("optimize", *write_logs(tmp_path), "--steps", "5k", "--plot", tmp_path / "best.svg")
    best = lp.parse(ran.out)
    assert (ran.code, best.total, best.peak) == (0, TOTAL, PEAK)
    assert true_final(best) < min(true_final(COSINE), true_final(WSD))
    assert all(words in ran.err for words in ("cosine to 10%", "WSD", "steps saved"))
    assert (tmp_path / "best.svg").exists()


def test_optimize_as_json(cli, saved):
    result = json.loads(
        cli("optimize", "--law", saved, "--steps", TOTAL, "--warmup", "2%", "--json").out
    )
    best = lp.parse(result["schedule"])
    assert best == usual_law().optimize(TOTAL)
    for name, baseline in {"cosine": COSINE, "wsd": WSD}.items():
        gain = result["gains"][name]
        assert gain["low"] < true_final(baseline) - true_final(best) < gain["high"]
        assert gain["steps_low"] < gain["steps"] < gain["steps_high"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["forecast", "LAW", "--for", 2 * WSD], "Add a run at that peak"),
        (["forecast", "LAW", "--for", SECOND_RISE, "--steps", TOTAL], "cannot forecast restarts("),
        (["forecast", "LAW", "--for", "constant(1e-3)"], "Give --steps"),
        (["forecast", "LAW", "--for", "wsd(1e-3)"], "Give --steps"),
        (["forecast", "LAW"], "--for"),
        (["forecast", "--for", WSD], "either the logs"),
        (["forecast", "--law", "LOG", "--for", WSD], "not a saved law"),
        (["forecast", "--law", "missing.json", "--for", WSD], "missing.json"),
        (["forecast", "LOG", "--for", WSD], "Add a run with a decay"),
        (["forecast", "LOG", "--for", WSD, "--save", "LOG"], "would overwrite"),
        (["forecast", "LOG", "--for", WSD, "--schedule", COSINE], "rates differ"),
        (["forecast", "LOG", "--for", WSD, "--schedule", "wsd(1e-3)"], "needs a total="),
        (["forecast", "LOG", "LOG", "--for", WSD, "--schedule", WSD], "one for each log"),
        (["optimize", "LAW", "--steps", TOTAL, "--peak", 2 * PEAK], "Add a run at that peak"),
        (["optimize", "LAW", "--steps", TOTAL, "--warmup", "1ep"], "--steps-per-epoch"),
        (["optimize", "LAW"], "--steps"),
    ],
)
def test_bad_input(cli, saved, tmp_path, arguments, message):
    log = write_log(tmp_path / "flat.csv", CONSTANT)
    stand_ins = {"LAW": ["--law", saved], "LOG": [log]}
    ran = cli(*(word for given in arguments for word in stand_ins.get(given, [given])))
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err


def test_a_log_with_a_row_for_each_epoch(cli, tmp_path):
    logs = []
    for index, schedule in enumerate(FITTED):
        _, steps, losses, _ = noisy_run(schedule)
        logs.append(tmp_path / f"{index}.csv")
        rows = np.column_stack([np.arange(len(steps)), schedule(steps - 25), losses])
        np.savetxt(logs[-1], rows, "%.10g", ",", header="epoch,lr,val_loss", comments="")
    ran = cli("forecast", *logs, "--for", "wsd(1e-3, warmup=2, total=100)", "--json")
    assert "steps here are epochs" in ran.err
    assert json.loads(ran.out)["candidates"][0]["loss"] == pytest.approx(true_final(WSD), abs=0.02)


def test_each_command_is_one_python_call(cli, tmp_path):
    logs = write_logs(tmp_path)
    plans = ["wsd(1e-3, warmup=2%)", "linear(1e-3, warmup=100)"]
    ranking = forecast.rank(logs, plans, steps="5k")
    ran = cli("forecast", *logs, "--for", *plans, "--steps", "5k", "--json")
    assert json.loads(ran.out) == ranking.to_dict()
    optimum = forecast.optimize(logs, "5k", warmup="1ep", steps_per_epoch=100)
    ran = cli("optimize", *logs, "--steps=5k", "--warmup=1ep", "--steps-per-epoch=100", "--json")
    assert json.loads(ran.out) == optimum.to_dict()
    assert optimum.schedule == optimum.law.optimize(TOTAL, warmup=100)


def test_fit_takes_paths_logs_and_arrays_together(tmp_path):
    paths = write_logs(tmp_path)
    mixed = forecast.fit([str(paths[0]), read(paths[1]), noisy_run(FITTED[2])])
    assert [run.name for run in mixed.runs[::2]] == ["run0.csv", "run 3"]
    expected = forecast.fit(paths).predict(WSD, [TOTAL]).loss
    assert mixed.predict(WSD, [TOTAL]).loss == pytest.approx(expected, abs=1e-4)
    assert [run.name for run in forecast.fit(paths[1]).runs] == ["run1.csv"]


def test_library_errors_name_arguments(tmp_path):
    with pytest.raises(lp.ScheduleError, match="`run_warmup=`"):
        forecast.fit(write_logs(tmp_path, first=200))
    with pytest.raises(lp.ScheduleError, match="Did you mean 'loss_column'"):
        forecast.fit(write_logs(tmp_path), loss_colum="loss")


@pytest.mark.parametrize(
    "ask",
    [
        lambda law: law,
        lambda law: law.predict(WSD, np.arange(500, 5001, 5)),
        lambda law: law.rank({"<b>mine</b>": WSD, "theirs": COSINE}),
        lambda law: law.gain(WSD, over="cosine(1e-3, warmup=100)"),
        lambda law: forecast.optimize(law, TOTAL),
    ],
    ids=["Law", "Prediction", "Ranking", "Gain", "Optimum"],
)
def test_every_result_reports_itself(ask):
    result = ask(usual_law())
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == result.to_dict()
    assert repr(result).startswith(f"<{type(result).__name__}: ") and len(repr(result)) < 120
    assert "<table>" in result._repr_html_() and "<b>" not in result._repr_html_()
    assert 1 < len(str(result).splitlines()) < 20
    assert result.plot().axes[0].has_data()


def test_the_loss_that_was_fitted_is_named(cli, tmp_path):
    logs = write_logs(tmp_path, columns=("step", "lr", "loss", "val_loss"))
    ran = cli("forecast", *logs, "--for", WSD, "--save", tmp_path / "law.json")
    assert "The loss was read from 'val_loss'." in ran.out
    assert forecast.Law.load(tmp_path / "law.json").loss_columns == ("val_loss",)


@pytest.mark.parametrize("question", [["forecast", "--for", WSD], ["optimize", "--steps", TOTAL]])
def test_a_log_that_save_takes_for_its_file_is_kept(cli, tmp_path, question):
    logs = write_logs(tmp_path)
    before = logs[0].read_bytes()
    ran = cli(*question, "--save", *logs)
    assert ran.code == 2 and "not a saved law" in ran.err
    assert logs[0].read_bytes() == before


def test_the_log_of_a_branch_needs_its_schedule(cli, tmp_path):
    branch = CONSTANT.cooldown(at=TOTAL, over=500)
    logs = [
        write_log(tmp_path / "trunk.csv", CONSTANT),
        write_log(tmp_path / "branch.csv", branch, first=TOTAL + 1),
    ]
    ran = cli("forecast", *logs, "--for", WSD, "--run-warmup", 100)
    assert ran.code == 2 and "branch.csv" in ran.err and "--schedule" in ran.err
    given = ["--schedule", "log", "--schedule", branch]
    assert wsd_loss(cli, *logs, *given) == pytest.approx(true_final(WSD), abs=0.01)


def test_an_export_of_several_runs_is_several_runs(tmp_path):
    rows = [
        f"{path.stem},{line}"
        for path in write_logs(tmp_path)
        for line in path.read_text().splitlines()[1:]
    ]
    export = tmp_path / "all.csv"
    export.write_text("\n".join(["run,step,lr,loss", *rows]))
    law = forecast.fit(export)
    assert [run.name for run in law.runs] == ["all.csv: run0", "all.csv: run1", "all.csv: run2"]
    assert law.rank([WSD])[0].loss == pytest.approx(true_final(WSD), abs=0.005)


def test_a_count_that_begins_again_is_asked_about(cli, tmp_path):
    first, second = (path.read_text() for path in write_logs(tmp_path)[:2])
    (tmp_path / "two.csv").write_text(first + second.partition("\n")[2])
    ran = cli("forecast", tmp_path / "two.csv", "--for", WSD)
    assert ran.code == 2 and "--run" in ran.err
    assert wsd_loss(cli, tmp_path / "two.csv", "--run", "last") < 3.1
