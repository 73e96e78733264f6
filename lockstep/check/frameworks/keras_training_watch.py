"""Looking into a Keras training step: its outputs, its layers' modes and its optimizer."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from numbers import Real
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lockstep.check.frameworks.keras_noise import all_layers, repeatable, replaced
from lockstep.check.frameworks.model import flatten
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.training.trainer import replace_tensors

SETTING_NAMES = {"beta_1": "beta1", "beta_2": "beta2", "epsilon": "eps"}
SETTING_NAMES |= {"initial_accumulator_value": "initial_accumulator"}
SETTING_NAMES |= {name: name for name in ("momentum", "nesterov", "rho", "amsgrad", "centered")}


def read_settings(optimizer: Any, variables: dict[str, Any]) -> dict[str, dict[str, float]]:
    """Return the settings for each trainable variable, apart from the rate."""
    found = {ours: getattr(optimizer, theirs, 0) for theirs, ours in SETTING_NAMES.items()}
    common = {name: float(each) for name, each in found.items() if isinstance(each, Real)}
    common["momentum_decay"] = float(isinstance(optimizer, keras.optimizers.Nadam))
    decay = float(optimizer.weight_decay or 0)
    return {
        name: common | {"decoupled_decay": decay and decay * optimizer._use_weight_decay(each)}
        for name, each in variables.items()
        if each.trainable
    }


def start_afresh(optimizer: Any, variables: list[Any]) -> None:
    """Build an optimizer, or clear the state that it has from earlier training."""
    if not optimizer.built:
        optimizer.build(variables)
    elif int(optimizer.iterations):
        fresh = type(optimizer).from_config(optimizer.get_config())
        fresh.build(optimizer._trainable_variables)
        optimizer.set_weights([each.numpy() for each in fresh.variables])


def squares_repeats_apart() -> bool:
    """Return whether Keras squares a sparse gradient before it adds up the rows of one index."""
    twice = tf.IndexedSlices(tf.ones((2, 1)), tf.constant([0, 0]), tf.constant([1, 1]))
    return float(tf.convert_to_tensor(keras.ops.square(twice))[0, 0]) == 2


@contextmanager
def noting_modes(network: keras.Model, modes: dict[str, bool]) -> Iterator[None]:
    """Note whether any layer of each kind that has two modes is called in training mode."""

    def note(kind: str, is_training: bool) -> None:
        modes[kind] = modes.get(kind, False) or bool(is_training)

    def dropout(inputs: Any, *, rate: float, is_active: bool = True, **_: Any) -> Any:
        if rate:
            note("Dropout", is_active)
        return inputs

    def norm(call: Any, inputs: Any, training: bool = False, **kwargs: Any) -> Any:
        note("BatchNorm", training)
        return call(inputs, training=training, **kwargs)

    with ExitStack() as stack:
        stack.enter_context(repeatable(network, on_dropout=dropout))
        for layer in all_layers(network):
            if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable:
                stack.enter_context(replaced(layer, "call", partial(norm, layer.call)))
        yield


def call_back(function: Callable[[float, Weights], None], number: Any, named: Any) -> None:
    """Call a function with the values of tensors whenever the graph runs, even in a branch."""

    def with_names(value: Tensor, *arrays: Tensor) -> None:
        function(float(value), dict(zip(named, arrays, strict=True)))

    tf.numpy_function(with_names, [tf.convert_to_tensor(number), *named.values()], [])


def is_sigmoid(output: Any) -> bool:
    logits = getattr(output, "_keras_logits", None)
    return logits is not None and np.allclose(tf.sigmoid(logits), output)


def mask_of(output: Any) -> Tensor | None:
    """Return an output's mask in the shape (1, *the output's shape), if it has one."""
    mask = getattr(output, "_keras_mask", None)
    if mask is None or tuple(mask.shape) != tuple(output.shape)[: mask.ndim]:
        return None
    expanded = np.expand_dims(np.asarray(mask, bool), tuple(range(mask.ndim, output.ndim)))
    return np.broadcast_to(expanded, (1, *output.shape))


def call_with_outputs(call: Any, leaves: list[Any], *args: Any, **kwargs: Any) -> Any:
    """Call a model, and replace its outputs. They keep what Keras' losses read from them."""
    outputs = call(*args, **kwargs)
    if len(list(flatten(outputs, tf.is_tensor))) != len(leaves):
        return outputs
    remaining = iter(leaves)

    def stand_in(output: Any) -> Any:
        given = tf.identity(next(remaining))
        if hasattr(output, "_keras_logits"):
            odds = given / (1 - given) if is_sigmoid(output) else given
            given._keras_logits = tf.math.log(odds)
        if (mask := getattr(output, "_keras_mask", None)) is not None:
            given._keras_mask = mask
        return given

    return replace_tensors(outputs, tf.is_tensor, stand_in)
