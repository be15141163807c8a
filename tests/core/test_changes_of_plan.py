"""Long histories of extend and cooldown, and with_peak."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from strategies import schedules

import lrplan as lp
from lrplan.control.resume import reconcile


def test_a_thousand_extensions():
    s, taken = lp.cosine(1, warmup=5, end="10%", total=40), []
    for i in range(1, 1001):
        taken += [s(t) for t in range(len(taken), 20 * i)]
        s = s.extend(at=20 * i, total=20 * i + 40)
    assert s.values(len(taken)).tolist() == taken
    assert (np.diff(s.values()[5:]) <= 0).all()
    assert s(s.total) == 0.1
    stored = json.loads(json.dumps(s.to_dict()))
    for twin in (lp.parse(str(s)), lp.from_dict(stored), pickle.loads(pickle.dumps(s))):
        assert (twin, hash(twin)) == (s, hash(s))
        assert twin.values().tolist() == s.values().tolist()


def test_hundreds_of_cooldowns_and_rewarms():
    s = lp.constant(1)
    for start in range(10, 6000, 20):
        s = s.cooldown(at=start, over=4).extend(at=start + 4, total=start + 40, rewarm=2)
    one_round = [1] * 11 + [0.75, 0.5, 0.25, 0, 0.5] + [1] * 4
    assert s.values(6000).tolist() == one_round * 300


def test_hundreds_of_changes_before_the_facts_are_known():
    plan, s = lp.linear(1, total="2ep"), lp.linear(1, total=20)
    for epoch in range(1, 401):
        plan = plan.extend(at=f"{epoch}ep", total=f"{epoch + 2}ep")
        s = s.extend(at=10 * epoch, total=10 * epoch + 20)
    assert plan.bind(steps_per_epoch=10).values().tolist() == s.values().tolist()
    assert plan.bind(steps_per_epoch=20).total == 2 * s.total


def test_binding_the_length_again_between_changes_adds_no_depth():
    s = lp.linear(1, total=20)
    for taken in range(10, 1000, 10):
        s = s.bind(steps=s.total).extend(at=taken, total=taken + 20)
    assert s.total == 1010


def test_the_limit_on_changes_is_checked_before_any_is_made():
    change = {"call": "cooldown", "at": "not a length", "over": 1}
    with pytest.raises(lp.ScheduleError, match="2,000 times"):
        lp.parse("constant(1)" + ".cooldown(at=never, over=1)" * 2001)
    with pytest.raises(lp.ScheduleError, match="2,000 times"):
        lp.from_dict({"format": 1, **change, "schedule": "constant(1)", "after": [change] * 2000})


def test_an_extension_never_rises_above_the_peak():
    # Step 230 is high in a cycle of 200, but low in the longer run's cycle of 300.
    s = lp.restarts(1, period="20%", total=1000)
    rates = s.extend(at=230, total=1500).values()
    assert rates[230] == pytest.approx(s(230))
    assert rates.max() == 1


def test_a_resume_notices_a_change_of_one_in_ten_million():
    saved = lp.cosine(1, total=1000)
    with pytest.raises(lp.ScheduleError, match="differs"):
        reconcile(saved, lp.cosine(1 + 1e-7, total=1000), 500, "error", "lr")
    same_but_for_rounding = 10 * lp.cosine(0.1, total=1000)
    assert reconcile(saved, same_but_for_rounding, 500, "error", "lr") == same_but_for_rounding


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("cosine(3e-4, warmup=1%, end=10%)", "cosine(1e-3, warmup=1%, end=10%)"),
        ("wsd(3e-4, end=3e-5).bind(steps=90)", "wsd(1e-3, end=1e-4).bind(steps=90)"),
        ("exponential(2, rate=0.1)", "exponential(1e-3, rate=0.1)"),
        ("chain(ramp(0, 2, over=5), ramp(to=1))", "chain(ramp(0, 1e-3, over=5), ramp(to=5e-4))"),
        ("0.5 * linear(1)", "0.5 * linear(2e-3)"),
        ("noam(4, warmup=25)", "0.01 * noam(4, warmup=25)"),
    ],
)
def test_with_peak_is_the_same_call(before, after):
    assert lp.parse(before).with_peak(1e-3) == lp.parse(after)


@given(schedules)
def test_with_peak_moves_every_rate_in_proportion(s):
    if s.peak:
        moved = s.with_peak(0.25)
        np.testing.assert_allclose(moved.values(), s.values() * 0.25 / s.peak, atol=1e-9)


def test_with_peak_needs_a_peak():
    with pytest.raises(lp.ScheduleError, match="0 throughout"):
        lp.constant(0).with_peak(1)
