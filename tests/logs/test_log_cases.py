"""Small logs, each modelled on real ones that are easy to misread."""
# ruff: noqa: E501 (tables of cases)

import json
from pathlib import Path

import numpy as np
import pytest

import lrplan as lp
from lrplan.analysis import check, identify

CASES = Path(__file__).parent / "cases"
P = "cosine(3e-4, warmup=200, total=4000)"
Q = "cosine(6e-4, warmup=200, end=10%, total=2000)"
SHORT = "cosine(5e-4, warmup=5, total=20)"
YOLO = "linear(4e-3, end=1%, total=20ep).stairs(1ep) * constant(1, warmup=3ep, warmup_from=0)"
DEIT = "chain(ramp(1e-6, 2e-3, over=4), cosine(2e-3, end=1e-5, total=40).shift(4))"
MAE = "cosine(1e-3, warmup=150, warmup_from=0, total=1500)"
PASS, FAIL, ASK = 0, 1, 2


def epoch(steps):
    return "--steps-per-epoch", steps


VERDICTS = [
    ("mmcv1.log.json", "multistep(0.02, milestones=[220, 420], total=600)", epoch(100), FAIL, "First bad step: 230"),
    ("mmcv1.log.json", "multistep(0.02, milestones=[300, 500], total=600)", epoch(100), PASS, "60 entries"),
    ("mmcv1.log.json", "multistep(0.02, milestones=[220, 420], total=600)", (), ASK, "--steps-per-epoch"),
    ("group_rows_frozen.csv", P, (), FAIL, "frozen"),
    ("group_rows_right.csv", P, (), PASS, "2 groups"),
    ("group_rows_frozen.csv", P, ("--lr-column", "lr of group 1"), PASS, "group 1"),
    ("two_runs.csv", P, (), FAIL, "1 of 2 runs"),
    ("two_runs.csv", P, ("--run", "a"), FAIL, "3 times"),
    ("two_runs.csv", P, ("--run", "b"), PASS, "400 entries"),
    ("two_runs.csv", P, ("--run", "c"), ASK, "'a', 'b'"),
    ("wandb_two_runs.csv", Q, (), FAIL, "PASS  Run 'good'"),
    ("wandb_two_runs.csv", Q, ("--run", "good"), PASS, "200 entries"),
    ("wandb_resumed_too_high.csv", Q, (), FAIL, "3 times"),
    ("counter_restarts.csv", P, (), ASK, "after step 2,390"),
    ("counter_restarts.csv", P, ("--run", "2"), PASS, "unfinished"),
    ("frozen_start.csv", "cosine(1e-3, total=100)", (), FAIL, "40 behind"),
    ("wandb_own_step.csv", Q, (), ASK, "--log-every"),
    ("wandb_own_step.csv", Q, ("--log-every", 10), PASS, "steps 10 to 2,000"),
    ("wandb_own_step.csv", Q, ("--step-column", "Step"), FAIL, "10 times too fast"),
    ("epochs_as_steps.csv", YOLO, epoch(40), ASK, "--epoch-column Step"),
    ("epochs_as_steps.csv", YOLO, (*epoch(40), "--epoch-column", "Step"), PASS, "end of its epoch"),
    ("ultralytics.csv", YOLO, epoch(40), PASS, "3 groups"),
    ("starts_at_epoch_3.csv", P, epoch(400), PASS, "steps 1,200 to 3,990"),
    ("rounded_epochs.csv", "cosine(3e-4, warmup=2000, total=40k)", epoch(4003), PASS, "steps 50 to 39,950"),
    ("rounded_epochs.csv", "cosine(3e-4, warmup=2000, total=41k)", epoch(4003), FAIL, "Wrong total"),
    ("one_digit.csv", "linear(2e-5, total=4000)", (), PASS, "within 25%"),
    ("one_digit.csv", "linear(2e-5, total=4400)", (), FAIL, "First bad step"),
    ("all_zeros.csv", "linear(2e-5, total=4000)", (), ASK, "too coarse"),
    ("batch_is_a_size.csv", P, (), PASS, "epochs 0 to 3,990"),
    ("timm_summary.csv", CASES / "timm_args.yaml", epoch(200), FAIL, "lasts 1,600 steps, not 800"),
    ("trainer_log.jsonl", "cosine(2e-4, warmup=10%, warmup_from=0)", (), PASS, "200 steps"),
    ("deit_log.txt", DEIT, (), FAIL, ".shift(-1)"),
    ("deit_log.txt", f"{DEIT}.shift(-1)", (), PASS, "40 entries"),
    ("mae_log.txt", MAE, epoch(50), PASS, "mean rate"),
    ("mae_log.txt", "cosine(1e-3, warmup=3ep, warmup_from=0, total=30ep)", (), ASK, "--steps-per-epoch"),
    *[(name, SHORT, (), PASS, "20 entries") for name in ("llmc.log", "mmengine.log", "fairseq.log", "timm.log")],
    ("megatron.log", Q, (), PASS, "200 entries"),
    ("nanogpt.log", Q, (), PASS, "200 entries"),
    ("trainer.log", Q, epoch(2000), PASS, "steps 10 to 2,000"),
    ("trainer.log", Q, (), ASK, "--steps-per-epoch"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "plan", "flags", "code", "said"), VERDICTS)
def test_the_verdict(cli, name, plan, flags, code, said):
    ran = cli("check", CASES / name, "--against", plan, *flags)
    assert ran.code == code
    assert said in ran.out + ran.err


IDENTIFIED = [
    ("deit_log.txt", None, f"{DEIT}.shift(-1)"),
    ("mae_log.txt", 50, MAE),
    ("mae_log.txt", None, MAE),
    ("ultralytics.csv", 40, f"({YOLO}).bind(steps_per_epoch=40)"),
    ("ultralytics.csv", None, f"({YOLO}).bind(steps_per_epoch=40)"),
    ("skips_no_warmup.json", None, "linear(3e-5, total=800)"),
    ("four_points.json", None, "linear(6e-5, total=30450)"),
    *[(name, None, SHORT) for name in ("llmc.log", "mmengine.log", "fairseq.log", "timm.log")],
    ("mmcv1.log.json", 100, "multistep(0.02, milestones=[300, 500])"),
    ("megatron.log", None, Q),
    ("trainer.log", 2000, Q),
    ("starts_at_epoch_3.csv", 400, P),
    ("group_rows_right.csv", None, P),
    ("one_digit.csv", None, "linear(2e-5, total=4000)"),
]


@pytest.mark.parametrize(("name", "steps_per_epoch", "text"), IDENTIFIED)
def test_the_schedule_is_identified_and_then_passes(name, steps_per_epoch, text):
    found, truth = identify(CASES / name, steps_per_epoch=steps_per_epoch), lp.parse(text)
    assert found.exact and found.schedule.total == truth.total
    steps = np.arange(1200 * name.startswith("starts_at"), truth.total or 600)
    np.testing.assert_allclose(found.schedule(steps), truth(steps), rtol=1e-12)
    assert check(str(found.schedule), CASES / name, steps_per_epoch=steps_per_epoch)


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("all_zeros.csv", "--lr-column"),
        ("two_runs.csv", "--run"),
        ("counter_restarts.csv", "--run"),
        ("wandb_resumed_too_high.csv", "--run"),
        ("group_rows_frozen.csv", "--lr-column"),
        ("wandb_own_step.csv", "--log-every"),
    ],
)
def test_identify_asks(cli, name, flag):
    ran = cli("identify", CASES / name)
    assert (ran.code, ran.out) == (2, "") and flag in ran.err


@pytest.mark.parametrize("name", ["two_runs.csv", "group_rows_right.csv"])
def test_json_is_the_results_own_data(cli, name):
    log = CASES / name
    assert json.loads(cli("check", log, "--against", P, "--json").out) == check(P, log).to_dict()
    run = {"run": "b"} if name == "two_runs.csv" else {}
    ran = cli("identify", log, "--json", *(f"--run={name}" for name in run.values()))
    assert json.loads(ran.out) == identify(log, **run).to_dict()


def test_results_show_themselves():
    verdict, found = check(P, CASES / "two_runs.csv"), identify(CASES / "nanogpt.log")
    assert [(run.log.name, run.passed) for run in verdict.runs] == [("a", False), ("b", True)]
    assert repr(verdict) == "<Verdict: FAIL  1 of 2 runs did not follow the plan.>"
    assert repr(found) == f"<Identified: {Q}>"
    assert "3 times" in verdict._repr_html_() and "cosine" in found._repr_html_()
    assert [len(result.plot().axes) for result in (verdict, found)] == [1, 2]
