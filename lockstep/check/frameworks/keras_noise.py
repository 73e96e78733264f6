"""Taking the randomness out of a Keras forward pass, eager or compiled."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import keras
import tensorflow as tf

from lockstep.check.frameworks.model import CONSTANT_NOISE, Masks

DROPOUTS = (keras.layers.Dropout, keras.layers.GaussianDropout, keras.layers.AlphaDropout)
SPATIAL_DROPOUTS = (
    keras.layers.SpatialDropout1D,
    keras.layers.SpatialDropout2D,
    keras.layers.SpatialDropout3D,
)
OnDropout = Callable[[Any, Any, bool, int], Any]  # layer, input, is it active, the call's number


def all_layers(model: keras.Model) -> list[Any]:
    return list(model._flatten_layers())


@contextmanager
def replaced(layer: Any, name: str, value: Any) -> Iterator[None]:
    """Set an attribute of a layer for a while, out of sight of Keras' tracking of attributes."""
    with patch.dict(vars(layer), {name: value}):
        yield


@contextmanager
def repeatable(
    model: keras.Model, masks: Masks | None = None, on_dropout: OnDropout | None = None
) -> Iterator[None]:
    """While this is active, normal noise is a constant, and dropout applies only given masks."""
    calls = 0

    def dropout(layer: Any, inputs: Any, training: bool | None = False) -> Any:
        nonlocal calls
        mask, calls = (masks or {}).get(calls), calls + 1
        if on_dropout:
            return on_dropout(layer, inputs, bool(training), calls - 1)
        return inputs if mask is None else inputs * tf.constant(mask, inputs.dtype)

    with ExitStack() as stack:
        for name in ("normal", "stateless_normal"):
            stack.enter_context(patch.object(tf.random, name, _constant_noise))
        for layer in all_layers(model):
            if isinstance(layer, DROPOUTS + SPATIAL_DROPOUTS):
                stack.enter_context(replaced(layer, "call", partial(dropout, layer)))
            elif hasattr(layer, "get_dropout_mask"):  # a recurrent cell
                for name in ("get_dropout_mask", "get_recurrent_dropout_mask"):
                    stack.enter_context(replaced(layer, name, lambda *_: 1.0))
        yield


def _constant_noise(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = "float32", **_: Any
) -> Any:
    noise = tf.fill(shape, tf.constant(CONSTANT_NOISE, dtype))
    return noise * tf.cast(stddev, dtype) + tf.cast(mean, dtype)
