"""A schedule inside Optax's own transformations, and under JAX's."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import lrplan as lp

S = lp.linear(0.5, total=20)
RATES = [0.5 * (1 - step / 20) for step in range(20)]


def scanned(optimizer, steps):
    """The final state, and each update to one weight whose gradient is -1."""

    def step(state, _):
        update, state = optimizer.update(jnp.float32(-1), state, jnp.float32(0))
        return state, update

    return jax.lax.scan(step, optimizer.init(jnp.float32(0)), length=steps)


def logged(make):
    return lambda s: optax.inject_hyperparams(lambda learning_rate: make(learning_rate))(s)


@pytest.mark.parametrize(
    "make", [optax.sgd, logged(optax.sgd), lambda s: optax.apply_if_finite(optax.sgd(s), 5)]
)
def test_rates_and_a_longer_plan_on_a_resume(make):
    state, rates = scanned(make(S), 15)
    assert rates.tolist() == pytest.approx(RATES[:15], abs=1e-7)
    assert lp.optax.updates_made(state) == 15
    longer = "linear(0.5, total=40)"
    with pytest.raises(lp.ScheduleError, match="would jump") as refusal:
        lp.optax.resume(state, str(S), longer)
    assert "start=" not in str(refusal.value)
    assert lp.optax.resume(state, S, longer, on_change="extend") == S.extend(at=15, total=40)


def test_a_sweep_over_peaks_under_vmap():
    shape, peaks = lp.linear(1.0, total=20), jnp.array([0.5, 0.05])
    for product in (lambda peak: peak * shape, lambda peak: shape * peak):
        rates = jax.vmap(lambda peak, times=product: scanned(optax.sgd(times(peak)), 20)[1])(peaks)
        np.testing.assert_allclose(rates, [RATES, np.divide(RATES, 10)], rtol=1e-6)


def test_the_gradient_of_a_run_in_its_peak():
    def distance(peak):
        return scanned(optax.sgd(peak * lp.linear(1.0, total=20)), 20)[1].sum()

    assert jax.grad(distance)(0.5) == pytest.approx(10.5)


@pytest.mark.parametrize("build", [lambda peak: lp.linear(peak, total=20), S.with_peak])
def test_a_traced_argument_is_told_to_multiply(build):
    with pytest.raises(lp.ScheduleError, match=r"peak \* "):
        jax.vmap(lambda peak: build(peak)(0))(jnp.ones(2))


def test_join_schedules_with_and_without_jit():
    optimizer = optax.sgd(optax.join_schedules([lp.ramp(0.0, 0.5, over=5), S], [5]))
    expected = pytest.approx([0.0, 0.1, 0.2, 0.3, 0.4, *RATES[:5]], abs=1e-7)
    assert scanned(optimizer, 10)[1].tolist() == expected
    state, rates = optimizer.init(jnp.float32(0)), []
    for _ in range(10):
        update, state = optimizer.update(jnp.float32(-1), state)
        rates.append(float(update))
    assert rates == expected


def test_the_logged_rate_with_bfloat16_weights():
    optimizer = logged(optax.adamw)(S)

    def step(carried, _):
        weights, state = carried
        updates, state = optimizer.update(-jnp.ones_like(weights), state, weights)
        seen = updates[0], state.hyperparams["learning_rate"]
        return (optax.apply_updates(weights, updates), state), seen

    weights = jnp.zeros(3, jnp.bfloat16)
    _, (updates, rates) = jax.lax.scan(step, (weights, optimizer.init(weights)), length=5)
    assert rates.tolist() == pytest.approx(RATES[:5], rel=1e-6)
    assert updates.tolist() == pytest.approx(RATES[:5], rel=0.02)  # Adam's moments are bfloat16
