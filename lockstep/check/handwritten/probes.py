"""Weights and batches that make a fault show. Every number of them is a float32 too."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lockstep.check.handwritten.config import GROWS_EVENLY, ReferenceConfig
from lockstep.check.handwritten.formulas import NATURAL_OUTPUTS
from lockstep.check.handwritten.network import Pass, Tensors, tensor_names
from lockstep.check.handwritten.reference import Batch
from lockstep_spec import Array

LIVE_INPUTS = 8  # of a wider network, the others are 0 but in one probe, so a search can skip them
LARGE = 256
TINY = 1e-7  # gradients of this size let an optimizer's eps matter


class Probe(NamedTuple):
    tensors: Tensors
    batches: list[Batch]


def probes_for(recipe: ReferenceConfig, rows: int | None = None) -> dict[str, Probe]:
    """The rows are those of every batch, if the code takes no other number."""
    maker = _Maker(recipe, rows)
    fewest = 4 if any(layer.norm == "batch" for layer in recipe.layers) else 1
    probes = {
        "few rows": maker.probe([fewest]),
        "3 rows": maker.probe([3]),
        "7 rows": maker.probe([7]),
        "no input": maker.probe([3], size=0),  # the first layer's gradient is the penalty alone
        "tiny input": maker.probe([7], size=TINY),
        "tiny error": maker.probe([5], last=TINY),  # the hidden layers' gradients are tiny
        "steps": maker.fading(maker.probe([7, 7, 7, 3])),  # the last batch is short
        "tiny steps": maker.probe([3, 3], size=TINY),
        "large input": maker.enlarged(maker.probe([5])),  # a gradient that any clipping cuts
        "every input": maker.probe([7], live=recipe.sizes[0]),
    }
    if recipe.loss in NATURAL_OUTPUTS:
        probes["sure"] = maker.sure(probes["7 rows"])
    return probes


class _Maker:
    def __init__(self, recipe: ReferenceConfig, rows: int | None) -> None:
        self.recipe, self.rows, self.random = recipe, rows, np.random.default_rng(0)

    def probe(
        self, sizes: list[int], size: float = 1, last: float = 1, live: int = LIVE_INPUTS
    ) -> Probe:
        sizes = [self.rows or each for each in sizes]
        x = size * self.random.normal(size=(max(sum(sizes), 9), self.recipe.sizes[0]))
        x[:, live:] = 0
        tensors = self._tensors(x, size, last)
        ends = np.cumsum(sizes)
        return Probe(
            tensors, [self._batch(x[end - n : end]) for n, end in zip(sizes, ends, strict=True)]
        )

    def enlarged(self, probe: Probe) -> Probe:
        """The same outputs, from larger inputs and smaller weights. Where the activations allow,
        the hidden layers' outputs are larger too."""
        *hidden, _ = layers = self.recipe.layers
        can_grow = hidden and all(e.activation in GROWS_EVENLY and e.norm == "none" for e in hidden)
        growth, tensors = 16 if can_grow else 1, dict(probe.tensors)
        tensors[0, "weight"] = tensors[0, "weight"] * growth / LARGE
        tensors[len(layers) - 1, "weight"] = tensors[len(layers) - 1, "weight"] / growth
        biases = [key for key in tensors if key[1] == "bias" and key[0] < len(hidden)]
        tensors |= {key: tensors[key] * growth for key in biases}
        return Probe(tensors, [(x * LARGE, y) for x, y in probe.batches])

    def fading(self, probe: Probe) -> Probe:
        """With a third batch so faint that a running square shrinks."""
        first, second, (x, y), *others = probe.batches
        return Probe(probe.tensors, [first, second, (x / LARGE, y), *others])

    def sure(self, probe: Probe) -> Probe:
        """Logits so far apart that probabilities come close to 0 and 1, where guards matter."""
        key, x = (len(self.recipe.layers) - 1, "weight"), probe.batches[0][0]
        z = Pass(self.recipe, probe.tensors, x, training=True).z
        factor = 22 / max(np.abs(z).max(), np.ptp(z, axis=1).max())
        scaled = [each for each in probe.tensors if each[0] == key[0]]
        tensors = probe.tensors | {each: _rounded(probe.tensors[each] * factor) for each in scaled}
        wrong = np.eye(z.shape[1])[z.argmin(axis=1)] if z.shape[1] > 1 else (z < 0) * 1.0
        return Probe(tensors, [(x, wrong)])

    def _batch(self, x: Array) -> Batch:
        outputs, last = self.recipe.sizes[-1], self.recipe.layers[-1].activation
        turns = np.arange(len(x)) + self.random.integers(outputs + 1)
        if self.recipe.loss in NATURAL_OUTPUTS or last == "softmax":
            y = np.eye(outputs)[turns % outputs] if outputs > 1 else (turns % 2.0)[:, None]
        elif last == "linear":
            y = self.random.normal(0, 1.5, size=(len(x), outputs))
        else:
            y = self.random.random((len(x), outputs))
        return _rounded(x), _rounded(y)

    def _tensors(self, x: Array, size: float, last: float) -> Tensors:
        """Layer by layer, so that each unit's z spreads a little to both sides of its kink, and
        no bias is 0."""
        layers, random, tensors = self.recipe.layers, self.random, Tensors()
        for number, layer in enumerate(layers):
            w = random.normal(size=(layer.inputs, layer.outputs))
            w += 0.3 * np.sign(w)
            spread = (x @ w).std(axis=0) if size == 1 and layer.has_bias else 0
            w *= 0.8 / np.maximum(spread, np.linalg.norm(w, axis=0) / (4 if size == 1 else 1))
            if number == 0 and size < 1:  # a penalty's gradient then has every size
                w *= np.resize(np.logspace(0, -10, w[:LIVE_INPUTS].size), w.shape)
            if number == len(layers) - 1:
                w *= last
            signs = np.where(np.arange(layer.outputs) % 3 == 1, -1, 1)
            middle = signs * random.uniform(0.15, 0.4, layer.outputs)
            drawn = {
                "weight": w,
                "bias": middle - np.median(x @ w, axis=0),
                "norm_weight": random.uniform(0.6, 1.4, layer.outputs),
                "norm_bias": middle,
                "running_mean": random.normal(0, 0.3, layer.outputs),
                "running_var": random.uniform(0.5, 1.5, layer.outputs),
            }
            tensors |= {(number, name): _rounded(drawn[name]) for name in tensor_names(layer)}
            alone = replace(self.recipe, layers=(layer,))
            own = {(0, name): tensors[number, name] for name in tensor_names(layer)}
            x = Pass(alone, own, x, training=True).output
        return tensors


def _rounded(values: Array) -> Array:
    return values.astype(np.float32).astype(np.float64)
