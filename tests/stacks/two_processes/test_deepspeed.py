"""DeepSpeed's engine: directly, through Accelerate and through the Trainer."""

from functools import partial

import deepspeed
import pytest
import torch
from accelerate import Accelerator, DeepSpeedPlugin
from accelerate.utils import DummyOptim, DummyScheduler
from deepspeed_runs import (
    BATCH,
    PLAN,
    accumulate,
    adamw,
    both_falling,
    config,
    deepspeed_trainer,
    moves_of,
    two_groups,
)
from trainer_runs import TOKENS, Line, falling, logged_rates

import lrplan as lp
from lrplan.torch import Scheduler
from lrplan.transformers import attach

STAGES = pytest.mark.parametrize("stage", [0, 1, 2, 3])
OWN_ADAM = {"type": "AdamW", "params": {"lr": 0.5, "weight_decay": 0, "torch_adam": True}}


class Direct:
    """`deepspeed.initialize`, with the scheduler made in one of three ways."""

    def __init__(self, ds_config, way="callable", schedule=PLAN, **options):
        def build(optimizer):
            return Scheduler(optimizer, schedule, **options)

        self.model = Line().float()
        if "optimizer" in ds_config:
            given = {"model_parameters": two_groups(self.model)}
        else:
            given = {"optimizer": adamw(self.model)}
        if way != "by hand":
            given["lr_scheduler"] = build if way == "callable" else build(given["optimizer"])
        self.engine, optimizer, _, _ = deepspeed.initialize(
            model=self.model, config=ds_config, **given
        )
        self.by_hand = build(optimizer) if way == "by hand" else None

    def update(self, factor=1.0):
        for _ in range(2):
            self.engine.backward(factor * self.engine(BATCH)["loss"])
            self.engine.step()
            if self.by_hand:
                self.by_hand.step()

    def train(self, count):
        return moves_of(self.model, self.update, count)


@STAGES
@pytest.mark.parametrize("way", ["callable", "instance", "by hand", "its own optimizer"])
def test_directly(folder, stage, way):
    def start():
        if way == "its own optimizer":
            return Direct(config(stage, optimizer=OWN_ADAM))
        return Direct(config(stage), way)

    run = start()
    assert run.train(3) == both_falling(0.5, 8, stop=3)
    run.engine.save_checkpoint(folder)
    assert run.train(5) == both_falling(0.5, 8, 3)

    resumed = start()
    resumed.engine.load_checkpoint(folder)
    assert resumed.train(5) == both_falling(0.5, 8, 3)


@STAGES
def test_a_change_of_plan(folder, stage):
    run = Direct(config(stage))
    run.train(4)
    run.engine.save_checkpoint(folder)
    longer = lp.linear(0.5, total=16)
    with pytest.raises(lp.ScheduleError, match="would jump"):
        Direct(config(stage), schedule=longer).engine.load_checkpoint(folder)
    for on_change, expected in [
        ("new", both_falling(0.5, 16, 4, 7)),
        ("extend", both_falling(0.25, 12, stop=3)),
    ]:
        resumed = Direct(config(stage), schedule=longer, on_change=on_change)
        resumed.engine.load_checkpoint(folder)
        assert resumed.train(3) == expected


@STAGES
def test_a_written_rate_and_a_setting_last_through_a_resume(folder, stage):
    def start():
        return Direct(config(stage), settings={"eps": lp.linear(2.0, total=8)})

    run = start()
    run.train(2)
    run.engine.optimizer.param_groups[1]["lr"] *= 0.5
    run.train(1)
    run.engine.save_checkpoint(folder)
    resumed = start()
    resumed.engine.load_checkpoint(folder)
    shares = [(1 - t / 8) / (1 + 2 * (1 - t / 8)) for t in range(3, 8)]
    expected = [
        pytest.approx([peak * share for share in shares], abs=1e-5) for peak in (0.5, 1 / 16)
    ]
    assert run.train(5) == expected == resumed.train(5)


@pytest.mark.parametrize(
    "settings",
    [
        config(3, bf16={"enabled": True}),
        config(1, bf16={"enabled": True}, data_types={"grad_accum_dtype": "fp32"}),
        config(2, zero={"offload_optimizer": {"device": "cpu"}}, zero_force_ds_cpu_optimizer=False),
    ],
    ids=["bf16", "bf16 with fp32 gradients", "offload"],
)
def test_other_wrappers_of_the_optimizer(folder, settings):
    run = Direct(settings)
    assert run.train(3) == both_falling(0.5, 8, stop=3)
    run.engine.save_checkpoint(folder)
    resumed = Direct(settings)
    resumed.engine.load_checkpoint(folder)
    assert resumed.train(5) == both_falling(0.5, 8, 3)


@pytest.mark.parametrize(("stage", "way"), [(0, "by hand"), (2, "by hand"), (3, "callable")])
def test_an_engine_with_a_scheduler_of_its_own_is_refused(stage, way):
    params = {"warmup_max_lr": 0.1, "warmup_num_steps": 4, "warmup_type": "linear"}
    run = Direct(config(stage, scheduler={"type": "WarmupLR", "params": params}), way)
    with pytest.raises(lp.ScheduleError, match='has a "scheduler"') as refusal:
        run.update()
    offered = lp.parse(str(refusal.value).splitlines()[-1].strip())
    assert [offered(t) for t in range(1, 7)] == pytest.approx([0, 0.025, 0.05, 0.075, 0.1, 0.1])


def test_zero_3_steps_one_group_several_times():
    model = Line().float()
    engine, *_ = deepspeed.initialize(
        model=model,
        optimizer=torch.optim.AdamW(model.parameters(), weight_decay=0),
        lr_scheduler=lambda optimizer: Scheduler(optimizer, PLAN),
        config=config(3, zero={"sub_group_size": 1}, gradient_accumulation_steps=1),
    )
    assert len(engine.optimizer.fp16_groups) == 2

    def update():
        engine.backward(engine(BATCH)["loss"])
        engine.step()

    assert moves_of(model, update, 8) == [falling(0.5, 8, tolerance=1e-5)] * 2


@pytest.mark.parametrize("stage", [2, 3])
@pytest.mark.parametrize("way", ["callable", "by hand"])
def test_an_overflow_does_not_move_the_schedule(stage, way, monkeypatch):
    accelerator = deepspeed.get_accelerator()
    monkeypatch.setattr(accelerator, "is_fp16_supported", lambda: True)  # on any processor
    run = Direct(config(stage, fp16={"enabled": True, "initial_scale_power": 4}), way, start=0)
    run.update(factor=torch.inf)
    assert run.train(2) == both_falling(0.5, 8, stop=2)
    run.update(factor=torch.inf)
    assert run.train(2) == both_falling(0.5, 8, 2, 4)
    assert run.engine.skipped_steps == 2


@STAGES
@pytest.mark.parametrize("own_optimizer", [False, True])
def test_through_accelerate(folder, through_accelerate, stage, own_optimizer):
    settings = config(stage, **({"optimizer": OWN_ADAM} if own_optimizer else {}))
    accelerator = Accelerator(deepspeed_plugin=DeepSpeedPlugin(hf_ds_config=settings))

    def start():
        accelerator.free_memory()
        model = Line().float()
        if own_optimizer:
            optimizer = DummyOptim(two_groups(model))
            scheduler = DummyScheduler(
                optimizer, lr_scheduler_callable=lambda o: Scheduler(o, PLAN)
            )
        else:
            optimizer = adamw(model)
            scheduler = Scheduler(optimizer, PLAN)
        engine, optimizer, scheduler = accelerator.prepare(model, optimizer, scheduler)
        assert isinstance(engine, deepspeed.DeepSpeedEngine)

        update = partial(accumulate, accelerator, engine, optimizer, scheduler)
        return partial(moves_of, model, update)

    train = start()
    assert train(3) == both_falling(0.5, 8, stop=3)
    accelerator.save_state(folder)
    assert train(5) == both_falling(0.5, 8, 3)

    train = start()
    accelerator.load_state(folder)
    assert train(5) == both_falling(0.5, 8, 3)


AUTO_ADAM = {"type": "AdamW", "params": {"lr": "auto", "weight_decay": "auto", "torch_adam": True}}


@STAGES
@pytest.mark.parametrize("own_optimizer", [False, True])
def test_through_the_trainer(folder, through_accelerate, stage, own_optimizer):
    settings = config(stage, **({"optimizer": AUTO_ADAM} if own_optimizer else {}))
    for stop in (0, 3):
        trainer, moves = deepspeed_trainer(folder, settings, save_steps=3)
        attach(trainer, "linear(0.5, total=1ep)")
        trainer.train(str(folder / f"checkpoint-{stop}") if stop else None)
        expected = falling(0.5, 8, stop, tolerance=1e-5)
        assert moves.of("linear.weight") == expected == moves.of("linear.bias")
        assert logged_rates(trainer) == falling(0.5, 8)


@pytest.mark.parametrize("own_optimizer", [False, True])
def test_the_trainer_counts_the_tokens_of_both_processes(folder, through_accelerate, own_optimizer):
    settings = config(2, **({"optimizer": AUTO_ADAM} if own_optimizer else {}))
    for stop in (0, 3):
        trainer, moves = deepspeed_trainer(folder, settings, save_steps=3)
        attach(trainer, lp.linear(0.5, total=f"{32 * TOKENS} tok"), count="tokens")
        trainer.train(str(folder / f"checkpoint-{stop}") if stop else None)
        assert moves.of() == falling(0.5, 8, stop, tolerance=1e-5)


def test_a_config_with_a_scheduler_is_refused_with_its_equivalent(folder, through_accelerate):
    names = ("warmup_min_lr", "warmup_max_lr", "warmup_num_steps", "total_num_steps")
    own = {"type": "WarmupDecayLR", "params": dict.fromkeys(names, "auto")}
    settings = config(2, scheduler=own)
    trainer, moves = deepspeed_trainer(folder, settings, learning_rate=0.5, warmup_steps=3)
    with pytest.raises(lp.ScheduleError, match='has a "scheduler"') as refusal:
        attach(trainer, PLAN)
    offered = lp.parse(str(refusal.value).splitlines()[-1].strip())
    trainer.train()
    assert moves.of() == pytest.approx([offered(t) for t in range(8)], abs=1e-5)
