"""The reference's forward and backward pass. By default they compute what `scratch_impl` does."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lockstep.check.handwritten import formulas
from lockstep.check.handwritten.catalogue.forward import LINEAR_MAP, OUTPUT_ACTIVATION
from lockstep.check.handwritten.catalogue.gradient import BACKWARD, BIAS_GRADIENT, DERIVATIVE
from lockstep.check.handwritten.catalogue.guards import LOSS_GUARD, OUTPUT_GUARD
from lockstep.check.handwritten.catalogue.loss import OUTPUT_ERROR
from lockstep.check.handwritten.config import LayerConfig, ReferenceConfig
from lockstep_spec import Array

Key = tuple[int, str]  # a layer's index, and "weight" or "bias"
Weights = dict[Key, Array]
Noise = Callable[[Array], Array]  # perturbs values, to imitate round-off


class ForwardPass:
    """Runs a batch through the network, and keeps what the backward pass needs."""

    def __init__(
        self, config: ReferenceConfig, weights: Weights, x: Array, noise: Noise | None = None
    ) -> None:
        self.config, self.weights, self.noise = config, weights, noise
        self.z: list[Array] = []  # the input of each layer's activation
        self.a = [x]  # the input of each layer, and then the network's output
        for index, layer in enumerate(config.layers):
            w, b = weights[index, "weight"], weights.get((index, "bias"), 0)
            z = LINEAR_MAP[layer.linear_map].formula(x, w, b) if layer.linear_map else x @ w + b
            z = noise(z) if noise else z
            x = self._activate(index, z)
            if noise:
                x = noise(x)
                # Without a bias z can be tiny, and formulas such as exp(z) - 1 then lose digits.
                if not layer.has_bias and layer.activation in ("elu", "tanh"):
                    x = x + (noise(np.ones_like(x)) - 1)
            self.z.append(z)
            self.a.append(x)

    def gradients(
        self, y: Array, loss_factor: float, updated: Callable[[Key, Array], Array]
    ) -> Weights:
        """Return the gradients of the rows' summed losses times `loss_factor`.

        `updated(key, gradient)` gives a tensor as this step will leave it. One mistake needs that.
        """
        gradients: Weights = {}
        d_z = self._output_error(y) * loss_factor
        for index in reversed(self.config.all_layers):
            layer, w = self.config.layers[index], self.weights[index, "weight"]
            d_z = self.noise(d_z) if self.noise else d_z
            d_w = self.a[index].T @ d_z * layer.weight_gradient_scale
            gradients[index, "weight"] = d_w.T if layer.backward == "gradient transposed" else d_w
            if layer.has_bias:
                variant = layer.bias_gradient
                d_b = BIAS_GRADIENT[variant].formula(d_z) if variant else d_z.sum(axis=0)
                gradients[index, "bias"] = d_b * layer.bias_gradient_scale
            if index:
                if backward := layer.backward and BACKWARD[layer.backward].formula:
                    d_a = backward(d_z, w, partial(updated, (index, "weight"), d_w))
                else:
                    d_a = d_z @ w.T
                below = self.config.layers[index - 1]
                d_z = _activation_backward(below, d_a, self.z[index - 1], self.a[index])
        return gradients

    def _activate(self, index: int, z: Array) -> Array:
        config, layer = self.config, self.config.layers[index]
        if index == len(config.layers) - 1:
            if config.output_activation:
                return OUTPUT_ACTIVATION[config.output_activation].formula(layer, z)
            if config.output_guard:
                return OUTPUT_GUARD[config.output_guard].formula(layer, z, config.output_guard_size)
        return formulas.activate(layer, z)

    def _output_error(self, y: Array) -> Array:
        """Return the derivative of each row's loss with respect to the last layer's z."""
        config, last, z, a = self.config, self.config.layers[-1], self.z[-1], self.a[-1]
        if config.output_error:
            return OUTPUT_ERROR[config.output_error].formula(config, z, a, y)
        if config.loss_guard:
            return LOSS_GUARD[config.loss_guard].formula(config, z, a, y)
        if formulas.has_canonical_output(config) and not last.derivative:
            return formulas.canonical_error(config, a, y)
        return _activation_backward(last, formulas.loss_derivative(config, a, y), z, a)


def _activation_backward(layer: LayerConfig, d_a: Array, z: Array, a: Array) -> Array:
    if layer.derivative:
        return d_a * DERIVATIVE[layer.derivative].formula(z, a)
    return formulas.activation_backward(layer, d_a, z, a)
