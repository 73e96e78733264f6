"""The hand-written network on its own: build, fit, predict."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from lockstep_spec import Array, Network, Optimizer, Plan, Schedule, Spec
from lockstep_spec.initial import initial_state
from lockstep_spec.schedule import Init
from lockstep_spec.spec import CLASS_LOSSES, Loss, Norm, OptimizerName
from scratch_impl.activations import ACTIVATIONS, sigmoid
from scratch_impl.losses import LOSSES, log_softmax
from scratch_impl.optimizers import OPTIMIZERS
from scratch_impl.trainer import ScratchTrainer


class Model:
    """`sizes` counts the inputs, each hidden layer's units and the outputs. The activation, ReLU
    unless named, is the hidden layers'. The output's follows from the loss."""

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str | Sequence[str] | None = None,
        loss: Loss = "mse",
        optimizer: OptimizerName = "adam",
        *,
        norm: Norm = "none",
        dropout: float = 0.0,
        l1: float = 0.0,
        l2: float = 0.0,
        init: Init = "glorot",
        seed: int = 0,
    ) -> None:
        hidden = len(sizes) - 2
        _require(
            hidden or not (activation or dropout or norm != "none"),
            "activation, norm and dropout are for hidden layers. For a sigmoid output, choose "
            'loss="binary_crossentropy".',
        )
        activation = activation or "relu"
        activations = (activation,) * hidden if isinstance(activation, str) else tuple(activation)
        _require(hidden >= 0 and min(sizes) > 0, "sizes needs the inputs and the outputs, above 0.")
        _require(len(activations) == hidden, "Give one activation, or one for each hidden layer.")
        _require(loss != "crossentropy" or sizes[-1] > 1, "One output needs binary_crossentropy.")
        _require(0 <= dropout < 1, "dropout is a share, from 0 to below 1.")
        _require(l1 >= 0 and l2 >= 0, "l1 and l2 can't be negative.")
        for name in activations:
            _choose(name, ACTIVATIONS)
        _choose(loss, LOSSES)
        _choose(optimizer, OPTIMIZERS)
        _choose(norm, get_args(Norm))
        _choose(init, get_args(Init))

        self.network = Network(tuple(sizes), activations, loss, norm, dropout)
        self.spec = Spec(self.network, Optimizer(optimizer), l1=l1, l2=l2)
        self.schedule = Schedule(epochs=0, batch_size=None, rate=0, seed=seed, init=init)
        self.trainer = ScratchTrainer(self.spec)
        self.trainer.load(initial_state(self.spec, self.schedule))

    @property
    def weights(self) -> Mapping[str, Array]:
        """The layers' very arrays. Change one in place, with `weights[name][...] = values`."""
        return MappingProxyType(self.trainer.weights)

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        epochs: int = 100,
        rate: float = 0.01,
        batch_size: int | None = 32,
    ) -> list[float]:
        """Train on from the present weights, and return each epoch's mean loss."""
        x, y = _rows("x", x, self.network.sizes[0]), self._targets(y)
        _require(len(x) == len(y), f"x has {len(x)} rows, but y has {len(y)}.")
        _require(batch_size is None or batch_size > 0, "batch_size is at least 1, or None for all.")
        _require(epochs > 0 and rate > 0, "epochs and rate should be above 0.")
        numbers = range(self.schedule.epochs, self.schedule.epochs + epochs)
        self.schedule = replace(
            self.schedule, epochs=numbers.stop, rate=rate, batch_size=batch_size
        )
        plan = Plan(self.spec, self.schedule, x, y)
        return [self.trainer.epoch(plan, number) for number in numbers]

    def predict(self, x: ArrayLike) -> Array:
        """(rows, outputs): probabilities under a cross-entropy, and otherwise values."""
        z = self.trainer.outputs(_rows("x", x, self.network.sizes[0]))
        if self.network.loss not in CLASS_LOSSES:
            return z
        return np.exp(log_softmax(z)) if self.network.loss == "crossentropy" else sigmoid(z)

    def _targets(self, y: ArrayLike) -> Array:
        y, outputs, loss = np.asarray(y, float), self.network.sizes[-1], self.network.loss
        if loss == "crossentropy" and y.shape[1:] in ((), (1,)):  # class numbers
            y = y.reshape(-1, 1) == np.arange(outputs)
        y = _rows("y", y, outputs)
        if loss == "crossentropy":
            _require(np.allclose(y.sum(axis=1), 1), f"y needs classes from 0 to {outputs - 1}.")
        if loss == "binary_crossentropy":
            _require(y.min() >= 0 and y.max() <= 1, "y needs values from 0 to 1.")
        return y


def _rows(name: str, values: ArrayLike, width: int) -> Array:
    """A (rows,) array against (rows, 1) outputs would silently broadcast to (rows, rows)."""
    rows = np.asarray(values, float)
    rows = rows[:, None] if rows.ndim == 1 and width == 1 else rows
    _require(rows.shape[1:] == (width,), f"{name} should be (rows, {width}), not {rows.shape}.")
    _require(rows.size and np.isfinite(rows).all(), f"{name} is empty, or has NaN or infinity.")
    return rows


def _choose(name: str, choices: Collection[str]) -> None:
    _require(name in choices, f"There is no {name!r}. Choose from: {', '.join(choices)}.")


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)
