"""Periods that are not whole steps, a number of cycles, and lengths in time."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lrplan as lp

QUARTERS = {
    "restarts": lp.restarts(1, period="25%"),
    "cycles": lp.restarts(1, cycles=4),
    "cyclic": lp.cyclic(0, 1, period="25%"),
    "a share, repeated": lp.cosine(1, total="25%").repeat(),
    "repeated four times": lp.cosine(1).repeat(4),
    "phases, repeated": lp.chain(lp.ramp(0, 1, over="5%"), lp.ramp(to=0, over="20%")).repeat(),
}


@pytest.mark.parametrize("steps", [1001, 1002, 1003, 4690])
@pytest.mark.parametrize("name", QUARTERS)
def test_four_cycles_end_with_the_run(name, steps):
    s = QUARTERS[name].bind(steps=steps)
    assert s.cycle_ends() == [round(Fraction(steps * i, 4)) for i in (1, 2, 3, 4)]
    assert s(steps - 1) < 0.011
    assert s(steps) == 0


def test_each_cycle_is_a_whole_cosine():
    s = lp.restarts(1, period="25%", decay=0.5).bind(steps=4690)
    expected = [
        0.5**cycle * (1 + math.cos(math.pi * t / (stop - start))) / 2
        for cycle, (start, stop) in enumerate(pairwise([0, 1172, 2345, 3518, 4690]))
        for t in range(stop - start)
    ]
    assert s.values() == pytest.approx(expected, abs=1e-15)


def test_drops_and_stairs_do_not_drift_from_the_epochs():
    epochs = [round(Fraction(7 * i, 2)) for i in range(1, 200)]
    for plan in (lp.step_decay(1, every="1ep", gamma=0.99), lp.linear(1).stairs("1ep")):
        rates = plan.bind(steps=700, steps_per_epoch=3.5).values()
        assert (np.flatnonzero(np.diff(rates)) + 1).tolist() == epochs


def test_an_endless_schedule_keeps_to_its_tokens_far_out():
    s = lp.restarts(1, period="1B tok").bind(tokens_per_step=4_194_304)
    start = round(Fraction(10**9 * 123_457, 4_194_304))
    assert s(start) == s([start])[0] == 1
    assert s(start - 1) < 1e-4


def test_round_period_gives_equal_cycles():
    s = lp.restarts(1, period="25%", total=1002, round_period=True)
    assert s.cycle_ends() == [250, 500, 750, 1000]


@given(
    st.integers(1, 9), st.sampled_from([1, 1.3, 1.5, 2]), st.integers(0, 99), st.integers(0, 9999)
)
def test_cycles_share_the_steps_after_the_warmup(cycles, growth, warmup, more):
    total = 700 + more
    s = lp.restarts(1, cycles=cycles, growth=growth, warmup=warmup, end=0.1, total=total)
    weights = np.cumsum(float(growth) ** np.arange(cycles))
    ends = s.cycle_ends()
    assert ends == pytest.approx(warmup + (total - warmup) * weights / weights[-1], abs=0.501)
    assert (ends[-1], s(total)) == (total, 0.1)
    assert [s(start) for start in (warmup, *ends[:-1])] == [1] * cycles


def test_cycles_follow_the_length_that_is_bound():
    plan = lp.restarts(0.1, cycles=3, warmup=100)
    assert plan.bind(steps=1000).cycle_ends() == [400, 700, 1000]
    with pytest.raises(lp.ScheduleError, match="steps="):
        plan(0)


@pytest.mark.parametrize(
    ("time", "written", "milliseconds"),
    [
        ("90s", "90s", 90_000),
        ("30min", "30min", 1_800_000),
        ("2h", "2h", 7_200_000),
        ("120 Minutes", "2h", 7_200_000),
        ("1.5 hours", "90min", 5_400_000),
        ("2 days", "48h", 172_800_000),
        ("0.0035 sec", "0.0035s", 4),  # an exact tie, which the float 0.001 would round down
    ],
)
def test_times(time, written, milliseconds):
    s = lp.linear(1, total=time)
    assert str(s) == f"linear(1, total={written})"
    assert lp.parse(f"linear(1, total={time})") == s == lp.from_dict(s.to_dict())
    assert s.bind(seconds_per_step=0.001).total == milliseconds


def test_a_time_budget():
    plan = lp.wsd(1, warmup="5min", total="2h")
    with pytest.raises(lp.ScheduleError, match="seconds_per_step="):
        plan(0)
    s = plan.bind(seconds_per_step=0.5)
    assert [phase.stop for phase in s.phases] == [600, 11_520, 14_400]
    assert lp.parse(str(s)) == s
