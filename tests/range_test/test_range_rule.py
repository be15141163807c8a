"""The rule, on curves whose landmarks are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrplan import ScheduleError
from lrplan.lab.finding import judge, rising_rates, stopping_step

RATES = rising_rates().values()


def valley(falls, climbs):
    """3, then down to 1 between the two rates of `falls`, then up 2 a decade from `climbs`."""
    return np.interp(np.log10(RATES), np.log10([*falls, climbs, 1e3 * climbs]), [3, 1, 1, 7])


def test_the_sweep_rises_by_one_factor():
    assert rising_rates(1e-4, 1, 40).values() == pytest.approx(
        [10 ** (t / 10 - 4) for t in range(40)]
    )


def test_a_wide_valley_gives_three_times_the_foot():
    result = judge(RATES, valley((1e-4, 1e-3), climbs=1))
    assert result.verdict == "found"
    assert result.suggestion == pytest.approx(3 * 10**-3.3, rel=0.12)
    assert result.diverged_at == pytest.approx(10**0.5, rel=0.12)


def test_a_narrow_valley_gives_a_sixth_of_the_climb():
    result = judge(RATES, valley((1e-3, 1e-2), climbs=0.0101))
    assert result.suggestion == pytest.approx(10**-1.5 / 6, rel=0.2)


@pytest.mark.parametrize(("factor", "offset"), [(1e-6, 0), (1e6, 0), (1, -10), (1, -3), (1, 100)])
def test_the_units_of_the_loss_do_not_matter(factor, offset):
    losses = valley((1e-4, 1e-3), climbs=0.1)
    assert judge(RATES, factor * losses + offset).suggestion == judge(RATES, losses).suggestion


@pytest.mark.parametrize("seed", range(10))
def test_noise_and_a_bad_batch_barely_move_the_suggestion(seed):
    losses = valley((1e-4, 1e-3), climbs=1)
    noisy = losses + np.random.default_rng(seed).normal(0, 0.15, len(losses))
    noisy[60] = 30
    assert judge(RATES, noisy).suggestion == pytest.approx(3 * 10**-3.3, rel=0.35)


def test_noise_alone_is_not_a_fall_even_before_a_blow_up():
    random = np.random.default_rng(0)
    for _ in range(100):
        result = judge(RATES, random.normal(2, 0.3, len(RATES)) + RATES**2)
        assert (result.verdict, result.suggestion) == ("never fell", None)


@pytest.mark.parametrize(
    ("losses", "verdict", "advice"),
    [
        (np.full(200, 2.0), "never fell", "gradients reach"),
        (np.zeros(200), "never fell", "gradients reach"),
        ([1, 1e3, 1e9, np.inf], "never fell", "--low"),
        ([np.nan], "never fell", "not finite"),
        (1 + RATES, "never fell", "trained already"),
        (valley((1e-4, 1e-3), climbs=1e3), "never diverged", "--high"),
    ],
)
def test_no_number_is_made_up(losses, verdict, advice, tmp_path):
    result = judge(RATES, losses)
    assert (result.suggestion, result.verdict) == (None, verdict)
    assert advice in str(result)
    assert verdict in result.plot(tmp_path / "sweep.png").axes[0].get_title()


def test_a_collapse_to_chance_counts_as_divergence():
    result = judge(RATES, np.minimum(valley((1e-4, 1e-3), climbs=0.1), 2.9))
    assert result.diverged_at == pytest.approx(10**-0.5, rel=0.15)


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.floats(), st.integers(1, 30)), min_size=1, max_size=6))
def test_stopping_early_and_running_on_agree(stretches):
    losses = [loss for loss, length in stretches for _ in range(length)]
    stop = stopping_step(RATES, losses)
    whole = judge(RATES, losses)
    if stop is not None:
        assert stopping_step(RATES, losses[: stop + 1]) == stop
        assert stopping_step(RATES, losses[:stop]) is None
        assert judge(RATES, losses[: stop + 1]).message == whole.message
    assert whole.suggestion is None or 0 < whole.suggestion < whole.diverged_at


@pytest.mark.parametrize(
    "arguments", [{"low": 0}, {"high": np.nan}, {"low": 1, "high": 2}, {"steps": 5}, {"steps": 1e9}]
)
def test_a_bad_sweep_is_refused(arguments):
    with pytest.raises(ScheduleError, match=next(iter(arguments))):
        rising_rates(**arguments)
