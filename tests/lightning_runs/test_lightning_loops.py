"""Lightning loops off the textbook path. Each rate is read from how far a weight moved."""

import importlib
import warnings

import lightning.pytorch as pl
import pytest
import torch
from lightning.pytorch import callbacks
from torch.utils.data import DataLoader, IterableDataset

import lrplan as lp

PLAN = lp.linear(0.1)
pytestmark = pytest.mark.filterwarnings("ignore", "error:Training ended")


def line(total, peak=0.1):
    return [peak * (1 - step / total) for step in range(total)]


def close_to(rates):
    return pytest.approx(rates, rel=1e-6, abs=1e-12)


class Weight(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.value = torch.nn.Parameter(torch.zeros(1, dtype=torch.float64))


class Recording(torch.optim.SGD):
    """Moves each weight by its rate, whatever the batch, and notes how far."""

    def __init__(self, weights, lr, moves):
        super().__init__(weights, lr=lr)
        self.moves = moves

    def step(self, closure=None):
        loss = closure() if closure else None
        weights = [group["params"][0] for group in self.param_groups]
        before = [weight.item() for weight in weights]
        for weight in weights:
            weight.grad = -torch.ones_like(weight)
        super().step()
        self.moves.append([w.item() - old for w, old in zip(weights, before, strict=True)])
        return loss


class Model(pl.LightningModule):
    def __init__(self, plan=PLAN, batches=8, **options):
        super().__init__()
        self.head, self.backbone = Weight(), Weight()
        self.plan, self.options, self.batches = plan, options, batches
        self.moves, self.lr, self.batch_size = [], 0.1, 1

    def training_step(self, batch, index):
        self.log("train_loss", 1.0, on_epoch=True, on_step=False, batch_size=1)
        return (self.head.value - self.backbone.value - 1).square().sum()

    def val_dataloader(self):
        return DataLoader(range(2))

    def validation_step(self, batch):
        self.log("val_loss", 1.0, batch_size=1)

    def train_dataloader(self):
        return DataLoader(range(self.batches), batch_size=self.batch_size)

    def configure_optimizers(self):
        optimizer = Recording([self.head.value], self.lr, self.moves)
        return lp.lightning.configure(self, optimizer, self.plan, **self.options)

    @property
    def rates(self):
        return [move[0] for move in self.moves]


class Adversaries(Model):
    def __init__(self, plan=PLAN, every=1):
        super().__init__(plan, batches=10)
        self.automatic_optimization, self.every, self.other_moves = False, every, []

    def training_step(self, batch, index):
        for which, optimizer in enumerate(self.optimizers()):
            if which or (index + 1) % self.every == 0:
                optimizer.step()
            self.lr_schedulers()[which].step()

    def configure_optimizers(self):
        other = Recording([self.backbone.value], 0.1, self.other_moves)
        return super().configure_optimizers(), lp.lightning.configure(self, other, PLAN)


@pytest.fixture
def trainer(tmp_path):
    def make(*extra, package=pl, **options):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        options = {"enable_checkpointing": False, **quiet, **options}
        return package.Trainer(
            accelerator="cpu", default_root_dir=tmp_path, callbacks=list(extra), **options
        )

    return make


@pytest.fixture
def saving(trainer, tmp_path):
    """A trainer that leaves a checkpoint after each epoch, and where to find them."""

    def make(*extra, **options):
        saver = callbacks.ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
        return trainer(*extra, saver, enable_checkpointing=True, **options)

    return make, lambda epoch: tmp_path / f"epoch={epoch}.ckpt"


@pytest.mark.parametrize(("schedule", "updates"), [({0: 5}, 8), ({0: 5, 1: 2, 3: 1}, 22)])
def test_an_accumulation_schedule(trainer, schedule, updates):
    model = Model(batches=10)
    trainer(callbacks.GradientAccumulationScheduler(schedule), max_epochs=4).fit(model)
    assert model.rates == close_to(line(updates))


def test_epochs_of_uneven_length_are_asked_about(trainer):
    uneven = callbacks.GradientAccumulationScheduler({0: 4, 1: 2})
    with pytest.raises(lp.ScheduleError, match=r"accumulation changes.*steps_per_epoch="):
        trainer(uneven, max_epochs=3).fit(Model(lp.linear(0.1, warmup="1ep")))


def test_max_steps_counts_both_optimizers(saving):
    make, checkpoint = saving
    model, resumed = Adversaries(), Adversaries()
    make(max_steps=40).fit(model)
    assert model.rates == close_to(line(20))
    assert [move[0] for move in model.other_moves] == close_to(line(20))
    make(max_steps=40).fit(resumed, ckpt_path=checkpoint(0))
    assert resumed.rates == close_to(line(20)[10:])


def test_an_optimizer_that_updates_on_every_fifth_batch(trainer):
    model = Adversaries(every=5)
    model.options = {"start": 0}
    with pytest.raises(lp.ScheduleError, match=r"\.bind\(steps="):
        trainer(max_epochs=4).fit(model)
    assert model.rates == []
    model.plan = PLAN.bind(steps=8)
    trainer(max_epochs=4).fit(model)
    assert model.rates == close_to(line(8))


def test_the_batch_size_finder(trainer):
    model = Model(batches=64)
    finder = callbacks.BatchSizeFinder(init_val=2, max_trials=2, steps_per_trial=1)
    fit = trainer(finder, max_epochs=3)
    fit.fit(model)
    updates = 3 * 64 // model.batch_size
    assert model.batch_size > 1
    assert model.rates[-updates:] == close_to(line(updates))


class Unsized(IterableDataset):
    def __iter__(self):
        return iter(range(10))


@pytest.mark.parametrize("warmup", [0, "10%"])
def test_a_limit_over_the_length_of_unsized_data(trainer, warmup):
    model = Model(lp.linear(0.1, warmup=warmup))
    trainer(max_epochs=4, limit_train_batches=100).fit(model, DataLoader(Unsized()))
    assert len(model.rates) == 40
    assert model.rates[:10] == close_to(model.plan.bind(steps=400).values(10).tolist())
    assert 0 < model.rates[-1] < 0.004 and max(model.rates) > 0.06


def test_a_run_that_ends_early_says_how_far_it_got(trainer):
    with pytest.warns(match=r"after 10 of the 100 updates .* \(10%\), at a rate of 0\.09"):
        trainer(max_epochs=1, limit_train_batches=100).fit(Model(), DataLoader(Unsized()))


def test_fitting_again_with_more_epochs(trainer):
    model, fit = Model(), trainer(max_epochs=2)
    fit.fit(model)
    fit.fit_loop.max_epochs = 3
    fit.fit(model)
    assert model.rates == close_to(line(16) + line(8))


def test_a_resume_in_the_middle_of_an_epoch(trainer, tmp_path):
    saver = callbacks.ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=5, save_top_k=-1)
    options = {"max_epochs": 3, "accumulate_grad_batches": 2}
    trainer(saver, enable_checkpointing=True, **options).fit(Model(batches=15))
    model = Model(batches=15)
    trainer(**options).fit(model, ckpt_path=tmp_path / "step=10.ckpt")
    assert model.rates == close_to(line(24)[10:])


def test_a_resume_with_fewer_updates_in_an_epoch(saving):
    make, checkpoint = saving
    make(max_epochs=2).fit(Model())
    model = Model(on_change="extend")
    make(max_epochs=2, accumulate_grad_batches=2).fit(model, ckpt_path=checkpoint(0))
    assert model.rates == close_to(line(4, 0.05))


class Thaw(callbacks.BaseFinetuning):
    def freeze_before_training(self, module):
        self.freeze(module.backbone)

    def finetune_function(self, module, epoch, optimizer):
        if epoch == 2:
            self.unfreeze_and_add_param_group(module.backbone, optimizer)


def test_a_thawed_group_stays_at_a_tenth(saving):
    make, checkpoint = saving
    model, resumed = Model(), Model()
    make(Thaw(), max_epochs=4).fit(model)
    assert [move[1] for move in model.moves[16:]] == close_to(line(32, 0.01)[16:])
    make(Thaw(), max_epochs=4).fit(resumed, ckpt_path=checkpoint(2))
    assert [move[1] for move in resumed.moves] == close_to(line(32, 0.01)[24:])


def test_backbone_finetuning_keeps_what_it_writes(trainer):
    model = Model()
    growing = callbacks.BackboneFinetuning(1, lambda epoch: 4, initial_denom_lr=1)
    trainer(growing, max_epochs=4).fit(model)
    shares = [backbone / head for head, backbone in model.moves[8:]]
    # It starts at a tenth of 0.075, and writes four times its last rate, up to the head's.
    assert shares == close_to([0.1] * 8 + [0.03 / 0.05] * 8 + [1] * 8)


def test_the_rate_that_the_finder_writes_is_kept(trainer):
    model = Model()
    finder = callbacks.LearningRateFinder(1e-4, 1e-2, 20, early_stop_threshold=None)
    trainer(finder, max_epochs=2).fit(model)
    assert model.rates[0] == pytest.approx(1e-4) and model.lr <= 1e-2
    assert model.rates[-16:] == close_to(line(16, model.lr))


def test_weight_averaging_takes_over(trainer):
    model = Model()
    averaging = callbacks.StochasticWeightAveraging(0.01, 3, annealing_epochs=1, device=None)
    trainer(averaging, max_epochs=5).fit(model)
    assert model.rates[:16] == close_to(line(40)[:16])
    assert model.rates[-8:] == close_to([0.01] * 8)


def halving():
    return lp.Plateau(factor=0.5, patience=0)


@pytest.mark.parametrize("monitor", ["val_loss", "train_loss"])
def test_monitor_feeds_the_plateau_through_a_resume(saving, monitor):
    make, checkpoint = saving
    rates = [0.1] * 4 + [0.05] * 2 + [0.025] * 2
    for start, path in ((0, None), (4, checkpoint(1))):
        model = Model("constant(0.1)", 2, plateau=halving(), monitor=monitor)
        make(max_epochs=4).fit(model, ckpt_path=path)
        assert model.rates == close_to(rates[start:])


def test_a_metric_logged_at_the_end_of_the_epoch(trainer):
    class Late(Model):
        def on_train_epoch_end(self):
            self.log("score", [3.0, 2.0, 2.0, 1.0][self.current_epoch])

    model = Late("constant(0.1)", 1, plateau=halving(), monitor="score")
    trainer(max_epochs=4).fit(model)
    assert model.rates == close_to([0.1, 0.1, 0.1, 0.05])


@pytest.mark.parametrize("epochs", [1, 3])
@pytest.mark.parametrize(
    ("monitor", "message"), [(None, "Give monitor="), ("val_los", "Did you mean 'val_loss'")]
)
def test_a_plateau_that_nothing_feeds(trainer, monitor, message, epochs):
    model = Model(plateau=halving(), monitor=monitor)
    with pytest.raises(lp.ScheduleError, match=message):
        trainer(max_epochs=epochs).fit(model)
    assert len(model.rates) == 8


def test_a_plateau_fed_by_hand(trainer):
    class ByHand(Model):
        def on_train_epoch_end(self):
            self.options["plateau"].step(1.0)

    model = ByHand("constant(0.1)", 1, plateau=halving())
    trainer(max_epochs=3).fit(model)
    assert model.rates == close_to([0.1, 0.1, 0.05])


def test_one_scheduler_for_two_optimizers(trainer):
    class Together(Adversaries):
        def training_step(self, batch, index):
            for optimizer in self.optimizers():
                optimizer.step()
            self.lr_schedulers().step()

        def configure_optimizers(self):
            first = Recording([self.head.value], 0.02, self.moves)
            second = Recording([self.backbone.value], 3e-4, self.other_moves)
            return lp.lightning.configure(self, [first, second], "linear(1)", scales="own")

    model = Together()
    trainer(max_steps=24).fit(model)
    assert model.rates == close_to(line(12, 0.02))
    assert [move[0] for move in model.other_moves] == close_to(line(12, 3e-4))


def test_under_its_older_name(trainer):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        old = importlib.import_module("pytorch_lightning")

    class Old(old.LightningModule):
        def __init__(self):
            super().__init__()
            self.head, self.moves = Weight(), []

        def training_step(self, batch):
            return self.head.value.sum()

        def configure_optimizers(self):
            return lp.lightning.configure(self, Recording([self.head.value], 0.1, self.moves), PLAN)

    model = Old()
    trainer(package=old, max_epochs=4, limit_train_batches=50).fit(model, DataLoader(Unsized()))
    assert model.moves[-1][0] < 0.004
