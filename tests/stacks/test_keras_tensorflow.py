"""Keras on TensorFlow. Run with KERAS_BACKEND=tensorflow, along with tests/keras_loops."""

import sys
from math import cos, pi
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from strategies import schedules

import lrplan as lp

tf = pytest.importorskip("tensorflow")
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
sys.path.append(str(Path(__file__).parents[1] / "keras_loops"))

import keras  # noqa: E402
from keras.optimizers import SGD, LossScaleOptimizer  # noqa: E402
from keras_tape import close_to, data, fit, line, new_model, rates  # noqa: E402

from lrplan.keras import FromFit, Schedule  # noqa: E402

PLAN = lp.linear(0.1)
ENDLESS = {
    "inverse_sqrt(0.1, warmup=4)": lambda t: 0.1 * min((t + 1) / 4, (4 / (t + 1)) ** 0.5),
    "step_decay(0.1, every=3, gamma=0.5)": lambda t: 0.1 * 0.5 ** (t // 3),
    "restarts(0.1, period=5)": lambda t: 0.05 * (1 + cos(pi * (t % 5) / 5)),
}


def test_the_backend():
    assert keras.backend.backend() == "tensorflow"


@settings(max_examples=40)
@given(schedules)
def test_any_schedule_in_a_graph_and_under_xla(s):
    steps = np.arange(s.total + 3)
    for compiled in (s, tf.function(s), tf.function(s, jit_compile=True)):
        np.testing.assert_allclose(compiled(tf.constant(steps)), s(steps), atol=1e-12 * s.peak)


@pytest.mark.parametrize(
    "s",
    [
        lp.restarts(1, period=10, growth=2, decay=0.5, warmup=5),
        lp.cyclic(0.1, 1, period=7, decay=0.9) * lp.exponential(1, gamma=1 - 1e-9),
        lp.restarts(1, period="25%").bind(steps=10_001),
        lp.interpolate([0, 10**9, 10**10], [0, 1, 0]),
        lp.chain(*(lp.ramp(i % 3, i % 5, over=7, shape="cosine") for i in range(1000))),
    ],
    ids=["restarts", "product", "uneven cycles", "points", "a thousand phases"],
)
def test_far_steps_one_at_a_time_under_xla(s):
    step = tf.Variable(0, dtype="int64")
    rate = tf.function(lambda: s(step), jit_compile=True)
    for t in (0, 14, 15, 6999, 2**24 + 1, 2**31, 10**10 - 1):
        step.assign(t)
        assert float(rate()) == pytest.approx(s(t), rel=1e-9, abs=1e-300)


@pytest.mark.parametrize("text", ENDLESS)
@pytest.mark.parametrize("mode", [{"jit_compile": True}, {"run_eagerly": True}], ids=str)
def test_endless_schedules_on_unsized_data(text, mode):
    unsized = tf.data.Dataset.from_tensor_slices(data(6)).filter(lambda x, y: True).batch(1)
    model = new_model(SGD(Schedule(text)), **mode)
    fit(model, on=unsized, epochs=2)
    assert rates(model) == close_to(map(ENDLESS[text], range(12)))
    with pytest.raises(lp.ScheduleError, match="steps_per_epoch="):
        fit(new_model(SGD(Schedule(PLAN))), FromFit(), on=unsized)


def test_xla_with_loss_scaling_accumulation_and_a_plateau():
    x, y = data(5)
    x[2] = np.inf
    optimizer = LossScaleOptimizer(SGD(Schedule(PLAN), gradient_accumulation_steps=2))
    model = new_model(optimizer, jit_compile=True)
    callback = FromFit(plateau=lp.Plateau(factor=0.5, patience=0), monitor="val_loss")
    fit(model, callback, on=(x, y), epochs=4, validation_data=data(1))
    scales = [1, 1, 1, 1, 0.5, 0.5, 0.25, 0.25]
    used = [2 * cell for cell in rates(model) if cell][::2]
    assert used == close_to(rate * scale for rate, scale in zip(line(10), scales, strict=False))


def test_two_replicas():
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    assert strategy.num_replicas_in_sync == 2
    with strategy.scope():
        layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((1,)), layer])
        model.compile(SGD(Schedule(PLAN)), "mae")
    weights = [0.0]
    recorder = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: weights.append(layer.get_weights()[0].item())
    )
    halver = keras.callbacks.LearningRateScheduler(lambda epoch, lr: lr / 2 if epoch else lr)
    pairs = tf.data.Dataset.from_tensor_slices(data(8)).batch(2)
    fit(model, FromFit(), halver, recorder, on=pairs, epochs=2)
    assert np.diff(weights) == pytest.approx(line(8)[:4] + line(8, 0.05)[4:], abs=1e-6)


class GAN(keras.Model):
    """Two optimizers that `fit` does not know of. Each trains one more cell at each update."""

    def __init__(self, d_rate, g_rate, d_steps=1):
        super().__init__()
        self.compile()
        self.d_optimizer, self.g_optimizer, self.d_steps = SGD(d_rate), SGD(g_rate), d_steps
        self.d_cells, self.g_cells = (self.add_weight((64,), "zeros") for _ in range(2))

    def call(self, x):
        return x

    def train_step(self, data):
        updates = [(self.d_optimizer, self.d_cells)] * self.d_steps
        for optimizer, cells in [*updates, (self.g_optimizer, self.g_cells)]:
            optimizer.apply([-tf.one_hot(optimizer.iterations, 64)], [cells])
        return {"loss": tf.constant(1.0)}

    def rates(self):
        return [[x for x in cells.numpy().tolist() if x] for cells in (self.d_cells, self.g_cells)]


def test_a_gan_whose_optimizers_share_a_schedule():
    rate = Schedule(PLAN)
    gan = GAN(rate, rate)
    history = fit(gan, FromFit(), epochs=2)
    assert gan.rates() == [close_to(line(8))] * 2
    assert history["learning_rate_d_optimizer"] == close_to(line(8)[3::4])


def test_a_critic_that_updates_three_times_for_each_batch():
    with pytest.raises(lp.ScheduleError, match=r"d_optimizer took 3 .*steps=24,"):
        fit(GAN(Schedule(PLAN), Schedule(PLAN), d_steps=3), FromFit(), epochs=2)
    gan = GAN(Schedule(PLAN.bind(steps=24)), Schedule(PLAN), d_steps=3)
    fit(gan, FromFit(), epochs=2)
    assert gan.rates() == [close_to(line(24)), close_to(line(8))]


def test_a_train_step_with_a_tf_function_of_its_own():
    class Compiled(GAN):
        @tf.function
        def train_step(self, data):
            return super().train_step(data)

    gan = Compiled(Schedule(PLAN), Schedule(PLAN))
    fit(gan, FromFit(plateau=lp.Plateau(factor=0.5, patience=0), monitor="loss"), epochs=3)
    assert gan.rates() == [close_to(line(12)[:8] + line(12, 0.05)[8:])] * 2
    with pytest.raises(lp.ScheduleError, match=r"tf\.function"):
        fit(gan, FromFit(start=0))
