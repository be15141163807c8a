"""The transformers Trainer. `make test-stacks` runs this on older versions of it too."""

import copy
import time
import warnings

import optuna
import pytest
import torch
import transformers as hf
from trainer_runs import TOKENS, Line, falling, logged_rates, make_trainer, samples

import lrplan as lp
from lrplan.transformers import attach

PLAN = lp.linear(0.5)
# Some versions sum the gradients of an update's batches. This Adam follows only their sign.
ACCUMULATING = {
    "gradient_accumulation_steps": 2,
    "optim": "adamw_torch",
    "adam_beta1": 0.0,
    "adam_beta2": 0.0,
    "adam_epsilon": 1e-12,
}


def close_to(rates):
    return pytest.approx(rates, abs=1e-9)


class At(hf.TrainerCallback):
    """Calls `action(control, optimizer)` after update number `step`."""

    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_step_end(self, args, state, control, optimizer, **_):
        if state.global_step == self.step:
            self.action(control, optimizer)


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(samples(6))


# The length


@pytest.mark.parametrize("schedule", [PLAN, "linear(0.5)", "linear(0.5, total=10 samples)"])
def test_the_updates_and_the_logs_follow_the_plan(tmp_path, schedule):
    trainer, moves = make_trainer(tmp_path)
    attach(trainer, schedule).train()
    assert moves.of("linear.weight") == falling(0.5, 10) == moves.of("linear.bias")
    assert logged_rates(trainer) == falling(0.5, 10)


@pytest.mark.parametrize(("size", "epochs"), [(12, 2), (14, 3), (12, 1.5)])
def test_a_plan_in_epochs_ends_with_the_run(tmp_path, size, epochs):
    """Versions differ on the batches left over, so the trainer's own count is the measure."""
    trainer, _ = make_trainer(
        tmp_path,
        data=samples(size),
        num_train_epochs=epochs,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=3,
    )
    attach(trainer, lp.linear(0.5, total=f"{epochs}ep")).train()
    assert logged_rates(trainer) == falling(0.5, trainer.state.global_step)


def test_a_plan_in_samples_knows_the_whole_batch(tmp_path):
    trainer, moves = make_trainer(
        tmp_path, data=samples(24), per_device_train_batch_size=2, **ACCUMULATING
    )
    attach(trainer, lp.linear(0.5, total="24 samples")).train()
    assert moves.of() == falling(0.5, 6)


def test_a_stream_has_a_length_but_no_epochs(tmp_path):
    trainer, moves = make_trainer(tmp_path, data=Stream(), max_steps=10)
    attach(trainer, PLAN).train()
    assert moves.of() == falling(0.5, 10)
    with pytest.raises(lp.ScheduleError, match="steps_per_epoch"):
        attach(trainer, lp.linear(0.5, warmup="1ep")).train()


def test_data_shorter_than_it_says_is_reported(tmp_path):
    class Overstated(Stream):
        def __len__(self):
            return 10

    trainer, _ = make_trainer(tmp_path, data=Overstated())
    with pytest.warns(UserWarning, match="60%"):
        attach(trainer, PLAN).train()


def test_each_train_starts_again_with_its_own_length(tmp_path):
    trainer, moves = make_trainer(tmp_path)
    attach(trainer, PLAN)
    for epochs in (2, 1):
        trainer.args.num_train_epochs = epochs
        trainer.train()
        assert moves.of() == falling(0.5, 10 * epochs)


def test_a_second_attach_replaces_the_first(tmp_path):
    trainer, moves = make_trainer(tmp_path)
    attach(trainer, PLAN, plateau=lp.Plateau(), monitor="loss").train()
    attach(trainer, lp.linear(0.25)).train()
    assert moves.of() == falling(0.25, 10)


def test_auto_find_batch_size_plans_the_run_that_fits(tmp_path):
    class Hungry(Line):
        calls = 0

        def forward(self, input_ids, labels=None):
            self.calls += 1
            if len(input_ids) > 2 and self.calls > 2:  # after two updates have been made
                raise RuntimeError("CUDA out of memory.")
            return super().forward(input_ids)

    trainer, moves = make_trainer(
        tmp_path,
        data=samples(16),
        trainer={"model": Hungry()},
        per_device_train_batch_size=4,
        auto_find_batch_size=True,
    )
    attach(trainer, lp.linear(0.5, total="16 samples")).train()
    assert moves.of(run=0) == falling(0.5, 4, stop=2)
    assert moves.of() == falling(0.5, 8)


def test_cross_validation_with_one_set_of_arguments(tmp_path):
    first, _ = make_trainer(tmp_path)
    folds = [make_trainer(tmp_path) for _ in range(2)]
    for (trainer, _), peak in zip(folds, (0.5, 0.25), strict=True):
        trainer.args = first.args
        attach(trainer, lp.linear(peak))
    for (trainer, moves), peak in zip(folds, (0.5, 0.25), strict=True):
        trainer.train()
        assert moves.of() == falling(peak, 10)
    assert first.args.learning_rate == 5e-5


def test_early_stopping_and_the_best_model(tmp_path):
    trainer, moves = make_trainer(
        tmp_path,
        trainer={"callbacks": [hf.EarlyStoppingCallback(2)]},
        eval_strategy="steps",
        eval_steps=2,
        save_steps=2,
        save_total_limit=1,
        load_best_model_at_end=True,
        metric_for_best_model="loss",
        greater_is_better=True,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Training ended")
        attach(trainer, PLAN).train()
    assert moves.of() == falling(0.5, 10, stop=6)
    trainer.train(trainer.state.best_model_checkpoint)
    assert moves.of()[:2] == falling(0.5, 10, 2, 4)


def test_an_overflow_does_not_move_the_schedule(tmp_path):
    class Overflowing(Line):
        calls = 0

        def forward(self, input_ids, labels=None):
            self.calls += 1
            return {
                "loss": super().forward(input_ids)["loss"] * (torch.inf if self.calls == 3 else 1)
            }

    trainer, moves = make_trainer(tmp_path, trainer={"model": Overflowing().float()})
    trainer.accelerator.scaler = torch.amp.GradScaler("cpu")  # as fp16=True does on a GPU
    attach(trainer, PLAN).train()
    assert moves.of()[2] == 0
    assert moves.of()[:2] + moves.of()[3:] == falling(0.5, 10, stop=9, tolerance=1e-6)


# Resuming


@pytest.mark.parametrize("only_model", [False, True])
def test_a_longer_run_needs_on_change(tmp_path, only_model):
    attach(make_trainer(tmp_path, save_steps=4, save_only_model=only_model)[0], PLAN).train()
    checkpoint = str(tmp_path / "checkpoint-4")
    trainer, moves = make_trainer(tmp_path / "same")
    attach(trainer, PLAN).train(checkpoint)
    assert moves.of() == falling(0.5, 10, 4)

    trainer, moves = make_trainer(tmp_path / "longer", max_steps=16)
    with pytest.raises(lp.ScheduleError, match="would jump"):
        attach(trainer, PLAN).train(checkpoint)
    attach(trainer, PLAN, on_change="extend").train(checkpoint)
    assert moves.of() == falling(0.3, 12)


def test_the_schedule_alone_in_a_checkpoint_is_enough(tmp_path):
    """As in a `save_only_model` checkpoint of lrplan 0.1, or one whose optimizer was deleted."""
    make_trainer(tmp_path, save_steps=4, save_only_model=True)[0].train()
    (tmp_path / "checkpoint-4/lrplan.txt").write_text("linear(0.5).bind(steps=10)\n")
    trainer, moves = make_trainer(tmp_path / "longer", max_steps=16)
    attach(trainer, PLAN, on_change="extend").train(str(tmp_path / "checkpoint-4"))
    assert moves.of() == falling(0.3, 12)

    trainer, moves = make_trainer(tmp_path / "each")
    attach(trainer, [PLAN, lp.constant(0.1)]).train(str(tmp_path / "checkpoint-4"))
    assert moves.of() == falling(0.5, 10, 4)
    assert moves.of("linear.bias") == close_to([0.1] * 6)


@pytest.mark.parametrize("only_model", [False, True])
def test_taking_over_from_a_stock_checkpoint(tmp_path, only_model):
    make_trainer(tmp_path, learning_rate=0.5, save_steps=7, save_only_model=only_model)[0].train()
    trainer, moves = make_trainer(tmp_path / "next")
    attach(trainer, PLAN).train(str(tmp_path / "checkpoint-7"))
    assert moves.of() == falling(0.5, 10, 7) == moves.of("linear.bias")


def test_an_interrupted_run_goes_on_in_the_same_trainer(tmp_path):
    def interrupt(*_):
        trainer.remove_callback(At)
        raise KeyboardInterrupt

    trainer, moves = make_trainer(tmp_path, trainer={"callbacks": [At(6, interrupt)]}, save_steps=4)
    with pytest.raises(KeyboardInterrupt):
        attach(trainer, PLAN).train()
    trainer.train(resume_from_checkpoint=True)
    assert moves.of() == falling(0.5, 10, 4)


# Searching


def searcher(folder, **arguments):
    return make_trainer(folder, trainer={"model_init": lambda: Line()}, **arguments)


def search(trainer, name, values):
    return trainer.hyperparameter_search(
        lambda trial: {name: trial.suggest_categorical(name, values)},
        lambda metrics: metrics["eval_loss"],
        n_trials=len(values),
        backend="optuna",
        sampler=optuna.samplers.GridSampler({name: values}),
    )


def test_the_rate_of_a_trial_is_the_peak(tmp_path):
    trainer, moves = searcher(tmp_path, learning_rate=0.1, save_steps=5)
    best = search(attach(trainer, PLAN), "learning_rate", [0.1, 0.2, 0.3])
    peaks = [moves.of(run=trial)[0] for trial in range(3)]
    assert sorted(peaks) == close_to([0.1, 0.2, 0.3])
    assert best.hyperparameters == {"learning_rate": 0.3}
    for trial, peak in enumerate(peaks):
        assert moves.of(run=trial) == falling(peak, 10)
        saved = lp.load(tmp_path / f"run-{trial}/checkpoint-5")
        assert list(saved.values()) == falling(peak, 10)

    trainer.args.learning_rate = 0.1  # how the chosen values are put to use
    trainer.train()
    assert moves.of() == falling(0.1, 10)


def test_a_first_trial_may_choose_the_rate_that_was_replaced(tmp_path):
    trainer, moves = searcher(tmp_path, learning_rate=0.1)
    search(attach(trainer, PLAN), "learning_rate", [0.1])
    assert moves.of() == falling(0.1, 10)


def test_a_search_over_the_batch_size_keeps_the_peak(tmp_path):
    trainer, moves = searcher(tmp_path)
    search(attach(trainer, PLAN), "per_device_train_batch_size", [1, 2])
    runs = sorted((moves.of(run=trial) for trial in range(2)), key=len)
    assert runs == [falling(0.5, 5), falling(0.5, 10)]


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("warmup_steps", [0, 2], {}),
        ("lr_scheduler_type", ["cosine"], {}),
        ("adam_beta2", [0.9], {"settings": {"betas[1]": lp.constant(0.95)}}),
    ],
)
def test_a_search_over_what_the_schedule_replaces_is_refused(tmp_path, name, values, options):
    trainer, moves = searcher(tmp_path, optim="adamw_torch")
    with pytest.raises(lp.ScheduleError, match=name):
        search(attach(trainer, PLAN, **options), name, values)
    assert not moves.runs


def test_a_sweep_by_hand(tmp_path):
    trainer, moves = make_trainer(tmp_path)
    attach(trainer, PLAN)
    for rate in (0.1, 0.2):
        trainer.args.learning_rate = rate
        trainer.train()
        assert moves.of() == falling(rate, 10)


def test_a_copy_of_the_trainer_has_its_own_attachment(tmp_path):
    """Ray Tune sends a copy to each trial."""
    trainer, moves = searcher(tmp_path)
    twin = copy.deepcopy(attach(trainer, PLAN))
    twin.train()
    assert not moves.runs
    assert twin.pop_callback(type(moves)).of() == falling(0.5, 10)


# Groups and settings


class TwoRates(hf.Trainer):
    """The weight trains at a share of `learning_rate`, and the bias at a rate of its own."""

    def create_optimizer(self, model=None):
        if self.optimizer is None:
            weight, bias = self.model.parameters()
            groups = [
                {"params": [weight], "lr": self.args.learning_rate / 4},
                {"params": [bias], "lr": self.args.learning_rate},
            ]
            self.optimizer = torch.optim.SGD(groups)
        return self.optimizer


def test_layer_wise_decay_in_a_subclass_starts_from_the_peak(tmp_path):
    trainer, moves = make_trainer(tmp_path, kind=TwoRates, learning_rate=0.01)
    attach(trainer, PLAN).train()
    assert moves.of("linear.weight") == falling(0.125, 10)
    assert moves.of("linear.bias") == falling(0.5, 10)


@pytest.mark.parametrize(("scales", "peak"), [(None, 1), ("own", 0.02)])
def test_learning_rate_is_replaced_unless_the_scales_are_its_own(tmp_path, scales, peak):
    trainer, moves = make_trainer(tmp_path, learning_rate=0.02)
    attach(trainer, lp.linear(1.0), scales=scales).train()
    assert moves.of() == falling(peak, 10)


def test_the_users_own_optimizer(tmp_path):
    model = Line()
    optimizer = torch.optim.SGD(model.parameters())
    trainer, moves = make_trainer(
        tmp_path, trainer={"model": model, "optimizers": (optimizer, None)}
    )
    attach(trainer, PLAN).train()
    assert moves.of() == falling(0.5, 10)

    both = optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 1)
    trainer, _ = make_trainer(tmp_path, trainer={"model": model, "optimizers": both})
    with pytest.raises(lp.ScheduleError, match="has a scheduler"):
        attach(trainer, PLAN)


def test_a_trainer_that_builds_another_scheduler_is_refused(tmp_path):
    class Stubborn(hf.Trainer):
        def train(self):
            self.create_optimizer()
            self.lr_scheduler = hf.get_constant_schedule(self.optimizer)
            super().train()

    with pytest.raises(lp.ScheduleError, match="LambdaLR"):
        attach(make_trainer(tmp_path, kind=Stubborn)[0], PLAN).train()


def test_settings_take_their_length_from_the_trainer(tmp_path):
    """With a constant gradient of -1, AdamW moves by rate / (1 + eps)."""
    trainer, moves = make_trainer(tmp_path, optim="adamw_torch")
    attach(trainer, "constant(0.5)", settings={"eps": "linear(2.0)"}).train()
    assert moves.of() == close_to([0.5 / (1 + 2 * (1 - t / 10)) for t in range(10)])


def test_a_rate_that_a_callback_writes_is_kept(tmp_path):
    def halve(_, optimizer):
        for group in optimizer.param_groups:
            group["lr"] *= 0.5

    trainer, moves = make_trainer(tmp_path, trainer={"callbacks": [At(3, halve)]}, save_steps=5)
    attach(trainer, PLAN).train()
    assert moves.of()[3:] == falling(0.25, 10, 3) == logged_rates(trainer)[3:]

    trainer, moves = make_trainer(tmp_path / "next")
    attach(trainer, PLAN).train(str(tmp_path / "checkpoint-5"))
    assert moves.of() == falling(0.25, 10, 5)


def test_a_layer_that_a_callback_thaws(tmp_path):
    model = Line()
    model.linear.bias.requires_grad_(False)

    def thaw(_, optimizer):
        model.linear.bias.requires_grad_(True)
        rate = optimizer.param_groups[0]["lr"] / 10
        optimizer.optimizer.add_param_group({"params": [model.linear.bias], "lr": rate})

    trainer, moves = make_trainer(tmp_path, trainer={"model": model, "callbacks": [At(4, thaw)]})
    attach(trainer, PLAN).train()
    assert moves.of("linear.bias")[4:] == falling(0.05, 10, 4)


# Plateaus. The loss only falls, so with mode="max" every report but the first halves the rate.

HALVED = close_to([0.5] * 4 + [0.25] * 2 + [0.125] * 2 + [0.0625] * 2)
EVALUATING = {"eval_strategy": "steps", "eval_steps": 2}


def with_plateau(trainer, **options):
    plateau = lp.Plateau(mode="max", factor=0.5, patience=0, threshold=0)
    return attach(trainer, lp.constant(0.5), plateau=plateau, **options)


@pytest.mark.parametrize("only_model", [False, True])
def test_monitor_feeds_the_plateau_once_for_each_evaluation(tmp_path, only_model):
    arguments = {**EVALUATING, "eval_on_start": True, "save_only_model": only_model}
    trainer, moves = make_trainer(tmp_path, save_steps=6, **arguments)
    with_plateau(trainer, monitor="eval_loss")
    for _ in range(2):
        trainer.train()
        trainer.evaluate()
        assert moves.of() == HALVED

    trainer, moves = make_trainer(tmp_path / "next", **arguments)
    with_plateau(trainer, monitor="eval_loss").train(str(tmp_path / "checkpoint-6"))
    assert moves.of() == close_to([0.125] * 2 + [0.0625] * 2)


def test_monitoring_one_of_several_datasets_or_the_training_loss(tmp_path):
    datasets = {"eval_dataset": {"a": samples(1), "b": samples(1)}}
    trainer, moves = make_trainer(tmp_path, trainer=datasets, **EVALUATING)
    with_plateau(trainer, monitor="eval_b_loss").train()
    assert moves.of() == HALVED

    trainer, moves = make_trainer(tmp_path, logging_steps=2)
    with_plateau(trainer, monitor="loss").train()
    assert moves.of() == HALVED


def test_a_plateau_that_the_users_callback_feeds(tmp_path):
    plateau = lp.Plateau(mode="max", factor=0.5, patience=0, threshold=0)

    class Feeder(hf.TrainerCallback):
        def on_evaluate(self, *_, metrics, **__):
            plateau.step(metrics["eval_loss"])

    trainer, moves = make_trainer(tmp_path, trainer={"callbacks": [Feeder()]}, **EVALUATING)
    attach(trainer, lp.constant(0.5), plateau=plateau).train()
    assert moves.of() == HALVED


@pytest.mark.parametrize(
    ("arguments", "monitor", "message"),
    [
        (EVALUATING, None, "monitor="),
        ({}, None, "monitor="),
        (EVALUATING, "accuracy", "It has: .*eval_loss"),
        ({}, "eval_loss", "eval_strategy"),
    ],
)
def test_a_plateau_that_nothing_feeds_is_an_error(tmp_path, arguments, monitor, message):
    trainer, _ = make_trainer(tmp_path, **arguments)
    with pytest.raises(lp.ScheduleError, match=message):
        with_plateau(trainer, monitor=monitor).train()
    assert trainer.state.global_step <= 2


def test_monitor_needs_a_plateau(tmp_path):
    with pytest.raises(lp.ScheduleError, match="plateau="):
        attach(make_trainer(tmp_path)[0], PLAN, monitor="eval_loss")


# Tokens and time

BY_TOKENS = lp.linear(0.5, total=f"{10 * TOKENS} tok")


@pytest.mark.parametrize("only_model", [False, True])
def test_tokens_drive_the_schedule_through_a_change_of_batch(tmp_path, only_model):
    schedule = lp.linear(0.5, total=f"{20 * TOKENS} tok")
    arguments = {"data": samples(20), "save_only_model": only_model, **ACCUMULATING}
    trainer, moves = make_trainer(tmp_path, save_steps=4, **arguments)
    attach(trainer, schedule, count="tokens").train()
    assert moves.of() == falling(0.5, 10) == logged_rates(trainer)

    arguments.update(gradient_accumulation_steps=4, max_steps=7)
    trainer, moves = make_trainer(tmp_path / "next", **arguments)
    attach(trainer, schedule, count="tokens").train(str(tmp_path / "checkpoint-4"))
    assert moves.of() == close_to([0.3, 0.2, 0.1])


def test_batches_of_different_lengths(tmp_path):
    lengths = [2, 10, 4, 20, 4]

    class Growing(torch.utils.data.IterableDataset):
        def __iter__(self):
            return ({"input_ids": [1] * length} for length in lengths)

    trainer, moves = make_trainer(tmp_path, data=Growing(), max_steps=100, save_steps=50)
    attach(trainer, BY_TOKENS, count="tokens", stop_at_end=True).train()
    assert moves.of() == close_to([0.5 * (1 - seen / 40) for seen in (0, 2, 12, 16, 36)])
    assert (tmp_path / "checkpoint-5").is_dir()


def test_a_run_that_ends_before_its_tokens_says_so(tmp_path):
    trainer, _ = make_trainer(tmp_path, max_steps=5)
    with pytest.warns(UserWarning, match="50%"):
        attach(trainer, BY_TOKENS, count="tokens").train()


@pytest.mark.parametrize("count", ["tokens", "seconds"])
def test_the_trainers_steps_are_no_length_in_tokens_or_seconds(tmp_path, count):
    with pytest.raises(lp.ScheduleError, match="total"):
        attach(make_trainer(tmp_path)[0], PLAN, count=count).train()


def test_counts_that_the_trainer_does_not_have(tmp_path):
    trainer, _ = make_trainer(tmp_path)
    with pytest.raises(lp.ScheduleError, match="does not count samples"):
        attach(trainer, lp.linear(0.5, total="10 samples"), count="samples")
    trainer.model.main_input_name = "pixel_values"
    with pytest.raises(lp.ScheduleError, match="main_input_name"):
        attach(trainer, BY_TOKENS, count="tokens").train()


class Hours(hf.TrainerCallback):
    """Makes each update take an hour."""

    def __init__(self, monkeypatch):
        self.now = 0.0
        monkeypatch.setattr(time, "monotonic", lambda: self.now)

    def on_optimizer_step(self, *_, **__):
        self.now += 3600


def test_a_time_budget_stops_the_run_and_leaves_out_the_pause(tmp_path, monkeypatch):
    hours, budget = Hours(monkeypatch), lp.linear(0.5, total="10h")
    for stop in (0, 4):
        trainer, moves = make_trainer(
            tmp_path, trainer={"callbacks": [hours]}, max_steps=10**6, save_steps=4
        )
        hours.now += 10**6
        attach(trainer, budget, count="seconds", stop_at_end=True)
        trainer.train(str(tmp_path / f"checkpoint-{stop}") if stop else None)
        assert moves.of() == falling(0.5, 10, stop)
