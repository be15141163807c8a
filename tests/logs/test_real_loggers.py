"""Logs written by the real loggers."""

import os
import shutil
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import pytest
import torch
from torch.utils.tensorboard import SummaryWriter

from lrplan import ScheduleError
from lrplan.analysis import check, identify
from lrplan.logs import read, read_runs


class Square(torch.nn.Linear):
    def forward(self, x):
        return {"loss": super().forward(x).square().mean()}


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


def test_tensorboard_purges_what_a_resume_disowns(tmp_path):
    for attempt, (steps, purge_step) in enumerate(
        [(range(0, 60, 10), None), (range(55, 80, 5), 30)]
    ):
        with SummaryWriter(
            tmp_path, purge_step=purge_step, filename_suffix=f".{attempt}"
        ) as writer:
            for step in steps:
                writer.add_scalar("lr", 0.5, step)
    assert read(tmp_path).rates.steps.tolist() == [0, 10, 20, 55, 60, 65, 70, 75]


def test_tensorboard_folders_of_add_scalars_are_groups(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        for step in range(5):
            writer.add_scalars("optim/lr", {"body": 0.25, "head": 0.5}, step)
    groups = {group.name: group.values[0] for group in read(tmp_path).groups}
    assert groups == {"optim_lr_body": 0.25, "optim_lr_head": 0.5}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("factor", [1, 0.1])
def test_a_resumed_trainer_in_its_events_its_state_and_its_output(tmp_path, capsys, factor):
    import transformers

    class Crash(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_training_stop = state.global_step == 56

    def train(attempt, callbacks, resume=None):
        arguments = transformers.TrainingArguments(
            tmp_path / "run", learning_rate=3e-4, lr_scheduler_type="cosine", warmup_steps=8,
            max_steps=80, logging_steps=4, save_steps=40, per_device_train_batch_size=1,
            report_to="none", disable_tqdm=True, use_cpu=True,
        )  # fmt: skip
        writer = SummaryWriter(tmp_path / f"run/runs/Jan0{attempt}_10-00-00_host")
        callbacks = [*callbacks, transformers.integrations.TensorBoardCallback(writer)]
        data = [{"x": torch.ones(1)}] * 30
        transformers.Trainer(Square(1, 1), arguments, None, data, callbacks=callbacks).train(resume)

    plan = "cosine(3e-4, warmup=8, warmup_from=0, total=80)"
    train(1, [Crash()])
    shutil.rmtree(tmp_path / "run/checkpoint-56", ignore_errors=True)
    saved = tmp_path / "run/checkpoint-40"
    state = torch.load(saved / "scheduler.pt")
    state["base_lrs"] = [factor * rate for rate in state["base_lrs"]]
    torch.save(state, saved / "scheduler.pt")
    train(2, [], str(saved))
    (tmp_path / "output.log").write_text(capsys.readouterr().out)

    for log in (tmp_path / "run/runs", tmp_path / "run", tmp_path / "output.log"):
        verdict = check(plan, log, steps_per_epoch=30)
        assert verdict.steps.tolist() == list(range(4, 81, 4))
        assert verdict.first_bad_step == (None if factor == 1 else 44)
    if factor == 1:
        assert str(identify(tmp_path / "run/runs").schedule) == plan
    else:  # Had it crashed before its next checkpoint, only the events would show the mistake.
        shutil.rmtree(tmp_path / "run/checkpoint-80")
        assert not check("cosine(3e-4, warmup=8, warmup_from=0)", tmp_path / "run")
        with pytest.raises(ScheduleError, match="`schedule=`"):
            check(tmp_path / "output.log")


@pytest.mark.filterwarnings("ignore")
def test_trainers_progress_bar_gives_the_steps_and_the_total(tmp_path):
    import transformers

    arguments = transformers.TrainingArguments(
        tmp_path, learning_rate=3e-4, warmup_steps=8, max_steps=50, logging_steps=3, use_cpu=True,
        per_device_train_batch_size=1, eval_strategy="steps", eval_steps=12, report_to="none",
        save_strategy="no", disable_tqdm=False,
    )  # fmt: skip
    data = [{"x": torch.ones(1)}] * 173
    with (tmp_path / "out").open("w") as out, redirect_stdout(out), redirect_stderr(out):
        transformers.Trainer(Square(1, 1), arguments, None, data, data[:20]).train()
    log = read(tmp_path / "out")
    assert (log.rates.steps.tolist(), log.total) == (list(range(3, 50, 3)), 50)
    assert check("linear(3e-4, warmup=8, warmup_from=0)", log)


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
