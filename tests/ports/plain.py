"""Training, saving and loading with nothing but the frameworks. These run in a model's process."""

from pathlib import Path

import numpy as np

STEPS = 15


def train_and_save(model, batches, folder):
    """Fit random targets with Adam, so that every weight and running statistic moves.

    Return the code of a build() that gives the trained model.
    """
    if model.framework == "keras":
        return _train_keras(model, batches, folder / "trained.weights.h5")
    if model.framework == "flax":
        return _train_flax(model, batches, folder / "trained.msgpack")
    import torch

    module = model.module
    optimizer = torch.optim.Adam([each for each in module.parameters() if each.requires_grad], 0.01)
    for step in range(STEPS):
        outputs = model.forward(model.to_tensors(batches[step % len(batches)]), training=True)
        optimizer.zero_grad()
        sum(((y - torch.tensor(_targets(y.shape))) ** 2).mean() for y in outputs).backward()
        optimizer.step()
    torch.save(module.state_dict(), folder / "trained.pt")
    return f"""
untrained = build
def build():
    import torch
    built = untrained()
    module = built[0] if isinstance(built, tuple) else built
    module.load_state_dict(torch.load({str(folder / "trained.pt")!r}))
    return built
"""


def _train_keras(model, batches, path):
    import keras
    import tensorflow as tf

    optimizer, variables = keras.optimizers.Adam(0.01), model.model.trainable_weights

    @tf.function
    def step(tensors):
        with tf.GradientTape() as tape:
            outputs = model.forward(tensors, training=True)
            loss = sum(tf.reduce_mean((y - _targets(y.shape)) ** 2) for y in outputs)
        optimizer.apply(tape.gradient(loss, variables), variables)

    for number in range(STEPS):
        step(model.to_tensors(batches[number % len(batches)]))
    model.model.save_weights(path)
    np.savez(path.with_name("batch.npz"), *batches[0])
    return f"""
untrained = build
def build():
    import numpy
    model = untrained()
    if not model.built:
        x = list(numpy.load({str(path.with_name("batch.npz"))!r}).values())
        model(x if x[1:] else x[0])
    model.load_weights({str(path)!r})
    return model
"""


def _train_flax(model, batches, path):
    import jax
    import optax

    model.predict(batches[0])
    tx, weights = optax.adam(0.01), model.get_weights()

    def loss(trained, weights, x):
        output, after = model.call(weights | trained, x, training=True)
        return ((output - _targets(output.shape)) ** 2).mean(), model.names.read(after)

    @jax.jit
    def step(weights, state, x):
        trained = {name: weights[name] for name in model.trainable()}
        gradients, after = jax.grad(loss, has_aux=True)(trained, weights, x)
        updates, state = tx.update(gradients, state)
        return weights | after | optax.apply_updates(trained, updates), state

    state = tx.init({name: weights[name] for name in model.trainable()})
    for number in range(STEPS):
        weights, state = step(weights, state, model.to_tensors(batches[number % len(batches)]))
    model.set_weights(jax.device_get(weights))
    model.save_weights(path)
    return f"""
untrained = build
def build():
    from ports.plain import load_flax
    module, variables = load_flax(untrained(), {str(path)!r})
    return module if variables is None else (module, variables)
"""


def load_flax(built, path):
    """Load a file as the docs say. Return the module and, for Linen, its variables."""
    from flax import nnx, serialization

    module, restored = built[0], serialization.msgpack_restore(Path(path).read_bytes())
    if isinstance(module, nnx.Module):
        nnx.update(module, nnx.restore_int_paths(restored))
        return module, None
    return module.apply_fn.__self__ if hasattr(module, "apply_fn") else module, restored


def _predict_in_flax(model, tensors, path):
    module, variables = load_flax(model.file.module.build(), path)
    if variables is None:
        module.eval()
        return [np.asarray(module(*tensors))]
    mode = {"train": False} if "batch_stats" in variables else {}
    return [np.asarray(module.apply(variables, *tensors, **mode))]


def _targets(shape):
    return np.random.default_rng(0).random(tuple(shape), np.float32)


def predict(model, batch, path=None):
    """Return the outputs of a model, perhaps after it has loaded a converted file."""
    tensors = model.to_tensors(batch)
    if model.framework == "flax":
        return _predict_in_flax(model, tensors, path) if path else model.predict(batch)
    if path and model.framework == "keras":
        model.forward(tensors, training=False)
        model.model.load_weights(path)
    elif path:
        import torch

        model.module.load_state_dict(torch.load(path, weights_only=True))
    outputs = model.forward(tensors, training=False)
    return [getattr(y, "detach", lambda y=y: y)().numpy() for y in outputs]
