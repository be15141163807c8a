"""Logs written by the real loggers."""

import os

import numpy as np
import pytest
import torch
from torch.utils.tensorboard import SummaryWriter

from lrplan.logs import read, read_runs


@pytest.mark.parametrize(
    "style", [{}, {"new_style": True}, {"new_style": True, "double_precision": True}]
)
def test_tensorboard_gives_every_point(tmp_path, style):
    rates = np.linspace(1, 0, 1200)
    with SummaryWriter(tmp_path) as writer:
        writer.add_text("lr", "not a scalar")
        writer.add_histogram("loss", rates)
        for step, rate in enumerate(rates):
            writer.add_scalar("train/learning_rate", rate, step, **style)
        writer.add_scalar("Loss/train", float("nan"), 3, **style)
        writer.add_scalar("Loss/val", 2.0, 4, **style)
    (file,) = tmp_path.iterdir()
    log = read(file)
    assert log.rates.steps.tolist() == list(range(1200))
    exact = rates if "double_precision" in style else rates.astype(np.float32)
    np.testing.assert_array_equal(log.rates.values, exact)
    assert np.isnan(log.loss.values).tolist() == [True]
    assert (log.val_loss.steps.tolist(), log.val_loss.values.tolist()) == ([4], [2.0])


def test_tensorboard_folder_with_a_crash_and_a_resume(tmp_path):
    for attempt, steps in enumerate([range(50), range(30, 80)]):
        with SummaryWriter(tmp_path / "runs" / f"attempt{attempt}") as writer:
            for step in steps:
                writer.add_scalar("lr", attempt + 1, step)
    (crashed,) = tmp_path.glob("runs/attempt0/*")
    crashed.write_bytes(crashed.read_bytes()[:-9])
    assert len(read(crashed).rates) == 49
    assert [len(log.rates) for log in read_runs(tmp_path)] == [49, 50]
    for attempt, file in enumerate(sorted(tmp_path.glob("runs/*/*"))):
        file.rename(tmp_path / f"events.out.tfevents.{attempt}")
    assert read(tmp_path).rates.values.tolist() == [1] * 30 + [2] * 50


@pytest.mark.filterwarnings("ignore")
def test_lightning_csv_logger(tmp_path):
    import lightning
    from lightning.pytorch import callbacks, loggers

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch):
            loss = self.layer(batch).square().mean()
            self.log("train_loss", loss, on_step=True, on_epoch=True)
            return loss

        def validation_step(self, batch):
            self.log("val_loss", self.layer(batch).square().mean())

        def configure_optimizers(self):
            groups = [{"params": [self.layer.weight]}, {"params": [self.layer.bias], "lr": 0.01}]
            optimizer = torch.optim.SGD(groups, lr=0.1, momentum=0.9)
            scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
            return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    data = torch.utils.data.DataLoader(torch.ones(10, 1))
    lightning.Trainer(
        max_epochs=2,
        accumulate_grad_batches=2,
        log_every_n_steps=1,
        logger=loggers.CSVLogger(tmp_path, name="", version=""),
        callbacks=[callbacks.LearningRateMonitor(log_momentum=True, log_weight_decay=True)],
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(Model(), data, data)
    log = read(tmp_path)
    assert log.rates.steps.tolist() == list(range(10))
    expected = np.outer([0.1, 0.01], 0.9 ** np.arange(10))
    np.testing.assert_allclose([group.values for group in log.groups], expected)
    assert (log.loss.name, len(log.loss), len(log.val_loss)) == ("train_loss_step", 10, 2)


@pytest.mark.filterwarnings("ignore")
def test_keras_csv_logger(tmp_path):
    os.environ.setdefault("KERAS_BACKEND", "torch")
    import keras

    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(), loss="mse")
    data = np.ones((4, 1), np.float32)
    callbacks = [
        keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 * 0.5**epoch),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
    ]
    validation = {"validation_data": (data, data), "validation_freq": 2}
    model.fit(data, data, epochs=4, callbacks=callbacks, verbose=0, **validation)
    log = read(tmp_path / "log.csv")
    assert (log.unit, log.rates.steps.tolist()) == ("epoch", [0, 1, 2, 3])
    np.testing.assert_allclose(log.rates.values, [0.1, 0.05, 0.025, 0.0125], rtol=1e-6)
    assert (len(log.loss), log.val_loss.steps.tolist()) == (4, [1, 3])
