"""Lines as training scripts print them, among other output."""
# ruff: noqa: E501 (tables of cases)

import pytest

from lrplan.logs import read

RATES = [round(1e-3 - 2e-5 * n, 5) for n in range(40)]
NOISE = [
    "Namespace(lr=0.5, epochs=100, min_lr=1e-05, warmup_steps=5, lr_step=30)",
    "UserWarning: Detected call of `lr_scheduler.step()` before `optimizer.step()` in 1.1.0",
    "Epoch 00012: reducing learning rate of group 0 to 1.0000e-04.",
    " 45%|████▌     | 9/20 [00:04<00:05,  2.1it/s]\r 50%|█████     | 10/20 [00:05<00:04,  2.1it/s]",
]
# `step` counts the whole run. `epoch` is from 1, and has 100 steps, of which `batch` are done.
LINES = {
    "colons": "step: {step}, loss: 2.5, lr: {lr}",
    "equals": "2024-01-02 03:04:05,678 | INFO | global_step={step} train/loss=2.5 train/lr={lr:.3e} time/step=0.2s",
    "dict": "{{'loss': '2.5', 'learning_rate': '{lr}', 'step': {step}}}",
    "JSON after a prefix": '[12:00:01][INFO] - {{"num_updates": "{step}", "update": 0.5, "loss": "2.5", "lr": "{lr}"}}',
    "nanoGPT": "iter {step}: loss 2.5000, time 12.30ms, lr {lr:.2e}, mfu 30.1%",
    "llm.c": "step {step:4}/400 | loss 2.500000 (+nanz)| norm 1.2 (+0.10z)| lr {lr:.2e} | 90.1 ms | 512 tok/s",
    "colours": "\x1b[31mstep: {step:2}  \x1b[32mloss:  2.5000  \x1b[0mlr: {lr}",
    "prose": "At the end, Training step {step} has loss 2.5 and the learning rate is {lr}.",
    "list of rates": "[step {step}] loss: tensor(2.5, device='cuda:0') lr: [{lr}, 0.0]",
    "Detectron2": "[01/02 03:04:05 d2.utils.events]:  eta: 1:02:03  iter: {step}  total_loss: 2.5  loss_cls: 0.1  lr: {lr}  max_mem: 2000M",
    "MMEngine": "01/02 03:04:05 - mmengine - INFO - Epoch(train)  [{epoch}][{batch:3}/100]  base_lr: {lr:.4e} lr: {lr:.4e}  eta: 0:01:00  loss: 2.5000",
    "MMEngine by iteration": "Iter(train) [{step:5}/400]  lr: {lr:.4e}  loss: 2.5",
    "mmcv": "2021-01-02 03:04:05,678 - mmdet - INFO - Epoch [{epoch}][{batch}/100]\tlr: {lr:.3e}, eta: 1:02:03, loss: 2.5",
    "DeiT": "Epoch: [{epoch}]  [{batch:3}/100]  eta: 0:01:02  lr: {lr:.6f}  min_lr: 0.000001  loss: 2.5000 (2.6000)",
    "Swin": "(main.py 221): INFO Train: [{epoch}/4][{batch}/100]\teta 0:01:02 lr {lr:.6f}\t wd 0.05\tloss 2.5000 (2.6000)\tloss_scale 65536.0",
    "timm": "Train: {epoch} [{batch:4}/100 ( 10%)]  Loss: 2.5 (2.6)  Time: 0.5s,   64.0/s  LR: {lr:.3e}",
    "fairseq": "| INFO | train_inner | epoch {epoch:03}:    {batch} / 100 loss=2.5, ppl=5, num_updates={step}, lr={lr}, gnorm=1",
    "a line for each": "Step {step}\n  Loss: 2.5\n  Learning Rate: {lr}",
}  # fmt: skip


@pytest.mark.parametrize("count", [6, 40], ids=["each line", "by layout"])
@pytest.mark.parametrize("line", LINES.values(), ids=LINES)
def test_every_style_gives_the_same_log(tmp_path, line, count):
    steps = range(10, 10 * count + 1, 10)
    lines = [
        line.format(step=step, epoch=(step + 99) // 100, batch=(step - 1) % 100 + 1, lr=rate)
        for step, rate in zip(steps, RATES, strict=False)
    ]
    (tmp_path / "out").write_text(
        "\n".join([*NOISE, *lines[:3], NOISE[1], *lines[3:], ""]), "utf-8"
    )
    log = read(tmp_path / "out")
    assert log.rates.steps.tolist() == log.loss.steps.tolist() == list(steps)
    assert log.rates.values.tolist() == RATES[:count]
    assert set(log.loss.values) == {2.5}


def test_validation_lines_are_no_restart(tmp_path):
    lines = []
    for epoch in (1, 2):
        lines += [f"Epoch(train) [{epoch}][{n}/30] lr: 0.{epoch} loss: 2" for n in (10, 20, 30)]
        lines.append(f"Epoch(val) [{epoch}][5/5] lr: 0.{epoch} loss: {epoch + 3}")
    (tmp_path / "out").write_text("\n".join(lines) + "\n")
    log = read(tmp_path / "out")
    assert log.rates.steps.tolist() == log.loss.steps.tolist() == [10, 20, 30, 40, 50, 60]
    assert (log.val_loss.steps.tolist(), log.val_loss.values.tolist()) == ([30, 60], [4, 5])


def test_keras_prints_the_epoch_above_its_rate(tmp_path):
    line = "Epoch {}/3\n20/20 [======] - 1s 5ms/step - loss: 0.5 - val_loss: 0.6 - lr: {}\n"
    (tmp_path / "out").write_text("".join(line.format(n, n / 10) for n in (1, 2, 3)))
    log = read(tmp_path / "out")
    assert (log.unit, log.rates.steps.tolist()) == ("epoch", [1, 2, 3])
    assert log.rates.values.tolist() == [0.1, 0.2, 0.3]


def test_a_crash_at_any_byte_of_text_never_gives_a_wrong_rate(tmp_path):
    text = "".join(f"step {n} | loss 2.5 | lr {rate:.2e}\n" for n, rate in enumerate(RATES[:12]))
    for cut in range(len(text) - 35, len(text)):
        (tmp_path / "out").write_text(text[:cut])
        rates = read(tmp_path / "out").rates
        assert len(rates) >= 10 and rates.values.tolist() == RATES[: len(rates)]


def test_unevenly_logged_epochs_say_how_far_a_step_may_be_off(tmp_path):
    steps = [40, 90, 100, 260, 300, 420]
    lines = (f"{{'learning_rate': {1 / step}, 'epoch': {step / 1000:.2f}}}\n" for step in steps)
    (tmp_path / "out").write_text("".join(lines))
    log = read(tmp_path / "out", steps_per_epoch=1003)
    assert 0 < abs(log.rates.steps - steps).max() <= log.step_error < 11
