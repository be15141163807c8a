"""Imported schedules against the real peers: how closely they agree, and how fast they load.

python benchmarks/importers.py [--configs 1000]
"""

import argparse
import json
import os
import random
import sys
import tempfile
import timeit
import warnings
from pathlib import Path

os.environ.setdefault("KERAS_BACKEND", "jax")
TESTS = Path(__file__).parents[1] / "tests"
sys.path[:0] = [str(TESTS), str(TESTS / "importers")]

import numpy as np  # noqa: E402
import peer_runs as peers  # noqa: E402
import yaml  # noqa: E402
from tool_runs import TOOL_CASES  # noqa: E402

import lrplan as lp  # noqa: E402
from lrplan.torch import from_scheduler  # noqa: E402


def imported(peer, rng, folder):
    """A random config's schedule and the peer's rates."""
    if peer == "torch":
        scheduler, rates = peers.torch_case(rng)
        # Chained cosines can go below 0, which lrplan refuses.
        return from_scheduler(scheduler, steps=len(rates)) if min(rates) > -1e-15 else None, rates
    name, text, facts, rates = (peers.CASES | TOOL_CASES)[peer](rng)
    (folder / name).write_text(text)
    return lp.load(folder / name, **facts), rates


def agreement(configs, folder):
    print(f"{'peer':<16}{'configs':>8}{'refused':>9}{'as points':>11}{'worst error / peak':>20}")
    for peer in [*peers.CASES, *TOOL_CASES, "torch"]:
        errors, tables = [], 0
        for seed in range(configs):
            schedule, rates = imported(peer, random.Random(10**6 + seed), folder)
            if schedule:
                printed = lp.parse(str(schedule))
                errors.append(np.abs(printed.values() - rates).max() / (max(rates) or 1))
                tables += "interpolate" in str(schedule)
        print(f"{peer:<16}{configs:>8}{configs - len(errors):>9}{tables:>11}{max(errors):>20.1e}")


def jobs(steps):
    """For each peer: a file, its facts, and the peer's way from that file's text to every rate."""
    import jax
    from keras.optimizers import schedules
    from transformers import get_scheduler

    def transformers(text):
        args = json.loads(text)
        opt = peers.optimizer(args["learning_rate"])
        scheduler = get_scheduler(args["lr_scheduler_type"], opt, args["warmup_steps"], steps)
        return peers.stepped(opt, scheduler.step, steps)

    def deepspeed(text):
        config, opt = json.loads(text)["scheduler"], peers.optimizer(1e-3)
        kind = getattr(peers.import_deepspeed_schedules(), config["type"])
        return peers.stepped(opt, kind(opt, **config["params"]).step, steps)

    def keras(text):
        return np.array(jax.vmap(schedules.deserialize(json.loads(text)))(np.arange(steps)))

    args = {"learning_rate": 1e-3, "lr_scheduler_type": "cosine", "warmup_steps": 50}
    yield "transformers", "a.json", json.dumps(args), {"steps": steps}, transformers
    config = peers.TIMM_DEFAULTS | {"lr": 0.1, "epochs": 100, "sched_on_updates": True}
    yield (
        "timm", "a.yaml", yaml.safe_dump(config), {"steps_per_epoch": steps // 100},
        lambda text: peers.timm_rates(yaml.safe_load(text), 0.1, steps // 100),
    )  # fmt: skip
    params = {"warmup_num_steps": 50, "total_num_steps": steps}
    text = json.dumps({"scheduler": {"type": "WarmupDecayLR", "params": params}})
    yield "deepspeed", "b.json", text, {}, deepspeed
    flags = {"lr": 1e-3, "global-batch-size": 8, "train-iters": steps, "lr-warmup-iters": 50}
    text = "train " + " ".join(f"--{flag} {value}" for flag, value in flags.items())
    yield "megatron", "a.sh", text, {}, lambda _: peers.megatron_rates(flags, "iters")
    text = json.dumps(schedules.serialize(schedules.CosineDecay(0.1, steps)))
    yield "keras", "c.json", text, {}, keras


def best(job):
    job()
    return 1000 * min(timeit.repeat(job, number=1, repeat=5))


def speed(folder):
    print("\nFrom a file to the rate of every update, in ms")
    print(f"{'peer':<16}{'steps':>8}{'load':>9}{'lrplan':>9}{'peer':>10}{'ratio':>8}")
    for steps in (1000, 100_000):
        for peer, name, text, facts, theirs in jobs(steps):
            path = folder / name
            path.write_text(text)
            load = best(lambda: lp.load(path, **facts))  # noqa: B023
            ours = best(lambda: lp.load(path, **facts).values())  # noqa: B023
            other = best(lambda: theirs(path.read_text()))  # noqa: B023
            print(
                f"{peer:<16}{steps:>8}{load:>9.2f}{ours:>9.2f}{other:>10.2f}{other / ours:>7.1f}x"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configs", type=int, default=1000, help="random configs for each peer")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        agreement(parser.parse_args().configs, Path(scratch))
        speed(Path(scratch))
