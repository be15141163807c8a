"""Only real updates move the position, and it belongs to the run."""

import copy
import gc
import pickle
import weakref

import pytest
import torch
import torch.distributed as dist
from peers import import_part
from sgd_run import Run, roundtrip
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict
from torch.distributed.optim import ZeroRedundancyOptimizer

import lrplan as lp
from lrplan.torch import Scheduler

S = lp.linear(1, total=10)
RATES = [1 - t / 10 for t in range(10)]


def close_to(rates):
    return pytest.approx(rates, rel=1e-6)


def run_on(schedule=S, **options):
    return Run(schedule, [1.0], **options)


def moved(weight, step):
    """How far `step` moves a weight whose gradient is -1. That is the rate, for Adam too."""
    weight.data.zero_()
    weight.grad = -torch.ones_like(weight)
    step()
    weight.grad = None
    return weight.item()


def new_weight():
    return torch.zeros(1, dtype=torch.float64, requires_grad=True)


def train(weight, optimizer, scheduler, steps):
    used = []
    for _ in range(steps):
        used.append(moved(weight, optimizer.step))
        scheduler.step()
    return used


@pytest.mark.parametrize("steps", [4, 10])
@pytest.mark.parametrize("closes", [False, True])
def test_each_fold_starts_afresh_on_the_same_dicts(steps, closes):
    head, body = new_weight(), new_weight()
    groups = [{"params": [body], "lr": 0.1}, {"params": [head], "lr": 1.0}]
    for _ in range(3):
        optimizer = torch.optim.AdamW(groups, weight_decay=0)
        scheduler = Scheduler(optimizer, S)
        assert train(body, optimizer, scheduler, steps) == close_to([r / 10 for r in RATES[:steps]])
        if closes:
            scheduler.close()


def test_a_fold_takes_the_rates_that_were_set_for_it():
    head, body = new_weight(), new_weight()
    groups = [{"params": [body]}, {"params": [head]}]
    for slow in (0.1, 0.01):
        groups[0]["lr"], groups[1]["lr"] = slow, 1.0
        optimizer = torch.optim.SGD(groups)
        assert train(body, optimizer, Scheduler(optimizer, S), 2) == close_to([slow, 0.9 * slow])


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.Adam])
def test_loading_the_untrained_state_starts_again(kind):
    run = run_on(None, kind=kind)
    untrained = copy.deepcopy(run.optimizer.state_dict())
    for _ in range(2):
        run.optimizer.load_state_dict(untrained)
        assert run.resume(None, "B", S).train(4) == close_to(RATES[:4])


def test_clearing_the_moments_mid_run_keeps_the_position():
    run = run_on(None, kind=torch.optim.Adam)
    untrained = copy.deepcopy(run.optimizer.state_dict())
    run.resume(None, "B", S).train(4)
    run.optimizer.load_state_dict(untrained)
    assert run.train(2) == close_to(RATES[4:6])


def test_a_skipped_first_batch():
    run = run_on()
    run.scheduler.step()
    assert run.train(3) == close_to(RATES[:3])


@pytest.mark.parametrize("how", ["step", "last_epoch"])
def test_stepping_before_the_update(how):
    run, used = run_on(), []
    for _ in range(5):
        if how == "step":
            run.scheduler.step()
        else:  # as ignite's handler does
            run.optimizer.param_groups[0]["lr"] = run.scheduler.get_lr()[0]
            run.scheduler.last_epoch += 1
        used += run.update()
    assert used == close_to(RATES[:5])


@pytest.mark.parametrize("updates_on", [range(50, 53), range(4, 15, 5), range(0, 300, 100)])
def test_an_optimizer_that_sits_out_batches(updates_on):
    def loop(run):
        used = []
        for batch in range(updates_on.stop):
            used += run.update() if batch in updates_on else []
            run.scheduler.step()
        return used

    assert loop(run_on(start=0)) == close_to(RATES[:3])
    if updates_on.start:  # it could as well be a fast-forward, or a preview
        with pytest.raises(lp.ScheduleError, match=r"start=0.*seek\(step\).*values\(\)"):
            loop(run_on())


def test_a_fast_forward_is_asked_about_despite_old_gradients():
    run = run_on()
    run.model[0].sum().backward()
    with pytest.raises(lp.ScheduleError, match="fast-forward"):
        for _ in range(5):
            run.scheduler.step()
    run.scheduler.seek(5)
    assert run.train(2) == close_to(RATES[5:7])


def test_assigning_last_epoch():
    run = run_on()
    run.scheduler.last_epoch = 5
    assert run.train(2) == close_to(RATES[5:7])
    for step in (2, -1):  # torch's schedulers would go on to the step after it
        run = run_on()
        run.scheduler.last_epoch = step
        with pytest.raises(lp.ScheduleError, match="seek"):
            run.scheduler.step()


@pytest.fixture
def processes():
    """A process group, of torch's own kind that needs no other processes."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    def start(count):
        dist.init_process_group("fake", rank=0, world_size=count, store=FakeStore())

    yield start
    dist.destroy_process_group()


@pytest.mark.filterwarnings("error")
def test_calls_repeated_for_each_of_many_processes(processes):
    processes(64)
    run, used = run_on(), []
    for batch in range(4):
        used += run.update() if batch else []
        for _ in range(64):
            run.scheduler.step()
    assert used == close_to(RATES[:3])


@pytest.mark.parametrize("kind", [torch.optim.Adam, lambda g, lr: torch.optim.SGD(g, lr, 0.9)])
def test_a_trained_optimizer_with_no_position(kind):
    def trained():
        run = run_on(None, kind=kind)
        for _ in range(5):
            run.update()
        return run

    with pytest.raises(lp.ScheduleError, match=r"give start=(5|\.\.\.)\. .*give start=0"):
        trained().resume(None, "B", S).update()
    run = trained().resume(None, "B", S, start=5)
    run.update()
    assert run.optimizer.param_groups[0]["lr"] == 0.5


@pytest.mark.filterwarnings("ignore")
def test_a_scheduler_built_after_a_distributed_load(tmp_path):
    import torch.distributed.checkpoint as dcp

    first, second = run_on(kind=torch.optim.Adam), run_on(None, kind=torch.optim.Adam)
    first.train(5)
    dcp.save(get_optimizer_state_dict(first.model, first.optimizer), checkpoint_id=tmp_path)
    state = get_optimizer_state_dict(second.model, second.optimizer)
    dcp.load(state, checkpoint_id=tmp_path)
    dcp.state_dict.set_optimizer_state_dict(second.model, second.optimizer, state)
    with pytest.raises(lp.ScheduleError, match="start=5"):
        second.resume(None, "B", S).update()
    assert second.resume(None, "B", S, start=5).train(2) == close_to(RATES[5:7])


def test_a_state_that_was_only_created_is_not_training():
    run = run_on(None, kind=torch.optim.Adam)
    get_optimizer_state_dict(run.model, run.optimizer)
    run.resume(None, "B", S).train(1)
    assert run.scheduler.last_epoch == 1


def test_a_stock_scheduler_that_stepped_once_an_epoch():
    first = run_on(None, kind=torch.optim.Adam)
    first.scheduler = torch.optim.lr_scheduler.StepLR(first.optimizer, 100)
    for _ in range(2):
        first.update(), first.update(), first.train(1)
    with pytest.warns(match="jumps"):
        second = run_on(None, kind=torch.optim.Adam).resume(first.save(), "BOS", S)
    with pytest.raises(lp.ScheduleError, match=r"seek\(6\)"):
        second.update()
    second.scheduler.seek(6)
    assert second.train(2) == close_to(RATES[6:8])


def test_the_advice_for_a_later_load_works():
    first, other = run_on(), lp.cosine(1, total=20)
    first.train(5)
    with pytest.raises(
        lp.ScheduleError, match=r'on_change="new" and then call scheduler.seek\(0\)'
    ) as e:
        run_on(other, start=0).resume(first.save(), "OS")
    assert "start=0" not in str(e.value)
    second = run_on(other, start=0, on_change="new").resume(first.save(), "OS")
    assert second.scheduler.last_epoch == 5
    second.scheduler.seek(0)
    assert second.train(3) == close_to(other.values(3).tolist())


def test_calls_once_an_epoch_on_a_schedule_of_updates():
    plan = lp.linear(1, total="5ep")

    def epochs(schedule):
        run, used = run_on(schedule, count="calls"), []
        for _ in range(3):
            used += run.update() + run.update()
            run.scheduler.step()
        return used

    with pytest.raises(lp.ScheduleError, match="steps_per_epoch=1"):
        epochs(plan.bind(steps_per_epoch=100))
    assert epochs(plan.bind(steps_per_epoch=1)) == close_to([1, 1, 0.8, 0.8, 0.6, 0.6])
    assert run_on(plan.bind(steps_per_epoch=2), count="calls").train(4) == close_to(RATES[:4])


@pytest.mark.parametrize("saves_early", [False, True])
@pytest.mark.parametrize("order", ["BO", "BSO", "BOS", "OB"])
def test_zero_redundancy_copies_its_old_rate_back(tmp_path, saves_early, order):
    def sharded(groups, lr):
        return ZeroRedundancyOptimizer(groups, torch.optim.SGD, lr=lr)

    dist.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        first, new = run_on(kind=sharded), lp.linear(1, total=20)
        first.train(4)
        first.update() if saves_early else first.train(1)
        first.optimizer.consolidate_state_dict()
        second = run_on(None, kind=sharded).resume(first.save(), order, new, on_change="new")
        assert second.train(2) == close_to([0.75, 0.7])
    finally:
        dist.destroy_process_group()


class SharpnessAware(torch.optim.Optimizer):
    """Built as the popular implementation is: it holds the state, and another makes the update."""

    def __init__(self, groups, lr):
        super().__init__(groups, {"lr": lr})
        self.base_optimizer = torch.optim.SGD(self.param_groups, lr=lr)
        self.param_groups = self.base_optimizer.param_groups

    def second_step(self):
        self.base_optimizer.step()

    def load_state_dict(self, state_dict):
        super().load_state_dict(state_dict)
        self.base_optimizer.param_groups = self.param_groups


def lookahead(groups, lr):
    wrapper = import_part("timm.optim.lookahead").Lookahead
    return wrapper(torch.optim.SGD(groups, lr=lr), k=1000)


@pytest.mark.parametrize("kind", [SharpnessAware, lookahead])
@pytest.mark.parametrize("order", ["BOS", "BO", "OB"])
def test_wrappers_that_update_through_another_optimizer(kind, order):
    def steps(run, count):
        step = getattr(run.optimizer, "second_step", run.optimizer.step)
        used = []
        for _ in range(count):
            used.append(moved(run.model[0], step))
            run.model[0].grad = torch.ones_like(run.model[0])  # it is not cleared
            run.scheduler.step()
        return used

    first = run_on(kind=kind)
    used = steps(first, 5)
    used += steps(run_on(None, kind=kind).resume(first.save(), order, S), 5)
    assert used == close_to(RATES)


@pytest.mark.filterwarnings("error")
def test_micro_batches_in_which_the_last_weight_is_seldom_used():
    run, used = Run(S, [1.0, 1.0]), []
    for micro_batch in range(1, 32 * 4 + 1):
        (-run.model[0].sum() / 32 - (run.model[1].sum() if micro_batch % 32 == 1 else 0)).backward()
        if micro_batch % 32 == 0:
            used += run.update(keep_gradient=True)[:1]
        run.scheduler.step()
    assert used == close_to(RATES[:4])


def test_an_update_that_fails_does_not_count():
    def out_of_memory():
        raise MemoryError

    run = run_on()
    used = run.train(3)
    with pytest.raises(MemoryError):
        run.optimizer.step(out_of_memory)
    assert run.scheduler.state_dict()["last_epoch"] == 3
    assert used + run.train(2) == close_to(RATES[:5])


def test_a_run_is_extended_at_each_of_many_resumes():
    run = run_on()
    used = run.train(1)
    for resume in range(60):
        used += run.train(1)
        longer = lp.linear(1, total=12 + 2 * resume)
        run = run_on(None).resume(run.save(), "BO", longer, on_change="extend")
    rate, expected = 1.0, []
    for step in range(61):  # a straight line to 0, from wherever the last one had got
        expected.append(rate)
        rate -= rate / (10 + 2 * max(step - 1, 0) - step)
    assert used == close_to(expected)


def test_adafactor_with_no_rate():
    from transformers.optimization import Adafactor

    with pytest.raises(lp.ScheduleError, match="relative_step=False"):
        Scheduler(Adafactor([new_weight()]), S)


def test_the_state_is_freed_with_the_optimizer():
    gc.disable()
    try:
        plateau = lp.Plateau()
        run = run_on(kind=torch.optim.Adam, plateau=plateau)
        run.train(3)
        run.scheduler.step()
        kept = [
            weakref.ref(run.optimizer.state[run.model[0]]["exp_avg"]),
            weakref.ref(run.model[0]),
        ]
        del run
        assert [reference() for reference in kept] == [None, None]
        assert plateau.step(1.0) == 1
    finally:
        gc.enable()


def test_close_leaves_the_optimizer_as_it_was():
    run = run_on(None)
    before = {key: copy.copy(value) for key, value in vars(run.optimizer).items()}
    run.resume(None, "B", S).train(3)
    run.scheduler.step()
    run.scheduler.close()
    assert vars(run.optimizer).keys() == before.keys()
    assert not any(value for key, value in vars(run.optimizer).items() if key.endswith("hooks"))
    assert not run.model[0]._post_accumulate_grad_hooks
    assert "lrplan_clock" not in roundtrip(run.optimizer.state_dict())["param_groups"][0]
    with pytest.raises(lp.ScheduleError, match="closed"):
        run.scheduler.step()
    assert run.resume(None, "B", S).train(2) == close_to(RATES[3:5])


def test_an_optimizer_that_is_pickled_whole_keeps_its_position():
    run = run_on()
    run.train(4)
    twin = pickle.loads(pickle.dumps(run.optimizer))
    assert train(twin.param_groups[0]["params"][0], twin, Scheduler(twin, S), 2) == close_to(
        RATES[4:6]
    )


def test_what_another_run_left_behind_is_asked_about():
    plateau = lp.Plateau(patience=0)
    first = run_on(plateau=plateau)
    first.train(10)
    plateau.step(1.0)
    with pytest.raises(lp.ScheduleError, match="new Plateau"):
        run_on(plateau=plateau).update()
    with pytest.raises(lp.ScheduleError, match=r"has ended\. To begin the schedule again"):
        first.resume(None, "B", S).update()

    run = run_on(None)
    torch.optim.lr_scheduler.LinearLR(run.optimizer)
    with pytest.raises(lp.ScheduleError, match="build lrplan's first"):
        run.resume(None, "B", S).update()
    assert run.resume(None, "B", S, start=0).train(2) == close_to(RATES[:2])


def test_base_lrs_cannot_be_edited_in_vain():
    scheduler = run_on().scheduler
    with pytest.raises(lp.ScheduleError, match="with_peak"):
        scheduler.base_lrs[0] = 0.5
    with pytest.raises(lp.ScheduleError, match="with_peak"):
        scheduler.base_lrs = [0.5]


def test_a_checkpoint_saved_just_before_the_epochs_call():
    first = run_on(count="calls")
    first.update(), first.train(1), first.update()
    middle = first.save()
    first.update()
    assert run_on(None).resume(middle, "BO", S, count="calls").update() == close_to([0.9])
    second = run_on(None).resume(first.save(), "BO", S, count="calls")
    with pytest.raises(lp.ScheduleError, match=r"Call step\(\) once after loading"):
        second.update()
    second.scheduler.step()
    assert second.update() == close_to([0.8])


def test_switching_to_another_optimizer_on_the_same_groups():
    run = run_on()
    run.train(4)
    optimizer = torch.optim.SGD(run.optimizer.param_groups)
    scheduler = Scheduler(optimizer, S)
    scheduler.load_state_dict(run.scheduler.state_dict())
    assert train(run.model[0], optimizer, scheduler, 2) == close_to(RATES[4:6])


def test_one_tensor_rate_for_two_optimizers():
    rate, weights = torch.tensor(1.0, dtype=torch.float64), [new_weight(), new_weight()]
    optimizers = [torch.optim.SGD([weight], lr=rate) for weight in weights]
    schedulers = [Scheduler(optimizers[0], S), Scheduler(optimizers[1], "constant(0.05)")]
    used = [train(*parts, 2) for parts in zip(weights, optimizers, schedulers, strict=True)]
    assert used == [close_to(RATES[:2]), close_to([0.05, 0.05])]


def test_a_finished_run_loaded_after_a_new_start():
    first = run_on()
    first.train(10)
    second = run_on(start=0).resume(first.save(), "O")
    with pytest.raises(lp.ScheduleError, match=r"seek\(0\) after loading"):
        second.update()
    second.scheduler.seek(0)
    assert second.train(2) == close_to(RATES[:2])
