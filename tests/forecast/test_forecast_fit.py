import tracemalloc

import numpy as np
import pytest
from known_laws import (
    CONSTANT,
    COSINE,
    FITTED,
    LINEAR,
    PEAK,
    RESTARTS,
    START,
    TOTAL,
    TRUTH,
    TWO_STAGE,
    WARMUP,
    WSD,
    clean_run,
    multi_power_loss,
    noisy_run,
    plain_loss,
    true_final,
    usual_law,
    usual_runs,
)

import lrplan as lp
from lrplan import forecast
from lrplan.forecast.curves import calibration, formula
from lrplan.forecast.curves.profile import profile_of

LONG = lp.cosine(PEAK, warmup=WARMUP, end="10%", total=3 * TOTAL)


def error(law, schedule, truth=plain_loss):
    steps = np.linspace(500, schedule.total, 20).astype(int)
    return np.abs(law.predict(schedule, steps).loss - truth(schedule, steps)).mean()


def width(law, schedule):
    prediction = law.predict(schedule, [schedule.total])
    return (prediction.high - prediction.low)[0]


@pytest.mark.parametrize(
    "schedule",
    [
        *FITTED,
        WSD,
        RESTARTS,
        lp.multistep(PEAK, milestones=[1000, 2500], gamma=0.01).bind(steps=TOTAL),
        lp.wsd(PEAK, warmup=1000, shape="sqrt", total=200_000),
        lp.chain(lp.hold(PEAK, over=2500), lp.hold(0, over=2500)),
    ],
    ids=str,
)
def test_the_fast_sum_matches_the_plain_one(schedule):
    total = schedule.total
    steps = np.r_[np.linspace(total / 20, total, 12), total / 2 + np.array([1, 10, 100])].astype(
        int
    )
    units = formula.Units(PEAK, total, loss=1, lowest_loss=0, start=START)
    history = formula.RateHistory(profile_of(schedule, total), steps, units)
    truth = {**TRUTH, "transient": 0.02}
    fast = formula.loss(np.array([[truth[name] for name in calibration.PRIORS]]), history)[0]
    plain = plain_loss(schedule, steps, total, truth)
    assert fast == pytest.approx(plain, abs=1e-3)
    assert np.median(abs(fast - plain)) < 2e-4


@pytest.mark.parametrize("schedule", [WSD, LINEAR, LONG], ids=str)
def test_a_known_law_is_recovered(schedule):
    law = usual_law()
    prediction = law.predict(schedule, [schedule.total])
    assert error(law, schedule) < 0.003
    assert prediction.low[0] < true_final(schedule) < prediction.high[0]


def test_a_steep_start_does_not_bias_a_long_forecast():
    def steep(schedule, steps):
        return (
            plain_loss(schedule, steps) + 0.2 * (0.25 / schedule.values().cumsum()[steps - 1]) ** 2
        )

    far = lp.cosine(PEAK, warmup=WARMUP, end="10%", total=10 * TOTAL)
    law = forecast.fit(noisy_run(s, law=steep) for s in FITTED)
    (final,) = law.rank([far])
    assert final.loss == pytest.approx(steep(far, np.array([far.total]))[0], abs=0.015)


def test_runs_that_follow_the_published_law_are_forecast_too():
    law = forecast.fit(usual_runs(law=multi_power_loss))
    assert error(law, WSD, multi_power_loss) < 0.003
    assert error(law, LONG, multi_power_loss) < 0.008


@pytest.mark.parametrize("seed", range(3))
def test_noisy_training_loss_with_spikes_and_uneven_logging(seed):
    random, runs = np.random.default_rng(seed), []
    for schedule in FITTED:
        _, known, losses, _ = clean_run(schedule)
        steps = random.integers(1, TOTAL, 3000)  # unsorted, with repeats
        steps = steps[(steps < 1000) | (steps > 1400)]
        noisy = np.interp(steps, known, losses) + random.normal(0, 0.05, len(steps))
        noisy[random.integers(0, len(steps), 10)] += 3
        runs.append(forecast.Run(schedule, steps, noisy))
    law = forecast.fit(runs)
    prediction = law.predict(WSD, [TOTAL])
    assert error(law, WSD) < 0.005
    assert prediction.low[0] < true_final(WSD) < prediction.high[0]
    assert width(usual_law(), WSD) < width(law, WSD) < 0.08


def test_rows_without_a_loss_are_skipped():
    sparse = []
    for schedule, steps, losses, _ in usual_runs():
        every_step = np.full(TOTAL + 20, np.nan)
        every_step[steps] = losses
        sparse.append(forecast.Run(schedule, np.arange(len(every_step)), every_step))
    expected = usual_law().predict(WSD, [TOTAL]).loss
    assert forecast.fit(sparse).predict(WSD, [TOTAL]).loss == pytest.approx(expected, abs=1e-3)


def test_the_units_of_rate_and_loss_do_not_matter():
    scaled = [forecast.Run(100 * s, t, 1e-3 * loss - 7) for s, t, loss, _ in usual_runs()]
    got = forecast.fit(scaled).predict(100 * WSD, [1000, TOTAL])
    for ours, expected in zip(got[1:], usual_law().predict(WSD, [1000, TOTAL])[1:], strict=True):
        assert (ours + 7) * 1e3 == pytest.approx(expected, abs=1e-4)


def test_the_interval_widens_with_what_the_runs_do_not_show():
    law = usual_law()
    assert width(law, COSINE) < width(law, WSD) < 0.04
    assert width(law, LONG) > 2 * width(law, COSINE)
    assert width(law, lp.cosine(PEAK, end="10%", total=TOTAL)) > 2 * width(law, COSINE)
    assert width(forecast.fit([noisy_run(COSINE)]), WSD) > 2 * width(law, WSD)


def test_the_interval_widens_when_reruns_differ():
    offsets = (0.012, -0.012, 0)
    runs = [r._replace(losses=r.losses + d) for r, d in zip(usual_runs(), offsets, strict=True)]
    assert width(forecast.fit(runs), COSINE) > 2 * width(usual_law(), COSINE)


def test_a_peak_between_two_fitted_ones():
    law = forecast.fit(noisy_run(factor * s) for factor in (0.5, 2) for s in (COSINE, WSD))
    assert error(law, LINEAR) < 0.004


@pytest.mark.parametrize("rate", [0, 1e-12, 1e-7])
def test_one_step_at_a_rate_near_zero_gains_nothing(rate):
    dropped = lp.chain(CONSTANT, lp.hold(rate, over=1))
    before, after = usual_law().predict(dropped, [TOTAL, TOTAL + 1]).loss
    assert abs(after - before) < 1e-3


def test_the_loss_at_a_step_ignores_that_step_s_own_rate():
    steps = [2000, 2500, 2520]
    gap = usual_law().predict(CONSTANT, steps).loss - usual_law().predict(TWO_STAGE, steps).loss
    assert gap[:2] == pytest.approx(0, abs=1e-4)
    assert gap[2] > 0.01


def test_the_transient_gets_a_finite_loss_and_an_interval_that_admits_ignorance():
    steps = [0, 1, 10, 50, 100]
    _, loss, low, high = usual_law().predict(COSINE, steps)
    truth = plain_loss(COSINE, steps[1:])
    assert np.isfinite([loss, low, high]).all()
    assert (low[1:] < truth).all() and (truth < high[1:]).all()


def test_a_plain_function_serves_as_a_schedule():
    got = usual_law().predict(lambda step: WSD(step), [TOTAL]).loss
    assert got == pytest.approx(usual_law().predict(WSD, [TOTAL]).loss)


def test_a_million_steps_fit_in_little_memory():
    law, schedule = usual_law(), lp.cosine(PEAK, warmup=WARMUP, total=1_000_000)
    tracemalloc.start()
    loss = law.predict(schedule, np.linspace(500, 400_000, 1000).round()).loss
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert loss[-1] < loss[0]


def test_the_fit_to_each_run_is_reported():
    runs = usual_law().runs
    assert [run.name for run in runs] == ["run 1", "run 2", "run 3"]
    assert all(1e-4 < run.error < 0.002 for run in runs)


def test_a_spike_that_heals_neither_bends_the_law_nor_counts_as_divergence():
    _, known, losses, _ = clean_run(COSINE)
    steps = np.arange(10, TOTAL + 1, 10)
    spike = np.where(steps >= 3000, 2 * np.exp(-np.abs(steps - 3000) / 20), 0)
    noise = np.random.default_rng(0).normal(0, 0.002, len(steps))
    spiky = forecast.Run(COSINE, steps, np.interp(steps, known, losses) + spike + noise)
    law = forecast.fit([noisy_run(CONSTANT), spiky])
    assert law.left_out == ()
    assert error(law, COSINE) < 0.002


def test_a_branch_that_repeats_its_trunks_noisy_log():
    steps = np.arange(150, TOTAL + 1, 150)
    noise = np.random.default_rng(0).normal(0, 0.03, (2, len(steps)))
    trunk = plain_loss(CONSTANT, steps) + noise[0]
    branch = np.where(steps <= 4000, trunk, plain_loss(WSD, steps) + noise[1])
    law = forecast.fit([forecast.Run(CONSTANT, steps, trunk), forecast.Run(WSD, steps, branch)])
    prediction = law.predict(WSD, [TOTAL])
    assert prediction.low[0] < plain_loss(WSD, [TOTAL])[0] < prediction.high[0]
    assert len(law.runs[1].steps) < len(law.runs[0].steps) / 2
