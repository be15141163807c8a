"""A Keras model that writes the rate of every update into its own weights.

Batch `i` trains weight `i` alone, from 0 and with a gradient of -1. No callback is needed to read
the rates, and a checkpoint holds those that came before it.
"""

import keras
import numpy as np
import pytest

BATCHES = 4


@keras.saving.register_keras_serializable(package="tests")
class Tape(keras.layers.Layer):
    def build(self, _=None):
        self.cells = self.add_weight(shape=(64,), initializer="zeros")
        self.used = self.add_weight(shape=(), initializer="zeros", trainable=False)

    def call(self, x, training=False):
        here = keras.ops.equal(keras.ops.arange(64, dtype="float32"), self.used)
        if training:
            self.used.assign_add(1.0)
        return x * keras.ops.sum(self.cells * keras.ops.cast(here, "float32"))

    def read(self):
        return self.cells.numpy()[: int(self.used.numpy())].tolist()


def new_model(optimizer=None, **options):
    model = keras.Sequential([keras.Input((1,)), Tape()])
    if optimizer is not None:
        model.compile(optimizer, "mae", **options)
    return model


def rates(model, accumulation=1):
    return [
        cell * accumulation for cell in model.layers[0].read()[accumulation - 1 :: accumulation]
    ]


def data(batches=BATCHES):
    return np.ones((batches, 1), "float32"), np.full((batches, 1), 1e3, "float32")


def fit(model, *callbacks, on=None, **options):
    """Train on batches of one, from arrays unless `on` gives other data."""
    given = data() if on is None else on
    if isinstance(given, tuple):
        options.update(x=given[0], y=given[1], batch_size=1)
    else:
        options.update(x=given)
    return model.fit(callbacks=list(callbacks), shuffle=False, verbose=0, **options).history


def line(total, peak=0.1):
    """The rates of `linear(peak)` over so many steps, worked without lrplan."""
    return [peak * (1 - step / total) for step in range(total)]


def close_to(values):
    return pytest.approx(list(values), rel=1e-5, abs=1e-8)


class Crash(keras.callbacks.Callback):
    """Stops the fit with an error once so many batches are done."""

    def __init__(self, after):
        super().__init__()
        self.left = after

    def on_train_batch_begin(self, batch, logs=None):
        if not self.left:
            raise InterruptedError
        self.left -= 1
