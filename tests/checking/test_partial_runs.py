"""Logs that show only part of a run, or that a scaler or a summary line has disturbed."""

import numpy as np
import pytest

from lrplan.analysis import check, identify
from lrplan.analysis.checking import CannotTell
from lrplan.logs import Log, Series, read


@pytest.mark.parametrize("lag", [1, 2, 12])
def test_a_log_that_only_rises_names_no_schedule(lag):
    steps = np.arange(20, 201, 20)
    found = identify(steps, 3e-4 * (steps - lag) / 200)
    assert found.schedule is None and "within its warmup" in found.problem


def test_the_last_step_of_the_warmup_earns_no_pass():
    steps = np.arange(20, 201, 20)
    with pytest.raises(CannotTell, match="within the warmup"):
        check("cosine(0.1, warmup=200, warmup_from=0, total=900)", steps, (steps - 1) / 2000)


@pytest.mark.parametrize("total", [200, None])
def test_a_skip_after_the_first_entry_is_no_stable_phase(total):
    steps = np.arange(10, 201, 10)
    lags = np.where(steps > 10, 5, 4)
    rates = Series("lr", steps, 2e-4 * (1 - (steps - lags) / 200))
    found = identify(Log(groups=(rates,), total=total))
    assert (str(found.schedule), found.offset + found.skipped) == ("linear(2e-4, total=200)", 5)


@pytest.mark.parametrize(
    ("total", "text"),
    [(604, "linear(1e-4, total=600)"), (600, "linear(1e-4, warmup=4, total=600)")],
)
def test_early_skips_and_an_unseen_warmup_are_told_apart_by_the_rounder_total(total, text):
    steps = np.arange(25, 401, 25)
    assert str(identify(steps, 1e-4 * (total - steps) / (total - 4)).schedule) == text


def test_a_first_rate_of_0_is_the_warmups():
    steps = np.arange(1, 81)
    rates = Series("lr", steps, np.where(steps > 1, 1e-3 * (81 - steps) / 79, 0))
    found = identify(Log(groups=(rates,), total=80))
    assert str(found.schedule) == "linear(1e-3, warmup=1, warmup_from=0, total=80)"


def test_yolo_that_stopped_early_keeps_its_planned_length():
    epochs = np.arange(40)
    stair = 0.02 * (1 - 0.99 * (epochs - (epochs > 3)) / 300)
    rates = stair * np.minimum((50 * (epochs + 1) - 1) / 150, 1)
    found = identify(epochs, [float(f"{rate:.5g}") for rate in rates], by_epoch=True)
    assert "linear(0.02, end=1%, total=300ep)" in str(found.schedule)


def test_biases_that_are_still_coming_down_fail_no_run():
    steps = np.arange(0, 60, 10)
    weights = Series("weights", steps, 0.01 * steps / 100)
    biases = Series("biases", steps, 0.1 - 0.09 * steps / 100)
    with pytest.raises(CannotTell, match="within the warmup"):
        check("linear(0.01, warmup=100, warmup_from=0, total=900)", Log(groups=(weights, biases)))


def test_the_end_of_a_cosine_in_float32():
    steps = np.arange(9_700, 10_001)
    angles = (np.pi * steps / 10_000).astype(np.float32)
    rates = [float(f"{rate:.2e}") for rate in 5e-4 * (1 + np.cos(angles))]
    assert check("cosine(1e-3, total=10k)", steps, rates)
    assert not check("cosine(1.1e-3, total=10k)", steps, rates)


def test_epoch_means_where_accumulation_does_not_divide_the_epoch():
    # 30 batches, and a new rate at every fourth.
    done = np.arange(40)[:, None] + np.arange(30) // 4 * 4 / 30
    rates = np.where(done < 5, done / 5, (1 + np.cos(np.pi * (done - 5) / 35)) / 2).mean(axis=1)

    def verdict(peak, epochs):
        plan = f"cosine({peak}, warmup=5ep, warmup_from=0, total={epochs}ep)"
        return check(plan, np.arange(40), rates, by_epoch=True, steps_per_epoch=7.5)

    assert verdict(1, 40)
    assert not verdict(1.02, 40) and not verdict(1, 41)


def test_a_summary_between_epochs_is_no_restart(tmp_path):
    lines = []
    for epoch in (1, 2):
        lines += [f"epoch {epoch} {batch}/30 loss=2, lr=0.{epoch}" for batch in (10, 20)]
        lines.append(f"epoch {epoch} | train loss 2 | lr 0.{epoch}")
    (tmp_path / "out").write_text("\n".join(lines) + "\n")
    assert read(tmp_path / "out").rates.steps.tolist() == [10, 20, 40, 50]
