"""Rates that others set: a plateau, and Keras's own callbacks."""

import keras
import pytest
from keras.callbacks import BackupAndRestore, LearningRateScheduler, ModelCheckpoint
from keras.optimizers import SGD
from keras_tape import Crash, close_to, data, fit, line, new_model, rates

import lrplan as lp
from lrplan.keras import FromFit, Schedule

PLAN = lp.linear(0.1)


def scaled(*scales):
    """A linear plan over as many epochs as there are scales."""
    return [rate * scales[step // 4] for step, rate in enumerate(line(4 * len(scales)))]


def on_plateau(monitor="val_loss", **options):
    """The loss never changes, so the rate halves after the third epoch and the fifth."""
    return FromFit(plateau=lp.Plateau(factor=0.5, patience=1), monitor=monitor, **options)


UNBROKEN = scaled(1, 1, 1, 0.5, 0.5, 0.25)
RUN = {"epochs": 6, "validation_data": data(1)}


def test_a_plateau_lowers_the_rate_and_starts_afresh_with_each_model():
    callback = on_plateau()
    for _ in range(2):
        model = new_model(SGD(Schedule(PLAN)))
        history = fit(model, callback, **RUN)
        assert rates(model) == close_to(UNBROKEN)
        assert history["learning_rate"] == close_to(UNBROKEN[3::4])


@pytest.mark.parametrize(
    ("monitor", "saves_first", "epoch"),
    [("val_loss", True, 3), ("loss", True, 4), ("val_loss", False, 4)],
)
def test_a_plateau_is_saved_with_the_model(tmp_path, monitor, saves_first, epoch):
    callbacks = [on_plateau(monitor), ModelCheckpoint(tmp_path / "model.keras")]
    with pytest.raises(InterruptedError):
        order = reversed(callbacks) if saves_first else callbacks
        fit(new_model(SGD(Schedule(PLAN))), *order, Crash(4 * epoch), **RUN)
    model = keras.saving.load_model(tmp_path / "model.keras")
    fit(model, on_plateau(monitor), initial_epoch=epoch, **RUN)
    assert rates(model) == close_to(UNBROKEN)


def test_a_plateau_is_saved_with_a_backup_and_with_weights(tmp_path):
    path = tmp_path / "model.weights.h5"
    savers = BackupAndRestore(tmp_path / "backup"), ModelCheckpoint(path, save_weights_only=True)
    with pytest.raises(InterruptedError):
        fit(new_model(SGD(Schedule(PLAN))), *savers, on_plateau(), Crash(17), **RUN)

    model = new_model(SGD(Schedule(PLAN)))
    fit(model, BackupAndRestore(tmp_path / "backup"), on_plateau(), **RUN)
    assert rates(model) == close_to(UNBROKEN)

    model, callback = new_model(SGD(Schedule(PLAN))), on_plateau()
    model.load_weights(path)
    with pytest.raises(lp.ScheduleError, match="set_model"):
        fit(model, callback, initial_epoch=4, **RUN)
    callback.set_model(model)
    model.load_weights(path)
    fit(model, callback, initial_epoch=4, **RUN)
    assert rates(model) == close_to(UNBROKEN)


def test_a_plateau_joins_a_run_that_had_none(tmp_path):
    model = new_model(SGD(Schedule(PLAN.bind(steps=16))))
    fit(model)
    model.save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    fit(model, on_plateau("loss"), epochs=4, initial_epoch=1)
    assert rates(model) == close_to(line(16))


def test_a_rate_set_to_zero_and_back():
    model = new_model(SGD(Schedule(PLAN)))
    fit(model, FromFit(), LearningRateScheduler(lambda epoch: [0.1, 0.0, 0.01][epoch]), epochs=3)
    assert rates(model) == close_to(scaled(1, 0, 0.3))


def test_validation_in_every_second_epoch():
    model = new_model(SGD(Schedule(PLAN)))
    fit(model, on_plateau(), epochs=7, validation_data=data(1), validation_freq=2)
    assert rates(model) == close_to(scaled(1, 1, 1, 1, 1, 1, 0.5))


def test_a_plateau_that_nothing_feeds():
    with pytest.raises(lp.ScheduleError, match="monitor="):
        FromFit(plateau=lp.Plateau())
    with pytest.raises(lp.ScheduleError, match="plateau="):
        FromFit(monitor="val_loss")
    model = new_model(SGD(Schedule(lp.constant(0.1))))
    with pytest.raises(lp.ScheduleError, match="validation_data="):
        fit(model, on_plateau(), epochs=2)
    with pytest.raises(lp.ScheduleError, match="Did you mean 'val_loss'"):
        fit(model, on_plateau("val_los"), **RUN)


def test_reduce_lr_on_plateau_is_kept_in_proportion_and_through_a_resume(tmp_path):
    model = new_model(SGD(Schedule(PLAN)))
    reducer = keras.callbacks.ReduceLROnPlateau("loss", factor=0.5, patience=2)
    with pytest.raises(InterruptedError):
        fit(model, reducer, FromFit(), Crash(16), epochs=5)
    assert model.history.history["learning_rate"] == close_to(scaled(1, 1, 1, 0.5, 0.5)[3:16:4])
    model.save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    fit(model, FromFit(), epochs=5, initial_epoch=4)
    assert rates(model) == close_to(scaled(1, 1, 1, 0.5, 0.5))


@pytest.mark.parametrize("writes_first", [True, False])
def test_learning_rate_scheduler_is_kept_in_proportion(writes_first):
    model = new_model(SGD(Schedule(PLAN)))
    callbacks = [FromFit(), LearningRateScheduler(lambda epoch, lr: lr if epoch == 1 else lr / 2)]
    fit(model, *(reversed(callbacks) if writes_first else callbacks), epochs=3)
    assert rates(model) == close_to(scaled(0.5, 0.5, 0.25))


def test_a_rate_written_in_a_warmup_never_lifts_the_run_over_the_peak():
    model = new_model(SGD(Schedule(lp.linear(0.1, warmup=4))))
    with pytest.raises(lp.ScheduleError, match="pass the plan's peak"):
        fit(model, FromFit(), LearningRateScheduler(lambda epoch, lr: 0.1), epochs=3)
    assert rates(model) == []
