"""Real training on a small data set, where losses are rough, reach a floor and overfit."""

import functools

import numpy as np
import pytest
from known_laws import CONSTANT, COSINE, PEAK, TOTAL, WARMUP, WSD, noisy_run
from sklearn.datasets import load_digits

import lrplan as lp
from lrplan import ScheduleError, forecast

pytestmark = pytest.mark.filterwarnings("ignore::lrplan.forecast.LeftOutWarning")


@functools.cache
def trained(text, wrong_labels=0.0, squared_error=False):
    """The held-out loss of a two-layer network on digits, under momentum SGD."""
    schedule, random = lp.parse(text), np.random.default_rng(5)
    images, labels = load_digits(return_X_y=True)
    order = random.permutation(len(labels))
    images, labels = images[order] / 8 - 0.6, labels[order]
    spoilt = random.random(len(labels)) < wrong_labels
    targets = np.eye(10)[np.where(spoilt, random.integers(0, 10, len(labels)), labels)]
    weights = [random.normal(0, 0.17, (64, 64)), random.normal(0, 0.12, (64, 10))]
    velocities = [np.zeros_like(matrix) for matrix in weights]

    def forward(rows):
        hidden = np.maximum(images[rows] @ weights[0], 0)
        scores = hidden @ weights[1]
        if squared_error:
            return hidden, scores - targets[rows], np.mean((scores - targets[rows]) ** 2)
        scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
        return hidden, np.exp(scores) - targets[rows], -(scores * targets[rows]).sum(axis=1).mean()

    losses = {}
    for step, rate in enumerate(schedule.values(), 1):
        rows = random.integers(0, 1200, 32)
        hidden, error, _ = forward(rows)
        slopes = [images[rows].T @ (error @ weights[1].T * (hidden > 0)), hidden.T @ error]
        for matrix, velocity, slope in zip(weights, velocities, slopes, strict=True):
            velocity[:] = 0.9 * velocity + slope / 32
            matrix -= rate * velocity
        if step % (schedule.total // 50) == 0:
            losses[step] = forward(slice(1200, None))[2]
    return forecast.Run(schedule, list(losses), list(losses.values()), text)


def first_runs(peak, total, **task):
    plans = (
        f"constant({peak}, warmup=20).until({total})",
        f"cosine({peak}, warmup=20, total={total})",
    )
    return [trained(plan, **task) for plan in plans]


@pytest.mark.parametrize("peak", [0.006, 0.01])
def test_longer_runs_of_a_model_that_overfits_are_refused(peak):
    runs = first_runs(peak, 2000, wrong_labels=0.2)
    longer = trained(f"cosine({peak}, warmup=20, total=8000)", wrong_labels=0.2)
    assert longer.losses[-1] > runs[1].losses[-1] + 0.1
    law = forecast.Law.from_json(forecast.fit(runs).to_json())
    for question in (lambda: law.predict(longer.schedule, [8000]), lambda: law.optimize(8000)):
        with pytest.raises(ScheduleError, match=r"overfits|stopped falling"):
            question()
    assert "Longer runs cannot be forecast" in str(law)


def overfitting(schedule, seed):
    run = noisy_run(schedule, seed=seed)
    summed = schedule.values().cumsum()[run.steps - 1] / PEAK
    return run._replace(losses=run.losses + 0.3 * np.maximum(summed / TOTAL - 0.6, 0))


def test_one_run_that_overfits_limits_them_all_but_leaves_what_they_show():
    law = forecast.fit([overfitting(CONSTANT, 0), overfitting(COSINE, 1)])
    assert law.turn.startswith("run 1 overfits")
    assert law.rank([COSINE])[0].loss == pytest.approx(overfitting(COSINE, 2).losses[-1], abs=0.005)
    for further in (CONSTANT, WSD, lp.cosine(PEAK, warmup=WARMUP, total=2 * TOTAL)):
        with pytest.raises(ScheduleError, match="run 1 overfits"):
            law.rank([further])
    best = forecast.optimize(law, TOTAL)
    assert best.schedule.values().sum() < 0.75 * TOTAL * PEAK
    assert list(best.gains) == ["cosine"] and "no forecast for WSD" in str(best)


def test_a_turn_that_noise_hides_still_stops_the_law():
    runs = []
    for seed, schedule in enumerate((CONSTANT, COSINE)):
        run = noisy_run(schedule, 0.01, seed)
        summed = schedule.values().cumsum()[run.steps - 1] / PEAK
        runs.append(run._replace(losses=run.losses + 0.2 * summed / TOTAL))
    with pytest.raises(ScheduleError, match="run 1 has stopped falling"):
        forecast.fit(runs).optimize(4 * TOTAL)


def test_a_run_that_overfits_too_early_to_be_fitted_still_counts():
    run = noisy_run(CONSTANT)
    early = run._replace(losses=run.losses + 3 * run.steps / TOTAL)
    law = forecast.fit([early, noisy_run(COSINE)])
    assert "overfits early" in law.left_out[0]
    with pytest.raises(ScheduleError, match="run 1 overfits"):
        law.predict(COSINE.bind(steps=TOTAL), [2 * TOTAL])


@pytest.mark.parametrize("noise", [0.001, 0.01, 0.03])
def test_noise_is_not_taken_for_overfitting(noise):
    for seed in range(8):
        assert forecast.fit([noisy_run(CONSTANT, noise, seed)]).turn is None


def test_a_squared_error_is_covered_and_never_below_zero():
    law = forecast.fit(first_runs(0.03, 1000, squared_error=True))
    longer = trained("cosine(0.03, warmup=20, total=4000)", squared_error=True)
    (final,) = law.rank([longer.schedule])
    assert 0 <= final.low < longer.losses[-1] < final.high
    assert law.predict(longer.schedule, [1, 10, 100, 50_000]).low.min() == 0


def test_short_rough_runs_get_an_optimum_that_beats_the_constant_run():
    constant, cosine = first_runs(0.15, 400)
    assert cosine.losses[-1] < constant.losses[-1]
    best = forecast.fit([constant, cosine]).optimize(400)
    assert trained(str(best)).losses[-1] < constant.losses[-1]
