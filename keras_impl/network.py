"""The `keras.Sequential` model, and the names of its weights."""

import keras

from keras_impl.layers import ACTIVATIONS
from lockstep_spec import Network


def use_precision(dtype: str) -> None:
    """Layers follow the dtype policy; losses, optimizers and constants follow `floatx`."""
    keras.config.set_floatx(dtype)
    keras.config.set_dtype_policy(dtype)


def build_network(network: Network) -> keras.Sequential:
    layers = [keras.Input(network.sizes[:1])]
    for number, _, outputs, activation in network.layers:
        layers.append(keras.layers.Dense(outputs, name=f"dense{number}"))
        if activation:
            function = ACTIVATIONS[activation]
            layers.append(keras.layers.Activation(function, name=f"activation{number}"))
    return keras.Sequential(layers)


def named_weights(model: keras.Sequential) -> dict[str, keras.Variable]:
    return {
        f"{layer.name}.{variable.name.replace('kernel', 'weight')}": variable
        for layer in model.layers
        for variable in layer.trainable_weights
    }
