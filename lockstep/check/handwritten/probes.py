"""Probes: weights and batches that are designed to make faults show.

Every value is exact in float32. Of a network with many inputs, most probes use only the first few.
The others, and their weights, are 0 when the user's code runs, and the reference leaves them out.
The search therefore does the same work, and finds the same causes, for any number of inputs.
"""

from typing import NamedTuple

import numpy as np

from lockstep.check.handwritten.backpropagation import ForwardPass, Weights
from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.handwritten.formulas import CANONICAL_OUTPUTS, activate
from lockstep.check.handwritten.reference import Batch, Trainer
from lockstep_spec import Array

MAX_ACTIVE_INPUTS = 8
LARGE = 256
TINY = 1e-7  # an optimizer's eps matters for gradients of this size
SATURATED_LOGIT = 22
FLOAT32_SATURATED_LOGIT = 12  # beyond this, 1 - p has less than two correct digits
SAFE_MARGIN = 0.01  # round-off never carries a value this far, across a kink
HOMOGENEOUS = ("linear", "relu", "leaky_relu")  # f(c * z) = c * f(z), for c >= 0


class Probe(NamedTuple):
    weights: Weights
    batches: list[Batch]

    def first_steps(self, count: int) -> "Probe":
        return Probe(self.weights, self.batches[:count])


def short_probes(config: ReferenceConfig, rows: int | None = None) -> dict[str, Probe]:
    """Return the probes that the search uses, by name. If `rows` is given, every batch has it."""
    builder = _ProbeBuilder(config, rows)
    probes = {
        "1 row": builder.probe([1]),
        "3 rows": builder.probe([3]),
        "7 rows": builder.probe([7]),
        "no input": builder.probe([3], input_scale=0),  # only a penalty moves the first weights
        "tiny input": builder.probe([7], input_scale=TINY),
        "tiny error": builder.probe([5], output_scale=TINY),  # tiny gradients in hidden layers
        "steps": _with_faint_third_batch(builder.probe([7, 7, 7, 3])),
        "tiny steps": builder.probe([3, 3], input_scale=TINY),
        "large input": _with_large_inputs(config, builder.probe([5])),  # triggers any clipping
        "every input": builder.probe([7], inputs=config.sizes[0]),
    }
    if config.is_adaptive:  # Clipping then shows only beside a step that is not clipped.
        weights, [(x, y)] = probes["large input"]
        probes["large step"] = Probe(weights, [(x, y), (x / LARGE, y)])
    if config.loss in CANONICAL_OUTPUTS:
        probes["saturated"] = _with_saturated_outputs(config, probes["7 rows"])
    return probes


def training_probe(
    config: ReferenceConfig, batch_sizes: list[int], is_float32: bool
) -> tuple[Probe, int]:
    """Return a probe of any length, and for how many steps its outputs stay unsaturated.

    Round-off can push a value across ReLU's kink, which changes a gradient completely. So the
    reference is trained along the way, and each batch gets rows that are far from any kink.
    """
    builder = _ProbeBuilder(config, None)
    weights, batches = builder.probe([7]).weights, []
    trainer, unsaturated_steps = Trainer(config, weights, batch_sizes), len(batch_sizes)
    limit = FLOAT32_SATURATED_LOGIT if is_float32 else SATURATED_LOGIT
    if config.layers[-1].activation not in ("sigmoid", "softmax"):
        limit = LARGE  # outputs that are unbounded can only diverge
    with np.errstate(all="ignore"):
        for step, rows in enumerate(batch_sizes):
            x, y = builder.random_batch(2 * rows + 2)
            forward = ForwardPass(config, trainer.weights, x)
            kinks = [*forward.z, forward.a[-1] - y] if config.loss == "mae" else forward.z
            is_unsaturated = _logit_ranges(config, forward.z[-1]) <= limit
            margins = np.abs(np.hstack(kinks)).min(axis=1).clip(max=SAFE_MARGIN)
            chosen = np.argsort(-margins * is_unsaturated, kind="stable")[:rows]
            if not is_unsaturated[chosen].all():
                unsaturated_steps = min(unsaturated_steps, step)
            batches.append((x[chosen], y[chosen]))
            trainer.step(*batches[-1])
    return Probe(weights, batches), unsaturated_steps


class _ProbeBuilder:
    def __init__(self, config: ReferenceConfig, rows: int | None) -> None:
        self.config, self.rows, self.random = config, rows, np.random.default_rng(0)
        inputs, outputs = config.sizes[:2]
        # A square matrix stays whole, because it may be transposed by mistake.
        self.inputs = inputs if inputs == outputs else min(inputs, MAX_ACTIVE_INPUTS)

    def probe(
        self, sizes: list[int], input_scale: float = 1, output_scale: float = 1, inputs: int = 0
    ) -> Probe:
        sizes = [self.rows or size for size in sizes]
        x = input_scale * self.random.normal(size=(max(sum(sizes), 9), inputs or self.inputs))
        weights = self._weights(x, input_scale, output_scale)
        parts = np.split(x, np.cumsum(sizes))[:-1]
        return Probe(weights, [self._with_targets(part, every_class=True) for part in parts])

    def random_batch(self, rows: int) -> Batch:
        return self._with_targets(self.random.normal(size=(rows, self.inputs)), every_class=False)

    def _with_targets(self, x: Array, every_class: bool) -> Batch:
        outputs, activation = self.config.sizes[-1], self.config.layers[-1].activation
        if every_class:
            labels = np.arange(len(x)) + self.random.integers(outputs + 1)
        else:
            labels = self.random.integers(max(outputs, 2), size=len(x))
        if self.config.loss in CANONICAL_OUTPUTS or activation == "softmax":
            y = labels[:, None] % outputs == np.arange(outputs) if outputs > 1 else labels % 2
        elif activation == "linear":
            y = self.random.normal(0, 1.5, size=(len(x), outputs))
        else:
            y = self.random.random((len(x), outputs))
        return _round_to_float32(x), _round_to_float32(y.reshape(len(x), outputs))

    def _weights(self, x: Array, input_scale: float, output_scale: float) -> Weights:
        """Draw weights so that each unit's z falls on both sides of 0, and no bias is 0."""
        layers, is_ordinary, weights = self.config.layers, input_scale == 1, {}
        for index, layer in enumerate(layers):
            w = self.random.normal(size=(x.shape[1], layer.outputs))
            w += 0.3 * np.sign(w)
            spread = (x @ w).std(axis=0) if is_ordinary and layer.has_bias else 0
            min_spread = np.linalg.norm(w, axis=0) / (4 if is_ordinary else 1)
            # With equal spreads, the gradients of a softmax's units would cancel in a lone input.
            w *= self.random.uniform(0.7, 0.9, layer.outputs) / np.maximum(spread, min_spread)
            if index == 0 and not is_ordinary:  # gives a penalty's gradient every order of size
                w *= np.resize(np.logspace(0, -10, w[:MAX_ACTIVE_INPUTS].size), w.shape)
            if index == len(layers) - 1:
                w *= output_scale
            signs = np.where(np.arange(layer.outputs) % 3 == 1, -1, 1)
            median_z = signs * self.random.uniform(0.15, 0.4, layer.outputs)
            weights[index, "weight"] = _round_to_float32(w)
            if layer.has_bias:
                weights[index, "bias"] = _round_to_float32(median_z - np.median(x @ w, axis=0))
            x = activate(layer, x @ weights[index, "weight"] + weights.get((index, "bias"), 0))
        return weights


def _with_large_inputs(config: ReferenceConfig, probe: Probe) -> Probe:
    """Return a probe with the same outputs, but larger inputs and, if possible, hidden values."""
    last = len(config.layers) - 1
    can_grow = last and all(layer.activation in HOMOGENEOUS for layer in config.layers[:-1])
    growth, weights = 16 if can_grow else 1, dict(probe.weights)
    weights[0, "weight"] = weights[0, "weight"] * growth / LARGE
    weights[last, "weight"] = weights[last, "weight"] / growth
    weights |= {key: weights[key] * growth for key in weights if key[1] == "bias" and key[0] < last}
    return Probe(weights, [(x * LARGE, y) for x, y in probe.batches])


def _with_faint_third_batch(probe: Probe) -> Probe:
    """Shrink the inputs of the third batch, so that an optimizer's mean square falls."""
    first, second, (x, y), *others = probe.batches
    return Probe(probe.weights, [first, second, (x / LARGE, y), *others])


def _with_saturated_outputs(config: ReferenceConfig, probe: Probe) -> Probe:
    """Return a probe on which the network is confident and wrong, where guards on log(0) act."""
    last, x = len(config.layers) - 1, probe.batches[0][0]
    z = ForwardPass(config, probe.weights, x).z[-1]
    weights = dict(probe.weights)
    if config.layers[last].has_bias and config.loss == "binary_crossentropy":
        middle = (z.min() + z.max()) / 2  # centring the logits makes them reach both extremes
        z, weights[last, "bias"] = z - middle, weights[last, "bias"] - middle
    if config.loss == "binary_crossentropy":
        extent, wrong_labels = np.abs(z).max(), (z < 0) * 1.0
    else:
        extent, wrong_labels = np.ptp(z, axis=1).max(), np.eye(z.shape[1])[z.argmin(axis=1)]
    for key in [key for key in weights if key[0] == last]:
        weights[key] = _round_to_float32(weights[key] * SATURATED_LOGIT / max(extent, 0.01))
    # An adaptive optimizer reveals the size of a gradient only in the step after it.
    next_batches = [(x / 2, wrong_labels)] if config.is_adaptive else []
    return Probe(weights, [(x, wrong_labels), *next_batches])


def _logit_ranges(config: ReferenceConfig, z: Array) -> Array:
    largest = np.abs(z).max(axis=1)
    is_softmax = config.layers[-1].activation == "softmax"
    return np.maximum(largest, np.ptp(z, axis=1)) if is_softmax else largest


def _round_to_float32(values: Array) -> Array:
    return values.astype(np.float32).astype(np.float64)
