"""A second `fit`: from a file, from a backup, or after compiling again."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
from keras.callbacks import BackupAndRestore, ModelCheckpoint
from keras.optimizers import SGD, LossScaleOptimizer
from keras_tape import Crash, close_to, data, fit, line, new_model, rates

import lrplan as lp
from lrplan.keras import FromFit, Schedule

PLAN = lp.linear(0.1)
FORMATS = Path(__file__).parents[1] / "formats"


def crashed(model, *callbacks, after, **options):
    with pytest.raises(InterruptedError):
        fit(model, *callbacks, Crash(after), **options)
    return model


@pytest.mark.parametrize(("start", "expected"), [(0, line(8)), (12, line(20)[12:])])
def test_fine_tuning_after_compiling_again(start, expected):
    rate = Schedule(PLAN)
    model = new_model(SGD(rate))
    fit(model, FromFit(), epochs=3)
    model.compile(SGD(rate), "mae")
    with pytest.raises(lp.ScheduleError, match=r"start=0.*start=12"):
        fit(model, FromFit(), epochs=5, initial_epoch=3)
    fit(model, FromFit(start=start), epochs=5, initial_epoch=3)
    assert rates(model) == close_to(line(12) + expected)


def test_a_flat_plan_is_the_same_wherever_it_starts():
    model = new_model(SGD(Schedule(lp.constant(0.1))))
    fit(model, FromFit(), epochs=4, initial_epoch=3)
    assert rates(model) == close_to([0.1] * 4)
    with pytest.raises(lp.ScheduleError, match="start=12"):
        warming = new_model(SGD(Schedule(lp.constant(0.1, warmup=5))))
        fit(warming, FromFit(), epochs=4, initial_epoch=3)


def test_weights_loaded_before_and_after_compile(tmp_path):
    path = tmp_path / "last.weights.h5"
    saver = ModelCheckpoint(path, save_weights_only=True)
    crashed(new_model(SGD(Schedule(PLAN))), FromFit(), saver, after=8, epochs=3)

    before = new_model()
    before.load_weights(path)
    before.compile(SGD(Schedule(PLAN)), "mae")
    with pytest.raises(lp.ScheduleError, match="start=8"):
        fit(before, FromFit(), epochs=3, initial_epoch=2)
    fit(before, FromFit(start=8), epochs=3, initial_epoch=2)
    assert rates(before) == close_to(line(12))

    after = new_model(SGD(Schedule(PLAN)))
    after.load_weights(path)
    with pytest.raises(lp.ScheduleError, match=r"start=0.*start=8"):
        fit(after, FromFit(), epochs=1)
    fit(after, FromFit(), epochs=3, initial_epoch=2)
    assert rates(after) == close_to(line(12))


@pytest.mark.parametrize(
    ("save_freq", "after", "saved_at", "replayed_from"),
    [("epoch", 6, 4, 4), (3, 3, 3, 0), (3, 7, 6, 4), (4, 9, 8, 4)],
)
def test_a_backup_runs_the_broken_epoch_again_at_its_own_rates(
    tmp_path, save_freq, after, saved_at, replayed_from
):
    def callbacks():
        pair = [FromFit(), BackupAndRestore(tmp_path, save_freq=save_freq)]
        return pair if after % 2 else pair[::-1]

    crashed(new_model(SGD(Schedule(PLAN))), *callbacks(), after=after, epochs=3)
    model = new_model(SGD(Schedule(PLAN)))
    fit(model, *callbacks(), epochs=3)
    assert rates(model) == close_to(line(12)[:saved_at] + line(12)[replayed_from:])


def test_a_backup_made_without_the_callback(tmp_path):
    bound = Schedule(PLAN.bind(steps=12))
    crashed(new_model(SGD(bound)), BackupAndRestore(tmp_path, save_freq=3), after=7, epochs=3)
    model = new_model(SGD(Schedule(PLAN)))
    fit(model, BackupAndRestore(tmp_path, save_freq=3), FromFit(), epochs=3)
    assert rates(model) == close_to(line(12)[:6] + line(12)[4:])


def test_a_backup_wins_over_start_and_knows_its_schedule(tmp_path):
    def run(plan, *more, epochs=5):
        model = new_model(SGD(Schedule(plan)))
        callbacks = FromFit(start=0), BackupAndRestore(tmp_path), *more
        fit(model, *callbacks, epochs=epochs, initial_epoch=2)
        return rates(model)

    with pytest.raises(InterruptedError):
        run(PLAN, Crash(5))
    with pytest.raises(lp.ScheduleError, match="would jump"):
        run(lp.cosine(0.1))
    assert run(PLAN) == close_to(line(12))


def test_a_file_saved_within_an_epoch(tmp_path):
    path = tmp_path / "model.keras"
    saver = ModelCheckpoint(path, save_freq=6)
    crashed(new_model(SGD(Schedule(PLAN))), FromFit(), saver, after=7, epochs=3)
    for epoch in (1, 2):
        model = keras.saving.load_model(path)
        fit(model, FromFit(), epochs=3, initial_epoch=epoch)
        assert rates(model) == close_to(line(12)[:6] + line(12)[4 * epoch :])


def test_a_start_is_saved_with_the_model(tmp_path):
    model = new_model(SGD(Schedule(PLAN), gradient_accumulation_steps=2))
    crashed(model, FromFit(start=4), after=4, epochs=2).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    fit(loaded)
    assert rates(loaded, 2) == close_to(line(8)[4:])


@pytest.mark.parametrize("name", ["model.keras", "model.weights.h5"])
def test_a_resume_after_loss_scaling_skipped_batches(tmp_path, name):
    x, y = data()
    x[1] = np.inf
    model, path = new_model(LossScaleOptimizer(SGD(Schedule(PLAN)))), tmp_path / name
    saver = ModelCheckpoint(path, save_weights_only="weights" in name)
    crashed(model, saver, FromFit(), after=8, on=(x, y), epochs=3)
    if "weights" in name:
        model = new_model(LossScaleOptimizer(SGD(Schedule(PLAN))))
        model.optimizer.build(model.trainable_variables)
        model.load_weights(path)
    else:
        model = keras.saving.load_model(path)
    fit(model, FromFit(), on=(x, y), epochs=3, initial_epoch=2)
    assert [rate for rate in rates(model) if rate] == close_to(line(12)[:9])


def test_more_epochs_are_a_change_of_plan():
    model = new_model(SGD(Schedule(lp.linear(0.1, end=0.02))))
    fit(model, FromFit(), epochs=2)
    with pytest.raises(lp.ScheduleError, match="would jump"):
        fit(model, FromFit(), epochs=4, initial_epoch=2)
    fit(model, FromFit(on_change="new"), epochs=2)
    fit(model, FromFit("linear(0.5)", start=0))
    first, longer = ([0.02 + rate for rate in line(total, 0.08)] for total in (8, 16))
    assert rates(model) == close_to(first + longer[8:] + line(4, 0.5))


def test_another_batch_size_on_a_resume():
    model = crashed(new_model(SGD(Schedule(PLAN))), FromFit(), after=8, epochs=4)
    fit(model, FromFit(on_change="extend"), on=data(2), epochs=4, initial_epoch=2)
    assert rates(model) == close_to(line(16)[:8] + line(4, 0.05))


def test_a_fit_for_each_epoch_under_a_bound_plan():
    model = new_model(SGD(Schedule(PLAN.bind(steps=12))))
    for _ in range(3):
        fit(model, FromFit())
    assert rates(model) == close_to(line(12))


@pytest.mark.parametrize("loads_first", [True, False])
def test_a_callback_that_goes_back_to_the_best_weights(tmp_path, loads_first):
    model, path = new_model(SGD(Schedule(PLAN))), tmp_path / "best.weights.h5"

    def go_back(epoch, logs):
        if epoch == 1:
            model.load_weights(path)

    saver = ModelCheckpoint(path, "loss", save_best_only=True, save_weights_only=True)
    callbacks = [FromFit(), saver, keras.callbacks.LambdaCallback(on_epoch_end=go_back)]
    fit(model, *(reversed(callbacks) if loads_first else callbacks), epochs=4)
    assert rates(model) == close_to(line(16)[:4] + line(16)[8:])


def stored(name):
    config = json.loads((FORMATS / name).read_text(encoding="utf-8"))
    return keras.optimizers.schedules.deserialize(config)


def test_a_stored_schedule_trains_at_its_rates():
    model = new_model(SGD(stored("keras-v1.json"), gradient_accumulation_steps=2))
    fit(model, FromFit(), epochs=2)
    assert rates(model, 2) == close_to([1e-4, 2e-4, 3e-4, 4e-4])


def test_stored_progress_in_a_config_and_in_weights():
    """Both are from a run that began at step 4 of 16, and whose plateau has halved the rate."""
    assert float(stored("keras-progress-v1.json")(8)) == pytest.approx(line(16)[12] / 2)
    model, callback = new_model(SGD(Schedule(PLAN))), FromFit()
    callback.set_model(model)
    model.load_weights(FORMATS / "keras-progress-v1.weights.h5")
    fit(model, callback, epochs=3, initial_epoch=2)
    assert rates(model) == close_to(line(16)[4:12] + line(16, 0.05)[12:])
