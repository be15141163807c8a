"""A run with a range test in its middle must be, bit for bit, the run without one."""

import contextlib
import random
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import lrplan as lp
from lrplan.torch import Scheduler
from lrplan.torch.range_test import find_lr
from lrplan.torch.trials.undo import undone

SHORT = {"low": 1e-4, "steps": 30}


class Restless(nn.Module):
    """Changes in every way that a module can, and draws from every source of randomness."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.1))
        self.frozen, self.head = nn.BatchNorm1d(8).eval(), nn.Linear(8, 1)
        self.register_buffer("replaced", torch.zeros(()), persistent=False)
        self.register_buffer("expanded", torch.ones(1).expand(4))
        self.plain, self.calls, self.history = torch.zeros(()), 0, []
        self.noise = np.random.default_rng(0)

    def forward(self, x):
        self.replaced = self.replaced + 1
        self.plain += 1
        self.calls += 1
        self.history.append(self.calls)
        self.kept = self.frozen(self.layers(x * self.expanded))
        drift = self.replaced + self.plain + self.calls + len(self.history)
        jitter = random.random() + np.random.rand() + self.noise.random()
        return self.head(self.kept) + 1e-3 * (drift + jitter)


class LearnedLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.offset = nn.Parameter(torch.zeros(()))

    def forward(self, outputs, targets):
        return (outputs + self.offset - targets).square().mean()


def run(make_optimizer, make_scheduler, interruption=None):
    """Six updates of two batches each. `interruption` comes with half a gradient accumulated."""
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    model, loss_fn, x = Restless(), LearnedLoss(), torch.randn(64, 4)
    generator = torch.Generator().manual_seed(0)
    loader = DataLoader(TensorDataset(x, x[:, :1]), 16, shuffle=True, generator=generator)
    optimizer = make_optimizer([{"params": part.parameters()} for part in (model, loss_fn)])
    scheduler, hooked = make_scheduler(optimizer), []
    optimizer.register_step_post_hook(lambda *_: hooked.append(1))
    scaler = torch.amp.GradScaler("cpu", init_scale=4, growth_interval=2)
    for step in range(6):
        for half in range(2):
            if interruption and half and step in (0, 3):
                interruption(model, optimizer, loader, loss_fn, scaler=scaler, **SHORT)
            inputs, targets = next(iter(loader))
            scaler.scale(loss_fn(model(inputs), targets)).backward()
        scaler.step(optimizer), scaler.update(), scheduler.step(), optimizer.zero_grad()
    parts = (model, loss_fn, optimizer, scheduler, scaler)
    modes = [module.training for module in model.modules()]
    return plain([[part.state_dict() for part in parts], modes, hooked])


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, torch.Tensor) else value


OPTIMIZERS = {
    "momentum": partial(torch.optim.SGD, lr=0.01, momentum=0.9),
    "fused": partial(torch.optim.AdamW, fused=True),
    "tensor rate": lambda groups: torch.optim.Adam(groups, lr=torch.tensor(0.01)),
}
SCHEDULERS = {
    "lrplan": lambda optimizer: Scheduler(optimizer, lp.cosine(0.01, warmup=2, total=10)),
    "torch": lambda optimizer: torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_the_run_goes_on_as_if_nothing_had_happened(optimizer, scheduler):
    setup = OPTIMIZERS[optimizer], SCHEDULERS[scheduler]
    assert run(*setup, find_lr) == run(*setup)


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_also_after_an_exception(error):
    def failing(model, optimizer, loader, loss_fn, **options):
        calls = iter(range(10))

        def fragile(outputs, targets):
            if next(calls, None) is None:
                raise error
            return loss_fn(outputs, targets)

        with pytest.raises(error):
            find_lr(model, optimizer, loader, fragile, accumulate=3, **options)

    setup = OPTIMIZERS["momentum"], SCHEDULERS["lrplan"]
    assert run(*setup, failing) == run(*setup)


def test_a_second_interrupt_does_not_cut_the_restoring_short():
    class Interrupting(list):
        presses = 1

        def clear(self):
            if self.presses:
                self.presses -= 1
                raise KeyboardInterrupt
            super().clear()

    before, middle, after = [1], Interrupting([1]), [1]
    with pytest.raises(KeyboardInterrupt), undone(before, middle, after):
        for each in (before, middle, after):
            each.append(2)
    assert before == middle == after == [1]


@pytest.mark.parametrize("fails", [False, True])
def test_the_same_objects_are_still_in_place(fails):
    model, x = nn.Linear(2, 1), torch.randn(8, 2)
    optimizer = torch.optim.Adam(model.parameters(), lr=torch.tensor(0.5))
    model(x).sum().backward()
    optimizer.step()
    model.eval()

    def objects():
        group, state = optimizer.param_groups[0], optimizer.state[model.weight]
        return [model.weight, model.weight.grad, group, group["lr"], state, *state.values()]

    before, address, values = objects(), model.weight.data_ptr(), plain(objects())
    data = [(x, x[:, :1])] * 9 + [None] * fails
    with pytest.raises(lp.ScheduleError) if fails else contextlib.nullcontext():
        find_lr(model, optimizer, data, nn.MSELoss(), **SHORT)
    assert list(map(id, objects())) == list(map(id, before))
    assert (plain(objects()), model.weight.data_ptr(), model.training) == (values, address, False)


def test_sparse_gradients_and_their_momentum():
    model, rows = nn.Embedding(5, 2, sparse=True), torch.tensor([1, 3])
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
    model(rows).sum().backward()
    optimizer.step()

    def values():
        momentum = optimizer.state[model.weight]["momentum_buffer"]
        return plain([model.weight, model.weight.grad.to_dense(), momentum.to_dense()])

    before = values()
    find_lr(model, optimizer, [(rows + 1, torch.ones(2, 2))], nn.MSELoss(), **SHORT)
    assert values() == before


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_scripted_model():
    model = torch.jit.script(nn.Sequential(nn.Linear(2, 1), nn.BatchNorm1d(1))).eval()
    before, data = plain(model.state_dict()), [(torch.randn(8, 2), torch.ones(8, 1))]
    find_lr(model, torch.optim.Adam(model.parameters()), data, nn.MSELoss(), **SHORT)
    assert plain(model.state_dict()) == before
    assert not any(module.training for module in model.modules())
