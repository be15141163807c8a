"""Optax. A bound schedule is an Optax schedule."""

import jax
import optax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import lrplan as lp

images, labels = load_digits(return_X_y=True)
train_x, test_x, train_y, test_y = train_test_split(images / 16, labels, random_state=0)

schedule = lp.cosine(0.1, warmup="5%").bind(steps=300)
optimizer = optax.adamw(schedule)


def loss(weights):
    return optax.softmax_cross_entropy_with_integer_labels(train_x @ weights, train_y).mean()


def step(carried, _):
    weights, state = carried
    updates, state = optimizer.update(jax.grad(loss)(weights), state, weights)
    return (optax.apply_updates(weights, updates), state), None


weights = jax.numpy.zeros((64, 10))
(weights, _), _ = jax.lax.scan(step, (weights, optimizer.init(weights)), length=schedule.total)
print(f"held-out accuracy: {((test_x @ weights).argmax(axis=1) == test_y).mean():.1%}")
