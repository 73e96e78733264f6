"""`mode=native`: train with built-in layers and optimizers, `model.fit` and Keras' defaults."""

import math
from dataclasses import replace
from functools import partial

import keras
import tensorflow as tf
from keras import layers, optimizers

from keras_impl.activations import ACTIVATIONS
from keras_impl.layouts import to_tensors
from keras_impl.losses import LOSSES
from keras_impl.network import BUILDERS, Builders, Network, attention
from lockstep_spec import Array, Node, Schedule, Spec
from lockstep_spec import layers as specs
from lockstep_spec.native import AfterEpoch, Fitted

BUILTIN_ACTIVATIONS = ACTIVATIONS | {"leaky_relu": "leaky_relu", "gelu": "gelu"}


def with_bias(node: Node) -> keras.Layer:
    """Build the layer with its bias, which Keras keeps ahead of BatchNorm too."""
    return BUILDERS[type(node.spec)](replace(node, before_batch_norm=False))


NATIVE_BUILDERS: Builders = {
    specs.Dense: with_bias,
    specs.Conv2d: with_bias,
    specs.Activation: lambda node: layers.Activation(BUILTIN_ACTIVATIONS[node.spec.function]),
    specs.Dropout: lambda node: layers.Dropout(node.spec.rate),
    specs.BatchNorm: lambda node: layers.BatchNormalization(),
    specs.LayerNorm: lambda node: layers.LayerNormalization(),
    specs.Attention: lambda node: attention(node, layers.MultiHeadAttention),
}
# Keras' names for the optimizer's settings. A setting left at Lockstep's default isn't passed, so
# Keras uses its own default.
OPTIMIZER_ARGUMENTS = {
    "beta1": "beta_1",
    "beta2": "beta_2",
    "rho": "rho",
    "eps": "epsilon",
    "weight_decay": "weight_decay",
}


class PrecomputedSchedule(optimizers.schedules.LearningRateSchedule):
    """A learning rate schedule that looks up each step's rate in an array."""

    def __init__(self, rates: Array) -> None:
        self.rates = tf.constant(rates, keras.config.floatx())

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        return self.rates[tf.minimum(step, len(self.rates) - 1)]


def fit(spec: Spec, schedule: Schedule, x: Array, y: Array, after_epoch: AfterEpoch) -> None:
    """Train a new model with `model.fit`, and stop early if `after_epoch` returns True."""
    keras.utils.set_random_seed(schedule.seed)
    network = Network(spec, NATIVE_BUILDERS)
    if spec.l1 or spec.l2:
        for variable in network.penalised:
            variable.regularizer = keras.regularizers.L1L2(spec.l1, spec.l2)
    model = network.model()

    batch_size = schedule.batch_rows(len(x))
    rate: float | PrecomputedSchedule = schedule.rate
    if schedule.rate_varies:
        steps = math.ceil(len(x) / batch_size)
        rate = PrecomputedSchedule(schedule.rates(0, schedule.epochs * steps, steps))

    settings = spec.optimizer
    changed = settings.changed(OPTIMIZER_ARGUMENTS)
    optimizer = {
        "sgd": optimizers.SGD,
        "momentum": partial(optimizers.SGD, momentum=settings.momentum),
        "nesterov": partial(optimizers.SGD, momentum=settings.momentum, nesterov=True),
        "rmsprop": optimizers.RMSprop,
        "adam": optimizers.Adam,
        "adamw": optimizers.AdamW,
    }[settings.name](rate, global_clipnorm=settings.clip_norm, **changed)
    model.compile(optimizer, LOSSES[spec.network.loss]())

    fitted = Fitted(
        outputs=model.predict_on_batch,
        weights=lambda: to_tensors(network.weights, [w.variable.numpy() for w in network.weights]),
    )

    def on_epoch_end(epoch: int, logs: dict[str, float]) -> None:
        model.stop_training = after_epoch(logs["loss"], fitted)

    model.fit(
        x,
        y,
        batch_size=batch_size,
        epochs=schedule.epochs,
        shuffle=schedule.shuffle,
        class_weight=dict(enumerate(spec.class_weights)) if spec.class_weights else None,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=on_epoch_end)],
        verbose=0,
    )
