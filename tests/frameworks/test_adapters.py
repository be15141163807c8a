"""What is particular to each framework."""

import jax
import jax.numpy as jnp
import optax
import pytest
import runs
import torch
from runs import BOUND, PLAN

import lrplan as lp
from lrplan.keras import FromFit, Schedule


def close_to(rates, tolerance=1e-9):
    return pytest.approx(list(rates), abs=tolerance)


class Endless(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(range(10**9))


def test_lightning_says_when_it_does_not_know_the_length(tmp_path):
    with pytest.raises(lp.ScheduleError, match="Lightning does not know"):
        runs.lightning(tmp_path, dataset=Endless())
    with pytest.raises(lp.ScheduleError, match="max_steps="):
        runs.lightning(tmp_path, max_epochs=-1)


def test_lightning_with_max_steps_and_a_changed_length(tmp_path):
    shorter = PLAN.bind(steps=18, steps_per_epoch=6)
    assert runs.lightning(tmp_path, max_epochs=None, max_steps=18) == close_to(shorter.values())
    with pytest.raises(lp.ScheduleError, match='on_change="extend"'):
        runs.lightning(tmp_path, stop=12)


def test_trainer_logs_the_rate_used_and_starts_again_on_a_second_train(tmp_path):
    trainer, positions = runs.make_trainer(tmp_path)
    lp.transformers.attach(trainer, PLAN)
    for epochs in (4, 2):
        trainer.args.num_train_epochs = epochs
        trainer.train()
        rates = close_to(BOUND.bind(steps=6 * epochs).values())
        assert runs.moves(positions) == rates
        assert [row["learning_rate"] for row in trainer.state.log_history[:-1]] == rates


def test_trainer_resumes_with_a_longer_plan(tmp_path):
    lp.transformers.attach(runs.make_trainer(tmp_path)[0], PLAN).train()
    trainer, positions = runs.make_trainer(tmp_path / "longer", num_train_epochs=6)
    with pytest.raises(lp.ScheduleError, match="would jump"):
        lp.transformers.attach(trainer, PLAN).train(str(tmp_path / "checkpoint-12"))
    lp.transformers.attach(trainer, PLAN, on_change="extend").train(str(tmp_path / "checkpoint-12"))
    assert runs.moves(positions) == close_to(BOUND.extend(at=12, total=36).values()[12:])


@pytest.mark.parametrize("only_model", [False, True])
def test_trainer_takes_over_from_a_stock_checkpoint(tmp_path, only_model):
    runs.make_trainer(tmp_path, learning_rate=0.5, save_only_model=only_model)[0].train()
    trainer, positions = runs.make_trainer(tmp_path / "next")
    lp.transformers.attach(trainer, PLAN).train(str(tmp_path / "checkpoint-21"))
    assert runs.moves(positions) == close_to(BOUND.values()[21:])


@pytest.mark.parametrize(
    "make",
    [
        optax.sgd,
        lambda s: optax.inject_hyperparams(optax.sgd)(learning_rate=s),
        lambda s: optax.apply_if_finite(optax.sgd(s), 5),
    ],
)
def test_optax_under_scan(make):
    optimizer = make(BOUND)

    def step(state, _):
        move, state = optimizer.update(jnp.float32(-1), state)
        return state, move

    state, rates = jax.lax.scan(step, optimizer.init(jnp.float32(0)), length=15)
    assert rates.tolist() == close_to(BOUND.values(15), 1e-7)
    assert lp.optax.updates_made(state) == 15
    longer = BOUND.bind(steps=48)
    with pytest.raises(lp.ScheduleError, match="would jump"):
        lp.optax.resume(state, BOUND, longer)
    assert lp.optax.resume(state, BOUND, longer, on_change="extend") == BOUND.extend(
        at=15, total=48
    )


def test_keras_with_the_accumulation_given():
    model = runs.keras_model(Schedule(BOUND, accumulation=2))
    assert runs.keras_fit(model, [], epochs=4) == close_to(BOUND.values(), 2e-6)


def test_keras_refuses_what_would_go_wrong_in_silence():
    with pytest.raises(lp.ScheduleError, match="every 2 batches"):
        runs.keras_fit(runs.keras_model(Schedule(BOUND)), [])
    with pytest.raises(lp.ScheduleError, match="FromFit"):
        runs.keras_fit(runs.keras_model(Schedule(PLAN, accumulation=2)), [])


def test_keras_epochs_that_do_not_divide_into_updates():
    model = runs.keras_model(Schedule(lp.linear(0.5, warmup="2ep")))
    rates = runs.keras_fit(model, [FromFit()], batches=7, epochs=4)
    assert rates == close_to(lp.linear(0.5, warmup=7, total=14).values(), 2e-6)
    assert model.history.history["learning_rate"][-1] == pytest.approx(rates[-1], abs=2e-6)


def test_keras_fits_again():
    model = runs.keras_model(Schedule(PLAN))
    runs.keras_fit(model, [FromFit()], epochs=2)
    with pytest.raises(lp.ScheduleError, match="would jump"):
        runs.keras_fit(model, [FromFit()], epochs=4, initial_epoch=2)
    rates = runs.keras_fit(model, [FromFit(on_change="new")], epochs=2)
    assert rates == close_to(BOUND.values()[12:], 2e-6)
