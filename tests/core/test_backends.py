"""One formula on torch tensors and JAX tracers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from strategies import schedules

import lrplan as lp


@settings(max_examples=60)
@given(schedules)
def test_backends_agree(s):
    steps = np.arange(s.total + 3)
    expected = s(steps)
    tensor = torch.from_numpy(steps)
    for rates in (s(tensor), torch.vmap(s)(tensor)):
        np.testing.assert_allclose(rates, expected, rtol=0, atol=1e-12 * s.peak)
    for rates in (s(jnp.asarray(steps)), jax.jit(s)(steps)):
        assert rates.dtype == jnp.float32
        np.testing.assert_allclose(rates, expected, rtol=0, atol=1e-6 * s.peak + 1e-37)


@pytest.mark.parametrize(
    "text",
    [
        "cosine(3e-4, warmup=1%, total=100k)",
        "linear(3e-4, warmup=1%, total=100M)",
        "wsd(3e-4, shape=sqrt, total=100M)",
        "restarts(1, period=100k, growth=2, total=300k)",
        "exponential(1, gamma=0.999999, total=1M)",
    ],
)
def test_float32_is_accurate_to_the_first_and_last_steps(text):
    s = lp.parse(text)
    steps = np.r_[0:20, s.total - 20 : s.total].astype(np.int32)
    np.testing.assert_allclose(jax.jit(s)(steps), s(steps), rtol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "cosine(1, warmup=1B, total=1T)",
        "restarts(1, period=1B, growth=2)",
        "restarts(1, period=3B)",
        "step_decay(1, every=5B)",
        "interpolate([0, 1B, 10B], [0, 1, 0])",
    ],
)
def test_lengths_beyond_int32_under_jit(text):
    s, steps = lp.parse(text), np.array([0, 10**9, 2 * 10**9, 2**31 - 1], np.int32)
    np.testing.assert_allclose(jax.jit(s)(steps), s(steps), atol=1e-6)


def test_a_thousand_phases_trace_to_a_small_program():
    s = lp.chain(*(lp.ramp(i % 3, i % 5, over=7, shape="cosine") for i in range(1000)))
    steps = np.arange(7010)
    assert len(jax.make_jaxpr(s)(0).eqns) < 120
    np.testing.assert_allclose(jax.jit(s)(steps), s(steps), atol=4e-6)


def test_arrays_keep_their_shape():
    s = lp.constant(0.5)
    assert s(np.zeros((2, 3), np.uint8)).tolist() == [[0.5] * 3] * 2
    assert s(np.array([])).shape == (0,)
    assert jax.jit(s)(jnp.zeros((2, 3), int)).shape == (2, 3)
    assert s(torch.tensor(3.0)).shape == s(jnp.int32(3)).shape == ()


def test_a_tensor_on_another_device_is_never_read():
    s = lp.restarts(1, period=10, growth=2, decay=0.5, warmup=5) * lp.cosine(1, total=99)
    assert s(torch.arange(5, device="meta")).device.type == "meta"


@pytest.mark.parametrize("steps", [torch.tensor([1, -1]), jnp.array([0.5]), torch.tensor(True)])
def test_bad_steps_in_tensors(steps):
    with pytest.raises(lp.ScheduleError, match="whole number"):
        lp.constant(1)(steps)


def test_a_plain_function_cannot_be_traced():
    with pytest.raises(lp.ScheduleError, match="plain function"):
        jax.jit(lp.as_schedule(lambda step: 1.0))(0)


@pytest.mark.parametrize(
    "text",
    [
        "cosine(0.3, warmup=200k, warmup_shape=cosine, end=0.07, total=700k)",
        "exponential(0.3, gamma=0.99999, warmup=5, total=300k)",
        "restarts(0.3, period=150k, growth=2, decay=0.5, total=500k)",
        "restarts(0.3, period=140k, total=300k)",
        "step_decay(0.3, every=70k, total=300k).stairs(90k) * cyclic(0.1, 1, period=100k)",
    ],
)
def test_long_runs_of_consecutive_steps_agree_with_scattered_ones(text):
    s = lp.parse(text)
    rates = s.values(300_000 if s.total is None else s.total)
    np.testing.assert_allclose(rates, s(np.arange(len(rates))[::-1])[::-1], rtol=4e-15)
    np.testing.assert_array_equal(rates, s(np.arange(len(rates))))
    np.testing.assert_array_equal(s.cooldown(at=250_001, over=9).values(250_001), rates[:250_001])
    assert rates.max() == s(int(rates.argmax())) or "cyclic" in text
