"""`identify` gives back the schedule that a log was drawn from."""

import json
import random
from contextlib import suppress

import numpy as np
import pytest

import lrplan as lp
from lrplan.analysis.checking import CannotTell, check
from lrplan.analysis.identifying import identify
from lrplan.analysis.losses import loss_events

TEXTS = [
    "constant(3e-4)",
    "constant(3e-4, warmup=200)",
    "linear(5e-5, total=3000)",
    "linear(5e-5, warmup=187, warmup_from=0, end=10%, total=3000)",
    "cosine(3e-4, warmup=300, end=10%, total=3000)",
    "cosine(3e-4, warmup=300, warmup_from=0, total=4321)",
    "cosine(1e-3, warmup=300, warmup_from=1e-6, total=3000)",
    'cosine(1e-3, warmup=300, warmup_shape="cosine", total=3000)',
    'cosine(1e-3, warmup=300, warmup_shape="log", total=3000)',
    'linear(1e-3, warmup=300, warmup_shape="sqrt", total=3000)',
    "linear(1e-3, warmup=300, warmup_shape=2, total=3000)",
    'constant(1e-3, warmup=300, warmup_from=1%, warmup_shape="geometric")',
    "polynomial(0.01, power=0.9, total=3000)",
    "polynomial(0.01, power=2, warmup=100, end=1%, total=3000)",
    "wsd(3e-4, warmup=100, total=3000)",
    'wsd(3e-4, decay=10%, shape="sqrt", total=3000)',
    'wsd(3e-4, warmup=100, decay=1000, shape="cosine", end=10%, total=3000)',
    "step_decay(0.1, every=700, gamma=0.5)",
    "multistep(0.1, milestones=[1500, 2250], warmup=100)",
    "exponential(0.1, gamma=0.999)",
    "exponential(0.1, gamma=0.96, every=100)",
    "exponential(0.1, rate=2e-3)",
    "inverse_time(0.1, timescale=200)",
    "inverse_time(0.1, timescale=200, power=0.75)",
    "inverse_sqrt(1e-3, warmup=400)",
    "inverse_sqrt(1e-3, warmup=400, warmup_from=0)",
    "noam(512, warmup=400)",
    "restarts(0.1, period=500)",
    "restarts(0.1, period=200, growth=2, decay=0.5, warmup=100, end=1%)",
    "cyclic(10%, 0.1, period=800, decay=0.5)",
    'one_cycle(0.1, rise=900, shape="cosine", total=3000)',
    "cosine(0.1, total=3000).stairs(100)",
    "chain(ramp(1e-6, 1e-3, over=300), cosine(1e-3, end=1%, total=3000).shift(300))",
    "chain(ramp(0, 0.1, over=200), hold(0.1, over=800), hold(0.03, over=500), hold(0.02))",
    "chain(hold(0.1, over=1000), hold(0.03, over=1500), hold(0.02))",
]


@pytest.mark.parametrize("text", TEXTS)
def test_every_family_and_warmup(text):
    steps = np.arange(0, 3000, 10)
    found = identify(steps, lp.parse(text)(steps))
    assert (str(found.schedule), found.exact) == (text, True)


@pytest.mark.parametrize("spelling", ["{:.1e}", "{:.3e}", "{:.6f}", "{:.7e}"])
def test_rounded_rates(spelling):
    truth, steps = lp.cosine(3e-4, warmup=300, end="10%", total=3000), np.arange(0, 3000, 7)
    assert identify(steps, [float(spelling.format(r)) for r in truth(steps)]).schedule == truth


@pytest.mark.parametrize(
    ("every", "skips"), [(10, []), (1, [0, 1, 2, 5, 40]), (10, range(18)), (25, [1, 2, 30, 2200])]
)
def test_a_trainer_log_with_skipped_updates(every, skips):
    truth, steps = (
        lp.linear(2e-5, warmup=150, warmup_from=0, total=3000),
        np.arange(every, 3001, every),
    )
    found = identify(steps, truth(np.maximum(steps - 1 - np.searchsorted(skips, steps - 1), 0)))
    assert (found.schedule, found.offset, found.skipped) == (truth, 1, len(skips))


def test_a_warmup_before_the_first_entry():
    steps = np.arange(500, 5001, 500)
    found = identify(steps, 5e-5 * (5000 - steps) / 4900)
    assert str(found.schedule) == "linear(5e-5, warmup=100, total=5000)"
    assert "guess" in found.notes[0]


@pytest.mark.parametrize(
    ("rates", "problem"),
    [
        ([0.1, 0.05], "Too few"),
        ([0.1, 0.03, 0.07, 0.02], "Too few"),
        (np.arange(1, 40) / 1000, "within its warmup"),
        (np.random.default_rng(0).random(100), "Nothing fits"),
        (2 + np.sin(np.arange(200) ** 1.5 / 100), "Nothing fits"),
    ],
)
def test_it_says_when_it_cannot_tell(rates, problem):
    found = identify(np.arange(len(rates)), rates)
    assert found.schedule is None and problem in found.problem


def test_a_few_rounded_rows_from_the_middle_of_a_run_name_no_family():
    found = identify([39, 40, 41, 42], [0.00091, 0.000905, 0.000901, 0.000896])
    assert found.schedule is None and "starts late" in found.problem


@pytest.mark.filterwarnings("error")
def test_odd_numbers_raise_nothing():
    rng = random.Random(0)
    plans = [lp.constant(0), lp.cosine(0.1, warmup=1, total=2), lp.restarts(1, period=3, growth=2)]
    plans += [lp.wsd(0.1, warmup=5, total=10**15), lp.noam(512), lp.exponential(1, gamma=2)]
    for _ in range(25):
        count = rng.choice([1, 2, 3, 5, 9, 30])
        steps = np.cumsum(rng.choices(rng.choice([[1], [1, 2, 100], [1, 10**13]]), k=count))
        pool = rng.sample(
            [0, 0.1, 0.05, 1, 5e-324, 1e-300, 1e29, -1e-9, rng.random()], rng.randint(1, 5)
        )
        rates = rng.choice([list, sorted, lambda r: sorted(r)[::-1]])(rng.choices(pool, k=count))
        with suppress(CannotTell):
            verdict = check(rng.choice(plans), steps, rates)
            assert verdict.passed or verdict.first_bad_step in steps
        with suppress(CannotTell):
            found = identify(steps, rates)
            assert (found.schedule is None) != (found.problem is None)
        assert all(event.step in steps for event in loss_events(steps, rates, steps, rates))


def test_the_command(cli, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("epoch,lr\n" + "".join(f"{e + 1},{0.1 * (1 - e / 20)}\n" for e in range(20)))
    ran = cli("identify", log, "--plot", tmp_path / "fit.svg")
    assert (ran.code, ran.out) == (0, "linear(0.1, total=20)\n")
    assert "0% of the peak" in ran.err and "epochs" in ran.err and (tmp_path / "fit.svg").exists()
    assert json.loads(cli("identify", log, "--json").out)["schedule"] == "linear(0.1, total=20)"
    log.write_text("step,lr\n1,0.1\n")
    ran = cli("identify", log)
    assert (ran.code, ran.out) == (1, "") and "Too few" in ran.err
