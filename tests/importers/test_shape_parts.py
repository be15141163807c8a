"""The shapes that imported schedules need."""

import math

import numpy as np
import pytest

import lrplan as lp


def between(f, begin, end):
    return lambda x: (f(begin + (end - begin) * x) - f(end)) / (f(begin) - f(end))


@pytest.mark.parametrize(
    ("shape", "ahead"),
    [
        ("exponential", lambda x: 2 * 0.5**x - 1),
        ("exponential[0:3]", lambda x: (0.125**x - 0.125) / 0.875),
        ("tanh", between(np.tanh, -7, 3)),
        ("cosine[0.25:1]", between(np.cos, math.pi / 4, math.pi)),
        ("sqrt[1:0]", lambda x: np.sqrt(1 - x)),
    ],
)
def test_shape_on_every_backend(shape, ahead):
    import jax
    import torch

    schedule = lp.parse(str(lp.ramp(1, 0, over=50, shape=shape)))
    expected = ahead(np.minimum(np.arange(60), 50) / 50)
    np.testing.assert_allclose([schedule(t) for t in range(60)], expected, atol=1e-14)
    np.testing.assert_allclose(schedule.values(60), expected, atol=1e-14)
    np.testing.assert_allclose(schedule(torch.arange(60)), expected, atol=1e-6)
    np.testing.assert_allclose(jax.jit(schedule)(np.arange(60)), expected, atol=1e-6)


@pytest.mark.parametrize("shape", ["cosine[0:2]", "cosine[1:1]", "linear[0:1]", "cosine[-1:1]"])
def test_a_bad_part_is_refused(shape):
    with pytest.raises(lp.ScheduleError, match="shape"):
        lp.ramp(1, 0, over=5, shape=shape)
