"""Export a trained network as a `.keras` file of built-in layers, which loads without Lockstep."""

import keras
from keras import layers

from keras_impl.network import named_weights, use_precision
from lockstep_spec import Spec, Tensors

NORMS = {"batch": layers.BatchNormalization, "layer": layers.LayerNormalization}
OUTPUT_ACTIVATIONS = {"binary_crossentropy": "sigmoid", "crossentropy": "softmax"}


def save(file: str, spec: Spec, weights: Tensors, norm_eps: float, leak: float) -> list[str]:
    """Save the network to a file, and return the names of its layers.

    The saved model outputs probabilities for classification, and values for regression.
    """
    use_precision(spec.precision)
    model = keras.Sequential([keras.Input(spec.network.sizes[:1])])
    for number, _, units, norm, activation, _ in spec.network.layers:
        dense = f"dense{number}"
        model.add(layers.Dense(units, use_bias=f"{dense}.bias" in weights, name=dense))
        if norm != "none":
            model.add(NORMS[norm](epsilon=norm_eps, name=f"norm{number}"))
        if activation == "leaky_relu":
            model.add(layers.LeakyReLU(leak, name=f"{activation}{number}"))
        elif name := activation or OUTPUT_ACTIVATIONS.get(spec.network.loss):
            model.add(layers.Activation(name, name=f"{name}{number}"))
    for name, variable in named_weights(model).items():
        variable.assign(weights[name])
    model.save(file)
    return [layer.name for layer in model.layers]
