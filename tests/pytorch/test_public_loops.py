"""Loops in the manner of well-known scripts. Each rate is read from the weight that it moved."""

import contextlib
import copy
import pickle
from collections import defaultdict
from functools import partial

import numpy as np
import pytest
import torch
from peers import import_part
from sgd_run import roundtrip
from torch.optim import SGD, AdamW, lr_scheduler, swa_utils

import lrplan as lp
from lrplan.torch import Scheduler

S = lp.linear(0.1, total=10)


def line(total=10, peak=0.1):
    return [peak * (1 - step / total) for step in range(total)]


def close_to(rates):
    return pytest.approx(list(rates), rel=1e-6, abs=1e-12)


class Net(torch.nn.Module):
    """Weights whose gradients are all -1, so that SGD and Adam move each by its rate."""

    def __init__(self, size=1):
        super().__init__()
        self.weights = torch.nn.ParameterList(torch.zeros(1).double() for _ in range(size))
        self.moves = [[] for _ in range(size)]

    def forward(self):
        return -sum(weight.sum() for weight in self.weights)

    def groups(self, *settings):
        return [{"params": [w], **own} for w, own in zip(self.weights, settings, strict=True)]

    def record(self):
        for weight, moves in zip(self.weights, self.moves, strict=True):
            moves.append(weight.item())
            weight.data.zero_()

    def update(self, optimizer):
        optimizer.zero_grad()
        self().backward()
        optimizer.step()
        self.record()

    def train_for(self, steps, optimizer, scheduler):
        for _ in range(steps):
            self.update(optimizer)
            scheduler.step()

    @property
    def rates(self):
        return self.moves[0]


def test_nanogpt_with_a_scaler_accumulation_and_a_checkpoint_of_the_optimizer_alone():
    net, saved = Net(2), None
    for first, stop in ((0, 4), (4, 11)):
        groups = net.groups({"weight_decay": 0.1}, {"weight_decay": 0.0})
        optimizer = AdamW(groups, lr=6e-4, fused=True)
        if saved:
            optimizer.load_state_dict(saved)
        scheduler, scaler = Scheduler(optimizer, S), torch.amp.GradScaler("cpu")
        for iteration in range(first, stop):
            for _ in range(2):
                scaler.scale(net() / 2 * (torch.inf if iteration == 2 else 1)).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(net.parameters(), 10)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad(set_to_none=True)
            scheduler.step()
            net.record()
        saved = roundtrip(optimizer.state_dict())
    assert net.moves == [close_to([*line()[:2], 0, *line()[2:]])] * 2


@pytest.mark.parametrize("is_built_first", [False, True])
def test_modded_nanogpt_warms_up_its_kernels_and_puts_the_state_back(is_built_first):
    net = Net(2)
    optimizers = [SGD([net.weights[0]], lr=0.05), AdamW([net.weights[1]], lr=0.008)]

    def build():
        return Scheduler(optimizers, lp.linear(1.0, total=10), scales="own")

    def update():
        net.zero_grad()
        net().backward()
        for optimizer in optimizers:
            optimizer.step()
        net.record()

    scheduler = build() if is_built_first else None
    initial = [copy.deepcopy(optimizer.state_dict()) for optimizer in optimizers]
    for _ in range(3):
        update()
        if scheduler:
            scheduler.step()
    for optimizer, state in zip(optimizers, initial, strict=True):
        optimizer.load_state_dict(state)
    scheduler = scheduler or build()
    for _ in range(10):
        update()
        scheduler.step()
    assert [moves[3:] for moves in net.moves] == [close_to(line(10, p)) for p in (0.05, 0.008)]


def test_mae_sets_the_rate_before_each_accumulation_cycle_with_layer_decay():
    net = Net(2)
    optimizer = AdamW(net.groups({"lr_scale": 0.25}, {"lr_scale": 1.0}), lr=0.1)
    scheduler = Scheduler(optimizer, S)
    for batch in range(20):
        if batch % 2 == 0:
            scheduler.step()
        (net() / 2).backward()
        if batch % 2:
            optimizer.step()
            optimizer.zero_grad()
            net.record()
    assert net.moves == [close_to(line(10, 0.025)), close_to(line())]


def test_dino_freezes_the_last_layer_and_writes_the_weight_decay_by_hand():
    net = Net(2)
    optimizer = AdamW(net.groups({}, {"weight_decay": 0.0}))
    scheduler = Scheduler(optimizer, lp.linear(0.1, warmup=4, warmup_from=0, total=10))
    for step in range(10):
        optimizer.param_groups[0]["weight_decay"] = 0.04 + step / 100
        optimizer.zero_grad()
        net().backward()
        if step < 3:
            net.weights[0].grad = None
        optimizer.step()
        scheduler.step()
        net.record()
    rates = [0, 0.025, 0.05, 0.075, *line(6)]
    assert net.moves == [close_to([0, 0, 0, *rates[3:]]), close_to(rates)]


def test_simsiam_keeps_the_predictor_at_a_fixed_rate():
    net = Net(2)
    optimizer = SGD(net.groups({}, {"fix_lr": True}), lr=0.1)
    scheduler = Scheduler(optimizer, S)
    for _ in range(10):
        optimizer.param_groups[1]["lr"] = 0.1
        net.train_for(1, optimizer, scheduler)
    assert net.moves == [close_to(line()), close_to([0.1] * 10)]


def test_torchvision_classification_steps_by_epoch_after_a_stock_warmup_and_resumes():
    net, saved = Net(), None
    for epochs in (4, 3):
        optimizer = SGD(net.parameters(), lr=0.1)
        main = Scheduler(optimizer, lp.linear(0.1, total=5), count="calls")
        warmup = lr_scheduler.LinearLR(optimizer, start_factor=0.2, total_iters=2)
        scheduler = lr_scheduler.SequentialLR(optimizer, [warmup, main], milestones=[2])
        if saved:
            optimizer.load_state_dict(saved[0])
            scheduler.load_state_dict(saved[1])
        for _ in range(epochs):
            net.update(optimizer)
            net.update(optimizer)
            scheduler.step()
        saved = roundtrip([optimizer.state_dict(), scheduler.state_dict()])
    assert net.rates == close_to(np.repeat([0.02, 0.06, *line(5)], 2))


def test_torchvision_detection_adds_a_stock_warmup_inside_the_first_epoch():
    net = Net()
    optimizer = SGD(net.parameters(), lr=0.1)
    scheduler = Scheduler(optimizer, lp.linear(0.1, total=4), count="calls")
    for epoch in range(3):
        warmup = None if epoch else lr_scheduler.LinearLR(optimizer, 0.2, total_iters=2)
        for _ in range(3):
            net.update(optimizer)
            if warmup:
                warmup.step()
        scheduler.step()
    assert net.rates == close_to([0.02, 0.06, 0.1, *[0.075] * 3, *[0.05] * 3])


def test_yolov5_writes_its_warmup_over_a_schedule_in_epochs():
    net, plan = Net(2), lp.linear(0.01, total=4)
    optimizer = SGD(net.groups({}, {}), lr=0.01)
    scheduler, expected = Scheduler(optimizer, plan, count="calls"), [[], []]
    for batch in range(12):
        for group, first, rates in zip(optimizer.param_groups, (0.1, 0), expected, strict=True):
            target = group["initial_lr"] * (1 - batch // 3 / 4)
            rates.append(np.interp(batch, [0, 4], [first, target]))
            if batch <= 4:
                group["lr"] = rates[-1]
        net.update(optimizer)
        if batch % 3 == 2:
            scheduler.step()
    assert net.moves == [close_to(rates) for rates in expected]


def test_cleanrl_anneals_once_for_each_rollout_of_several_updates():
    net = Net()
    optimizer = AdamW(net.parameters(), lr=2.5e-4)
    scheduler = Scheduler(optimizer, lp.linear(0.1, total=4), count="calls")
    for updates in (3, 1, 0, 2):  # the KL target stops some rollouts early
        for _ in range(updates):
            net.update(optimizer)
        scheduler.step()
    assert net.rates == close_to(np.repeat(line(4), (3, 1, 0, 2)))


def test_rsl_rl_adapts_the_rate_to_the_kl_divergence():
    net = Net()
    optimizer = AdamW(net.parameters(), lr=0.1)
    scheduler, factors = Scheduler(optimizer, S), [1, 1.5, 1.5, 1, 1 / 1.5, 1]
    for factor in factors:
        optimizer.param_groups[0]["lr"] *= factor
        net.train_for(1, optimizer, scheduler)
    assert net.rates == close_to(np.cumprod(factors) * line()[:6])


@pytest.mark.parametrize("count", ["updates", "calls"])
def test_the_swa_recipe_hands_over_to_swalr(count):
    net = Net()
    optimizer = SGD(net.parameters(), lr=0.1)
    scheduler, average = Scheduler(optimizer, S, count=count), swa_utils.AveragedModel(net)
    swa = swa_utils.SWALR(optimizer, swa_lr=0.02, anneal_epochs=2, anneal_strategy="linear")
    for epoch in range(8):
        net.update(optimizer)
        if epoch >= 4:
            average.update_parameters(net)
            swa.step()
        else:
            scheduler.step()
    assert net.rates == close_to([*line()[:5], 0.04, 0.02, 0.02])


def test_an_ema_is_swapped_in_for_evaluation_between_micro_batches():
    net = Net()
    optimizer = SGD(net.parameters())
    scheduler = Scheduler(optimizer, S)
    ema = swa_utils.AveragedModel(net, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.9))
    for batch in range(80):
        (net() / 8).backward()
        if batch % 8 == 7:
            optimizer.step()
            optimizer.zero_grad()
            ema.update_parameters(net)
            net.record()
        scheduler.step()
        trained = copy.deepcopy(net.state_dict())
        net.load_state_dict(ema.module.state_dict())
        net.load_state_dict(trained)
    assert net.rates == close_to(line())


def test_a_pinn_trains_with_adam_and_then_lbfgs():
    net = Net()
    adam = AdamW(net.parameters())
    net.train_for(10, adam, Scheduler(adam, S))
    lbfgs = torch.optim.LBFGS(net.parameters(), max_iter=3, max_eval=9)
    scheduler = Scheduler(lbfgs, S)

    def closure():
        lbfgs.zero_grad()
        (loss := net()).backward()
        return loss

    for _ in range(10):
        lbfgs.step(closure)
        scheduler.step()
        net.record()
    assert net.rates == close_to(line() + line(10, 0.3))  # three iterations in each step


class Private(torch.optim.Optimizer):
    """Like Opacus's optimizer: no `Optimizer.__init__`, and steps that only gather gradients."""

    def __init__(self, optimizer):
        self.original_optimizer, self.skips = optimizer, False

    param_groups = property(lambda self: self.original_optimizer.param_groups)
    state = property(lambda self: self.original_optimizer.state)
    defaults = property(lambda self: self.original_optimizer.defaults)

    def step(self):
        if not self.skips:
            self.original_optimizer.step()

    def zero_grad(self):
        self.original_optimizer.zero_grad()


@pytest.mark.parametrize("wraps_first", [False, True])
def test_opacus_splits_each_batch_into_steps_that_are_skipped(wraps_first):
    net = Net()
    optimizer = Private(SGD(net.parameters(), lr=0.1))
    scheduler = Scheduler(optimizer if wraps_first else optimizer.original_optimizer, S)
    for batch in range(30):
        optimizer.skips = batch % 3 < 2
        net.train_for(1, optimizer, scheduler)
    assert net.rates[2::3] == close_to(line())


class SharpnessAware(torch.optim.Optimizer):
    """Like the usual SAM: the loop calls two steps of its own, and never `step()`."""

    def __init__(self, parameters):
        super().__init__(parameters, {"rho": 0.05, "lr": 0.1})
        self.base_optimizer = SGD(self.param_groups, lr=0.1)
        self.param_groups = self.base_optimizer.param_groups

    def nudge(self, by):
        for weight in self.param_groups[0]["params"]:
            weight.data += by

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.base_optimizer.param_groups = self.param_groups


@pytest.mark.parametrize("on_base", [False, True])
def test_sam_with_two_passes_and_a_resume(on_base):
    net, saved = Net(), None
    for _ in range(2):
        sam = SharpnessAware(net.parameters())
        scheduler = Scheduler(sam.base_optimizer if on_base else sam, S)
        if saved:
            sam.load_state_dict(saved[0])
            scheduler.load_state_dict(saved[1])
        for _ in range(5):
            sam.nudge(0.05)
            sam.nudge(-0.05)
            net.train_for(1, sam.base_optimizer, scheduler)
        saved = roundtrip([sam.state_dict(), scheduler.state_dict()])
    assert net.rates == close_to(line())


def test_timm_with_one_of_its_own_optimizers_and_a_resume():
    lion = import_part("timm.optim.lion").Lion
    net, saved = Net(2), None
    for _ in range(2):
        optimizer = lion(net.groups({"lr_scale": 0.5}, {"lr_scale": 1.0}), lr=0.1)
        if saved:
            optimizer.load_state_dict(saved)
        net.train_for(5, optimizer, Scheduler(optimizer, S))
        saved = roundtrip(optimizer.state_dict())
    assert net.moves == [close_to(line(10, 0.05)), close_to(line())]


def test_diffusers_stops_training_the_text_encoder_halfway_and_resumes(tmp_path):
    from accelerate import Accelerator

    net = Net(2)
    for first, stop in ((0, 7), (7, 10)):
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
        optimizer = AdamW(net.groups({"lr": 0.1}, {"lr": 0.01}))
        optimizer, scheduler = accelerator.prepare(optimizer, Scheduler(optimizer, S))
        if first:
            accelerator.load_state(tmp_path)
        for batch in range(2 * first, 2 * stop):
            if batch >= 10:
                optimizer.param_groups[1]["lr"] = 0.0
            with accelerator.accumulate():
                accelerator.backward(net())
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
            if accelerator.sync_gradients:
                net.record()
        accelerator.save_state(tmp_path)
    assert net.moves == [close_to(line()), close_to(line(10, 0.01)[:5] + [0] * 5)]


def test_wgan_steps_both_schedulers_after_each_critic_update():
    critic, generator = Net(), Net()
    optimizers = [torch.optim.Adam(net.parameters()) for net in (critic, generator)]
    schedulers = Scheduler(optimizers[0], S), Scheduler(optimizers[1], lp.linear(0.1, total=2))
    for batch in range(10):
        critic.update(optimizers[0])
        if batch % 5 == 0:
            generator.update(optimizers[1])
        for scheduler in schedulers:
            scheduler.step()
    assert (critic.rates, generator.rates) == (close_to(line()), close_to(line(2)))


def test_a_gan_under_one_scheduler_whose_discriminator_starts_late():
    net = Net(2)
    generator, discriminator = (AdamW([weight]) for weight in net.weights)
    scheduler = Scheduler([generator, discriminator], S)
    for batch in range(10):
        net.zero_grad()
        net().backward()
        generator.step()
        if batch >= 4:
            discriminator.step()
        scheduler.step()
        net.record()
    assert net.moves == [close_to(line()), close_to([0] * 4 + line()[4:])]


def test_stylegan2_makes_an_extra_update_for_lazy_regularization():
    def train(**options):
        net = Net()
        optimizer = AdamW(net.parameters())
        scheduler = Scheduler(optimizer, S, **options)
        for updates in (1, 2, 1, 2):
            for _ in range(updates):
                net.update(optimizer)
            scheduler.step()
        return net.rates

    with pytest.raises(lp.ScheduleError, match='count="calls"'):
        train()
    assert train(count="calls") == close_to(np.repeat(line()[:4], (1, 2, 1, 2)))


def test_torchtune_steps_an_optimizer_for_each_weight_inside_backward():
    net = Net(3)
    optimizers = {weight: AdamW([weight]) for weight in net.weights}

    def step(weight):
        optimizers[weight].step()
        optimizers[weight].zero_grad()

    for weight in net.weights:
        weight.register_post_accumulate_grad_hook(step)
    scheduler = Scheduler(list(optimizers.values()), S)
    for _ in range(10):
        net().backward()
        scheduler.step()
        net.record()
    assert net.moves == [close_to(line())] * 3


def test_a_step_that_runs_out_of_memory_is_tried_again():
    def out_of_memory():
        raise torch.OutOfMemoryError

    net = Net()
    optimizer = SGD(net.parameters())
    scheduler = Scheduler(optimizer, S)
    for step in range(10):
        if step in (0, 4):
            with contextlib.suppress(torch.OutOfMemoryError):
                optimizer.step(out_of_memory)
            scheduler.step()
        net.train_for(1, optimizer, scheduler)
    assert net.rates == close_to(line())


def test_a_loss_spike_rolls_the_run_back():
    net = Net()
    optimizer = AdamW(net.parameters())
    scheduler = Scheduler(optimizer, S)
    net.train_for(3, optimizer, scheduler)
    saved = copy.deepcopy(optimizer.state_dict())
    for _ in range(2):
        net.train_for(4, optimizer, scheduler)
        optimizer.load_state_dict(saved)
    net.train_for(7, optimizer, scheduler)
    assert net.rates == close_to(line()[:7] + line()[3:7] + line()[3:])


def test_a_translation_model_goes_back_to_its_best_state_at_half_the_rate():
    net = Net()
    optimizer = AdamW(net.parameters())
    scheduler = Scheduler(optimizer, lp.constant(0.1))
    net.train_for(2, optimizer, scheduler)
    best = roundtrip(optimizer.state_dict())
    for _ in range(2):
        net.train_for(2, optimizer, scheduler)
        rate = optimizer.param_groups[0]["lr"] / 2
        optimizer.load_state_dict(best)
        optimizer.param_groups[0]["lr"] = rate
    net.train_for(2, optimizer, scheduler)
    assert net.rates == close_to([0.1] * 4 + [0.05] * 2 + [0.025] * 2)


def test_relora_empties_the_optimizer_state_at_each_merge():
    net = Net()
    optimizer = AdamW(net.parameters())
    scheduler = Scheduler(optimizer, S)
    for _ in range(2):
        net.train_for(4, optimizer, scheduler)
        optimizer.state = defaultdict(dict)
    saved = roundtrip(optimizer.state_dict())
    optimizer = AdamW(net.parameters())
    optimizer.load_state_dict(saved)
    net.train_for(2, optimizer, Scheduler(optimizer, S))
    assert net.rates == close_to(line())


def test_gaussian_splatting_replaces_its_weights_and_decays_one_group():
    net = Net(2)
    optimizer = torch.optim.Adam(net.groups({"lr": 0.1}, {"lr": 0.05}), lr=0.0, eps=1e-15)
    scheduler = Scheduler(optimizer, [S, lp.constant(0.05)])
    for step in range(10):
        if step % 3 == 2:
            for index, group in enumerate(optimizer.param_groups):
                state = optimizer.state.pop(group["params"][0])
                net.weights[index] = torch.zeros(1).double()
                group["params"][0] = net.weights[index]
                optimizer.state[net.weights[index]] = state
        net.train_for(1, optimizer, scheduler)
    assert net.moves == [close_to(line()), close_to([0.05] * 10)]


def test_ulmfit_thaws_a_layer_at_the_rate_above_it_over_2_6():
    net = Net(3)
    optimizer = SGD([net.weights[0]], lr=0.1)
    scheduler = Scheduler(optimizer, S, added_rates="present")
    for weight in net.weights[1:]:
        net.train_for(3, optimizer, scheduler)
        weight.grad = None
        optimizer.add_param_group({"params": [weight], "lr": scheduler.get_last_lr()[-1] / 2.6})
    net.train_for(4, optimizer, scheduler)
    assert [moves[6:] for moves in net.moves] == [
        close_to(line(10, 0.1 / 2.6**depth)[6:]) for depth in range(3)
    ]


def test_pytorch_warmup_dampens_the_rate_after_each_step_and_undoes_that_before_the_next():
    net = Net()
    optimizer = SGD(net.parameters(), lr=0.1)
    scheduler, factors = Scheduler(optimizer, S), [min((t + 1) / 4, 1) for t in range(10)]
    group = optimizer.param_groups[0]
    for factor in factors:
        undamped = group["lr"]
        group["lr"] *= factor
        net.update(optimizer)
        group["lr"] = undamped
        scheduler.step()
    assert net.rates == close_to(np.multiply(factors, line()))


def test_a_warmup_by_hand_before_the_scheduler_is_first_stepped():
    def train(**options):
        net = Net()
        optimizer = AdamW(net.parameters(), lr=0.1)
        scheduler = Scheduler(optimizer, S, **options)
        for step in range(8):
            if step < 4:
                optimizer.param_groups[0]["lr"] = 0.1 * (step + 1) / 4
            net.update(optimizer)
            if step >= 4:
                scheduler.step()
        return net.rates

    with pytest.raises(lp.ScheduleError, match='count="calls"'):
        train()
    assert train(count="calls") == close_to([0.025, 0.05, 0.075, 0.1, *line()[:4]])


def test_a_warmup_by_hand_over_a_scheduler_that_is_always_stepped():
    net = Net()
    optimizer = AdamW(net.parameters(), lr=0.1)
    scheduler = Scheduler(optimizer, lp.multistep(0.1, milestones=[6]))
    for step in range(8):
        if step < 4:
            optimizer.param_groups[0]["lr"] = 0.1 * (step + 1) / 4
        net.train_for(1, optimizer, scheduler)
    assert net.rates == close_to([0.025, 0.05, 0.075, 0.1, 0.1, 0.1, 0.01, 0.01])


def test_a_range_test_on_the_same_optimizer_comes_first():
    net = Net()
    optimizer = AdamW(net.parameters(), lr=1e-7)
    before = copy.deepcopy(optimizer.state_dict())
    net.train_for(3, optimizer, lr_scheduler.ExponentialLR(optimizer, gamma=10))
    optimizer.load_state_dict(before)
    net.train_for(10, optimizer, Scheduler(optimizer, S))
    assert net.rates[3:] == close_to(line())


def test_a_second_stage_on_the_same_optimizer_with_a_lower_peak():
    net = Net(2)
    optimizer = AdamW(net.groups({"lr": 0.1}, {"lr": 0.01}))
    net.train_for(10, optimizer, Scheduler(optimizer, S))
    with pytest.raises(lp.ScheduleError, match="start=0"):
        Scheduler(optimizer, lp.linear(0.01, total=5))
    net.train_for(5, optimizer, Scheduler(optimizer, lp.linear(0.01, total=5), start=0))
    assert net.moves == [close_to(line(10, peak) + line(5, peak / 10)) for peak in (0.1, 0.01)]


def test_a_scheduler_built_anew_in_each_epoch_to_restart_it():
    net = Net()
    optimizer = SGD(net.parameters(), lr=0.1)
    net.train_for(10, optimizer, Scheduler(optimizer, S))
    with pytest.raises(lp.ScheduleError, match="start=0"):
        net.train_for(10, optimizer, Scheduler(optimizer, S))
    net.train_for(10, optimizer, Scheduler(optimizer, S, start=0))
    assert net.rates == close_to(line() * 2)


def test_a_warmup_that_is_no_longer_stepped_once_a_stock_plateau_takes_over():
    net = Net()
    optimizer = SGD(net.parameters(), lr=0.1)
    warmup = Scheduler(optimizer, lp.ramp(0.02, 0.1, over=4))
    plateau = lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
    for step in range(10):
        net.update(optimizer)
        if step < 4:
            warmup.step()
        elif step % 2:
            plateau.step(1.0)
    assert net.rates == close_to([0.02, 0.04, 0.06, 0.08, 0.1, 0.1, 0.1, 0.1, 0.05, 0.05])


def test_a_stock_warmup_in_a_chained_scheduler():
    def train(*makers):
        net = Net()
        optimizer = SGD(net.parameters(), lr=0.1)
        parts = [make(optimizer) for make in makers]
        net.train_for(8, optimizer, lr_scheduler.ChainedScheduler(parts))
        return net.rates

    ours = partial(Scheduler, schedule=S)
    warmup = partial(lr_scheduler.LinearLR, start_factor=0.25, total_iters=3)
    with pytest.raises(lp.ScheduleError, match="build lrplan's first"):
        train(warmup, ours)
    assert train(ours, warmup) == close_to(np.multiply([0.25, 0.5, 0.75, *[1] * 5], line()[:8]))


def test_a_tutorial_that_saves_the_whole_optimizer_object():
    net = Net()
    optimizer = SGD(net.parameters())
    net.train_for(4, optimizer, Scheduler(optimizer, S))
    net, optimizer = pickle.loads(pickle.dumps((net, optimizer)))
    net.train_for(6, optimizer, Scheduler(optimizer, S))
    assert net.rates == close_to(line())


def test_federated_clients_each_train_a_deep_copy():
    net = Net()
    optimizer = AdamW(net.parameters())
    scheduler = Scheduler(optimizer, S)
    net.train_for(4, optimizer, scheduler)
    for _ in range(2):
        client, own_optimizer, own_scheduler = copy.deepcopy((net, optimizer, scheduler))
        client.train_for(6, own_optimizer, own_scheduler)
        assert client.rates == close_to(line())
    net.train_for(6, optimizer, scheduler)
    assert net.rates == close_to(line())


def test_a_resume_that_sets_the_rate_from_the_command_line_again():
    net = Net()
    optimizer = AdamW(net.parameters(), lr=0.1)
    scheduler = Scheduler(optimizer, S)
    net.train_for(4, optimizer, scheduler)
    saved = roundtrip([optimizer.state_dict(), scheduler.state_dict()])
    optimizer = AdamW(net.parameters(), lr=0.1)
    optimizer.load_state_dict(saved[0])
    for group in optimizer.param_groups:
        group["lr"] = 0.1
    with pytest.raises(lp.ScheduleError, match="set back"):
        net.train_for(6, optimizer, Scheduler(optimizer, S))


def test_vits_resumes_by_assigning_last_epoch():
    net = Net()
    optimizer = AdamW(net.parameters(), lr=0.1)
    scheduler = Scheduler(optimizer, S, count="calls")
    scheduler.last_epoch = 4
    net.train_for(6, optimizer, scheduler)
    assert net.rates == close_to(line()[4:])


def test_dqn_fills_its_buffer_first_and_steps_the_scheduler_at_every_frame():
    def train(**options):
        net = Net()
        optimizer = AdamW(net.parameters())
        scheduler = Scheduler(optimizer, S, **options)
        for frame in range(140):
            if frame >= 100 and frame % 4 == 0:
                net.update(optimizer)
            scheduler.step()
        return net.rates

    with pytest.raises(lp.ScheduleError, match="start=0"):
        train()
    assert train(start=0) == close_to(line())
