import re

import numpy as np
import pytest
from known_laws import (
    CONSTANT,
    COSINE,
    PEAK,
    RESTARTS,
    TOTAL,
    WARMUP,
    WSD,
    noisy_run,
    true_final,
    usual_law,
    usual_runs,
)

import lrplan as lp
from lrplan import ScheduleError, forecast

REWARMED = lp.chain(COSINE.until(3000), lp.ramp(to=PEAK, over=200), lp.ramp(to=0, over=1800))


def suggested(refusal):
    return lp.parse(re.search(r"such as (.*)\.$", str(refusal.value))[1])


@pytest.mark.parametrize("factor", [0.5, 2, 5])
def test_another_peak_is_refused_until_the_named_run_is_added(factor):
    with pytest.raises(ScheduleError, match="Add a run at that peak") as refusal:
        usual_law().predict(factor * COSINE, [TOTAL])
    with pytest.raises(ScheduleError, match="Add a run at that peak"):
        usual_law().optimize(TOTAL, peak=factor * PEAK)
    law = forecast.fit([*usual_runs(), noisy_run(suggested(refusal))])
    got = law.predict(factor * COSINE, [TOTAL]).loss[0]
    assert got == pytest.approx(true_final(factor * COSINE), abs=0.01)


def test_a_peak_in_a_wide_gap_is_refused():
    law = forecast.fit([noisy_run(0.2 * WSD), noisy_run(3 * WSD)])
    with pytest.raises(ScheduleError, match=r"runs' \(0.0002, 0.003\)"):
        law.predict(WSD, [TOTAL])


def test_a_constant_run_can_be_asked_to_go_on():
    law = forecast.fit([noisy_run(CONSTANT)])
    longer = CONSTANT.bind(steps=4 * TOTAL)
    _, loss, low, high = law.predict(longer, [4 * TOTAL])
    assert loss[0] == pytest.approx(true_final(longer), abs=0.02)
    assert low[0] < true_final(longer) < high[0]
    assert law.predict(WSD, [3000]).loss == pytest.approx(law.predict(CONSTANT, [3000]).loss, 1e-4)


@pytest.mark.parametrize(
    "question", [lambda law: law.rank([WSD]), lambda law: law.optimize(TOTAL, PEAK)]
)
def test_a_decay_after_constant_runs_asks_for_a_short_branch_which_is_enough(question):
    trunk = noisy_run(CONSTANT)._replace(name="trunk")
    with pytest.raises(ScheduleError, match="last checkpoint of trunk") as refusal:
        question(forecast.fit([trunk, noisy_run(0.5 * CONSTANT)]))
    schedule, steps, losses, _ = noisy_run(suggested(refusal), seed=1)
    assert schedule.values(TOTAL) == pytest.approx(CONSTANT.values(), rel=0.02)
    assert schedule.total == 1.1 * TOTAL
    branch = forecast.Run(schedule, steps[steps > TOTAL], losses[steps > TOTAL])
    (final,) = forecast.fit([trunk, branch]).rank([WSD])
    assert final.loss == pytest.approx(true_final(WSD), abs=0.01)
    assert final.low < true_final(WSD) < final.high


def test_a_run_that_stopped_before_its_decay_counts_as_constant():
    _, steps, losses, _ = noisy_run(WSD)
    law = forecast.fit([forecast.Run(WSD, steps[:75], losses[:75])])
    with pytest.raises(ScheduleError, match="Add a run with a decay"):
        law.predict(WSD, [TOTAL])


def test_a_refusal_says_what_became_of_a_run_like_the_one_it_asks_for():
    sparse = forecast.Run(WSD, [1000, 3000, 5000], [3.3, 3.2, 3.0], "sparse")
    with pytest.warns(forecast.LeftOutWarning):
        law = forecast.fit([noisy_run(CONSTANT), sparse])
    with pytest.raises(ScheduleError, match="sparse is left out: it has 3 losses"):
        law.predict(WSD, [TOTAL])


@pytest.mark.parametrize("schedule", [RESTARTS, REWARMED], ids=["restarts", "re-warming"])
def test_rising_rates_need_a_run_that_rises(schedule):
    with pytest.raises(ScheduleError, match="Add a run with a restart"):
        usual_law().predict(schedule, [TOTAL])
    law = forecast.fit([*usual_runs(), noisy_run(RESTARTS)])
    assert law.left_out == ()
    assert law.predict(schedule, [TOTAL]).loss[0] == pytest.approx(true_final(schedule), abs=0.005)


@pytest.mark.parametrize(
    ("schedule", "step", "message"),
    [
        (lp.one_cycle(PEAK, total=TOTAL), TOTAL, "Add a run with a warmup"),
        (lp.constant(PEAK), 101 * TOTAL, "Add a run of about 50,500 steps"),
        (lp.cosine(PEAK, total=100), 100, "the law starts at step"),
        (lp.constant(PEAK), 10**12, "limit of 20,000,000"),
        (lp.constant(0), 100, "rate is 0"),
        (lp.cosine(PEAK), 100, "total="),
        ("cosine(1e-3", 100, "at character 12"),
        (COSINE, -1, "0 or more"),
        (COSINE, 0.5, "whole"),
        (COSINE, np.nan, "whole"),
        (COSINE, "last", "must be numbers"),
        (COSINE, [1, 2], "flat list"),
    ],
)
def test_other_questions_that_cannot_be_answered(schedule, step, message):
    with pytest.raises(ScheduleError, match=message):
        usual_law().predict(schedule, [step])


FAILURES = {
    "not finite from step 3,000": lambda t, loss: np.where(t < 3000, loss, np.nan),
    "not finite from step 5,000": lambda t, loss: np.where(t < 5000, loss, np.inf),
    "not finite from step 50": lambda t, loss: loss * np.nan,
    "climbs from": lambda t, loss: np.where(t < 3000, loss, 7.0),
    "climbs": lambda t, loss: loss + np.where(t < 2000, 0, 3 * np.exp((2000 - t) / 1500)),
    "diverged": lambda t, loss: loss * np.exp(np.maximum(t - 4900, 0) / 20),
    "never falls": lambda t, loss: np.full(len(t), 7.0),
    "far above": lambda t, loss: loss + 3,
}


@pytest.mark.parametrize("reason", FAILURES)
def test_a_diverged_run_is_named_and_left_out(reason):
    _, steps, losses, _ = noisy_run(5 * WSD)
    bad = forecast.Run(5 * WSD, steps, FAILURES[reason](steps, losses), "too hot")
    with pytest.warns(UserWarning, match=f"too hot is left out.*{reason}"):
        law = forecast.fit([*usual_runs(), bad])
    assert len(law.left_out) == 1
    assert law.turn is None
    assert law.predict(WSD, [TOTAL]).loss == usual_law().predict(WSD, [TOTAL]).loss
    with pytest.raises(ScheduleError, match="peak"):
        law.predict(5 * WSD, [TOTAL])


def test_no_usable_run():
    with pytest.raises(ScheduleError, match="run 1 is left out: it has 3 losses"):
        forecast.fit([forecast.Run(COSINE, [1000, 2000, 3000], [3, 2, 1])])


def test_runs_of_different_models_are_refused():
    other = noisy_run(WSD)._replace(name="bigger")
    with pytest.raises(ScheduleError, match="do not follow one law: bigger"):
        forecast.fit([*usual_runs(), other._replace(losses=other.losses - 0.25)])


@pytest.mark.parametrize("gap", [0.08, -0.08])
def test_one_run_each_of_two_models_at_two_peaks_is_not_taken_for_one_law(gap):
    other = noisy_run(0.5 * CONSTANT.bind(steps=2 * TOTAL), seed=1)
    assert forecast.fit([noisy_run(COSINE), other]).left_out == ()
    with pytest.raises(ScheduleError, match="Give runs of one model"):
        forecast.fit([noisy_run(COSINE), other._replace(losses=other.losses - gap)])


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ([], "list of Run"),
        (None, "list of Run"),
        (noisy_run(COSINE), "list of Run"),
        ([noisy_run(COSINE)] * 61, "limit of 60"),
        ([forecast.Run(COSINE, [1, 2], [3.0])], "run 1: it has 2 steps but 1 losses"),
        ([forecast.Run(COSINE, [1, 2], ["a", "b"])], "losses must be numbers"),
        ([forecast.Run(COSINE, [], [])], "one or more"),
        ([noisy_run(COSINE)._replace(schedule=lp.cosine(PEAK, warmup=WARMUP))], "total="),
    ],
)
def test_malformed_runs(runs, message):
    with pytest.raises(ScheduleError, match=message):
        forecast.fit(runs)


def near_zero():
    lowest = min(run.losses.min() for run in usual_runs())
    return forecast.fit(run._replace(losses=run.losses - lowest + 0.01) for run in usual_runs())


def test_a_loss_far_below_zero_is_refused_if_the_runs_never_had_one():
    with pytest.raises(ScheduleError, match="below 0"):
        near_zero().predict(lp.wsd(PEAK, warmup=WARMUP, total=3 * TOTAL), [3 * TOTAL])
    with pytest.raises(ScheduleError, match="below 0"):
        near_zero().optimize(3 * TOTAL)


def test_an_interval_stops_at_zero():
    schedule = lp.cosine(PEAK, end="10%", total=TOTAL)  # no run is without a warmup, so it is wide
    _, loss, low, high = near_zero().predict(schedule, [TOTAL])
    (ranked,) = near_zero().rank([schedule])
    assert high[0] > 2 * loss[0] > 0
    assert low[0] == ranked.low == 0


@pytest.mark.parametrize(
    ("schedules", "reason"),
    [
        ((COSINE, WSD), "None of the runs holds its peak.*constant"),
        ((COSINE, CONSTANT), r"run 2 holds its peak and ends lowest.*linear\(0.002"),
        ((COSINE, CONSTANT.until(1500)), "run 1 decays and does end lowest"),
    ],
)
def test_no_optimum_is_offered_if_decay_did_not_help(schedules, reason):
    runs = []
    for schedule in schedules:
        steps = np.arange(50, schedule.total + 1, 50)
        sums = schedule.values().cumsum()[steps - 1]
        runs.append(forecast.Run(schedule, steps, 2 + sums**-0.5 - 20 * schedule(steps - 1)))
    with pytest.raises(ScheduleError, match=f"do not show that decay lowers the loss.*{reason}"):
        forecast.fit(runs).optimize(TOTAL)
