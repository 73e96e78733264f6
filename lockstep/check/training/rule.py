"""A NumPy reference for everything between the gradient of the loss and the update."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lockstep.check.graph.views import Tensor

KNOWN_OPTIMIZERS = ("SGD", "Adam", "NAdam", "RMSprop", "Adagrad", "Adadelta")


class Clipping(NamedTuple):
    kind: str  # "together", "each" or "values"
    limit: float


@dataclass(frozen=True, eq=False)
class Rule:
    """How one side turns gradients into updates."""

    optimizer: str
    settings: dict[str, Tensor]  # (steps, samples), as in a Record
    eps_placement: str  # "after" the root and any bias correction, "before" it, or "inside"
    rate_inside: bool  # the velocity holds the gradients times the rate
    resets: range = range(0)  # the steps, from 0, that start with a new optimizer state
    accumulation: int = 1  # the number of steps whose gradients are averaged for one update
    clipping: Clipping | None = None
    scale: float = 1.0  # a factor on the loss without its penalties
    l1: Tensor | float = 0.0  # (samples, 1): the penalty is l1 * sum(|w|) + l2 * sum(w^2)
    l2: Tensor | float = 0.0


def own_formulas(framework: str, optimizer: str) -> tuple[str, bool]:
    """Return where a framework's optimizer adds eps, and whether the rate is in its velocity."""
    if framework == "flax":
        return "inside" if optimizer in ("RMSprop", "Adagrad") else "after", optimizer == "RMSprop"
    if framework != "keras":
        return "after", False
    return {"Adam": "before", "RMSprop": "inside", "Adagrad": "inside"}.get(
        optimizer, "after"
    ), True


def penalty_gradient(l1: Tensor | float, l2: Tensor | float, weights: Tensor) -> Tensor:
    return l1 * np.sign(weights) + 2 * l2 * weights


def train(rule: Rule, gradients: Tensor, weights: Tensor) -> Iterator[Tensor]:
    """Yield the update of each step, given the gradients of the loss without its penalties.

    The norms for clipping are those of the sampled entries. That does for comparing two rules.
    """
    optimizer, total = Optimizer(rule, weights), np.zeros(weights.shape)
    penalty = penalty_gradient(rule.l1, rule.l2, weights)
    for step, gradient in enumerate(gradients):
        total = total + (rule.scale * gradient + penalty) / rule.accumulation
        if (step + 1) % rule.accumulation:
            yield np.zeros(weights.shape)
        else:
            yield optimizer.update(step, _clip(total, rule.clipping))
            total = np.zeros(weights.shape)


def _clip(gradient: Tensor, clipping: Clipping | None) -> Tensor:
    if clipping is None:
        return gradient
    if clipping.kind == "values":
        return gradient.clip(-clipping.limit, clipping.limit)
    norm = np.linalg.norm(gradient, axis=1 if clipping.kind == "each" else None, keepdims=True)
    return gradient * clipping.limit / np.maximum(norm, clipping.limit)


class Optimizer:
    """The state of a known optimizer, for weights that are the same before every step."""

    def __init__(self, rule: Rule, weights: Tensor) -> None:
        self.rule, self.weights = rule, weights.astype(float)
        self._reset()

    def update(self, step: int, gradient: Tensor) -> Tensor:
        if step in self.rule.resets:
            self._reset()
        self.t += 1
        now = {name: values[step, :, None] for name, values in self.rule.settings.items()}
        g = (1 - 2 * now["maximize"]) * gradient + now["coupled_decay"] * self.weights
        direction = getattr(self, f"_{self.rule.optimizer.lower()}")(g, now)
        if self.rule.rate_inside:
            change = self._with_momentum(now["lr"] * direction, now)
        else:
            change = now["lr"] * self._with_momentum(direction, now)
        return -change - now["lr"] * now["decoupled_decay"] * self.weights

    def _reset(self) -> None:
        self.t = 0
        self.product: Tensor | float = 1.0  # of NAdam's momenta so far
        self.m = self.v = self.largest_v = self.velocity = np.zeros(self.weights.shape)

    def _with_momentum(self, g: Tensor, now: dict[str, Tensor]) -> Tensor:
        if not now["momentum"].any():
            return g
        dampening = now["dampening"] * (self.t > 1)
        self.velocity = now["momentum"] * self.velocity + (1 - dampening) * g
        return np.where(now["nesterov"], g + now["momentum"] * self.velocity, self.velocity)

    def _root(self, v: Tensor, eps: Tensor, correction: Tensor | float = 1.0) -> Tensor:
        if self.rule.eps_placement == "inside":
            return np.sqrt(v / correction + eps)
        if self.rule.eps_placement == "before":
            return (np.sqrt(v) + eps) / np.sqrt(correction)
        return np.sqrt(v / correction) + eps

    def _sgd(self, g: Tensor, now: dict[str, Tensor]) -> Tensor:
        return g

    def _adam(self, g: Tensor, now: dict[str, Tensor]) -> Tensor:
        beta1, beta2 = now["beta1"], now["beta2"]
        self.m = beta1 * self.m + (1 - beta1) * g
        self.v = beta2 * self.v + (1 - beta2) * g**2
        self.largest_v = np.maximum(self.largest_v * now["amsgrad"], self.v)
        root = self._root(self.largest_v, now["eps"], 1 - beta2**self.t)
        return self.m / (1 - beta1**self.t) / root

    def _nadam(self, g: Tensor, now: dict[str, Tensor]) -> Tensor:
        beta1, beta2, decay = now["beta1"], now["beta2"], now["momentum_decay"]
        mu, next_mu = (beta1 * (1 - 0.5 * 0.96 ** (t * decay)) for t in (self.t, self.t + 1))
        self.product = self.product * mu
        self.m = beta1 * self.m + (1 - beta1) * g
        self.v = beta2 * self.v + (1 - beta2) * g**2
        m = next_mu * self.m / (1 - self.product * next_mu) + (1 - mu) * g / (1 - self.product)
        return m / self._root(self.v, now["eps"], 1 - beta2**self.t)

    def _rmsprop(self, g: Tensor, now: dict[str, Tensor]) -> Tensor:
        rho = now["rho"]
        self.m = rho * self.m + (1 - rho) * g
        self.v = rho * self.v + (1 - rho) * g**2
        return g / self._root(np.abs(self.v - now["centered"] * self.m**2), now["eps"])

    def _adagrad(self, g: Tensor, now: dict[str, Tensor]) -> Tensor:
        self.v = self.v + g**2
        return g / self._root(self.v + now["initial_accumulator"], now["eps"])

    def _adadelta(self, g: Tensor, now: dict[str, Tensor]) -> Tensor:
        rho, eps = now["rho"], now["eps"]
        self.v = rho * self.v + (1 - rho) * g**2
        direction = g * np.sqrt(self.m + eps) / np.sqrt(self.v + eps)
        self.m = rho * self.m + (1 - rho) * direction**2
        return direction
