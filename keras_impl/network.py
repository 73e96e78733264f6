"""Build the `keras.Sequential` model, and give its weights Lockstep's names."""

import keras

from keras_impl.activations import ACTIVATIONS
from keras_impl.layers import NORMS, Dropout
from keras_impl.losses import Penalty
from lockstep_spec import Spec

WEIGHT_NAMES = {
    "kernel": "weight",
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def use_precision(dtype: str) -> None:
    """Set the dtype that Keras computes in, for the whole process.

    Layers follow the dtype policy, while losses, optimizers and constants follow `floatx`.
    """
    keras.config.set_floatx(dtype)
    keras.config.set_dtype_policy(dtype)


def build_network(spec: Spec) -> keras.Sequential:
    """Return the model that the spec describes. Its last layer has no activation."""
    penalty = Penalty(spec.l1, spec.l2) if spec.l1 or spec.l2 else None
    layers = [keras.Input(spec.network.sizes[:1])]
    for layer in spec.network.layers:
        options = {"use_bias": layer.has_bias, "kernel_regularizer": penalty}
        layers.append(keras.layers.Dense(layer.outputs, **options, name=f"dense{layer.number}"))
        if layer.norm != "none":
            layers.append(NORMS[layer.norm](name=f"norm{layer.number}"))
        if layer.activation:
            function = ACTIVATIONS[layer.activation]
            layers.append(keras.layers.Activation(function, name=f"activation{layer.number}"))
        if layer.dropout:
            layers.append(Dropout(name=f"dropout{layer.number}"))
    return keras.Sequential(layers)


def named_weights(model: keras.Sequential) -> dict[str, keras.Variable]:
    """Return the trainable weights and BatchNorm's running statistics, by Lockstep's names."""
    return {
        f"{layer.name}.{WEIGHT_NAMES[variable.name]}": variable
        for layer in model.layers
        for variable in layer.weights
    }
