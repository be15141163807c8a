"""What holds for every family and every composition."""

import copy
import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import families, periods, schedules, totals

import lrplan as lp

many = settings(max_examples=250)


def scalars(s, stop):
    return np.array([s(t) for t in range(stop)])


@many
@given(schedules)
def test_rates_are_floats_up_to_the_peak_and_numpy_agrees(s):
    rates = scalars(s, s.total + 3)
    assert type(s(0)) is type(s(np.int32(1))) is float
    assert rates.min() >= 0
    assert rates.max() <= s.peak * (1 + 1e-12)
    assert s.values().tolist() == rates[: s.total].tolist()
    order = np.random.default_rng(0).permutation(len(rates))
    assert s(order).tolist() == rates[order].tolist()


def test_the_peak_of_a_long_run_of_cycles():
    s = lp.one_cycle(1, total=1799).repeat() * lp.one_cycle(1, total=154_759)
    assert s.peak == s.values().max()


@many
@given(schedules)
def test_the_last_value_is_held_for_ever(s):
    later = [s.total + 1, 10 * s.total, 10**12]
    assert {s(t) for t in [*later, 10**30]} == set(s(later)) == {s(s.total)}


@many
@given(schedules)
def test_phases_tile_the_run(s):
    starts, stops = [p.start for p in s.phases], [p.stop for p in s.phases]
    assert [*starts, s.total] == [0, *stops]
    assert all(
        p.start < p.stop and (p.first, p.last) == (s(p.start), s(p.stop - 1)) for p in s.phases
    )


@many
@given(schedules)
def test_every_form_round_trips(s):
    for twin in (
        lp.parse(str(s)),
        lp.parse(repr(s)),
        lp.from_dict(json.loads(json.dumps(s.to_dict()))),
        pickle.loads(pickle.dumps(s)),
        copy.deepcopy(s),
    ):
        assert twin == s
        assert hash(twin) == hash(s)
        assert twin.values().tolist() == s.values().tolist()
    assert s != s.shift(1)


@many
@given(
    st.sampled_from([lp.cosine, lp.linear, lp.polynomial, lp.wsd]),
    st.floats(1e-6, 10),
    st.floats(0, 1),
    st.integers(0, 30),
    totals,
)
def test_ends_and_boundaries_are_exact(family, peak, floor, warmup, total):
    s = family(peak, warmup=warmup, end=peak * floor, total=total)
    assert s(warmup) == s(max(warmup - 1, 0)) == s.peak == peak
    assert s(total) == peak * floor
    assert (np.diff(s.values(total + 1)[warmup:]) <= 1e-15 * peak).all()


@many
@given(schedules, schedules, st.integers(1, 40))
def test_the_algebra_is_pointwise(a, b, n):
    t = np.arange(a.total + b.total + 5)

    def same(ours, expected):
        np.testing.assert_allclose(ours, expected, rtol=1e-12, atol=1e-15)

    same((a * b)(t), a(t) * b(t))
    same((np.float64(0.3) * a)(t), 0.3 * a(t))
    same(a.shift(n)(t), a(t + n))
    same(a.repeat()(t), a(t % a.total))
    same(a.clip(low=1e-3)(t), np.maximum(a(t), 1e-3))
    same(a.stairs(n)(t), a(t // n * n))
    same(lp.chain(a, b)(t), np.where(t < a.total, a(t), b(np.maximum(t - a.total, 0))))


@many
@given(schedules, totals, periods)
def test_a_cooldown_keeps_the_past(s, at, over):
    branch = s.cooldown(at=at, over=over)
    assert scalars(branch, at + 1).tolist() == scalars(s, at + 1).tolist()
    assert (branch.total, branch(at + over)) == (at + over, 0)


@many
@given(schedules, st.floats(0, 0.999), totals)
def test_an_extension_keeps_the_past_and_does_not_jump(s, share, more):
    at = int(share * s.total)
    longer = s.extend(at=at, total=s.total + more)
    assert scalars(longer, at).tolist() == scalars(s, at).tolist()
    assert longer(at) == pytest.approx(s(at), rel=1e-9, abs=1e-15)
    assert longer.total == s.total + more


@many
@given(
    st.sampled_from([lp.cosine, lp.linear, lp.wsd]),
    st.sampled_from([0, 20, "5%"]),
    st.sampled_from([0, "10%"]),
    st.integers(0, 999),
    st.integers(1001, 5000),
)
def test_an_extension_decays_smoothly_to_the_same_end(family, warmup, end, at, total):
    s = family(1.0, warmup=warmup, end=end, total=1000)
    rates = s.extend(at=at, total=total).values(total + 1)
    assert rates[-1] == s(1000)
    assert rates.max() == pytest.approx(1.0)
    changes = np.diff(rates[rates.argmax() :])
    assert changes.min() > -0.006
    assert changes.max() < 1e-12


def test_extending_a_flat_stretch_gives_the_longer_run():
    extended = lp.wsd(1, warmup=10, total=1000).extend(at=700, total=1500)
    assert extended.values().tolist() == lp.wsd(1, warmup=10, total=1500).values().tolist()


def test_a_rewarm_climbs_back_to_the_longer_run():
    s = lp.wsd(1, total=100)
    with pytest.raises(lp.ScheduleError, match="rewarm="):
        s.extend(at=100, total=300)
    again = s.extend(at=100, total=300, rewarm=10)
    assert again([99, 100, 105, 110, 240, 270, 300]) == pytest.approx([0.05, 0, 0.5, 1, 1, 0.5, 0])


@given(families)
def test_a_schedule_is_immutable_and_shows_in_a_notebook(s):
    with pytest.raises(AttributeError):
        s.total = 3
    assert "<polyline" in s._repr_svg_()
