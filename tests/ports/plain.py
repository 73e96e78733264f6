"""Training, saving and loading with nothing but the frameworks. These run in a model's process."""

import numpy as np

STEPS = 15


def train_and_save(model, batches, folder):
    """Fit random targets with Adam, so that every weight and running statistic moves.

    Return the code of a build() that gives the trained model.
    """
    if model.framework == "keras":
        return _train_keras(model, batches, folder / "trained.weights.h5")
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


def _targets(shape):
    return np.random.default_rng(0).random(tuple(shape), np.float32)


def predict(model, batch, path=None):
    """Return the outputs of a model, perhaps after it has loaded a converted file."""
    tensors = model.to_tensors(batch)
    if path and model.framework == "keras":
        model.forward(tensors, training=False)
        model.model.load_weights(path)
    elif path:
        import torch

        model.module.load_state_dict(torch.load(path, weights_only=True))
    outputs = model.forward(tensors, training=False)
    return [getattr(y, "detach", lambda y=y: y)().numpy() for y in outputs]
