"""Several optimizers, any setting, and a budget of time."""

import time

import pytest
import torch
from sgd_run import Run, roundtrip

import lrplan as lp
from lrplan.torch import Scheduler

S = lp.linear(1, total=10)


def close_to(rates):
    return pytest.approx(rates, rel=1e-6)


class Pair:
    """Two optimizers, with two groups and one."""

    def __init__(self):
        self.runs = [Run(None, [0.02, 0.01]), Run(None, [3e-4])]
        self.optimizers = [run.optimizer for run in self.runs]

    def build(self, **options):
        self.scheduler = Scheduler(self.optimizers, S, scales="own", **options)
        return self

    def train(self, steps):
        for _ in range(steps):
            used = [rate for run in self.runs for rate in run.update()]
            self.scheduler.step()
        return used


@pytest.mark.parametrize("order", ["BOS", "BSO", "OBS", "BS", "BO", "OB"])
def test_two_optimizers_share_one_position_and_one_checkpoint(order):
    first, second = Pair().build(), Pair()
    assert first.train(4) == close_to([0.014, 0.007, 2.1e-4])
    first.optimizers[1].param_groups[0]["lr"] /= 3
    saved = roundtrip([[o.state_dict() for o in first.optimizers], first.scheduler.state_dict()])
    for action in order:
        if action == "B":
            second.build()
        elif action == "S":
            second.scheduler.load_state_dict(saved[1])
        else:
            for optimizer, state in zip(second.optimizers, saved[0], strict=True):
                optimizer.load_state_dict(state)
    assert second.train(2) == close_to([0.01, 0.005, 5e-5])


def test_an_update_of_either_optimizer_counts_once():
    pair = Pair().build()
    pair.runs[1].update()
    pair.scheduler.step()
    assert pair.train(1) == close_to([0.018, 0.009, 2.7e-4])
    pair.runs[0].update(), pair.runs[1].update()
    with pytest.raises(lp.ScheduleError, match="second update"):
        pair.runs[0].update()


def test_optimizers_at_different_positions_are_asked_about():
    pair = Pair()
    for run, steps in zip(pair.runs, (2, 3), strict=True):
        run.resume(None, "B", S, scales="own").train(steps)
    with pytest.raises(lp.ScheduleError, match=r"\(2 and 3\).*start="):
        pair.build()
    assert pair.build(start=5).train(1) == close_to([0.01, 0.005, 1.5e-4])


def test_a_group_added_to_the_second_optimizer():
    pair = Pair().build()
    pair.train(5)
    group = pair.runs[1].new_group()
    pair.scheduler.add_param_group(group, schedule="constant(7)", optimizer=pair.optimizers[1])
    assert pair.train(1) == close_to([0.01, 0.005, 1.5e-4, 7])


def muon_and_adam():
    muon = torch.optim.Muon([torch.ones(2, 2, requires_grad=True)], lr=0.02)
    groups = [{"params": [torch.ones(1, requires_grad=True)]} for _ in range(2)]
    return [muon, torch.optim.AdamW(groups, lr=3e-4)]


def test_any_setting_for_all_groups_or_some():
    optimizers, rise = muon_and_adam(), "ramp(0.85, 0.95, over=10)"
    settings = {"momentum": rise, "betas[1]": [None, None, rise], "eps": [None, "constant(1e-6)"]}
    scheduler = Scheduler(optimizers, S, scales="own", settings=settings)
    scheduler.seek(5)
    muon, first, second = (group for o in optimizers for group in o.param_groups)
    assert (muon["momentum"], muon["eps"]) == (lp.parse(rise)(5), 1e-7)
    assert (first["betas"], first["eps"]) == ((0.9, 0.999), 1e-6)
    assert second["betas"] == (0.9, lp.parse(rise)(5))

    changed = {**settings, "momentum": "ramp(0.5, 0.95, over=10)"}
    with pytest.raises(lp.ScheduleError, match="the momentum schedule differs"):
        resumed = Scheduler(muon_and_adam(), S, scales="own", settings=changed)
        resumed.load_state_dict(scheduler.state_dict())


def test_a_scheduled_setting_reaches_the_update():
    run = Run(lp.constant(1), [1.0], kind=torch.optim.Adam, settings={"eps": lp.ramp(1, 5, over=4)})
    assert run.train(3) == close_to([1 / 2, 1 / 3, 1 / 4])  # a gradient of 1, over 1 + eps


def test_momentum_for_groups_of_two_kinds():
    rise = lp.ramp(0.5, 0.95, over=10)
    with pytest.raises(lp.ScheduleError, match=r'settings=\{"momentum"'):
        Scheduler(muon_and_adam(), S, scales="own", momentum=rise)

    weights = [torch.ones(1, requires_grad=True) for _ in range(2)]
    styles = [{"momentum": 0.95}, {"betas": (0.9, 0.95)}]
    groups = [{"params": [w], **style} for w, style in zip(weights, styles, strict=True)]
    mixed = torch.optim.Optimizer.__new__(type("Mixed", (torch.optim.Optimizer,), {}))
    mixed.__init__(groups, {"lr": 1.0})
    with pytest.raises(lp.ScheduleError, match="could mean either"):
        Scheduler(mixed, S, momentum=rise)
    Scheduler(mixed, S, momentum=[rise, None])
    assert (groups[0]["momentum"], groups[1]["betas"]) == (rise(0), (0.9, 0.95))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epsilon": S}, "no number called 'epsilon'. It has: lr, betas"),
        ({"betas": S}, r"betas\[0\], betas\[1\]"),
        ({"lr": S}, "two schedules"),
        ({"betas[1]": S}, "below 1"),
        ({"eps": [S, S]}, "2 eps schedules, but 1"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(lp.ScheduleError, match=message):
        Run(S, [1.0], kind=torch.optim.Adam, settings=settings)


def test_a_budget_of_time_leaves_out_the_time_spent_stopped(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    plan, used = "linear(0.5, total=1h)", []

    def train(run, updates):
        for _ in range(updates):
            used.extend(run.update())
            now[0] += 600
            run.scheduler.step()
            run.scheduler.step()

    first = Run(plan, count="seconds")
    now[0] += 500  # loading the data
    train(first, 2)
    saved = first.save()
    now[0] += 86_400
    second = Run(None).resume(saved, "BOS", plan, count="seconds")
    assert (second.scheduler.seen, second.scheduler.is_finished) == (1200, False)
    train(second, 4)
    assert used == close_to([0.5 * (1 - i / 6) for i in range(6)])
    assert second.scheduler.is_finished


def test_time_can_be_told_and_is_never_taken_for_steps():
    run = Run("linear(0.5, total=100s)", count="seconds", start=20)
    assert run.update() == close_to([0.4])
    run.scheduler.step(seen=50.0)
    assert run.update() == close_to([0.25])
    with pytest.raises(lp.ScheduleError, match='count="seconds"'):
        Run("linear(0.5, total=2h)")
    with pytest.raises(lp.ScheduleError, match="warmup is in steps"):
        Run("linear(0.5, warmup=100, total=2h)", count="seconds")


@pytest.mark.parametrize("order", ["BOS", "BS"])
def test_another_own_rate_is_a_change_of_plan(order):
    first = Run(S, [0.1], scales="own")
    first.train(3)
    with pytest.raises(lp.ScheduleError, match=r"peaked at 0\.1 .* now 0\.01"):
        Run(None, [0.01]).resume(first.save(), order, S, scales="own")
    for way, rate in (("new", 0.007), ("saved", 0.07)):
        second = Run(None, [0.01]).resume(first.save(), order, S, scales="own", on_change=way)
        assert second.update() == close_to([rate])


def test_a_setting_is_not_dropped_at_a_resume():
    first = Run(S, [1.0], momentum="ramp(0.5, 0.9, over=5)")
    first.train(3)
    with pytest.raises(lp.ScheduleError, match="schedule for momentum"):
        Run(None, [1.0]).resume(first.save(), "OB", S)
    first.train(2)
    second = Run(None, [1.0]).resume(first.save(), "OB", S)
    assert second.optimizer.param_groups[0]["momentum"] == 0.9


def test_a_call_after_each_optimizer_is_asked_about():
    pair = Pair().build()
    with pytest.raises(lp.ScheduleError, match="after all have stepped"):
        for run in pair.runs:
            run.update()
            pair.scheduler.step()


def test_a_checkpoint_saved_before_its_tokens_were_counted():
    plan = "linear(0.5, total=1000 tok)"
    first = Run(plan, count="tokens")
    first.update()
    second = Run(None).resume(first.save(), "BOS", plan, count="tokens")
    with pytest.raises(lp.ScheduleError, match=r"Call step\(seen=...\) once"):
        second.update()
    second.scheduler.step(seen=200)
    assert second.update() == close_to([0.4])
