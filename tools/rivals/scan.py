"""The churn job in plain JAX and Optax: one `lax.scan` over all its steps, and `vmap` for seeds.

    python scan.py ROWS.npz SEEDS

It trains a 12-6-6-1 network with Adam in float64, and prints its seconds, steps and last loss as
JSON. NumPy draws the weights and the batches, which takes less time than compiling `jax.random`.
"""

import json
import sys
import time
from itertools import pairwise
from typing import Any

import jax
import numpy as np
import optax

SIZES, EPOCHS, BATCH_SIZE = (12, 6, 6, 1), 50, 32
OPTIMIZER = optax.adam(0.001)

Layers = list[tuple[Any, Any]]  # each one's weight and bias


def draw(seed: int, rows: int) -> tuple[Layers, np.ndarray]:
    """Return Glorot's weights, and each step's rows. A short batch is filled up with -1."""
    random, layers = np.random.default_rng(seed), []
    for inputs, outputs in pairwise(SIZES):
        limit = np.sqrt(6 / (inputs + outputs))
        layers.append((random.uniform(-limit, limit, (inputs, outputs)), np.zeros(outputs)))
    order = np.full((EPOCHS, rows + -rows % BATCH_SIZE), -1, np.int32)
    for epoch in order:
        epoch[:rows] = random.permutation(rows)
    return layers, order.reshape(-1, BATCH_SIZE)


def loss(layers: Layers, x: jax.Array, y: jax.Array, is_real: jax.Array) -> jax.Array:
    for weight, bias in layers[:-1]:
        x = jax.nn.relu(x @ weight + bias)
    weight, bias = layers[-1]
    return optax.sigmoid_binary_cross_entropy(x @ weight + bias, y)[:, 0].mean(where=is_real)


def train(layers: Layers, batches: jax.Array, x: jax.Array, y: jax.Array) -> Any:
    """Return the trained layers with the optimizer's state, and each step's loss."""

    def step(carry: Any, rows: jax.Array) -> Any:
        layers, state = carry
        value, gradients = jax.value_and_grad(loss)(layers, x[rows], y[rows], rows >= 0)
        updates, state = OPTIMIZER.update(gradients, state)
        return (optax.apply_updates(layers, updates), state), value

    return jax.lax.scan(step, (layers, OPTIMIZER.init(layers)), batches)


def main(file: str, seeds: int) -> None:
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_enable_compilation_cache", False)
    jax.devices()  # starting the backend counts as importing
    with np.load(file) as arrays:
        x, y = arrays["x"], arrays["y"]

    started = time.perf_counter()
    drawn = [draw(seed, len(x)) for seed in range(seeds)]
    if seeds == 1:
        function, inputs = jax.jit(train), drawn[0]
    else:
        function = jax.jit(jax.vmap(train, in_axes=(0, 0, None, None)))
        inputs = jax.tree.map(lambda *arrays: np.stack(arrays), *drawn)
    drawn_at = time.perf_counter()
    compiled = function.lower(*inputs, x, y).compile()
    compiling = time.perf_counter() - drawn_at
    _, losses = jax.block_until_ready(compiled(*inputs, x, y))
    seconds = {"compile": compiling, "train": time.perf_counter() - started - compiling}

    by_epoch = np.array(losses).reshape(seeds, EPOCHS, -1)
    print(json.dumps(seconds | {"steps": losses.shape[-1], "loss": by_epoch[:, -1].mean()}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
