"""A Flax model whose parameters, batches and Adam state are all float16, under `scalify`."""

from functools import partial

import flax.linen as nn
import jax
import numpy as np
import optax
from digits import Digits, compare

from fp8ref.jax import scalify
from fp8ref.scalify import as_scaled_array, asarray, tree

BATCH = 128
model = nn.Sequential([nn.Dense(512), nn.relu, nn.Dense(512), nn.relu, nn.Dense(10)])
adam = optax.adam(1e-3, eps=2**-14)  # the least that Optax accepts for float16


def loss(params, images, targets):
    return optax.softmax_cross_entropy(model.apply(params, images), targets).mean()


def update(params, state, images, targets):
    updates, state = adam.update(jax.grad(loss)(params, images, targets), state)
    return optax.apply_updates(params, updates), state


def to_float16(arrays, scale=1):
    return as_scaled_array(tree.astype(arrays, np.float16, floating_only=True), scale)


def train(digits: Digits, test: Digits, epochs: int, seed: int, scaled: bool) -> float:
    params = model.init(jax.random.key(seed), digits.images[:1])
    state = adam.init(params)
    images, targets = digits.images, np.eye(10, dtype=np.float32)[digits.labels]
    if scaled:
        params, images, targets = to_float16((params, images, targets))
        state = to_float16(state, scale=1e-4)
    step = jax.jit(scalify(update) if scaled else update)

    rng = np.random.default_rng(seed)
    for _ in range(epochs):
        order = rng.permutation(len(images))
        for batch in order[: len(order) // BATCH * BATCH].reshape(-1, BATCH):
            params, state = step(params, state, images[batch], targets[batch])

    logits = model.apply(asarray(params, np.float32), test.images)
    return float((logits.argmax(1) == test.labels).mean())


if __name__ == "__main__":
    compare(
        {
            "float32": partial(train, scaled=False),
            "float16, scalify": partial(train, scaled=True),
        }
    )
