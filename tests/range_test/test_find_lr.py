"""What `find_lr` measures, and the models, batches and losses that it takes."""

import copy
from collections import UserDict, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.utils.data import DataLoader

import lrplan as lp
from lrplan.torch import Scheduler
from lrplan.torch.range_test import find_lr
from lrplan.torch.trials import batches

SHORT = {"low": 1e-4, "high": 100, "steps": 60}
Named = namedtuple("Named", "x y")


@dataclass(frozen=True, slots=True)
class Record:
    x: torch.Tensor
    y: torch.Tensor
    note: str = "text"


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 3))


@pytest.fixture
def data():
    inputs = torch.randn(6, 64, 8, generator=torch.Generator().manual_seed(1))
    return [(x, x[:, :3].argmax(1)) for x in inputs]


def sweep(model, data, loss_fn=cross_entropy, **options):
    return find_lr(model, torch.optim.Adam(model.parameters()), data, loss_fn, **SHORT | options)


@pytest.mark.parametrize("clip", [None, 0.1])
def test_the_losses_are_those_of_a_plain_loop(model, data, clip):
    result = sweep(model, data, clip=clip)
    optimizer, expected = torch.optim.Adam(model.parameters()), []
    for step in range(len(result.losses)):
        optimizer.param_groups[0]["lr"] = 10 ** (step / 10 - 4)
        x, y = data[step % len(data)]
        optimizer.zero_grad()
        expected.append(cross_entropy(model(x), y))
        expected[-1].backward()
        nn.utils.clip_grad_norm_(model.parameters(), clip or np.inf)
        optimizer.step()
    assert result.losses == pytest.approx([loss.item() for loss in expected], rel=1e-4)
    assert result.verdict == "found"
    assert len(result.losses) < 60


@pytest.mark.parametrize("scale", [0.3, 1, 30])
def test_the_suggestion_is_inside_the_stable_range_of_a_quadratic(scale):
    model = nn.Linear(1, 1, bias=False)
    x = torch.full((1, 1), float(scale))  # the curvature is 2·scale², so the limit is 1/scale²
    data = [(x, 5 * x), (x, 5.1 * x)]
    result = find_lr(model, torch.optim.SGD(model.parameters()), data, mse_loss, high=1e3)
    assert 0.05 < result.suggestion * scale**2 < 1


@pytest.mark.parametrize(
    ("wrap", "loss_fn"),
    [
        (lambda x, y: [x, y], nn.CrossEntropyLoss()),
        (Named, lambda outputs, targets: cross_entropy(outputs, targets)),
        (lambda x, y: ({"input": x}, y), cross_entropy),
        (lambda x, y: {"x": x, "y": y}, lambda model, b: cross_entropy(model(b["x"]), b.pop("y"))),
        (lambda x, y: UserDict(x=[x], y=y), lambda net, b: cross_entropy(net(*b["x"]), b["y"])),
        (Record, lambda model, batch: cross_entropy(model(batch.x), batch.y)),
        (Named, lambda model, batch: cross_entropy(model(batch.x), batch.y)),
    ],
)
def test_batches_of_any_structure(model, data, wrap, loss_fn):
    wrapped = [wrap(*batch) for batch in data]
    assert np.array_equal(sweep(model, wrapped, loss_fn).losses, sweep(model, data).losses)


def test_a_loss_of_the_batch_alone(model, data):
    result = sweep(model, data, lambda batch: cross_entropy(model(batch[0]), batch[1]))
    assert np.array_equal(result.losses, sweep(model, data).losses)


def test_every_tensor_of_a_batch_is_moved_and_the_original_is_kept():
    batch = {"a": [Record(torch.ones(1), Named(torch.ones(1), 7))]}
    moved = batches.map_tensors(batch, lambda tensor: tensor.to("meta"))["a"][0]
    assert (moved.x.is_meta, moved.y.x.is_meta, moved.y.y, moved.note) == (True, True, 7, "text")
    assert not batch["a"][0].x.is_meta


class Stream:
    """Looks as if it could be read again, but cannot."""

    def __init__(self, items):
        self.items = iter(items)

    def __iter__(self):
        yield from self.items


@pytest.mark.parametrize("source", [iter, Stream, lambda data: DataLoader(data, batch_size=None)])
def test_short_and_one_shot_sources_are_repeated(model, data, source):
    assert np.array_equal(sweep(model, source(data)).losses, sweep(model, data).losses)


def test_a_one_shot_source_is_kept_only_up_to_a_limit():
    hundred_megabytes = torch.empty(25_000_000, device="meta")
    supply = batches.endless((index, hundred_megabytes) for index in range(5))
    assert [next(supply)[0] for _ in range(9)] == [0, 1, 2, 3, 4, 0, 1, 2, 0]


def test_accumulated_halves_equal_whole_batches(model, data):
    halves = [half for x, y in data for half in zip(x.chunk(2), y.chunk(2), strict=True)]
    optimizer = torch.optim.SGD(model.parameters())  # unlike Adam, it feels the gradient's scale
    parts = find_lr(model, optimizer, halves, cross_entropy, accumulate=2, **SHORT)
    whole = find_lr(model, optimizer, data, cross_entropy, **SHORT)
    assert parts.losses[:40] == pytest.approx(whole.losses[:40], rel=1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision(model, data, dtype):
    seen = set()
    model.register_forward_hook(lambda _, __, output: seen.add(output.dtype))
    result = sweep(model, data, autocast=dtype, clip=1)
    assert seen == {dtype}
    assert result.suggestion == pytest.approx(sweep(model, data, clip=1).suggestion, rel=0.3)


def test_inside_the_callers_own_autocast_and_no_grad(model, data):
    with torch.autocast("cpu", torch.bfloat16), torch.no_grad():
        result = sweep(model, data)
    assert result.suggestion == pytest.approx(sweep(model, data).suggestion, rel=0.3)


@pytest.mark.parametrize(
    ("rates", "attach", "shares"),
    [
        ((1e-4, 1e-3), None, [0.1, 1]),
        ((0.0, 1e-3), None, [0, 1]),
        ((torch.tensor(0.25), torch.tensor(0.5)), None, [0.5, 1]),
        ((1e-4, 1e-3), lambda o: torch.optim.lr_scheduler.LambdaLR(o, lambda t: t), [0.1, 1]),
        ((1e-3, 1e-3), lambda o: Scheduler(o, lp.ramp(0, 1, over=9), scales=[1, 5]), [1, 5]),
        ((1e-3, 1e-3), lambda o: Scheduler(o, [lp.constant(1), lp.constant(0.5)]), [1, 0.5]),
    ],
)
def test_groups_keep_their_ratios(model, data, rates, attach, shares):
    layers = zip(model[::2], copy.deepcopy(rates), strict=True)
    optimizer = torch.optim.SGD([{"params": layer.parameters(), "lr": lr} for layer, lr in layers])
    _scheduler, used = attach and attach(optimizer), []

    def loss_fn(outputs, targets):
        used.append([float(group["lr"]) for group in optimizer.param_groups])
        return cross_entropy(outputs, targets)

    result = find_lr(model, optimizer, data, loss_fn, **SHORT)
    assert np.array(used) == pytest.approx(np.outer(result.rates, shares), rel=1e-6)


def test_training_mode_is_used_but_frozen_parts_stay_frozen(model, data):
    modes = set()
    model.register_forward_hook(lambda *_: modes.add((model.training, model[1].training)))
    model[1].eval()
    sweep(model, data)
    assert modes == {(True, False)}
    sweep(model.eval(), data)
    assert modes == {(True, False), (True, True)}


def test_an_optimizer_of_another_model_gets_no_number(model, data):
    optimizer = torch.optim.SGD(copy.deepcopy(model).parameters())
    assert find_lr(model, optimizer, data, cross_entropy, **SHORT).verdict == "never fell"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"batches": []}, "batches is empty"),
        ({"batches": 3}, "batches must be an iterable"),
        ({"batches": [{"x": 1}]}, r"write loss_fn\(model, batch\)"),
        ({"loss_fn": nn.CrossEntropyLoss(reduction="none")}, r"shape \(64,\)"),
        ({"loss_fn": lambda outputs, targets: 0.5}, "returned 0.5"),
        ({"loss_fn": lambda outputs, targets: outputs.sum().detach()}, "no gradient"),
        ({"optimizer": torch.optim.SGD}, "optimizer must be"),
        ({"model": nn.LazyLinear(3)}, "Call it once"),
        ({"autocast": True}, "autocast must be"),
        ({"accumulate": 0}, "accumulate must be above 0"),
    ],
)
def test_bad_input(model, data, change, cause):
    optimizer = torch.optim.SGD(model.parameters())
    given = {"model": model, "optimizer": optimizer, "batches": data, "loss_fn": cross_entropy}
    with pytest.raises(lp.ScheduleError, match=cause):
        find_lr(**given | change)
