"""More seeded random configs, in the form of those in peer_runs.

Axolotl, torchtune, MMEngine and PyTorch give their own rates. GPT-NeoX and Megatron-DeepSpeed are
no packages, and Ultralytics has no scheduler apart from its training loop, so their rules are
worked out update by update.
"""

import math
import warnings
from types import SimpleNamespace

import numpy as np
import torch
import yaml
from peer_runs import a_rate, optimizer, some, stepped
from peers import import_mmengine, import_part, import_torchtune_schedules


def axolotl_case(rng):
    from transformers import get_scheduler

    lr, samples, epochs = a_rate(rng), rng.randint(200, 900), rng.choice([1, 2, 3, 2.5])
    kind = rng.choice(["cosine", "cosine", "cosine", "linear", "constant", "one_cycle", "rex"])
    config = {"base_model": "m", "learning_rate": lr, "lr_scheduler": kind, "num_epochs": epochs}
    config |= {"micro_batch_size": 2, "gradient_accumulation_steps": 3}
    config |= rng.choice([{}, {"warmup_steps": rng.choice([1, 4, 7])}, {"warmup_ratio": 0.13}])
    config |= some(
        rng, max_steps=[40, 150], cosine_min_lr_ratio=[0.1], cosine_constant_lr_ratio=[0.8],
        lr_quadratic_warmup=[True, False, False],
    )  # fmt: skip
    data = math.ceil(samples * epochs / 12)
    total = config.get("max_steps", data)
    warmup = config.get("warmup_steps", int(config.get("warmup_ratio", 0.03) * min(data, total)))
    warmup = 2 if warmup == 1 else warmup
    own, opt = import_part("axolotl.utils.schedulers"), optimizer(lr)
    floor, held = config.get("cosine_min_lr_ratio"), config.get("cosine_constant_lr_ratio")
    if kind == "one_cycle":
        scheduler = torch.optim.lr_scheduler.OneCycleLR(opt, lr, total, pct_start=warmup / total)
    elif kind == "rex":
        scheduler = own.RexLR(opt, lr, lr * (floor or 0), total, warmup)
    elif kind == "cosine" and config.get("lr_quadratic_warmup"):
        scheduler = own.get_cosine_schedule_with_quadratic_warmup(opt, warmup, total)
    elif kind == "cosine" and floor and held:
        build = own.get_cosine_schedule_with_warmup_decay_constant
        scheduler = build(opt, warmup, total, held, floor)
    elif kind == "cosine" and floor:
        scheduler = own.get_cosine_schedule_with_min_lr(opt, warmup, total, floor)
    else:
        scheduler = get_scheduler(kind, opt, warmup, total)
    facts = {"samples_per_epoch": samples, "world_size": 2}
    return "a.yml", yaml.safe_dump(config), facts, stepped(opt, scheduler.step, total)


def torchtune_case(rng):
    lr, epochs, per_epoch = a_rate(rng), rng.randint(1, 4), rng.randint(1, 60)
    arguments = {"num_warmup_steps": rng.choice([0, 1, 10, 100])} | some(rng, num_cycles=[0.3, 2])
    name = "torchtune.training.lr_schedulers.get_cosine_schedule_with_warmup"
    config = {
        "optimizer": {"_component_": "torch.optim.AdamW", "lr": lr},
        "lr_scheduler": {"_component_": name, **arguments},
        "epochs": epochs,
        "max_steps_per_epoch": rng.choice([None, 30]),
    }
    opt, total = optimizer(lr), epochs * min(per_epoch, config["max_steps_per_epoch"] or per_epoch)
    build = import_torchtune_schedules().get_cosine_schedule_with_warmup
    rates = stepped(opt, build(opt, num_training_steps=total, **arguments).step, total)
    return "a.yaml", yaml.safe_dump(config), {"steps_per_epoch": per_epoch}, rates


def mmengine_scheduler(rng, lr, begin, end):
    span = end - begin
    floor = rng.choice([{}, {"eta_min": lr / 1e4}, {"eta_min_ratio": 1e-4}])
    return rng.choice([
        {"type": "LinearLR"} | some(rng, start_factor=[0.01, 1.0], end_factor=[0.5]),
        {"type": "ConstantLR"} | some(rng, factor=[0.5, 1]),
        {"type": "StepLR", "step_size": rng.randint(1, 4), "gamma": 0.9},
        {"type": "MultiStepLR", "milestones": rng.choices(range(span + 1), k=2), "gamma": 0.5},
        {"type": "ExponentialLR", "gamma": 0.99},
        {"type": "PolyLR", "power": rng.choice([0.9, 1.0])} | some(rng, eta_min=[lr / 1e4]),
        {"type": "CosineAnnealingLR"} | floor | some(rng, T_max=[span + 3, max(span // 2, 1)]),
        {"type": "CosineRestartLR", "periods": [2, 3], "restart_weights": [1, 0.5], "eta_min": 0},
    ])  # fmt: skip


def mmengine_case(rng):
    lr, epochs, per_epoch = a_rate(rng), rng.randint(4, 12), rng.choice([1, 3, 10])
    schedulers = []
    for _ in range(rng.randint(1, 3)):
        clock = rng.choice([{}, {"by_epoch": False}, {"convert_to_iter_based": True}])
        length = epochs * (per_epoch if "by_epoch" in clock else 1)
        begin, end = sorted(rng.sample(range(length + 2), 2))
        window = rng.choice([{}, {"begin": begin, "end": end}, {"end": end}])
        begin, end = window.get("begin", 0), window.get("end", length)
        schedulers.append(mmengine_scheduler(rng, lr, begin, end) | clock | window)
    if rng.random() < 0.1:
        schedulers = [{"type": "OneCycleLR", "eta_max": lr, "by_epoch": False, "pct_start": 0.4}]
    text = (
        f"optim_wrapper = dict(optimizer=dict(type='SGD', lr={lr}))\n"
        f"param_scheduler = {schedulers}\ntrain_cfg = dict(by_epoch=True, max_epochs={epochs})\n"
    )
    rates = mmengine_rates(schedulers, lr, epochs, per_epoch)
    if min(rates) < 0:  # a floor above the rate that it finds can do that, and lrplan refuses
        return mmengine_case(rng)
    return "config.py", text, {"steps_per_epoch": per_epoch}, rates


def mmengine_rates(schedulers, lr, epochs, per_epoch):
    """Built as the Runner builds them, and stepped as its hook steps them."""
    registry, opt, built, rates = import_mmengine().PARAM_SCHEDULERS, optimizer(lr), [], []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for each in schedulers:
            end = epochs if each.get("by_epoch", True) else epochs * per_epoch
            given = {"optimizer": opt, "epoch_length": per_epoch}
            built.append(registry.build({"end": end, **each}, default_args=given))
        for step in range(1, epochs * per_epoch + 1):
            rates.append(opt.param_groups[0]["lr"])
            for by_epoch in [False, True] if step % per_epoch == 0 else [False]:
                for each in built:
                    if each.by_epoch == by_epoch:
                        each.step()
    return rates


def torch_arguments(rng, ticks, factors_only=False):
    span = rng.randint(1, ticks)
    factors = [
        ("StepLR", {"step_size": span} | some(rng, gamma=[0.5])),
        ("MultiStepLR", {"milestones": rng.choices(range(ticks), k=2)}),
        ("ExponentialLR", {"gamma": 0.9}),
        ("ConstantLR", some(rng, factor=[0.5], total_iters=[span])),
        ("LinearLR", some(rng, start_factor=[0.1], end_factor=[0.0], total_iters=[span])),
        ("PolynomialLR", some(rng, total_iters=[span], power=[2.0])),
    ]
    cosines = [
        ("CosineAnnealingLR", {"T_max": span} | some(rng, eta_min=[1e-6])),
        ("CosineAnnealingWarmRestarts", {"T_0": span} | some(rng, T_mult=[2], eta_min=[1e-6])),
    ]
    return rng.choice(factors if factors_only else factors + cosines)


def class_path_case(rng):
    lr, epochs, per_epoch = a_rate(rng), rng.randint(8, 20), rng.choice([1, 4])
    interval = rng.choice(["step", "epoch"])
    ticks = epochs if interval == "epoch" else epochs * per_epoch
    kind, arguments = rng.choice([
        torch_arguments(rng, ticks), torch_arguments(rng, ticks), torch_arguments(rng, ticks),
        ("OneCycleLR", {"max_lr": 0.5, "total_steps": ticks} | some(
            rng, anneal_strategy=["linear"], three_phase=[True], div_factor=[10])),
        ("CyclicLR", {"base_lr": 0.1, "max_lr": 0.5, "step_size_up": 3} | rng.choice(
            [{}, {"mode": "triangular2"}, {"step_size_down": 5}])),
        ("SequentialLR", {"milestones": [rng.randint(1, 7)],
                          "schedulers": [torch_arguments(rng, ticks) for _ in range(2)]}),
        ("ChainedScheduler", {"schedulers": [torch_arguments(rng, ticks, True) for _ in range(2)]}),
    ])  # fmt: skip
    opt, hydra = optimizer(lr), rng.random() < 0.5

    def written(path, arguments):
        if "schedulers" in arguments:
            children = arguments["schedulers"]
            named = [written(f"lr_scheduler.{kind}", own) for kind, own in children]
            arguments = arguments | {"schedulers": named}
        if hydra:
            return {"_target_": f"torch.optim.{path}", "_partial_": True, **arguments}
        return {"class_path": f"torch.optim.{path}", "init_args": arguments}

    def built(kind, arguments):
        if "schedulers" in arguments:
            arguments = arguments | {"schedulers": [built(*c) for c in arguments["schedulers"]]}
        return getattr(torch.optim.lr_scheduler, kind)(optimizer=opt, **arguments)

    model = {
        "optimizer": written("Adam", {"lr": lr}),
        "scheduler": written(f"lr_scheduler.{kind}", arguments),
    }
    text = yaml.safe_dump({"model": model, "trainer": {"max_epochs": epochs}})
    rates = np.repeat(stepped(opt, built(kind, arguments).step, ticks), epochs * per_epoch // ticks)
    return "config.yaml", text, {"steps_per_epoch": per_epoch, "interval": interval}, list(rates)


def neox_case(rng):
    lr, total = a_rate(rng), rng.randint(20, 300)
    config = {"train-iters": total, "optimizer": {"type": "Adam", "params": {"lr": lr}}}
    config |= some(
        rng, warmup=[0, 0.1, rng.random() / 2], min_lr=[lr / 10, lr * 0.7],
        lr_decay_style=["cosine", "cosine", "constant", "exponential", "linear"],
        lr_decay_iters=[total, total // 3, total * 2], lr_decay_fraction=[0.75],
    )  # fmt: skip
    end = config.get("lr_decay_iters", math.floor(total * config.get("lr_decay_fraction", 1)))
    warmup, floor = config.get("warmup", 0.01) * end, config.get("min_lr", 0)
    steps = np.arange(total)
    done = (steps - warmup) / (end - warmup)
    decayed = {
        "linear": lr * (1 - done),
        "cosine": floor + (lr - floor) * np.cos(np.pi * done / 2) ** 2,
        "exponential": lr * np.exp(-0.693 * done),
        "constant": np.full(total, lr),
    }[config.get("lr_decay_style", "linear")]
    rates = np.maximum(decayed, floor)
    if warmup:
        rates = np.where(steps <= warmup, lr * steps / warmup, rates)
    return "a.yml", yaml.safe_dump(config), {}, list(rates)


def megatron_tokens_case(rng):
    lr, batch, length, planned = a_rate(rng), rng.choice([4, 16]), 128, rng.randint(40, 200)
    tokens = planned * batch * length
    flags = {"lr": lr, "global-batch-size": batch, "seq-length": length}
    flags |= {"train-samples": planned * batch, "lr-decay-style": rng.choice(["cosine", "linear"])}
    flags |= {"lr-decay-tokens": rng.choice([tokens, rng.randint(tokens // 2, tokens * 2)])}
    flags |= rng.choice([
        {}, {"lr-warmup-tokens": rng.randrange(tokens // 4)},
        {"lr-warmup-samples": rng.choice([batch * 6, batch * 6 + 1])},
    ])  # fmt: skip
    flags |= some(rng, **{"min-lr": [lr / 10], "train-tokens": [tokens // 2 + 1, tokens * 2]})
    if rng.random() < 0.3:
        flags["rampup-batch-size"] = f"{batch // 2} {batch // 2} {batch * 10}"
    run = SimpleNamespace(samples=0, tokens=0, counted=0, warmed=flags.get("lr-warmup-tokens", 0))
    warmup, floor, rates = flags.get("lr-warmup-samples", 0), flags.get("min-lr", 0), []
    while run.tokens < flags.get("train-tokens", math.inf):
        size = batch // 2 if "rampup-batch-size" in flags and run.samples < batch * 10 else batch
        if run.samples + size > planned * batch:
            break
        if "lr-warmup-tokens" in flags and run.counted <= run.warmed > 0:
            rates.append(lr * run.counted / run.warmed)
        elif run.samples <= warmup > 0:
            rates.append(lr * run.samples / warmup)
            run.warmed = run.counted if run.samples == warmup else run.warmed
        else:
            done = min((run.counted - run.warmed) / (flags["lr-decay-tokens"] - run.warmed), 1)
            cosine = flags["lr-decay-style"] == "cosine"
            left = math.cos(math.pi * done / 2) ** 2 if cosine else 1 - done
            rates.append(floor + (lr - floor) * left)
        run.samples, run.counted = run.samples + size, run.tokens  # the scheduler's step
        run.tokens += size * length
    script = "deepspeed pretrain_gpt.py " + " ".join(f"--{k} {v}" for k, v in flags.items())
    return "train.sh", script, {}, rates


def ultralytics_case(rng):
    lr, epochs, batches = a_rate(rng), rng.randint(1, 12), rng.choice([1, 8, 50])
    config = {"epochs": epochs, "optimizer": "SGD", "lr0": lr, "nbs": 64}
    config |= {"lrf": rng.choice([0.01, 0.2, 1.0]), "cos_lr": rng.random() < 0.5}
    config |= {"warmup_epochs": rng.choice([0, 0.5, 3.0])}
    version = rng.choice(["8.1.0", "8.3.100", "8.4.190"])
    warmup = round(min(config["warmup_epochs"], epochs - 1) * batches)
    if version != "8.4.190" and config["warmup_epochs"]:
        warmup = max(round(config["warmup_epochs"] * batches), 100)
    steps = np.arange(epochs * batches)
    epoch = steps // batches
    if version == "8.1.0":  # its scheduler is an epoch behind, wherever the warmup has not written
        epoch -= epoch * batches > warmup
    done = epoch / epochs
    left = np.cos(np.pi * done / 2) ** 2 if config["cos_lr"] else 1 - done
    rates = lr * (config["lrf"] + (1 - config["lrf"]) * left)
    rates *= np.minimum(steps / warmup, 1) if warmup else 1
    facts = {"steps_per_epoch": batches, "tool_version": version}
    return "args.yaml", yaml.safe_dump(config), facts, list(rates)


TOOL_CASES = {
    "axolotl": axolotl_case,
    "torchtune": torchtune_case,
    "mmengine": mmengine_case,
    "class paths": class_path_case,
    "gpt-neox": neox_case,
    "megatron tokens": megatron_tokens_case,
    "ultralytics": ultralytics_case,
}
