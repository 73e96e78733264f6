"""Predicting and training with the reference network that a config describes."""

from collections.abc import Callable, Sequence

import numpy as np

from lockstep.check.handwritten.backpropagation import ForwardPass, Key, Noise, Weights
from lockstep.check.handwritten.catalogue.loss import LOSS_DIVISOR, PENALTY_DIVISOR, ROW_LIMIT
from lockstep.check.handwritten.catalogue.update import CLIPPING
from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.handwritten.optimizer import Optimizer
from lockstep_spec import Array

Batch = tuple[Array, Array]
StepHook = Callable[["Trainer", int], None]  # is called before each step, which counts from 1


def predict(
    config: ReferenceConfig, weights: Weights, x: Array, noise: Noise | None = None
) -> Array:
    """Return the network's probabilities or values, or its logits if the config says so."""
    forward = ForwardPass(config, weights, x, noise)
    return forward.z[-1] if config.predicts_logits else forward.a[-1]


def train(
    config: ReferenceConfig,
    weights: Weights,
    batches: Sequence[Batch],
    noise: Noise | None = None,
    hooks: Sequence[StepHook] = (),
) -> Weights:
    """Return the weights after one step on each batch, starting with a new optimizer."""
    trainer = Trainer(config, weights, [len(x) for x, _ in batches], noise)
    for step, (x, y) in enumerate(batches, 1):
        for hook in hooks:
            hook(trainer, step)
        trainer.step(x, y)
    return trainer.weights


class Trainer:
    """Trains step by step. Some conventions divide by `batch_sizes`, those of the whole run."""

    def __init__(
        self,
        config: ReferenceConfig,
        weights: Weights,
        batch_sizes: list[int],
        noise: Noise | None = None,
    ) -> None:
        self.config, self.weights, self.noise = config, dict(weights), noise
        self.batch_sizes = [1] * sum(batch_sizes) if config.batching == "by row" else batch_sizes
        self.optimizer = Optimizer(config)
        self.loss_scale = config.loss_scale
        self._accumulated: Weights = {}
        self._rows = 0

    def step(self, x: Array, y: Array) -> None:
        """Train on one batch. That is a single update, unless the config has a mistake."""
        limit = self.config.row_limit
        if self.config.batching == "by row":
            for row in range(len(x)):
                self._update(x[[row]], y[[row]], 1)
        elif limit and len(x) > limit.rows:
            for part, counted_rows in ROW_LIMIT[limit.kind].formula(len(x), limit.rows):
                self._update(x[part], y[part], counted_rows)
        else:
            self._update(x, y, len(x))

    def _update(self, x: Array, y: Array, rows: int) -> None:
        config, optimizer, weights = self.config, self.optimizer, self.weights
        optimizer.step_count += 1
        self._rows = divisor = rows
        if config.loss_divisor:
            divisor = LOSS_DIVISOR[config.loss_divisor].formula(rows, self.batch_sizes)
        if optimizer.nesterov.looks_ahead:
            weights = {key: optimizer.look_ahead(key, w) for key, w in weights.items()}
        forward = ForwardPass(config, weights, x, self.noise)
        gradients = forward.gradients(y, self.loss_scale / divisor, self._preview_update)
        if not config.penalty_after_clipping:
            gradients = {key: self._add_penalty(key, g) for key, g in gradients.items()}
        if config.batching == "accumulated":
            gradients = {key: g + self._accumulated.get(key, 0) for key, g in gradients.items()}
            self._accumulated = gradients
        if config.clipping:
            clipped = CLIPPING[config.clipping].formula([*gradients.values()], config.clip_limit)
            gradients = dict(zip(gradients, clipped, strict=True))
        if config.penalty_after_clipping:
            gradients = {key: self._add_penalty(key, g) for key, g in gradients.items()}
        for key, g in gradients.items():
            self.weights[key], optimizer.moments[key] = optimizer.updated(key, self.weights[key], g)

    def _preview_update(self, key: Key, gradient: Array) -> Array:
        gradient = self._add_penalty(key, gradient) + self._accumulated.get(key, 0)
        return self.optimizer.updated(key, self.weights[key], gradient)[0]

    def _add_penalty(self, key: Key, gradient: Array) -> Array:
        layer, w = self.config.layers[key[0]], self.weights[key]
        l1, l2 = (layer.l1, layer.l2) if key[1] == "weight" else (0, layer.l2_bias)
        if not (l1 or l2):
            return gradient
        variant = self.config.penalty_divisor
        divisor = PENALTY_DIVISOR[variant].formula(self._rows, self.batch_sizes) if variant else 1
        return gradient + (l1 * np.sign(w) + l2 * w) / divisor


def weights_from_list(config: ReferenceConfig, arrays: Sequence[Array]) -> Weights:
    """Convert [W0, b0, W1, b1, ...] to `Weights`, leaving out biases that the network lacks."""
    weights = {}
    for index, layer in enumerate(config.layers):
        weights[index, "weight"] = arrays[2 * index]
        if layer.has_bias:
            weights[index, "bias"] = arrays[2 * index + 1]
    return weights


def weights_to_list(config: ReferenceConfig, weights: Weights) -> list[Array]:
    """Convert `Weights` to [W0, b0, W1, b1, ...], with zeros for biases that the network lacks."""
    return [
        weights.get((index, name), np.zeros(layer.outputs))
        for index, layer in enumerate(config.layers)
        for name in ("weight", "bias")
    ]
