"""Taking the randomness out of a Keras forward pass, eager or compiled."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import keras
import tensorflow as tf

from lockstep.check.frameworks.model import CONSTANT_NOISE, Masks

DROPOUTS = (keras.layers.Dropout, keras.layers.GaussianDropout, keras.layers.AlphaDropout)
SPATIAL_DROPOUT: Any = keras.layers.SpatialDropout2D.__base__  # which all three ranks share
NORMAL_NOISE = ("normal", "stateless_normal")  # in tf.random
OnDropout = Callable[..., Any]  # It gets the input, and the settings by name.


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

    def dropout(x: Any, **settings: Any) -> Any:
        nonlocal calls
        mask, calls = (masks or {}).get(calls), calls + 1
        if on_dropout:
            return on_dropout(x, call=calls - 1, **settings)
        return x if mask is None else x * tf.constant(mask, x.dtype)

    def call(layer: Any, inputs: Any, training: bool | None = False) -> Any:
        variant = (
            _variant(layer.noise_shape) if isinstance(layer, keras.layers.Dropout) else "alpha"
        )
        variant = "channels" if isinstance(layer, SPATIAL_DROPOUT) else variant
        return dropout(inputs, rate=layer.rate, is_active=bool(training), variant=variant)

    def function(x: Any, rate: float, noise_shape: Any = None, *_: Any, **__: Any) -> Any:
        return dropout(x, rate=float(rate), variant=_variant(noise_shape))

    with ExitStack() as stack:
        for name in NORMAL_NOISE:
            stack.enter_context(patch.object(tf.random, name, _constant_noise))
        for owner in (*DROPOUTS, SPATIAL_DROPOUT):
            stack.enter_context(patch.object(owner, "call", call))
        for owner in (tf.nn, keras.random):
            stack.enter_context(patch.object(owner, "dropout", function))
        for layer in all_layers(model):
            if hasattr(layer, "get_dropout_mask") and hasattr(
                layer, "recurrent_dropout"
            ):  # a recurrent cell
                rates = {name: getattr(layer, name) for name in ("dropout", "recurrent_dropout")}
                changes = dict.fromkeys(rates, 0.0) | {"rates_switched_off": rates}
                stack.enter_context(patch.dict(vars(layer), changes))
        yield


def _constant_noise(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = "float32", **_: Any
) -> Any:
    noise = tf.fill(shape, tf.constant(CONSTANT_NOISE, dtype))
    return noise * tf.cast(stddev, dtype) + tf.cast(mean, dtype)


def _variant(noise_shape: Any) -> str:
    """Return what a dropout with this shape of mask drops. A length may be symbolic."""
    if noise_shape is None:
        return "elements"
    return "examples" if isinstance(noise_shape[0], int) and noise_shape[0] == 1 else "channels"
