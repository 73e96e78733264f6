"""A recipe's network, forward and backward. Unvaried, it computes what `scratch_impl` does."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lockstep.check.handwritten import formulas
from lockstep.check.handwritten.catalogue.forward import (
    NORM_MODE,
    PRODUCT,
    RUNNING_VARIANCE,
    SQUASH,
)
from lockstep.check.handwritten.catalogue.gradient import BACK, BIAS_GRADIENT, SLOPE
from lockstep.check.handwritten.catalogue.loss import DIVISOR, ERROR, GUARDING
from lockstep.check.handwritten.config import Layer, ReferenceConfig
from lockstep_spec import Array

Key = tuple[int, str]  # a layer's number, and "weight", "bias", "norm_weight" and so on
Tensors = dict[Key, Array]
Noise = Callable[[Array], Array]


def tensor_names(layer: Layer) -> list[str]:
    names = ["weight", *["bias"] * layer.has_bias]
    names += ["norm_weight", "norm_bias"] * (layer.norm != "none" and layer.norm_learns)
    return names + ["running_mean", "running_var"] * (layer.norm == "batch")


class Pass:
    """One batch's way forward. Noise stands for round-off, to see what it would grow to."""

    def __init__(
        self,
        recipe: ReferenceConfig,
        tensors: Tensors,
        x: Array,
        training: bool,
        noise: Noise | None = None,
    ) -> None:
        self.recipe, self.tensors, self.noise = recipe, tensors, noise or (lambda values: values)
        self.kept: dict[tuple[int, str], Any] = {}
        self.statistics: Tensors = {}  # as this batch leaves them
        for number, layer in enumerate(recipe.layers):
            self.kept[number, "dense"] = x
            w, b = tensors[number, "weight"], tensors.get((number, "bias"), 0)
            x = self.noise(PRODUCT[layer.product].formula(x, w, b) if layer.product else x @ w + b)
            for part in layer.order:
                if part == "norm":
                    x = self._normalised(number, x, training)
                elif part == "activation":
                    self.z, x = x, self.activated(number, x)
                    self.kept[number, part] = (self.z, x)
        self.output = x

    def activated(self, number: int, z: Array) -> Array:
        recipe, layer = self.recipe, self.recipe.layers[number]
        if recipe.squash and number == len(recipe.layers) - 1:
            return SQUASH[recipe.squash].formula(layer, z)
        return formulas.activate(layer, z)

    def gradients(
        self, y: Array, sizes: list[int], updated: Callable[[Key, Array], Array]
    ) -> Tensors:
        """The sizes are those of all the batches. `updated` foresees a tensor after this step."""
        found: Tensors = {}
        d, last = self._error(y, sizes), len(self.recipe.layers) - 1
        for number in range(last, -1, -1):
            layer, w = self.recipe.layers[number], self.tensors[number, "weight"]
            for part in reversed(layer.order):
                if part == "norm":
                    d = self._back_through_norm(number, d, found)
                elif part == "activation" and number < last:
                    d = _back_through(layer, d, *self.kept[number, part])
            d = self.noise(d)
            d_w = self.kept[number, "dense"].T @ d * layer.weight_factor
            found[number, "weight"] = d_w.T if layer.back == "gradient transposed" else d_w
            if layer.has_bias:
                rule = layer.bias_gradient
                d_b = BIAS_GRADIENT[rule].formula(d) if rule else d.sum(axis=0)
                found[number, "bias"] = d_b * layer.bias_factor
            if number and (back := layer.back and BACK[layer.back].formula):
                d = back(d, w, partial(updated, (number, "weight"), d_w))
            elif number:
                d = d @ w.T
        return found

    def _error(self, y: Array, sizes: list[int]) -> Array:
        """The derivative of the batch's loss by the last layer's z."""
        recipe, last, z, a = self.recipe, self.recipe.layers[-1], self.z, self.noise(self.output)
        weights = np.ones(len(y))
        if recipe.class_weights:
            classes = y.argmax(axis=1) if y.shape[1] > 1 else y[:, 0].astype(int)
            weights = np.array(recipe.class_weights)[classes]
        if recipe.smoothing:
            y = y + recipe.smoothing * (
                1 / (y.shape[1] if recipe.loss == "crossentropy" else 2) - y
            )

        if recipe.error:
            d_z = ERROR[recipe.error].formula(recipe, z, a, y)
        elif guarded := recipe.guarding and GUARDING[recipe.guarding].formula:
            d_z = _back_through(last, guarded(recipe, a, y), z, a)
        elif formulas.has_natural_output(recipe) and not last.slope:
            p = np.clip(a, recipe.guard, 1 - recipe.guard) if recipe.guarding else a
            d_z = formulas.natural_error(recipe, p, y)
        else:
            d_z = _back_through(last, formulas.loss_slope(recipe, a, y), z, a)
        rows = DIVISOR[recipe.divisor].formula(len(y), weights, sizes) if recipe.divisor else len(y)
        return d_z * (weights[:, None] * (recipe.scale / rows))

    def _normalised(self, number: int, z: Array, training: bool) -> Array:
        layer, tensors = self.recipe.layers[number], self.tensors
        axis = 0 if layer.norm == "batch" else 1
        mean, variance = z.mean(axis, keepdims=True), z.var(axis, keepdims=True)
        own = NORM_MODE[layer.norm_mode].formula(training) if layer.norm_mode else training
        if layer.norm == "batch" and not own:
            mean, variance = tensors[number, "running_mean"], tensors[number, "running_var"]
        elif layer.norm == "batch" and training:
            kept, rows = layer.running_variance, len(z)
            unbiased = variance * rows / max(1, rows - 1)
            new = RUNNING_VARIANCE[kept].formula(variance, rows) if kept else unbiased
            for key, value in (((number, "running_mean"), mean), ((number, "running_var"), new)):
                self.statistics[key] = tensors[key] + layer.norm_momentum * (
                    value[0] - tensors[key]
                )
        std = np.sqrt(variance + layer.norm_eps)
        u = (z - mean) / std
        self.kept[number, "norm"] = (u, std, axis if own or axis else None)
        return tensors.get((number, "norm_weight"), 1) * u + tensors.get((number, "norm_bias"), 0)

    def _back_through_norm(self, number: int, d: Array, found: Tensors) -> Array:
        u, std, axis = self.kept[number, "norm"]
        if (number, "norm_weight") in self.tensors:
            found[number, "norm_weight"], found[number, "norm_bias"] = (d * u).sum(0), d.sum(0)
            d = self.noise(d * self.tensors[number, "norm_weight"])
        if axis is not None:
            d = d - self.noise(d.mean(axis, keepdims=True)) - u * (d * u).mean(axis, keepdims=True)
        return d / std


def _back_through(layer: Layer, d_a: Array, z: Array, a: Array) -> Array:
    if layer.slope:
        return d_a * SLOPE[layer.slope].formula(z, a)
    return formulas.back_through(layer, d_a, z, a)
