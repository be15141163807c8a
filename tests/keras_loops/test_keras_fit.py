"""One call of `fit`: the plan takes its length from it, and every update uses the plan's rate."""

import keras
import numpy as np
import pytest
from keras.optimizers import SGD, LossScaleOptimizer
from keras_tape import Tape, close_to, data, fit, line, new_model, rates

import lrplan as lp
from lrplan.keras import FromFit, Schedule

PLAN = lp.linear(0.1)


def generator(count):
    """Data whose length Keras cannot know."""
    yield from [data(1)] * count


@pytest.mark.parametrize("rate", ["linear(0.1)", PLAN], ids=["text", "not wrapped"])
def test_a_plan_ends_with_the_fit_and_the_history_has_the_rates_used(rate):
    model = new_model(SGD(Schedule(rate) if isinstance(rate, str) else rate))
    history = fit(model, FromFit(), epochs=3)
    assert rates(model) == close_to(line(12))
    assert history["learning_rate"] == close_to(line(12)[3::4])


def test_epochs_that_do_not_divide_into_updates():
    rate = Schedule(lp.linear(0.1, warmup="2ep"))
    model = new_model(SGD(rate, gradient_accumulation_steps=2))
    fit(model, FromFit(), on=data(7), epochs=4)
    assert rates(model, 2) == close_to([0.1 * (t + 1) / 7 for t in range(7)] + line(7))
    assert (rate.schedule.total, rate.accumulation) == (14, 2)


def test_without_the_callback():
    bound = PLAN.bind(steps=4)
    model = new_model(SGD(Schedule(bound, accumulation=2), gradient_accumulation_steps=2))
    fit(model, epochs=2)
    assert rates(model, 2) == close_to(line(4))
    with pytest.raises(lp.ScheduleError, match="every 2 batches"):
        fit(new_model(SGD(Schedule(bound), gradient_accumulation_steps=2)))
    with pytest.raises(lp.ScheduleError, match="FromFit"):
        fit(new_model(SGD(Schedule(PLAN))))


def test_the_callback_without_a_schedule():
    with pytest.raises(lp.ScheduleError, match="learning_rate="):
        fit(new_model(SGD(0.1)), FromFit())


def test_a_fact_that_fit_cannot_give():
    with pytest.raises(lp.ScheduleError, match=r"\.bind\(tokens_per_step=\.\.\.\)\.$"):
        fit(new_model(SGD(Schedule("linear(0.1, warmup=1M tok)"))), FromFit())


def test_cross_validation_uses_one_schedule_and_one_callback_for_each_fold():
    rate, callback = Schedule(PLAN), FromFit()
    for size in (4, 3):
        model = new_model(SGD(rate))
        fit(model, callback, on=data(size), epochs=2)
        assert rates(model) == close_to(line(2 * size))


def test_loss_scaling_skips_a_batch_and_the_plan_waits():
    x, y = data()
    x[1] = np.inf
    model = new_model(LossScaleOptimizer(SGD(Schedule(PLAN))))
    history = fit(model, FromFit(), on=(x, y), epochs=3)
    assert [rate for rate in rates(model) if rate] == close_to(line(12)[:9])
    assert history["learning_rate"] == close_to(line(12)[2:9:3])


def test_early_stopping_and_a_later_resume():
    model = new_model(SGD(Schedule(PLAN)))
    stopper = keras.callbacks.EarlyStopping("loss", min_delta=1, patience=1)
    assert len(fit(model, stopper, FromFit(), epochs=5)["loss"]) == 2
    fit(model, FromFit(), epochs=5, initial_epoch=2)
    assert rates(model) == close_to(line(20))


@pytest.mark.skipif(keras.__version__ == "3.6.0", reason="it runs some batches twice")
def test_several_steps_to_an_execution():
    model = new_model(SGD(Schedule(PLAN)), steps_per_execution=4)
    fit(model, FromFit(), on=data(6), epochs=3)
    assert rates(model) == close_to(line(18))


def test_executions_that_run_past_steps_per_epoch():
    model = new_model(SGD(Schedule(PLAN)), steps_per_execution=4)
    fit(model, FromFit(), on=generator(100), steps_per_epoch=6, epochs=3)
    used = rates(model)
    assert len(used) == 24  # Keras runs 8 batches for each epoch of 6
    assert used == close_to(line(18)[:8] + line(16, peak=line(18)[8]))


def test_data_without_a_length():
    with pytest.raises(lp.ScheduleError, match="steps_per_epoch="):
        fit(new_model(SGD(Schedule(PLAN))), FromFit(), on=generator(9))
    model = new_model(SGD(Schedule(PLAN)))
    fit(model, FromFit(), on=generator(100), steps_per_epoch=3, epochs=2)
    assert rates(model) == close_to(line(6))
    model = new_model(SGD(Schedule(lp.inverse_time(0.1, timescale=1))))
    fit(model, FromFit(), on=generator(9), steps_per_epoch=5)
    assert rates(model) == close_to(0.1 / (t + 1) for t in range(5))


@pytest.mark.filterwarnings("ignore:Your input ran out of data")
def test_data_that_runs_out_before_steps_per_epoch():
    with pytest.raises(lp.ScheduleError, match="where 6 were planned"):
        fit(new_model(SGD(Schedule(PLAN))), FromFit(), steps_per_epoch=6, epochs=3)
    with pytest.warns(UserWarning, match="where 6 were planned"):
        fit(new_model(SGD(Schedule(PLAN))), FromFit(), steps_per_epoch=6)


@pytest.mark.skipif(not hasattr(keras.optimizers, "MultiOptimizer"), reason="needs a newer Keras")
def test_a_multi_optimizer():
    x = keras.Input((1,))
    body, head = Tape(name="body"), Tape(name="head")
    model = keras.Model(x, body(x) + head(x))
    by_name = {"head/.*": SGD(Schedule(10 * PLAN))}
    optimizers = keras.optimizers.OptimizerMap(SGD(Schedule(PLAN)), by_name)
    model.compile(keras.optimizers.MultiOptimizer(optimizers), "mae")
    history = fit(model, FromFit(), epochs=2)
    assert body.read() == close_to(line(8))
    assert head.read() == close_to(line(8, peak=1))
    assert history["learning_rate_optimizer_0"] == close_to(line(8, peak=1)[3::4])
