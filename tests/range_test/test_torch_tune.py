"""`lrplan.torch.tune`: a good peak, no leak from its validation data, and no trace left."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import lrplan as lp
from lrplan.torch import Scheduler, find_lr, tune
from lrplan.torch.trials import holdout
from lrplan.torch.trials.batches import endless


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def points(count, seed):
    generator = torch.Generator().manual_seed(seed)
    inputs = torch.randn(count, 10, generator=generator)
    return inputs, inputs[:, :1] + inputs[:, 1:2] + torch.randn(count, 1, generator=generator)


def set_up():
    """So few noisy points that a run at the short runs' best peak learns them by heart."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(10, 64), nn.ReLU(), nn.Dropout(0.05), nn.Linear(64, 1))
    loader = DataLoader(TensorDataset(*points(256, 0)), batch_size=16, shuffle=True)
    return model, torch.optim.Adam(model.parameters()), loader


def loss_after(schedule, model, optimizer, loader):
    scheduler = Scheduler(optimizer, schedule)
    for _ in range(schedule.total // len(loader)):
        for inputs, targets in loader:
            optimizer.zero_grad()
            mse_loss(model(inputs), targets).backward()
            optimizer.step()
            scheduler.step()
    inputs, targets = points(4000, 1)
    return mse_loss(model.eval()(inputs), targets).item()


def test_it_sees_overfitting_unaided_and_leaves_no_trace():
    parts = set_up()
    found = tune(*parts, mse_loss, steps=800)
    loss = loss_after(found.schedule, *parts)
    assert loss == loss_after(found.schedule, *set_up())
    assert loss < 1.15  # the noise alone is 1
    assert loss_after(found.schedule.with_peak(0.02), *set_up()) > 1.4


class Stream(IterableDataset):
    def __iter__(self):
        return iter(range(320))


def numbered():
    return list(torch.arange(320).split(8))


@pytest.mark.parametrize(
    "source",
    [
        numbered,
        lambda: iter(numbered()),
        lambda: DataLoader(range(320), 8, shuffle=True),
        lambda: DataLoader(Stream(), 8),
        lambda: DataLoader(range(320), batch_sampler=[b.tolist() for b in numbered()]),
    ],
)
def test_no_sample_that_is_set_aside_is_trained_on(source):
    training, validation = holdout.split(source())
    held = set(torch.cat(validation).tolist())
    supply = zip(range(120), endless(training), strict=False)
    trained_on = set(torch.cat([batch for _, batch in supply]).tolist())
    assert 32 <= len(held) <= 64
    assert trained_on == set(range(320)) - held


def test_batches_that_cannot_be_split_need_validation_data():
    model, optimizer, loader = set_up()
    reshuffling = DataLoader(loader.dataset, batch_sampler=loader.batch_sampler)
    for batches in (reshuffling, [points(64, 0)]):
        with pytest.raises(lp.ScheduleError, match="`validation=`"):
            tune(model, optimizer, batches, mse_loss, steps=100)
        validation = iter([points(64, 1)])
        assert tune(model, optimizer, batches, mse_loss, steps=100, validation=validation).peak


@pytest.mark.parametrize("changed", [False, True])
def test_an_interrupted_search_restores_the_model_and_goes_on(changed, capsys):
    model, optimizer, loader = set_up()
    before, calls = copy.deepcopy(model.state_dict()), []

    def loss_fn(outputs, targets):
        calls.append(1)
        if len(calls) == 80:
            raise KeyboardInterrupt
        return mse_loss(outputs, targets)

    with pytest.raises(KeyboardInterrupt):
        tune(model, optimizer, loader, loss_fn, steps=200)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    if changed:
        optimizer.param_groups[0]["weight_decay"] = 0.1
    found = tune(model, optimizer, loader, loss_fn, steps=200)
    assert ("Going on" in capsys.readouterr().err) != changed
    assert found.to_dict() == tune(model, optimizer, loader, loss_fn, steps=200).to_dict()


def test_a_sharded_model_is_refused_and_a_replicated_one_is_not(tmp_path):
    from torch.distributed.fsdp import fully_shard

    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        model, optimizer, loader = set_up()
        replicated = nn.parallel.DistributedDataParallel(model)
        found = tune(replicated, optimizer, loader, mse_loss, steps=100)
        assert found.trials == tune(*set_up(), mse_loss, steps=100).trials
        model = fully_shard(set_up()[0])
        optimizer = torch.optim.Adam(model.parameters())
        for search in (find_lr, tune):
            with pytest.raises(lp.ScheduleError, match="sharded"):
                search(model, optimizer, loader, mse_loss, steps=100)
    finally:
        torch.distributed.destroy_process_group()
