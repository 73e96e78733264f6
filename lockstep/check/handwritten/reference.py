"""What a recipe answers to a probe: its predictions, or its tensors after some steps."""

import numpy as np

from lockstep.check.handwritten.catalogue.loss import PENALTY_DIVISOR
from lockstep.check.handwritten.catalogue.update import (
    CLIPPING,
    CLOCK,
    CORRECTION,
    ROOT,
    VELOCITY,
    Velocity,
)
from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.handwritten.network import Key, Noise, Pass, Tensors
from lockstep_spec import Array

Batch = tuple[Array, Array]


def predict(
    recipe: ReferenceConfig, tensors: Tensors, x: Array, noise: Noise | None = None
) -> Array:
    forward = Pass(recipe, tensors, x, training=False, noise=noise)
    if recipe.gives == "logits":
        return forward.z
    return np.log(forward.output) if recipe.gives == "logarithms" else forward.output


def train(
    recipe: ReferenceConfig, tensors: Tensors, batches: list[Batch], noise: Noise | None = None
) -> Tensors:
    if recipe.batching == "by row":
        batches = [(x[[row]], y[[row]]) for x, y in batches for row in range(len(x))]
    training = Training(recipe, tensors, [len(x) for x, _ in batches])
    for x, y in batches:
        training.step(x, y, noise)
    return training.tensors


class Training:
    def __init__(self, recipe: ReferenceConfig, tensors: Tensors, sizes: list[int]) -> None:
        self.recipe, self.tensors, self.sizes = recipe, dict(tensors), sizes
        self.velocity = VELOCITY[recipe.velocity].formula if recipe.velocity else Velocity()
        self.moments: dict[Key, tuple[Array | float, Array | float]] = {}
        self.earlier: Tensors = {}
        self.t, self.rate = 0, recipe.lr

    def step(self, x: Array, y: Array, noise: Noise | None) -> None:
        recipe, at = self.recipe, self.tensors
        self.rate = recipe.lr * (recipe.schedule[self.t :] or (1,))[0]
        self.t, self.rows = self.t + 1, len(x)
        if self.velocity.looks_ahead:
            reach = self.rate * recipe.momentum
            at = {key: at[key] - reach * self.moments.get(key, (0,))[0] for key in at}
        forward = Pass(recipe, at, x, training=True, noise=noise)
        found = forward.gradients(y, self.sizes, self._foreseen)
        if not recipe.penalises_last:
            found = {key: self._whole(key, gradient) for key, gradient in found.items()}
        if recipe.batching == "accumulated":
            found = self.earlier = {key: found[key] + self.earlier.get(key, 0) for key in found}
        if recipe.clipping:
            clipped = CLIPPING[recipe.clipping].formula(list(found.values()), recipe.limit)
            found = dict(zip(found, clipped, strict=True))
        if recipe.penalises_last:
            found = {key: self._whole(key, gradient) for key, gradient in found.items()}
        for key, gradient in found.items():
            self.tensors[key], self.moments[key] = self._next(key, gradient)
        self.tensors |= forward.statistics

    def _foreseen(self, key: Key, gradient: Array) -> Array:
        return self._next(key, self._whole(key, gradient) + self.earlier.get(key, 0))[0]

    def _whole(self, key: Key, gradient: Array) -> Array:
        """With the penalty's."""
        layer, w, divisor = (
            self.recipe.layers[key[0]],
            self.tensors[key],
            self.recipe.penalty_divisor,
        )
        l1, l2 = (layer.l1, layer.l2) if key[1] == "weight" else (0, layer.l2_bias)
        if not (l1 or l2):
            return gradient
        over = PENALTY_DIVISOR[divisor].formula(self.rows, self.sizes) if divisor else 1
        return gradient + (l1 * np.sign(w) + l2 * w) / over

    def _next(self, key: Key, g: Array) -> tuple[Array, tuple[Array | float, Array | float]]:
        """A tensor and its moments after this step."""
        recipe, layer = self.recipe, self.recipe.layers[key[0]]
        m, v = self.moments.get(key, (0.0, 0.0))
        rate, direction = self.rate, g
        if recipe.optimizer in ("momentum", "nesterov"):
            if self.velocity.holds_rate:
                rate, g = 1, rate * g
            direction = m = recipe.momentum * m + g
            if self.velocity.step:
                direction = self.velocity.step(recipe.momentum, m, g)
            elif recipe.optimizer == "nesterov":
                direction = recipe.momentum * m + g
        elif recipe.optimizer == "rmsprop":
            v = recipe.rho * v + (1 - recipe.rho) * g**2
            direction = g / self._root(v, 1)
        elif recipe.optimizer != "sgd":
            m = recipe.beta1 * m + (1 - recipe.beta1) * g
            v = recipe.beta2 * v + (1 - recipe.beta2) * g**2
            c1, c2 = self._corrections(key)
            direction = m / c1 / self._root(v, c2)
            if recipe.correction == "stored":
                m, v = m / c1, v / c2
        decay = layer.decay if key[1] == "weight" else layer.decay_bias
        return self.tensors[key] * (1 - self.rate * decay) - rate * direction, (m, v)

    def _root(self, v: Array | float, c: float) -> Array:
        root, eps = self.recipe.root, self.recipe.eps
        return ROOT[root].formula(v, c, eps) if root else np.sqrt(v / c) + eps

    def _corrections(self, key: Key) -> tuple[float, float]:
        recipe, t = self.recipe, self.t
        if recipe.clock:
            t = CLOCK[recipe.clock].formula(t, key[0], key[1] == "bias", len(recipe.layers))
        if recipe.correction:
            return CORRECTION[recipe.correction].formula(recipe.beta1, recipe.beta2, t)
        return 1 - recipe.beta1**t, 1 - recipe.beta2**t
