"""Each cause, produced by really misusing a peer's scheduler in a tiny run."""
# ruff: noqa: E501 (tables of cases)

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
import transformers
from torch.optim import lr_scheduler

PLAN = "cosine(0.1, warmup=10, warmup_from=0, total=120)"
NO_WARMUP = "cosine(0.1, total=120)"


def hf_cosine(warmup=10, total=120):
    return lambda optimizer: transformers.get_cosine_schedule_with_warmup(optimizer, warmup, total)


def torch_cosine(total=120):
    return lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, total)


def train(make, *, steps=120, lr=0.1, advances=lambda step: 1, resume=None, overflows=()):
    """Rows of step, rate and loss. `advances` says how often the scheduler is stepped."""
    weight = torch.nn.Parameter(torch.ones(1))
    optimizer = torch.optim.SGD([weight], lr=lr)
    scheduler, scaler = make(optimizer), torch.amp.GradScaler("cpu")
    for step in range(steps):
        if resume:
            optimizer, scheduler = resume(step, optimizer, scheduler, make)
        loss = weight.square().sum()
        yield step, optimizer.param_groups[0]["lr"], loss.item()
        optimizer.zero_grad()
        scale = scaler.get_scale()
        scaler.scale(loss * (1e38 if step in overflows else 1) + weight.sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        for _ in range(advances(step) if scaler.get_scale() >= scale else 0):
            scheduler.step()


def without_scheduler_state(*at):
    def resume(step, optimizer, scheduler, make):
        if step not in at:
            return optimizer, scheduler
        fresh = torch.optim.SGD(optimizer.param_groups[0]["params"], lr=0.1)
        scheduler = make(fresh)
        fresh.load_state_dict(optimizer.state_dict())
        return fresh, scheduler

    return resume


def scheduler_keeps_the_old_optimizer(step, optimizer, scheduler, make):
    if step == 45:
        group = optimizer.param_groups[0]
        optimizer = torch.optim.SGD(group["params"], lr=group["lr"])
    return optimizer, scheduler


@pytest.fixture
def judge(cli, tmp_path):
    def judge(log, plan, every=1, spelling="{!r}"):
        if not isinstance(log, os.PathLike):
            rows = [f"{s},{spelling.format(rate)},{loss}\n" for s, rate, loss in log][::every]
            log = tmp_path / "log.csv"
            log.write_text("step,lr,loss\n" + "".join(rows))
        ran = cli("check", log, "--against", plan, "--json")
        result = json.loads(ran.out)
        assert ran.code == (0 if result["passed"] else 1)
        return result

    return judge


def each_epoch(step):
    return step % 20 == 19


MISUSES = {
    "each micro-batch": (PLAN, hf_cosine(), {"advances": lambda _: 4}, "too-fast", 4),
    "twice, no warmup": (NO_WARMUP, torch_cosine(), {"advances": lambda _: 2}, "too-fast", 2),
    "each epoch": (PLAN, hf_cosine(), {"advances": each_epoch}, "once-per-epoch", 20),
    "total in epochs": (NO_WARMUP, torch_cosine(6), {"advances": each_epoch}, "once-per-epoch", 20),
    "resume": (PLAN, hf_cosine(), {"resume": without_scheduler_state(60)}, "restarted", 60),
    "two resumes": (PLAN, hf_cosine(), {"resume": without_scheduler_state(40, 80)}, "restarted", 40),
    "recursive": (NO_WARMUP, torch_cosine(), {"resume": without_scheduler_state(60)}, "restarted", 60),
    "never stepped": (NO_WARMUP, torch_cosine(), {"advances": lambda _: 0}, "frozen", 0),
    "never stepped at 0": (PLAN, hf_cosine(), {"advances": lambda _: 0}, "frozen", 0),
    "new optimizer": (PLAN, hf_cosine(), {"resume": scheduler_keeps_the_old_optimizer}, "frozen", 45),
    "scaled by processes": (PLAN, hf_cosine(), {"lr": 0.2}, "factor", 2),
    "total in batches": (PLAN, hf_cosine(total=480), {}, "total", 480),
    "short total": (PLAN, hf_cosine(total=100), {}, "total", 100),
    "short run": (NO_WARMUP, torch_cosine(60), {"steps": 60}, "total", 60),
    "long warmup": (PLAN, hf_cosine(warmup=20), {}, "warmup", 20),
    "no warmup": (PLAN, hf_cosine(warmup=0), {}, "warmup", 0),
    "unplanned warmup": (NO_WARMUP, hf_cosine(), {}, "warmup", 10),
    "torch overrun": (NO_WARMUP, torch_cosine(), {"steps": 160}, "rises-after-end", 120),
    "hf overrun": (PLAN, hf_cosine(), {"steps": 160}, "rises-after-end", 120),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("every", "spelling"), [(1, "{!r}"), (5, "{:.2e}")], ids=["all", "sparse"])
@pytest.mark.parametrize(("plan", "make", "how", "cause", "value"), MISUSES.values(), ids=MISUSES)
def test_the_cause_is_named(judge, plan, make, how, cause, value, every, spelling):
    result = judge(train(make, **how), plan, every, spelling)
    assert result["cause"]["name"] == cause
    assert result["cause"]["value"] == pytest.approx(value, rel=0.02 if every > 1 else 1e-6)
    if cause in ("restarted", "rises-after-end") or (cause == "frozen" and value):
        assert value <= result["first_bad_step"] <= value + 2 * every


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("every", [1, 5])
def test_updates_skipped_by_a_real_scaler_are_a_note(judge, every):
    result = judge(train(hf_cosine(), overflows={0, 1, 2, 7, 80}), PLAN, every)
    assert result["passed"]
    assert result["offset"] + result["skipped"] == 5
    assert any("skipped" in note for note in result["notes"])


@pytest.mark.filterwarnings("ignore")
def test_lightning_steps_once_per_epoch_by_default(judge, tmp_path):
    import lightning
    from lightning.pytorch import callbacks, loggers

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch):
            return self.layer(batch).square().mean()

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
            return [optimizer], [hf_cosine(4, 30)(optimizer)]

    lightning.Trainer(
        max_epochs=3,
        log_every_n_steps=2,
        logger=loggers.TensorBoardLogger(tmp_path),
        callbacks=[callbacks.LearningRateMonitor("step")],
        enable_checkpointing=False,
        enable_progress_bar=False,
    ).fit(Model(), torch.utils.data.DataLoader(torch.ones(10, 1)))
    cause = judge(tmp_path, "cosine(0.1, warmup=4, warmup_from=0, total=30)")["cause"]
    assert (cause["name"], cause["value"]) == ("once-per-epoch", 10)


@pytest.mark.filterwarnings("ignore")
def test_a_real_trainer_passes_and_is_identified(judge, cli, tmp_path):
    class Model(torch.nn.Linear):
        def forward(self, x):
            return {"loss": super().forward(x).square().mean()}

    arguments = transformers.TrainingArguments(
        tmp_path, learning_rate=3e-4, lr_scheduler_type="cosine", warmup_steps=8, max_steps=60,
        logging_steps=3, report_to="none", disable_tqdm=True, use_cpu=True,
    )  # fmt: skip
    transformers.Trainer(Model(1, 1), arguments, train_dataset=[{"x": torch.ones(1)}] * 16).train()
    result = judge(tmp_path, "cosine(3e-4, warmup=8, warmup_from=0)")
    assert (result["passed"], result["offset"], result["skipped"]) == (True, 1, 0)
    assert cli("identify", tmp_path).out == "cosine(3e-4, warmup=8, warmup_from=0, total=60)\n"


TWO_PROCESSES = """
import sys, accelerate, torch
accelerator = accelerate.Accelerator(cpu=True)
assert accelerator.num_processes == 2
optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=0.1)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 40)
optimizer, scheduler = accelerator.prepare(optimizer, scheduler)
accelerator.print("step,lr")
for step in range(40):
    accelerator.print(f"{step},{scheduler.get_last_lr()[0]}")
    optimizer.step()
    scheduler.step()
"""


def test_accelerate_steps_once_for_each_process(judge, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    world = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2"}
    world |= {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    with (tmp_path / "log.csv").open("w") as log:
        ranks = [
            subprocess.Popen(
                [sys.executable, "-c", TWO_PROCESSES],
                env={**os.environ, **world, "RANK": rank, "LOCAL_RANK": rank},
                stdout=log if rank == "0" else subprocess.DEVNULL,
            )
            for rank in "01"
        ]
        try:
            assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
        finally:
            for rank in ranks:
                rank.kill()
    cause = judge(tmp_path / "log.csv", "cosine(0.1, total=40)")["cause"]
    assert (cause["name"], cause["value"]) == ("too-fast", 2)
