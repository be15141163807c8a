"""Lightning set-ups in the manner of its own guides and of well-known projects."""

import lightning as pl
import numpy as np
import pytest
import torch
from lightning.pytorch import callbacks
from test_public_loops import Net, close_to, line
from torch.utils.data import DataLoader

import lrplan as lp

pytestmark = pytest.mark.filterwarnings(
    "ignore::lightning.fabric.utilities.warnings.PossibleUserWarning"
)

PLAN = lp.linear(0.1)


class Module(pl.LightningModule):
    def __init__(self, plan=PLAN, **options):
        super().__init__()
        self.net, self.plan, self.options = Net(), plan, options

    def train_dataloader(self):
        return DataLoader(range(4))

    def training_step(self, batch, index):
        return self.net()

    def on_train_batch_end(self, outputs, batch, index):
        self.net.record()

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
        return lp.lightning.configure(self, optimizer, self.plan, **self.options)


class Validated(Module):
    def val_dataloader(self):
        return DataLoader(range(1))

    def validation_step(self, batch):
        self.log("val_loss", 1.0)


def trainer(**options):
    quiet = {"logger": False, "enable_checkpointing": False, "max_epochs": 3}
    return pl.Trainer(
        accelerator="cpu", enable_progress_bar=False, enable_model_summary=False, **quiet | options
    )


def fitted(module, **options):
    trainer(**options).fit(module)
    return module.net.rates


def test_stochastic_weight_averaging_takes_over():
    swa = callbacks.StochasticWeightAveraging(0.01, 3, annealing_epochs=1, device="cpu")
    rates = fitted(Module(), max_epochs=5, callbacks=swa)
    assert rates[:8] == close_to(line(20)[:8])
    assert rates[12:] == close_to([0.01] * 8)


@pytest.mark.skipif(not hasattr(callbacks, "WeightAveraging"), reason="needs a newer Lightning")
def test_an_average_of_the_weights_is_used_for_validation():
    assert fitted(Validated(), callbacks=callbacks.WeightAveraging()) == close_to(line(12))


def test_early_stopping_and_the_rate_monitor(tmp_path):
    logger, monitor = pl.pytorch.loggers.CSVLogger(tmp_path), callbacks.LearningRateMonitor("step")
    stopper = callbacks.EarlyStopping("val_loss", patience=1)
    options = {"logger": logger, "log_every_n_steps": 1, "callbacks": [monitor, stopper]}
    assert fitted(Validated(), max_epochs=5, **options) == close_to(line(20)[:8])
    assert monitor.lrs["lr-SGD"] == close_to(line(20)[:8])


@pytest.mark.parametrize(
    ("options", "total"),
    [
        ({"limit_train_batches": 0.5}, 6),
        ({"overfit_batches": 1}, 3),
        ({"fast_dev_run": 2}, 2),
        ({"max_epochs": None, "max_steps": 7, "max_time": "00:01:00:00"}, 7),
        ({"max_epochs": 2, "max_steps": 100, "val_check_interval": 0.5}, 8),
        ({"precision": "bf16-mixed", "gradient_clip_val": 5}, 12),
    ],
    ids=str,
)
def test_trainer_flags(options, total):
    assert fitted(Validated(), **options) == close_to(line(total))


def test_a_training_step_that_returns_none_for_a_bad_batch():
    class Skipping(Module):
        def training_step(self, batch, index):
            return None if (self.current_epoch, index) == (0, 1) else self.net()

    with pytest.warns(UserWarning, match="returned `None`"):
        rates = fitted(Skipping(lp.linear(0.1, total=11)))
    assert rates == close_to([0.1, 0, *line(11)[1:]])


def test_a_warmup_written_in_optimizer_step():
    class Warming(Module):
        def optimizer_step(self, epoch, index, optimizer, closure):
            if self.global_step < 4:
                optimizer.param_groups[0]["lr"] = 0.1 * (self.global_step + 1) / 4
            optimizer.step(closure=closure)

    rates = fitted(Warming(lp.multistep(0.1, milestones=["2ep"])))
    assert rates == close_to([0.025, 0.05, 0.075, *[0.1] * 5, *[0.01] * 4])


def test_lbfgs_runs_the_training_step_several_times():
    class SecondOrder(Module):
        def configure_optimizers(self):
            optimizer = torch.optim.LBFGS(self.parameters(), max_iter=3, max_eval=9)
            return lp.lightning.configure(self, optimizer, PLAN)

    assert fitted(SecondOrder()) == close_to(line(12, 0.3))


class GAN(Module):
    def __init__(self, steps_schedulers=True):
        super().__init__()
        self.automatic_optimization, self.net, self.steps_schedulers = (
            False,
            Net(2),
            steps_schedulers,
        )

    def training_step(self, batch, index):
        for optimizer, scheduler in zip(self.optimizers(), self.lr_schedulers(), strict=True):
            self.toggle_optimizer(optimizer)
            optimizer.zero_grad()
            self.manual_backward(self.net())
            optimizer.step()
            self.untoggle_optimizer(optimizer)
            if self.steps_schedulers:
                scheduler.step()

    def configure_optimizers(self):
        optimizers = [torch.optim.Adam([weight]) for weight in self.net.weights]
        return [lp.lightning.configure(self, optimizer, PLAN) for optimizer in optimizers]


@pytest.mark.filterwarnings("ignore:The lr scheduler dict contains")
def test_a_gan_with_toggled_optimizers():
    fitted(gan := GAN())
    assert gan.net.moves == [close_to(line(12))] * 2
    with pytest.raises(lp.ScheduleError, match=r"step\(\)"):
        fitted(GAN(steps_schedulers=False))


def test_a_scheduler_returned_at_lightning_s_default_interval():
    class ByEpoch(Module):
        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters())
            return [optimizer], [lp.torch.Scheduler(optimizer, self.plan, **self.options)]

    with pytest.raises(lp.ScheduleError, match='count="calls"'):
        fitted(ByEpoch(PLAN.bind(steps=3)))
    assert fitted(ByEpoch(PLAN.bind(steps=3), count="calls")) == close_to(np.repeat(line(3), 4))


def test_a_curriculum_that_reloads_more_data_in_each_epoch():
    class Growing(Module):
        def train_dataloader(self):
            return DataLoader(range(4 * (self.current_epoch + 1)))

    rates = fitted(Growing(), reload_dataloaders_every_n_epochs=1)
    assert len(rates) == 24
    assert rates == sorted(rates, reverse=True)
    assert 0 < rates[-1] < 0.005


def test_an_epoch_that_the_module_cuts_short():
    class Short(Module):
        def on_train_batch_start(self, batch, index):
            return -1 if index == 2 else None

    rates = fitted(Short(), max_epochs=6)
    assert len(rates) == 12
    assert 0 < rates[-1] < 0.015


def test_two_loaders_of_different_lengths():
    class Combined(Module):
        def train_dataloader(self):
            return {"labelled": DataLoader(range(2)), "unlabelled": DataLoader(range(5))}

    assert fitted(Combined()) == close_to(line(15))


def test_validation_before_the_fit_and_a_new_trainer_for_each_fold():
    module = Validated(plateau=lp.Plateau(factor=0.5, patience=0), monitor="val_loss")
    for _ in range(2):
        fold = trainer()
        fold.validate(module, verbose=False)
        fold.fit(module)
    assert module.net.rates == close_to((line(12)[:8] + line(12, 0.05)[8:]) * 2)


def test_a_run_stopped_by_its_time_limit_resumes_from_the_last_checkpoint(tmp_path):
    class Preempted(Module):
        def on_train_batch_end(self, outputs, batch, index):
            self.net.record()
            self.trainer.should_stop = self.global_step == 6

    module = Preempted()
    saver = callbacks.ModelCheckpoint(tmp_path, save_last=True)
    fitted(module, callbacks=saver, enable_checkpointing=True)
    trainer().fit(module, ckpt_path=tmp_path / "last.ckpt")
    assert module.net.rates[:6] == close_to(line(12)[:6])
    assert module.net.rates[6] == pytest.approx(line(12)[6])
    assert 0 < module.net.rates[-1] < 0.015


def test_a_callback_that_thaws_the_backbone_by_setting_up_the_optimizers_again():
    class Thaw(pl.Callback):
        def on_train_epoch_start(self, trainer, module):
            if trainer.current_epoch == 1:
                trainer.strategy.setup_optimizers(trainer)

    rates = fitted(Module(), callbacks=Thaw())
    assert rates == close_to(line(12)[:4] + line(8))  # a new optimizer, and a plan for the rest


def test_the_tuner_finds_a_rate_that_becomes_the_peak(tmp_path):
    class Tuned(Module):
        lr = 0.1

        def training_step(self, batch, index):
            return self.net() + 1 / (1 + self.global_step)

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=self.lr)
            return lp.lightning.configure(self, optimizer, lp.linear(self.lr))

    module, run = Tuned(), trainer(default_root_dir=tmp_path, max_epochs=8)
    pl.pytorch.tuner.Tuner(run).lr_find(module, num_training=30, early_stop_threshold=None)
    module.net.rates.clear()
    run.fit(module)
    assert module.lr != 0.1
    assert module.net.rates == close_to(line(32, module.lr))
