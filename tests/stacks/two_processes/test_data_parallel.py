"""What both processes must agree on: the time, the tokens, the metric and the length."""

import time

import pytest
import torch
import torch.distributed as dist
import transformers as hf
from accelerate import Accelerator
from trainer_runs import TOKENS, Line, falling, make_trainer, samples

import lrplan as lp
from lrplan.torch import Scheduler
from lrplan.transformers import attach

BATCH = torch.ones(1, TOKENS)


def from_each_process(value):
    values = [None, None]
    dist.all_gather_object(values, value)
    return values


@pytest.fixture
def clocks_that_disagree(monkeypatch):
    """The second process's clock runs half as fast again. Returns a function that passes time."""
    now = [1000.0 * dist.get_rank()]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def spend(seconds):
        now[0] += seconds * (1 + dist.get_rank() / 2)

    return spend


def assert_one_falling_rate(moves):
    first, second = from_each_process(moves)
    assert first == second == sorted(first, reverse=True)
    assert first[0] == 0.5
    assert 0 < first[-1] < 0.4


def test_a_time_budget_in_a_plain_loop(folder, clocks_that_disagree):
    def start():
        optimizer = torch.optim.SGD(model.parameters())
        return optimizer, Scheduler(optimizer, lp.linear(0.5, total="2h"), count="seconds")

    model, moves = Line(), []
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    optimizer, scheduler = start()
    for update in range(8):
        before = model.linear.weight.item()
        clocks_that_disagree(400)
        parallel(BATCH)["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        moves.append(model.linear.weight.item() - before)
        if update == 3:
            if dist.get_rank() == 0:  # alone, so saving must not wait for the other
                torch.save(optimizer.state_dict(), folder / "optimizer.pt")
            dist.barrier()
            clocks_that_disagree(10**6)
            optimizer, scheduler = start()
            optimizer.load_state_dict(torch.load(folder / "optimizer.pt"))
    assert_one_falling_rate(moves)


def test_a_time_budget_under_accelerate(clocks_that_disagree):
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    assert accelerator.num_processes == 2
    model, moves = Line(), []
    optimizer = torch.optim.SGD(model.parameters())
    scheduler = Scheduler(optimizer, lp.linear(0.5, total="2h"), count="seconds")
    parallel, optimizer, scheduler = accelerator.prepare(model, optimizer, scheduler)
    for _ in range(16):
        before = model.linear.weight.item()
        clocks_that_disagree(200)
        with accelerator.accumulate(parallel):
            accelerator.backward(parallel(BATCH)["loss"])
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
        if accelerator.sync_gradients:
            moves.append(model.linear.weight.item() - before)
    assert_one_falling_rate(moves)


def test_both_trainers_stop_at_the_same_update_of_a_time_budget(folder, clocks_that_disagree):
    class Slow(hf.TrainerCallback):
        def on_step_begin(self, *_, **__):
            clocks_that_disagree(700)

    trainer, moves = make_trainer(folder, trainer={"callbacks": [Slow()]}, max_steps=50)
    attach(trainer, lp.linear(0.5, total="2h"), count="seconds", stop_at_end=True).train()
    assert_one_falling_rate(moves.of())
    assert 7 <= len(moves.of()) <= 12


@pytest.mark.parametrize(
    ("total", "count"), [("1ep", "updates"), ("20 samples", "updates"), ("80 tok", "tokens")]
)
@pytest.mark.parametrize("only_model", [False, True])
def test_the_trainer_counts_the_data_of_both(folder, total, count, only_model):
    for stop in (0, 4):
        trainer, moves = make_trainer(
            folder, data=samples(20), save_steps=4, save_only_model=only_model
        )
        assert trainer.args.world_size == 2
        attach(trainer, lp.linear(0.5, total=total), count=count)
        trainer.train(str(folder / f"checkpoint-{stop}") if stop else None)
        assert moves.of() == falling(0.5, 10, stop)
        dist.barrier()


def test_both_trainers_feed_their_plateau(folder):
    trainer, moves = make_trainer(folder, eval_strategy="steps", eval_steps=1)
    plateau = lp.Plateau(mode="max", factor=0.5, patience=0, threshold=0)
    attach(trainer, lp.constant(0.5), plateau=plateau, monitor="eval_loss").train()
    assert moves.of() == [0.5, 0.5, 0.25, 0.125, 0.0625]
