"""A rate that someone else writes is kept in proportion, as by torch's chainable schedulers."""

import pytest
import torch
from sgd_run import Run
from torch.optim import lr_scheduler as stock

import lrplan as lp
from lrplan.torch import Scheduler

S = lp.linear(1, total=10)
WARM = lp.linear(1, warmup=10, total=20)
ORDERS = ["BOS", "BSO", "OBS", "BS", "BO", "OB"]


def close_to(rates):
    return pytest.approx(rates, rel=1e-6)


@pytest.mark.parametrize("tensor", [False, True])
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("then", [0, 1])
def test_a_halved_rate_stays_halved_through_a_resume(tensor, order, then):
    first = Run(S, [1.0, 1.0], tensor)
    first.train(4)
    first.optimizer.param_groups[1]["lr"] *= 0.5
    assert first.scheduler.get_last_lr() == close_to([0.6, 0.3])
    first.train(then)
    for run in (Run(None, [1.0, 1.0], tensor).resume(first.save(), order, S), first):
        run.train(2 - then)
        assert run.update() == close_to([0.4, 0.2])


def test_reduce_on_plateau_alongside_agrees_with_torch():
    ours, theirs = Run(lp.exponential(0.5, gamma=0.9), [0.5]), Run(None, [0.5])
    theirs.scheduler = stock.ExponentialLR(theirs.optimizer, 0.9)
    used = []
    for run in (ours, theirs):
        plateau, rates = stock.ReduceLROnPlateau(run.optimizer, factor=0.5, patience=1), []
        for _ in range(8):
            rates += run.train(3)
            plateau.step(1.0)
        used.append(rates)
    assert used[0] == close_to(used[1])
    assert used[0][-1] == pytest.approx(0.5 * 0.9**23 / 8)


def test_inside_a_chained_scheduler():
    run = Run(S, [1.0])
    run.scheduler = stock.ChainedScheduler([run.scheduler, stock.ExponentialLR(run.optimizer, 0.5)])
    assert run.train(4) == close_to([1, 0.9 / 2, 0.8 / 4, 0.7 / 8])


@pytest.mark.parametrize("order", ["OEB", "OEBS", "BOES", "BSOE", "FBO"])
def test_an_edit_while_resuming(order):
    first, second = Run(S, [1.0]), Run(None, [1.0])
    first.train(4)
    saved = first.save()
    for action in order:
        if action in "EF":
            groups = second.optimizer.param_groups if action == "E" else saved["O"]["param_groups"]
            groups[0]["lr"] = 0.3
        else:
            second.resume(saved, action, S)
    assert second.train(2) == close_to([0.3, 0.25])


def test_putting_the_first_rate_back_after_a_load_is_asked_about():
    first = Run(S, [1.0])
    first.train(4)
    second = Run(None, [1.0]).resume(first.save(), "BO", S)
    second.optimizer.param_groups[0]["lr"] = 1.0
    with pytest.raises(lp.ScheduleError, match=r"remove that line.*seek\(0\)"):
        second.update()
    run = Run(WARM, [1.0])
    run.optimizer.param_groups[0]["lr"] = 1.0  # before the run, it only names the peak
    assert run.train(2) == close_to([0.1, 0.2])


def test_a_frozen_group_is_thawed_by_a_write():
    run = Run(S, [1.0, 0.0])
    run.train(5)
    run.optimizer.param_groups[1]["lr"] = 0.05
    run.train(2)
    assert run.update() == close_to([0.3, 0.03])


@pytest.mark.parametrize("steps", [5, 10])
@pytest.mark.parametrize("how", ["same", "closed", "loaded"])
def test_a_thawed_group_trains_under_a_new_scheduler(steps, how):
    run = Run(S, [1.0, 0.0])
    run.train(steps)
    if how == "closed":
        run.scheduler.close()
    if how == "loaded":
        run = Run(None, [1.0, 0.0]).resume(run.save(), "O")
    run.optimizer.param_groups[1]["lr"] = 0.1
    run.resume(None, "B", S, start=0).train(1)
    assert run.update() == close_to([0.9, 0.09])


def test_a_new_start_forgets_a_common_factor_and_keeps_a_freeze():
    run = Run(S, [1.0, 0.1, 1.0])
    for group, factor in zip(run.optimizer.param_groups, (0.5, 0.5, 0), strict=True):
        group["lr"] *= factor
    run.train(3)
    assert run.resume(None, "B", S, start=0).update() == close_to([1, 0.1, 0])


@pytest.mark.parametrize("schedule", [S, lp.cosine(3e-4, warmup=2, total=17), WARM])
@pytest.mark.parametrize("divisor", [1, 4, 10])
@pytest.mark.parametrize("before_step", [False, True])
def test_a_group_added_at_a_share_of_the_present_rate(schedule, divisor, before_step):
    run = Run(schedule, [schedule.peak])
    run.train(5)
    if before_step:
        run.update()
    present = run.optimizer.param_groups[0]["lr"]
    run.optimizer.add_param_group(run.new_group(lr=present / divisor))
    run.scheduler.step() if before_step else run.train(1)
    for current in (Run(None, [schedule.peak] * 2).resume(run.save(), "OB", schedule), run):
        current.train(2)
        assert current.update() == close_to([schedule(8), schedule(8) / divisor])


@pytest.mark.parametrize("schedule", [S, lp.cosine(1, total=17)])
def test_a_late_rate_that_may_be_a_peak_is_asked_about(schedule):
    def late(**options):
        run = Run(schedule, [1.0], **options)
        run.train(5)
        run.optimizer.add_param_group(run.new_group(lr=0.1))
        return run.update()[1]

    with pytest.raises(lp.ScheduleError, match=r'added_rates="present".*added_rates="peak"'):
        late()
    assert late(added_rates="present") == pytest.approx(0.1)
    assert late(added_rates="peak") == pytest.approx(0.1 * schedule(5))


def test_nothing_is_lifted_over_the_peak_during_a_warmup():
    run = Run(WARM, [1.0])
    run.train(1)
    run.optimizer.add_param_group(run.new_group(lr=0.5))
    assert max(run.update()[1] + (run.scheduler.step() or 0) for _ in range(19)) == pytest.approx(
        0.5
    )

    run = Run(WARM, [1.0])
    run.train(1)
    run.optimizer.param_groups[0]["lr"] = 0.5
    assert run.update() == close_to([0.5])
    with pytest.raises(lp.ScheduleError, match=r"climb to 2\.5.*with_peak\(0\.5\)"):
        run.scheduler.step()


def test_a_write_where_the_schedule_is_zero_is_asked_about():
    run = Run(S, [1.0])
    run.train(10)
    run.optimizer.param_groups[0]["lr"] = 0.01
    with pytest.raises(lp.ScheduleError, match="no proportion"):
        run.train(1)


def test_another_scheduler_may_take_over_but_not_hand_back_in_silence():
    run = Run(S, [1.0])
    run.train(2)
    for rate in (0.05, 0.04, 0.04):
        run.optimizer.param_groups[0]["lr"] = rate
        assert run.update() == close_to([rate])
        run.save()
    with pytest.raises(lp.ScheduleError, match="3 updates since"):
        run.scheduler.step()


def test_a_removed_group():
    run = Run(S, [0.1, 1.0, 0.5])
    run.train(2)
    del run.optimizer.param_groups[0]
    run.train(1)
    assert run.update() == close_to([0, 0.7, 0.35])


@pytest.mark.parametrize("rate", [0.02, float("1e-3")])
def test_a_schedule_that_may_be_a_multiplier(rate):
    plan = lp.wsd(1.0, total=10)
    for schedule in (plan, lambda step: min(step / 5, 1)):
        with pytest.raises(lp.ScheduleError, match='scales="own"'):
            Run(schedule, [rate])
    assert Run(plan, [rate], scales="own").update() == close_to([rate])
    assert Run(plan, [rate], scales=[1]).update() == close_to([1])
    unset = torch.optim.AdamW([torch.zeros(1, requires_grad=True)])
    assert Scheduler(unset, plan).get_last_lr() == [1]
