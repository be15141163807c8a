"""Update number t uses s(t). The rate is read from how far a weight really moved."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
import transformers
from sgd_run import Run, roundtrip
from torch._dynamo.testing import CompileCounter
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.optim import lr_scheduler as stock
from torch.utils._python_dispatch import TorchDispatchMode

import lrplan as lp
from lrplan.torch import Scheduler

S = lp.cosine(1e-3, warmup=10, end="10%", total=100)


def expected(start, stop, s=S):
    return pytest.approx(s(range(start, stop)).tolist(), rel=1e-9)


def test_it_is_an_lr_scheduler_with_plain_state():
    run = Run(S)
    assert isinstance(run.scheduler, stock.LRScheduler)
    assert run.train(30) == expected(0, 30)
    assert (run.scheduler.last_epoch, run.scheduler.get_last_lr()) == (30, [S(30)])
    assert {type(value) for value in run.scheduler.state_dict().values()} == {int, str}


@pytest.mark.parametrize("order", ["BOS", "BSO", "OBS", "BS", "BO", "OB"])
@pytest.mark.parametrize("stop", [0, 4, 10, 55])
@pytest.mark.parametrize("tensor", [False, True])
def test_resume_in_every_order(order, stop, tensor):
    first = Run(S, rates=[1e-3, 1e-4], tensor=tensor)
    first.train(stop)
    second = Run(None, rates=[1e-3, 1e-4], tensor=tensor).resume(first.save(), order, S)
    assert second.train(20) == expected(stop, stop + 20)
    assert second.update()[1] == pytest.approx(S(stop + 20) / 10)


def test_a_checkpoint_between_the_update_and_step_counts_the_update():
    first = Run(S)
    first.train(3)
    first.update()
    for order in ("BOS", "OB"):
        assert Run(None).resume(first.save(), order, S).train(3) == expected(4, 7)


def test_distributed_checkpoint(tmp_path):
    def state(run):
        model, optimizer = get_state_dict(run.model, run.optimizer)
        return {"model": model, "optimizer": optimizer, "scheduler": run.scheduler}

    first, second = Run(S), Run(S)
    state(first)  # steps a fresh optimizer at rate 0, which is not an update
    assert first.train(25) == expected(0, 25)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dcp.save(state(first), checkpoint_id=tmp_path)
        loaded = state(second)
        dcp.load(loaded, checkpoint_id=tmp_path)
    set_state_dict(
        second.model,
        second.optimizer,
        model_state_dict=loaded["model"],
        optim_state_dict=loaded["optimizer"],
    )
    assert second.train(5) == expected(25, 30)


@pytest.mark.parametrize("tensor", [False, True])
def test_a_flattened_optimizer_checkpoint(tensor):
    first, second = (Run(S, kind=torch.optim.AdamW, tensor=tensor) for _ in range(2))
    first.train(20)
    flat = dcp.state_dict.StateDictOptions(flatten_optimizer_state_dict=True)
    saved = dcp.state_dict.get_optimizer_state_dict(first.model, first.optimizer, options=flat)
    dcp.state_dict.set_optimizer_state_dict(second.model, second.optimizer, saved, options=flat)
    assert second.scheduler.get_last_lr() == [S(20)]


@pytest.mark.parametrize("order", ["BOS", "BSO", "OBS"])
@pytest.mark.parametrize(
    "make",
    [
        lambda o: transformers.get_cosine_schedule_with_warmup(o, 10, 100),
        lambda o: stock.SequentialLR(
            o, [stock.LinearLR(o, 0.1, 1, 10), stock.CosineAnnealingLR(o, 90, 1e-4)], [10]
        ),
    ],
)
def test_switching_from_a_stock_scheduler(make, order):
    first = Run(None, rates=[1e-3, 1e-4])
    first.scheduler = make(first.optimizer)
    first.train(40)
    second = Run(None, rates=[1e-3, 1e-4]).resume(first.save(), order, S)
    assert second.train(5) == expected(40, 45)
    assert second.update()[1] == pytest.approx(S(45) / 10)


def test_a_stock_checkpoint_that_would_jump_is_pointed_out():
    with pytest.warns(UserWarning, match="jumps from"):
        Run(S).scheduler.load_state_dict({"last_epoch": 90, "_last_lr": [1e-3]})
    with pytest.raises(lp.ScheduleError, match="not a scheduler's state"):
        Run(S).scheduler.load_state_dict({"state": {}})


LONGER = lp.cosine(1e-3, warmup=10, end="10%", total=200)


@pytest.mark.parametrize("order", ["BOS", "BSO", "OBS", "BO", "OB"])
def test_a_changed_plan(order):
    first = Run(S)
    first.train(60)
    saved = first.save()
    with pytest.raises(lp.ScheduleError) as refusal:
        Run(None).resume(saved, order, LONGER)
    for part in (str(S), str(LONGER), f"{S(60):.4g} to {LONGER(60):.4g}", '"extend"', '"saved"'):
        assert part in str(refusal.value)
    ways = {"new": LONGER, "saved": S, "extend": S.extend(at=60, total=200)}
    for way, followed in ways.items():
        second = Run(None).resume(saved, order, LONGER, on_change=way)
        assert second.train(10) == expected(60, 70, followed)
        third = Run(None).resume(second.save(), order, LONGER, on_change=way)
        assert third.scheduler.schedule == followed
        assert third.train(10) == expected(70, 80, followed)


def test_a_refused_load_changes_nothing():
    first, second = Run(S), Run(LONGER)
    first.train(60)
    with pytest.raises(lp.ScheduleError):
        second.optimizer.load_state_dict(first.save()["O"])
    assert second.train(3) == expected(0, 3, LONGER)


def test_a_plan_that_agrees_on_the_past_carries_on():
    first, branch = Run(S), S.cooldown(at=30, over=10)
    first.train(30)
    assert Run(None).resume(first.save(), "BOS", branch).train(10) == expected(30, 40, branch)


def test_a_new_scheduler_on_the_same_optimizer():
    run = Run(S)
    run.train(30)
    with pytest.raises(lp.ScheduleError, match="start=0"):
        Scheduler(run.optimizer, LONGER)
    run.scheduler = Scheduler(run.optimizer, LONGER, start=0)
    assert run.train(5) == expected(0, 5, LONGER)
    run.scheduler.close()
    assert run.update() == pytest.approx(run.update())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_carries_on(clone):
    run = Run(S)
    run.train(7)
    twin = clone(run)
    assert twin.train(5) == expected(7, 12)
    twin.scheduler.step()  # its hooks are back, so this is not an update
    assert twin.train(1) == expected(12, 13)
    assert run.train(1) == expected(7, 8)


def test_groups_keep_their_ratios_down_to_the_floor():
    run = Run(S, rates=[1e-5, 1e-4, 1e-3])
    run.train(100)
    assert run.update() == pytest.approx([1e-6, 1e-5, 1e-4])
    assert Run(S, rates=[7, 7]).update() == pytest.approx([S(0)] * 2)


def test_unclear_groups_ask_for_scales():
    with pytest.raises(lp.ScheduleError, match="scales="):
        Run(S, rates=[0.1, 0.2])
    assert Run(S, rates=[0.1, 0.2], scales=[1, 3]).update() == pytest.approx([1e-4, 3e-4])
    with pytest.raises(lp.ScheduleError, match="1 scales, but 2"):
        Run(S, rates=[0.1, 0.2], scales=[1])


@pytest.mark.parametrize("rates", [[0.3, 0.3], [1e-3 / 4, 1e-3]])
def test_lr_scale_counts_once(rates):
    run = Run(None, rates=rates)
    run.optimizer.param_groups[0]["lr_scale"] = 0.25
    run.scheduler = Scheduler(run.optimizer, S)
    assert run.update() == pytest.approx([S(0) / 4, S(0)])


def test_a_schedule_for_each_group():
    run = Run([S, lp.constant(0.5)], rates=[1, 2])
    run.train(20)
    run.scheduler.add_param_group(run.new_group(), schedule=LONGER)
    assert run.update() == pytest.approx([S(20), 0.5, LONGER(20)])
    run.optimizer.add_param_group(run.new_group())
    with pytest.raises(lp.ScheduleError, match="schedule="):
        run.scheduler.step()


@pytest.mark.parametrize("tensor", [False, True])
def test_a_group_added_later_follows_from_its_first_update(tensor):
    run = Run(S, tensor=tensor, added_rates="peak")
    run.train(20)
    run.optimizer.add_param_group(run.new_group())
    run.optimizer.add_param_group(run.new_group(lr=1e-4))
    run.scheduler.add_param_group(run.new_group(), scale=2)
    run.optimizer.add_param_group(run.new_group(lr=5e-4))
    assert run.update() == pytest.approx([S(20) * scale for scale in (1, 1, 0.1, 2, 0.5)])


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.AdamW])
def test_weight_decay_and_momentum(kind):
    decay, momentum = lp.ramp(0, 0.4, over=100), lp.ramp(0.95, 0.85, over=100)

    def build():
        groups = [
            {"params": [torch.ones(1, requires_grad=True)], "weight_decay": value}
            for value in (0.1, 0.0, 0.05)
        ]
        optimizer = kind(groups)
        return optimizer, Scheduler(optimizer, S, weight_decay=decay, momentum=momentum)

    first, _ = build()
    optimizer, scheduler = build()
    optimizer.load_state_dict(roundtrip(first.state_dict()))  # saved while every decay is 0
    for _ in range(50):
        optimizer.step()
        scheduler.step()
    groups = optimizer.param_groups
    assert [group["weight_decay"] for group in groups] == pytest.approx([0.2, 0, 0.1])
    assert groups[0].get("momentum", groups[0].get("betas")) in (
        momentum(50),
        (momentum(50), 0.999),
    )


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("clears_first", [False, True])
def test_updates_that_a_scaler_skips_do_not_count(fused, clears_first):
    weight = torch.zeros(1, requires_grad=True)
    optimizer = torch.optim.SGD([weight], fused=fused)
    scheduler, scaler, used = Scheduler(optimizer, S), torch.amp.GradScaler("cpu"), []
    for overflows in [True] * 3 + [False, False, True] + [False] + [True] * 20 + [False]:
        weight.data.zero_()
        optimizer.zero_grad()
        scaler.scale(weight.sum() * (torch.inf if overflows else -1)).backward()
        scaler.step(optimizer)
        scaler.update()
        if clears_first:
            optimizer.zero_grad()
        scheduler.step()
        used += [weight.item()] * (not overflows)
    assert used == pytest.approx(S.values(4), rel=1e-6)


def test_stepping_on_every_micro_batch():
    run, used = Run(S), []
    for micro_batch in range(1, 161):
        (-run.model[0].sum() / 40).backward()
        if micro_batch % 40 == 0:
            used += run.update(keep_gradient=True)
        run.scheduler.step()
    assert used == expected(0, 4)


def test_a_subclass_that_fires_the_hooks_twice():
    class Wrapped(torch.optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    Run(S)  # so that SGD's own step has its hooks as well
    assert Run(S, kind=Wrapped).train(5) == expected(0, 5)


def test_a_fast_forward_after_a_resume_moves_nothing():
    first = Run(S)
    first.train(55)
    resumed = Run(None).resume(first.save(), "OB", S)
    with pytest.warns(match="does not advance"):
        for _ in range(55):
            resumed.scheduler.step()
    assert resumed.train(5) == expected(55, 60)


def test_the_schedule_never_stands_still_in_silence():
    run = Run(S)
    run.update()
    with pytest.raises(lp.ScheduleError, match='count="calls"'):
        run.update()
    run = Run(S)
    with pytest.raises(lp.ScheduleError, match="standing still"):
        for _ in range(8):  # updates that bypass the optimizer's hooks
            run.model[0].sum().backward()
            torch.optim.SGD.step.__wrapped__(run.optimizer)
            run.scheduler.step()


def test_once_an_epoch():
    run, used = Run(S, count="calls"), []
    for _ in range(3):
        used += run.update() + run.update()
        run.scheduler.step()
    assert used == pytest.approx(S([0, 0, 1, 1, 2, 2]))


def test_running_past_the_end_warns_once():
    run = Run(S)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run.train(100)
        assert not caught
        assert run.train(10) == pytest.approx([1e-4] * 10)
    assert ["ended after 100 steps" in str(warning.message) for warning in caught] == [True]


def test_tensor_rates_are_filled_in_place_without_being_read():
    class NoReads(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            assert operation is not torch.ops.aten._local_scalar_dense.default
            return operation(*args, **(kwargs or {}))

    rate = torch.tensor(1e-3)
    groups = [{"params": [torch.ones(1, requires_grad=True)]} for _ in range(2)]
    optimizer = torch.optim.Adam(groups, lr=rate)
    scheduler = Scheduler(optimizer, S, scales=[1, 0.5])
    optimizer.load_state_dict(roundtrip(optimizer.state_dict()))
    optimizer.step()
    with NoReads():
        scheduler.step()
        assert scheduler.get_last_lr() == [S(1), S(1) / 2]
    assert optimizer.param_groups[0]["lr"] is rate
    assert [g["lr"].item() for g in optimizer.param_groups] == pytest.approx([S(1), S(1) / 2])


def test_a_compiled_step_is_compiled_no_more_often_than_without_a_scheduler():
    counts = []
    for scheduled in (False, True):
        torch._dynamo.reset()
        weight, counter = torch.zeros(1, requires_grad=True), CompileCounter()
        optimizer = torch.optim.Adam([weight], lr=torch.tensor(1e-3))
        scheduler = Scheduler(optimizer, S) if scheduled else None
        step, used = torch.compile(optimizer.step, backend=counter), []
        for _ in range(12):
            weight.data.zero_()
            weight.grad = -torch.ones(1)
            step()
            used.append(weight.item())
            if scheduler:
                scheduler.step()
        counts.append(counter.frame_count)
    assert used == pytest.approx(S.values(12), rel=1e-4)
    assert counts[1] == counts[0]
    step()
    with pytest.raises(lp.ScheduleError, match="second update"):
        step()


def test_driven_by_tokens_across_a_resume_and_a_change_of_batch_size():
    s = lp.linear(1, warmup="2k tok", warmup_from=0, total="20k tok")
    run, seen = Run(s, [1], count="tokens"), 0
    for batch in [300] * 5 + [0] + [1000] * 10:
        if not batch:
            run = Run(None).resume(run.save(), "OB", s, count="tokens")
            with pytest.raises(lp.ScheduleError, match=r"scheduler\.seen"):
                run.scheduler.step(seen=1000)
            continue
        assert run.update() == pytest.approx([np.interp(seen, [0, 2000, 20_000], [0, 1, 0])])
        seen += batch
        run.scheduler.step(seen=run.scheduler.seen + batch)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        run.scheduler.step(seen=20_300)  # the update that crosses the end is the last one
    with pytest.warns(match="ended"):
        run.scheduler.step(seen=21_300)
    with pytest.raises(lp.ScheduleError, match="warmup is in steps"):
        Run(lp.linear(1, warmup=100, total="20k tok"), count="tokens")
    with pytest.raises(lp.ScheduleError, match="counts tokens"):
        Run(None).resume(run.save(), "BS", S)


def test_a_nominal_batch_turns_samples_into_steps():
    run = Run(S.bind(samples_per_step=32), count="samples")
    run.scheduler.step(seen=64 * 10)
    assert run.update() == pytest.approx([S(20)])


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("threshold_mode", ["rel", "abs"])
def test_plateau_matches_torch(mode, threshold_mode):
    rules = {"factor": 0.7, "patience": 2, "cooldown": 1, "threshold": 0.02}
    rules.update(mode=mode, threshold_mode=threshold_mode)
    plateau = lp.Plateau(**rules, min_scale=0.01)
    ours, theirs = Run(lp.constant(1), [1], plateau=plateau), Run(None, rates=[1])
    reference = stock.ReduceLROnPlateau(theirs.optimizer, **rules, min_lr=0.01)
    for index, metric in enumerate(5 + np.random.default_rng(0).normal(0, 0.3, 80).cumsum()):
        plateau.step(metric)
        reference.step(metric)
        assert ours.train(1) == pytest.approx(theirs.update())
        if index % 7 == 0:
            plateau = lp.Plateau(**rules, min_scale=0.01)
            ours = Run(None).resume(ours.save(), "OB", lp.constant(1), plateau=plateau)
    assert plateau.scale < 0.1


def test_plateau_multiplies_a_warmup():
    plateau = lp.Plateau(patience=0)
    run = Run(S, plateau=plateau)
    run.train(3)
    for loss in (1.0, torch.tensor(2.0)):
        plateau.step(loss)
    assert run.train(2) == expected(3, 5, 0.1 * S)
    with pytest.raises(lp.ScheduleError, match="Give plateau="):
        Run(None).resume(run.save(), "BOS", S)


def test_cycle_ends_call_back_once_each():
    s, ends = lp.restarts(1, period=5, growth=2, warmup=2, total=37), []
    first = Run(s, [1], on_cycle_end=ends.append)
    first.train(7)
    Run(None, [1]).resume(first.save(), "BOS", s, on_cycle_end=ends.append).train(30)
    assert ends == s.cycle_ends() == [7, 17, 37]


@pytest.mark.parametrize("stop", [3, 8])
def test_inside_sequential_lr(stop):
    def build():
        run = Run(None)
        parts = [Scheduler(run.optimizer, s) for s in (S, lp.linear(1, total=10))]
        run.scheduler = stock.SequentialLR(run.optimizer, parts, [5])
        return run

    first = build()
    used = first.train(stop)
    used += build().resume(first.save(), "OS").train(12 - stop)
    assert used == expected(0, 12, lp.chain(S.until(5), lp.linear(1, total=10)))


def test_a_plain_function():
    first = Run(lambda step: 1 / (step + 1), [1])
    first.train(3)
    resumed = Run(None, [1]).resume(first.save(), "BOS", lambda step: 1 / (step + 1))
    assert resumed.train(1) == [0.25]


def test_bad_input():
    for arguments, message in [
        ({"schedule": lp.cosine(1)}, "steps="),
        ({"schedule": S, "on_change": "extnd"}, "Did you mean 'extend'"),
        ({"schedule": S, "count": "epochs"}, "unknown count"),
        ({"schedule": S, "weight_decay": S}, "weight decay is 0"),
        ({"schedule": S, "momentum": lp.constant(1)}, "below 1"),
        ({"schedule": 0.1}, "expected a schedule"),
    ]:
        with pytest.raises(lp.ScheduleError, match=message):
            Run(**arguments)
    with pytest.raises(lp.ScheduleError, match="seek"):
        Run(S).scheduler.step(0.3)
