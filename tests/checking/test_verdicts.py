"""What passes a check and what does not. The logs are worked out from the formulas."""
# ruff: noqa: E501 (tables of cases)

import json

import numpy as np
import pytest

import lrplan as lp
from lrplan.analysis.checking import check
from lrplan.analysis.losses import loss_events
from lrplan.logs import Log, Series


def decay(t, peak=3e-4, warmup=100, total=2000, cosine=True):
    x = np.clip((t - warmup) / (total - warmup), 0, 1)
    return peak * np.where(
        t < warmup, t / max(warmup, 1), (1 + np.cos(np.pi * x)) / 2 if cosine else 1 - x
    )


def plan(peak=3e-4, warmup=100, total=2000, family=lp.cosine):
    return family(peak, warmup=warmup, warmup_from=0, total=total)


def spelt(rates, spelling):
    if spelling == "float32":
        return rates.astype(np.float32)
    return np.array([float(spelling.format(rate)) for rate in rates.tolist()])


@pytest.mark.parametrize("spelling", ["{!r}", "float32", "{:.1e}", "{:.3e}", "{:.6f}"])
@pytest.mark.parametrize(("offset", "skips"), [(0, []), (1, []), (-1, []), (0, [0, 1, 2, 9, 1500])])
def test_a_faithful_run_passes_and_small_errors_fail(spelling, offset, skips):
    every = 1 if offset else 50
    steps = np.arange(every, 2001, every)
    rates = spelt(decay(steps - offset - np.searchsorted(skips, steps)), spelling)
    assert check(plan(), steps, rates)
    for wrong, cause in [({"peak": 3.15e-4}, "factor"), ({"total": 2200}, "total")]:
        assert check(plan(**wrong), steps, rates).cause.name == cause


def test_drops_may_round_away_to_nothing():
    steps = np.arange(100)
    rates = spelt(2.5e-3 * 0.1 ** (steps // 20), "{:.5f}")
    assert check(lp.step_decay(2.5e-3, every=20), steps, rates)


def test_notes_give_the_offset_the_skips_and_the_unfinished_run():
    steps = np.arange(10, 1001, 10)
    verdict = check(plan(), steps, decay(steps - np.where(steps < 500, 1, 3)))
    assert (verdict.passed, verdict.offset, verdict.skipped) == (True, 1, 2)
    assert [
        word in note
        for word, note in zip(["N - 1", "2 updates", "1,000 of 2,000"], verdict.notes, strict=True)
    ] == [True] * 3


def test_zeros_before_the_first_update_pass_without_a_warmup():
    steps = np.arange(1, 2001)
    rates = np.where(steps <= 20, 0, decay(steps - 20, warmup=0))
    assert check(plan(warmup=0), steps, rates).skipped == 19


def test_the_other_warmup_convention_is_a_note():
    steps = np.arange(2000)
    verdict = check(lp.cosine(3e-4, warmup=100, total=2000), steps, decay(steps))
    assert verdict.passed and "warmup_from=0" in verdict.notes[0]


STEPS = np.arange(10, 101, 10)
EVERY = np.arange(30)
LOOK_LIKE_SKIPS = {
    "longer total": (lp.linear(1, total=90), STEPS[:6], 1 - STEPS[:6] / 100, "total"),
    "longer warmup": (lp.constant(1, warmup=20, warmup_from=0), EVERY * 2, np.minimum(EVERY / 20, 1), "warmup"),
    "frozen": (lp.linear(1, total=30), EVERY, 1 - np.minimum(EVERY, 22) / 30, "frozen"),
    "half speed": (lp.linear(1, total=30), EVERY, 1 - EVERY // 2 / 30, "once-per-epoch"),
    "late cooldown": (lp.wsd(1, decay=20, total=90), np.arange(100), np.minimum((100 - np.arange(100)) / 20, 1), "total"),
    "late sqrt cooldown": (lp.wsd(1, decay=20, shape="sqrt", total=90), np.arange(100), 1 - np.sqrt(np.maximum(np.arange(100) - 80, 0) / 20), "total"),
    "late milestone": (lp.multistep(1, milestones=[20]), EVERY, np.where(EVERY < 24, 1, 0.1), None),
    "round peak": (lp.constant(1.05e-5), STEPS, np.full(10, 1e-5), "factor"),
    "round levels": (lp.step_decay(1, every=40, gamma=0.13), STEPS, 1 / 10.0 ** (STEPS // 40), None),
    "a floor": (lp.cosine(3e-4, total=100), STEPS, 3e-5 + decay(STEPS, 2.7e-4, 0, 100), "end"),
}  # fmt: skip


@pytest.mark.parametrize(
    ("schedule", "steps", "rates", "cause"), LOOK_LIKE_SKIPS.values(), ids=LOOK_LIKE_SKIPS
)
def test_the_allowances_do_not_hide_a_mistake(schedule, steps, rates, cause):
    verdict = check(schedule, steps, rates)
    assert not verdict
    assert cause in (None, verdict.cause.name)


def test_one_wrong_entry_is_the_first_bad_step():
    steps = np.arange(2000)
    verdict = check(plan(), steps, decay(steps) * np.where(steps == 777, 1.01, 1))
    assert (verdict.first_bad_step, verdict.cause.name) == (777, "unknown")


@pytest.mark.parametrize("base", [0, 1])
@pytest.mark.parametrize("pick", [lambda r: r[:, 0], lambda r: r[:, -1], lambda r: r.mean(axis=1)])
def test_a_row_for_each_epoch(base, pick):
    epochs, rates = np.arange(20) + base, pick(decay(np.arange(2000)).reshape(20, 100))
    assert check(plan().bind(steps_per_epoch=100), epochs, rates, by_epoch=True)
    for wrong, cause in [({"peak": 3.15e-4}, "factor"), ({"total": 2200}, "total")]:
        verdict = check(plan(**wrong).bind(steps_per_epoch=100), epochs, rates, by_epoch=True)
        assert verdict.cause.name == cause
    with pytest.raises(lp.ScheduleError, match="steps_per_epoch"):
        check(plan(), epochs, rates, by_epoch=True)


def test_epochs_are_never_skipped():
    epochs = np.arange(40)
    rates = decay(np.maximum(epochs - 3, 0), warmup=0, total=40)
    assert not check(plan(warmup=0, total=40), epochs, rates, by_epoch=True)


def test_groups_may_be_scaled_but_not_frozen():
    steps = np.arange(0, 2000, 20)
    groups = {
        "body": (steps, decay(steps) / 10),
        "head": (steps, decay(steps)),
        "off": (steps, 0 * steps),
    }
    log = Log(tuple(Series(name, *entries) for name, entries in groups.items()))
    verdict = check(plan(), log)
    assert (verdict.column, verdict.passed) == ("head", True)
    verdict = check(plan(), Log((*log.groups, Series("added", steps, np.full(100, 1e-4)))))
    assert (verdict.column, verdict.cause.name) == ("added", "frozen")


@pytest.mark.parametrize(
    ("steps", "rates"),
    [([], []), ([1, 2], [1]), ([2, 1], [1, 1]), ([0.5], [1]), ([1], [np.nan]), ("ab", "cd")],
)
def test_bad_arrays_are_refused(steps, rates):
    with pytest.raises(lp.ScheduleError):
        check(plan(), steps, rates)


T = np.arange(600)
CALM = 2 + 2 * np.exp(-T / 80) + np.random.default_rng(0).normal(0, 0.02, 600)
DROP = np.where(T < 300, 0.1, 0.01)
LOSSES = {
    "calm": (CALM, []),
    "spike": (CALM + 1.5 * (T == 200), [("spike", 200)]),
    "bump": (CALM + 0.4 * ((T >= 302) & (T < 310)), [("bump", 302)]),
    "the same, elsewhere": (CALM + 0.4 * ((T >= 402) & (T < 410)), [("spike", 402)]),
    "blow-up after the drop": (CALM + 5 * (T >= 302), [("divergence", 302)]),
    "nan": (np.where(T < 500, CALM, np.nan), [("divergence", 500)]),
    "one nan": (np.where(T == 500, np.nan, CALM), [("spike", 500)]),
}


@pytest.mark.parametrize(("losses", "expected"), LOSSES.values(), ids=LOSSES)
def test_loss_events(losses, expected):
    assert [event[:2] for event in loss_events(T, losses, T, DROP)] == expected


def test_a_drop_excuses_nothing_once_the_rate_is_back_up():
    rates = np.where(T == 300, 0.01, 0.1)
    assert [event.kind for event in loss_events(T, LOSSES["bump"][0], T, rates)] == ["spike"]


def test_a_slow_climb_is_divergence():
    (event,) = loss_events(T, CALM + np.maximum(T - 300, 0) / 250)
    assert event.kind == "divergence" and 250 < event.step < 400


def test_the_command(cli, tmp_path):
    log, name = tmp_path / "log.csv", "[red]$x^$ \x1b[2J lr"
    rows = zip(T, DROP, LOSSES["spike"][0], strict=True)
    log.write_text(f"step,{name},loss\n" + "".join(f"{t},{r},{x}\n" for t, r, x in rows))
    good = cli("check", log, "--against", "multistep(0.1, milestones=[300])")
    assert (good.code, good.out[:4]) == (0, "PASS")
    assert "[red]" in good.out and "\x1b" not in good.out and "spike at step 200" in good.err
    bad = cli("check", log, "--against", "step_decay(0.2, every=300)", "--plot", tmp_path / "p.png")
    assert bad.code == 1 and "First bad step: 0" in bad.out and "0.5 times" in bad.out
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    unbound = cli("check", log, "--against", "cosine(0.1)")
    assert (unbound.code, unbound.out) == (2, "") and "--steps" in unbound.err
    assert cli("check", tmp_path / "none.csv", "--against", "constant(1)").code == 2


def test_the_command_on_a_plan_in_epochs(cli, tmp_path):
    log = tmp_path / "summary.csv"
    log.write_text("epoch,lr\n" + "".join(f"{e},{0.1 / 10 ** (e // 30)}\n" for e in range(100)))
    for facts in ([], ["--steps-per-epoch", 500]):
        ran = cli("check", log, "--against", "recipes.resnet()", "--json", *facts)
        assert (ran.code, json.loads(ran.out)["unit"]) == (0, "epoch")
