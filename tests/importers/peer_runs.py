"""Seeded random configs in each format, and the rates that the real peer gives for them.

Each case is `(file name, text, facts, rates)`. The loops around the peers' classes follow their
training scripts. The tests and benchmarks/importers.py both draw from here.
"""

import json
import math
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
import yaml
from peers import import_deepspeed_schedules, import_megatron, import_part


def optimizer(lr):
    return torch.optim.Adam([torch.zeros(1, requires_grad=True)], lr=lr)


def stepped(opt, step, steps):
    rates = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for index in range(steps):
            rates.append(float(opt.param_groups[0]["lr"]))
            if index + 1 < steps:
                step()
    return rates


def some(rng, **options):
    """Each setting is left at its default half of the time."""
    return {name: rng.choice(values) for name, values in options.items() if rng.random() < 0.5}


def a_rate(rng):
    return rng.choice([3e-4, 2e-5, 0.1, 10 ** rng.uniform(-5, 0)])


def transformers_case(rng):
    from transformers import TrainingArguments, get_scheduler

    lr, total = a_rate(rng), rng.choice([1, 2, 100, rng.randint(3, 400)])
    waves = {"num_cycles": [0.5, 0.25, 1, 1.5, 2, 0, rng.uniform(0, 3)]}
    floor = rng.choice([{"min_lr": lr * rng.random()}, {"min_lr_rate": rng.choice([0, 0.1, 1.5])}])
    shapes = ["linear", "cosine", "1-sqrt"]
    kind, kwargs = rng.choice([
        ("linear", {}), ("constant", {}), ("constant_with_warmup", {}),
        ("cosine", some(rng, **waves)),
        ("cosine_with_restarts", some(rng, num_cycles=[1, 2, 3, 4, 7, 2.5, 0.5])),
        ("polynomial", some(rng, lr_end=[0, lr / 10], power=[1, 2, 0.5, 3.3])),
        ("inverse_sqrt", some(rng, timescale=[1, 50])),
        ("cosine_with_min_lr", floor | some(rng, **waves)),
        ("cosine_warmup_with_min_lr", floor | some(rng, warmup_lr_rate=[0, 0.1, 2], **waves)),
        ("warmup_stable_decay", {"num_decay_steps": rng.randint(0, total)} | some(
            rng, num_stable_steps=[0, rng.randint(0, total)], warmup_type=shapes,
            decay_type=shapes, min_lr_ratio=[0.1, 0.5], **waves)),
    ])  # fmt: skip
    config = {"learning_rate": lr, "lr_scheduler_type": kind, "lr_scheduler_kwargs": kwargs}
    warmup = rng.choice([0, 1, 2, rng.randint(0, total), total + 5, 0.03, 0.07, rng.random()])
    config["warmup_ratio" if 0 < warmup < 1 and rng.random() < 0.5 else "warmup_steps"] = warmup
    facts = {}
    if rng.random() < 0.3:
        config["num_train_epochs"], facts = rng.choice([1, 2.5]), {"steps_per_epoch": total}
        total = math.ceil(config["num_train_epochs"] * total)
    else:
        rng.choice([config, facts]).update(max_steps=total)
        facts = {"steps": total} if facts else {}
    steps = TrainingArguments.get_warmup_steps(SimpleNamespace(warmup_steps=warmup), total)
    opt = optimizer(lr)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        scheduler = get_scheduler(kind, opt, steps, total, kwargs)
    name, text = rng.choice([("a.json", json.dumps(config)), ("a.yaml", yaml.safe_dump(config))])
    return name, text, facts, stepped(opt, scheduler.step, total)


TIMM_DEFAULTS = {
    "sched": "cosine", "sched_on_updates": False, "lr": None, "lr_base": 0.1, "lr_base_size": 256,
    "lr_base_scale": "", "warmup_epochs": 5, "warmup_lr": 1e-5, "warmup_prefix": False,
    "min_lr": 0, "cooldown_epochs": 0, "decay_epochs": 90, "decay_milestones": [90, 180, 270],
    "decay_rate": 0.1, "lr_cycle_mul": 1.0, "lr_cycle_decay": 0.5, "lr_cycle_limit": 1,
    "lr_k_decay": 1.0, "lr_noise": None, "layer_decay": None, "grad_accum_steps": 1,
    "batch_size": 128, "opt": "sgd", "epochs": 300,
}  # fmt: skip


def timm_case(rng):
    lr, epochs, per_epoch = a_rate(rng), rng.randint(8, 30), rng.choice([1, 2, 5, 7])
    kinds = ["cosine", "cosine", "tanh", "poly", "step", "multistep", "wsd", "rsqrt", "constant"]
    config = TIMM_DEFAULTS | {"sched": rng.choice([*kinds, "none"]), "epochs": epochs}
    config |= some(
        rng, sched_on_updates=[True], warmup_prefix=[True], warmup_epochs=[0, 0, 1, 3],
        warmup_lr=[0.0, lr / 10, lr * 2], min_lr=[lr / 100, lr / 2], cooldown_epochs=[3],
        decay_rate=[0.5, 0.97, 1.0, 2.0], lr_cycle_mul=[2.0, 1.5], lr_cycle_decay=[1.0, 0.3],
        lr_cycle_limit=[2, 3], lr_k_decay=[1.0, 1.0, 1.5], decay_epochs=[1, 3, 2.4, 0.7],
        decay_milestones=[sorted(rng.sample(range(epochs), 3))], opt=["adamw", "lamb"],
        lr_base_scale=["sqrt", "linear"], grad_accum_steps=[2],
    )  # fmt: skip
    if config["sched"] in ("wsd", "rsqrt"):
        config["decay_epochs"] = rng.choice([0.2, 0.5, 1, 3, 2.4])
        config |= some(rng, lr_decay_fn=["linear", "cosine", "1-sqrt", "power", "exp"])
        if not config["warmup_epochs"] or rng.random() < 0.3:
            config["lr_stable_timescale"] = rng.choice([0.3, 2, 4.5])
    facts = {"steps_per_epoch": per_epoch}
    if rng.random() < 0.8:
        config["lr"] = lr
    else:
        facts["world_size"] = rng.choice([1, 3, 8])
        ratio = config["batch_size"] * facts["world_size"] * config["grad_accum_steps"] / 256
        rule = config["lr_base_scale"] or ("linear" if config["opt"] == "sgd" else "sqrt")
        lr = config["lr_base"] * (ratio**0.5 if rule == "sqrt" else ratio)
    return "args.yaml", yaml.safe_dump(config), facts, timm_rates(config, lr, per_epoch)


def timm_rates(config, lr, per_epoch):
    factory, opt, rates = import_part("timm.scheduler.scheduler_factory"), optimizer(lr), []
    scheduler, epochs = factory.create_scheduler(SimpleNamespace(**config), opt, per_epoch)
    for epoch in range(epochs):
        for _ in range(per_epoch):
            rates.append(opt.param_groups[0]["lr"])
            if scheduler:
                scheduler.step_update(len(rates))
        if scheduler:
            scheduler.step(epoch + 1)
    return rates


def deepspeed_case(rng):
    lr, total = a_rate(rng), rng.randint(3, 300)
    warmup = {"warmup_num_steps": rng.choice([1, 2, 3, rng.randint(1, total), total + 9])}
    warmup |= some(rng, warmup_type=["linear", "linear", "log", "cosine"])
    levels = some(rng, warmup_min_lr=[0, lr / 10, lr * 3], warmup_max_lr=[lr, lr * 2])
    planned = {"total_num_steps": rng.choice([total, total, rng.randint(1, 2 * total)])}
    kind, params = rng.choice([
        ("WarmupLR", warmup | levels),
        ("WarmupDecayLR", warmup | levels | planned),
        ("WarmupCosineLR", warmup | planned | some(
            rng, warmup_min_ratio=[0.1], cos_min_ratio=[0, 0.1])),
        ("OneCycle", {
            "cycle_min_lr": lr / 10, "cycle_max_lr": lr,
            "cycle_first_step_size": rng.choice([60, rng.randint(1, 100)]),
        } | some(
            rng, cycle_second_step_size=[0, 30, rng.randint(1, 100)],
            cycle_first_stair_count=[1, 3, 7, 30, 200], cycle_second_stair_count=[0, 1, 5, 7],
            decay_step_size=[1, 10], decay_lr_rate=[0.01, 0.3, 3], cycle_momentum=[False])),
        ("LRRangeTest", some(
            rng, lr_range_test_min_lr=[lr], lr_range_test_step_size=[1, 7, 50],
            lr_range_test_step_rate=[0, 0.3, 5], lr_range_test_staircase=[True])),
    ])  # fmt: skip
    opt, facts, written = optimizer(lr), {"steps": total, "tool_version": "0.20.4"}, dict(params)
    scheduler = getattr(import_deepspeed_schedules(), kind)(opt, **params)
    if rng.random() < 0.3:
        if "warmup_num_steps" in params:
            facts["warmup_steps"], written["warmup_num_steps"] = params["warmup_num_steps"], "auto"
        if "warmup_max_lr" in params:
            facts["learning_rate"], written["warmup_max_lr"] = params["warmup_max_lr"], "auto"
        if params.get("total_num_steps") == total:
            written["total_num_steps"] = "auto"
    config = {
        "optimizer": {"type": "Adam", "params": {"lr": lr}},
        "scheduler": {"type": kind, "params": written},
    }
    return "ds.json", json.dumps(config), facts, stepped(opt, scheduler.step, total)


def megatron_case(rng):
    lr, batch, total = a_rate(rng), rng.choice([1, 16, 48, 96]), rng.randint(20, 300)
    unit = rng.choice(["iters", "samples"])
    length = total if unit == "iters" else total * batch + rng.randrange(batch)
    flags = {"lr": lr, "global-batch-size": batch, f"train-{unit}": length}
    styles = ["constant", "linear", "cosine", "cosine", "inverse-square-root", "WSD", "WSD"]
    flags |= {"lr-decay-style": rng.choice(styles)} if rng.random() < 0.9 else {}
    flags |= some(rng, **{
        "min-lr": [lr / 10, lr / 2], "lr-warmup-init": [lr / 20],
        f"lr-decay-{unit}": [rng.randint(length // 2, length * 2)],
        "lr-wsd-decay-style": ["exponential", "linear", "cosine", "minus_sqrt"],
    })  # fmt: skip
    flags |= rng.choice([
        {}, {"lr-warmup-fraction": rng.choice([0.01, 0.1, 0.07, rng.random()])},
        {f"lr-warmup-{unit}": rng.randrange(length // 2)},
    ])  # fmt: skip
    if flags.get("lr-decay-style") == "WSD":
        flags[f"lr-wsd-decay-{unit}"] = rng.choice([0, length // 5, rng.randint(1, length)])
    if unit == "samples" and batch > 16 and rng.random() < 0.5:
        flags["rampup-batch-size"] = f"16 {rng.choice([4, 16])} {rng.randint(1, length // 2)}"
    words = (
        f"--{flag}{rng.choice(' =' if ' ' not in str(v) else ' ')}{v}" for flag, v in flags.items()
    )
    script = "torchrun pretrain_gpt.py \\\n  " + " \\\n  ".join(words) + "\n"
    return "train.sh", script, {}, megatron_rates(flags, unit)


def megatron_rates(flags, unit):
    batch, length = flags["global-batch-size"], flags[f"train-{unit}"]
    size = batch if unit == "iters" else 1
    decay = flags.get(f"lr-decay-{unit}", length) * size
    warmup = flags.get("lr-warmup-fraction", 0) * decay or flags.get(f"lr-warmup-{unit}", 0) * size
    opt = optimizer(0.0)
    scheduler = import_megatron("optimizer_param_scheduler").OptimizerParamScheduler(
        opt, flags.get("lr-warmup-init", 0.0), flags["lr"], flags.get("min-lr", 0.0), warmup, decay,
        flags.get("lr-decay-style", "linear"), 0.0, 0.0, length * size, "constant",
        wsd_decay_steps=flags.get(f"lr-wsd-decay-{unit}", 0) * size,
        lr_wsd_decay_style=flags.get("lr-wsd-decay-style", "exponential"),
    )  # fmt: skip
    ramp, rates = None, []
    if "rampup-batch-size" in flags:
        ramp = import_megatron("num_microbatches_calculator")
        sizes = map(int, flags["rampup-batch-size"].split())
        ramp = ramp.RampupBatchsizeNumMicroBatchesCalculator(batch, 1, 1, False, 1, *sizes)
    while True:
        if ramp:
            ramp.update(scheduler.num_steps, consistency_check=False)
            batch = ramp.current_global_batch_size
        if scheduler.num_steps + batch > length * size:
            return rates
        rates.append(opt.param_groups[0]["lr"])
        scheduler.step(batch)


def keras_case(rng):
    import jax
    from keras.optimizers import schedules

    lr, total = a_rate(rng), 150
    steps = rng.choice([rng.randint(5, 200), 40, 12.5])
    cuts = sorted(rng.sample(range(200), 3))
    kind, config = rng.choice([
        ("CosineDecay", some(
            rng, alpha=[0.1], warmup_target=[lr * 10, lr / 2], warmup_steps=[1, 20, 7.5])),
        ("CosineDecayRestarts", some(
            rng, t_mul=[1.0, 1.5, 3.0], m_mul=[0.5, 1.25], alpha=[0.1])),
        ("ExponentialDecay", {"decay_rate": rng.choice([0.96, 0.5])} | some(rng, staircase=[True])),
        ("InverseTimeDecay", {"decay_rate": rng.choice([0.96, 0.5, 0.0, 70.0])}
            | some(rng, staircase=[True])),
        ("PolynomialDecay", some(
            rng, end_learning_rate=[0.0, lr / 10], power=[2.0, 0.5], cycle=[True])),
        ("PiecewiseConstantDecay", {"boundaries": cuts, "values": rng.choice(
            [[lr * rng.random() for _ in range(4)], [0.1, 0.01, 0.001, 0.0001]])}),
    ])  # fmt: skip
    if kind != "PiecewiseConstantDecay":
        config["first_decay_steps" if kind == "CosineDecayRestarts" else "decay_steps"] = steps
        config["initial_learning_rate"] = lr
    schedule = getattr(schedules, kind)(**config)
    rates = np.array(jax.vmap(schedule)(np.arange(total, dtype=np.int32)), dtype=float)
    # On a whole array, XLA divides by way of a reciprocal, and 97 / 97 comes out below 1. An
    # optimizer asks for one step at a time, so the steps where that matters are asked for so.
    jumps = config.get("staircase") or config.get("cycle") or config.get("t_mul") == 1
    for step in range(1, total):
        if step % steps == 0 and jumps:
            rates[step] = schedule(np.int32(step))
    if kind == "PolynomialDecay" and not jumps:
        rates[math.ceil(steps) :] = schedule(np.int32(math.ceil(steps)))
    return "keras.json", json.dumps(schedules.serialize(schedule)), {"steps": total}, rates


CASES = {
    "transformers": transformers_case,
    "timm": timm_case,
    "deepspeed": deepspeed_case,
    "megatron": megatron_case,
    "keras": keras_case,
}


def torch_builder(rng, total):
    """A function that builds one of PyTorch's schedulers, or a combination, on an optimizer."""
    stock = torch.optim.lr_scheduler

    def leaf(factors_only=False):
        span, gamma = rng.randint(1, total), rng.choice([0.1, 0.5, 0.97])
        factors = [
            partial(stock.StepLR, step_size=span, gamma=gamma),
            partial(stock.MultiStepLR, milestones=rng.choices(range(total), k=3), gamma=gamma),
            partial(stock.ConstantLR, factor=gamma, total_iters=span),
            partial(stock.LinearLR, start_factor=gamma, total_iters=span,
                    **some(rng, end_factor=[0.0, 0.2])),
            partial(stock.ExponentialLR, gamma=0.97),
            partial(stock.PolynomialLR, total_iters=span, power=rng.choice([1.0, 2.0, 0.5])),
            partial(stock.CosineAnnealingLR, T_max=rng.choice([span, total]),
                    **some(rng, eta_min=[1e-6])),
        ]  # fmt: skip
        others = [
            partial(stock.CosineAnnealingWarmRestarts, T_0=span, **some(rng, T_mult=[2, 3],
                    eta_min=[1e-6])),
            partial(stock.LambdaLR, lr_lambda=lambda step: 1 / (1 + step / span)),
            partial(stock.MultiplicativeLR, lr_lambda=lambda step: 0.99 if step % 2 else 1),
            partial(stock.OneCycleLR, max_lr=0.5, total_steps=total, cycle_momentum=False, **some(
                rng, pct_start=[0.25, 0.1, 0.45], anneal_strategy=["linear"], three_phase=[True])),
            partial(stock.CyclicLR, base_lr=1e-3, max_lr=0.5, step_size_up=span, **some(
                rng, step_size_down=[5], mode=["triangular2", "exp_range"], gamma=[0.99])),
        ]  # fmt: skip
        return rng.choice(factors if factors_only else factors + others)

    form, count = rng.choice(["one", "one", "sequence", "chained"]), rng.randint(2, 3)
    if form == "one":
        return leaf()
    parts = [leaf(factors_only=form == "chained" and rng.random() < 0.9) for _ in range(count)]
    if form == "chained":
        return lambda opt: stock.ChainedScheduler([part(opt) for part in parts])
    cuts = sorted(rng.choices(range(total), k=count - 1))
    return lambda opt: stock.SequentialLR(opt, [part(opt) for part in parts], cuts)


def torch_case(rng):
    """A scheduler part of the way through its run, and the rates of a twin that runs it all."""
    lr, total = a_rate(rng), rng.choice([100, rng.randint(21, 150)])
    build, live, twin = torch_builder(rng, total), optimizer(lr), optimizer(lr)
    scheduler = build(live)
    stepped(live, scheduler.step, rng.choice([1, rng.randint(1, total)]))
    return scheduler, stepped(twin, build(twin).step, total)
