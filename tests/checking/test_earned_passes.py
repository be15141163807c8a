"""A pass needs every row to fit, and a log that could have failed."""

from pathlib import Path

import numpy as np
import pytest

import lrplan as lp
from lrplan.analysis import check, identify
from lrplan.analysis.checking import CannotTell
from lrplan.logs import Log, Series

PLAN = "linear(0.1, warmup=100, warmup_from=0, total=2000)"
STEPS = np.arange(10, 2001, 10)


def line(t):
    return 0.1 * np.clip(np.minimum(t / 100, (2000 - t) / 1900), 0, 1)


def rows(steps, rates, row="{},{}"):
    return "".join(row.format(*cells) + "\n" for cells in zip(steps, rates, strict=True))


@pytest.fixture
def save(tmp_path):
    def save(content, name="log.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return save


def test_no_seeded_mistake_passes_and_no_right_run_fails(monkeypatch):
    benchmarks = Path(__file__).parents[2] / "benchmarks"
    monkeypatch.syspath_prepend(benchmarks)
    from logs_mistakes import trial

    wrong, right, _ = zip(*map(trial, range(60)), strict=True)
    assert "passes" not in wrong and "fails" not in right
    assert wrong.count("fails") > 55 and right.count("passes") > 50


@pytest.mark.parametrize(
    ("plan", "steps", "reason"),
    [
        (PLAN, [500, 1000], "only 2"),
        (PLAN, STEPS[:8], "within the warmup"),
        ("multistep(0.1, milestones=[1500])", STEPS[:100], "yet to move"),
    ],
)
def test_a_log_that_agrees_but_is_too_short(plan, steps, reason):
    rates = lp.parse(plan)(np.array(steps))
    with pytest.raises(CannotTell, match=reason):
        check(plan, steps, rates)
    assert not check(plan, steps, 2 * rates)


def test_a_stated_total_that_is_not_the_plans():
    plan = lp.wsd(0.1, warmup=100, warmup_from=0, total=2000)
    groups = (Series("lr", STEPS[:100], plan(STEPS[:100])),)
    assert check(plan, Log(groups, total=2000))
    with pytest.raises(CannotTell, match="4,000 steps"):
        check(plan, Log(groups, total=4000))


def test_a_rate_that_may_be_rounded_or_frozen():
    with pytest.raises(CannotTell, match="too coarse"):
        check("linear(2e-5, total=20k)", STEPS, np.full(200, 2e-5))


@pytest.mark.parametrize(
    ("skipped", "passes"),
    [
        (range(17), True),  # from 2^32 down
        ([0, 1, 2, 30, 700, 1400, 1401], True),
        (range(45), False),  # more halvings than a scale has
        (range(1000, 1010), False),  # ten in a row, long after it settled
        (range(150, 2000, 80), False),  # more often than it could have doubled
    ],
)
def test_skips_are_only_what_a_scaler_could_do(skipped, passes):
    rates = line(STEPS - np.searchsorted(skipped, STEPS))
    assert check(PLAN, STEPS, rates).passed == passes
    assert check(PLAN, STEPS, rates, skips=len(skipped))
    assert not check(PLAN, STEPS, rates, skips=0)


def test_many_skips_in_a_short_run_are_asked_about():
    steps = np.arange(60)
    rates = 1 - np.maximum(steps - 5, 0) / 60
    with pytest.raises(CannotTell, match="`skips=`"):
        check("linear(1, total=60)", steps, rates)


@pytest.mark.parametrize(
    ("after", "name", "value"),
    [(line(STEPS) / 10, "factor", 0.1), (line(STEPS - 300), "jumped", -300)],
)
def test_a_bad_resume_is_named(after, name, value):
    verdict = check(PLAN, STEPS, np.where(STEPS <= 1000, line(STEPS), after))
    assert (verdict.first_bad_step, verdict.cause.name) == (1010, name)
    assert verdict.cause.value == pytest.approx(value)


def test_an_abandoned_attempt_is_checked_too(save):
    first = np.where(STEPS <= 1000, 1, 3) * line(STEPS)
    log = save("step,lr\n" + rows(STEPS[:130], first[:130]) + rows(STEPS[100:], line(STEPS[100:])))
    assert check(PLAN, log).first_bad_step == 1010
    assert check(PLAN, log, run="last")
    with pytest.raises(CannotTell, match="last"):
        identify(log)


def test_two_whole_runs_in_one_file_each_get_a_verdict(save):
    log = save("step,lr\n" + rows(STEPS, 2 * line(STEPS)) + rows(STEPS, line(STEPS)))
    assert [run.passed for run in check(PLAN, log).runs] == [False, True]
    assert len(check(PLAN, save("step,lr\n" + 2 * rows(STEPS, line(STEPS)))).runs) == 2


def test_a_counter_that_begins_again_while_the_schedule_goes_on(save):
    log = save("step,lr\n" + rows((STEPS - 1) % 500 + 1, line(STEPS)))
    with pytest.raises(CannotTell, match="`log_every=`"):
        check(PLAN, log)
    assert check(PLAN, log, log_every=10)


def test_rows_that_may_be_runs_or_groups(save):
    pairs = np.stack([line(STEPS) / 10, line(STEPS)], axis=1).ravel()
    log = save("step,lr\n" + rows(STEPS.repeat(2), pairs))
    with pytest.raises(CannotTell, match="runs or groups"):
        check(PLAN, log)
    assert check(PLAN, log, run="2")


def test_a_column_that_takes_over_is_no_group_with_its_own_peak(save):
    first, second = STEPS[:120], STEPS[120:]
    text = rows(first, line(first), "{},{},") + rows(second, line(second) / 10, "{},,{}")
    assert not check(PLAN, save("step,lr,learning_rate\n" + text))


def test_a_folder_alone_is_enough_and_says_what_it_used(save, cli, tmp_path):
    config = (Path(__file__).parents[1] / "logs/cases/timm_args.yaml").read_text()
    epochs = np.arange(40)
    cosine = 1e-5 + (2e-3 - 1e-5) * (1 + np.cos(np.pi * epochs / 40)) / 2
    rates = np.where(epochs < 4, 1e-6 + epochs * (2e-3 - 1e-6) / 4, cosine)
    save("epoch,lr\n" + rows(epochs, rates), "run/summary.csv")
    save("step 5 of the setup: lr 3\n", "run/notes.txt")
    ran = cli("check", tmp_path / "run")
    assert ran.code == 2 and "--against" in ran.err
    save(config, "run/args.yaml")
    ran = cli("check", tmp_path / "run")
    assert ran.code == 0 and "args.yaml" in ran.out and "summary.csv" in ran.out
    save(config.replace("epochs: 40", "epochs: 50"), "run/args.yaml")
    assert not check(tmp_path / "run")


def test_a_very_long_log_is_identified():
    steps = np.arange(2_000_000)
    found = identify(steps, 1.5e-4 * (1 + np.cos(np.pi * steps / len(steps))))
    assert (str(found.schedule), found.exact) == ("cosine(3e-4, total=2M)", True)


def test_epochs_that_count_from_1_and_yolov5s_late_stairs():
    epochs = np.arange(1, 31)
    drop = identify(epochs, np.where(epochs <= 7, 0.1, 0.05), by_epoch=True)
    assert drop.schedule([6, 7]).tolist() == [0.1, 0.05]
    stair = 0.01 * (1 - 0.99 * (epochs - np.where(epochs > 4, 2, 1)) / 100)
    rates = stair * np.minimum((150 * epochs - 1) / 450, 1)
    found = identify(epochs, [float(f"{rate:.5g}") for rate in rates], by_epoch=True)
    assert found.exact and found.schedule.run.steps_per_epoch == 150
    np.testing.assert_allclose(found.schedule(150 * epochs - 1), rates, rtol=1e-12)


def test_the_rates_are_drawn_when_nothing_fits(save, cli, tmp_path):
    log = save("step,lr\n" + rows(range(30), np.random.default_rng(0).random(30)))
    assert cli("identify", log, "--plot", tmp_path / "rates.png").code == 1
    assert (tmp_path / "rates.png").read_bytes().startswith(b"\x89PNG")
