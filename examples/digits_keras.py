"""Keras 3, on any backend: set KERAS_BACKEND to tensorflow, jax or torch."""

import keras
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import lrplan as lp

images, labels = load_digits(return_X_y=True)
train_x, test_x, train_y, test_y = train_test_split(images / 16, labels, random_state=0)

keras.utils.set_random_seed(0)
model = keras.Sequential([keras.layers.Dense(128, "relu"), keras.layers.Dense(10, "softmax")])
rate = lp.keras.Schedule(lp.cosine(2e-2, warmup="1ep"))
optimizer = keras.optimizers.AdamW(rate, gradient_accumulation_steps=2)
model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(train_x, train_y, epochs=15, verbose=0, callbacks=[lp.keras.FromFit()])
print(f"held-out accuracy: {model.evaluate(test_x, test_y, verbose=0)[1]:.1%}")
