"""`Model` builds, trains and predicts with the hand-written network, using only NumPy."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from lockstep_spec import Array, Network, Optimizer, Plan, Schedule, Spec
from lockstep_spec.initial import initial_state
from lockstep_spec.network import CLASS_LOSSES, Loss, Norm
from lockstep_spec.schedule import Init
from lockstep_spec.spec import OptimizerName
from scratch_impl.activations import ACTIVATIONS, sigmoid
from scratch_impl.losses import LOSSES, log_softmax
from scratch_impl.optimizers import OPTIMIZERS
from scratch_impl.trainer import ScratchTrainer


class Model:
    """A fully connected network that is trained by backpropagation.

    `sizes` lists the number of inputs, the width of each hidden layer and the number of outputs.
    `activation` is one name for all the hidden layers or a name for each, and defaults to ReLU.
    The output's activation follows from the loss: sigmoid for "binary_crossentropy", softmax for
    "crossentropy", and none for the others.
    """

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
            hidden >= 0 and min(sizes) > 0,
            "sizes should list at least the inputs and the outputs, all above 0, but is "
            f"{list(sizes)}. For 2 inputs, 8 hidden units and 1 output, pass [2, 8, 1].",
        )
        _require(
            hidden or not (activation or dropout or norm != "none"),
            f"activation, norm and dropout apply to hidden layers, but sizes={list(sizes)} has "
            "none. Add a hidden layer or leave them out. For a sigmoid output, choose "
            'loss="binary_crossentropy".',
        )
        activation = activation or "relu"
        activations = (activation,) * hidden if isinstance(activation, str) else tuple(activation)
        _require(
            len(activations) == hidden,
            f"activation should be one name, or one for each hidden layer ({hidden}), but it has "
            f"{len(activations)}. The output layer takes none: its activation follows from loss.",
        )
        _require(
            loss != "crossentropy" or sizes[-1] > 1,
            'loss="crossentropy" needs an output for each class, but sizes ends in 1. For two '
            'classes and one output, choose loss="binary_crossentropy".',
        )
        _require(0 <= dropout < 1, f"dropout should be at least 0 and below 1, but is {dropout}.")
        _require(l1 >= 0 and l2 >= 0, f"l1 and l2 should not be negative, but are {l1} and {l2}.")
        for name in activations:
            _require_choice("activation", name, ACTIVATIONS)
        _require_choice("loss", loss, LOSSES)
        _require_choice("optimizer", optimizer, OPTIMIZERS)
        _require_choice("norm", norm, get_args(Norm))
        _require_choice("init", init, get_args(Init))

        self.network = Network.dense(sizes, activations, loss, norm, dropout)
        self.spec = Spec(self.network, Optimizer(optimizer), l1=l1, l2=l2)
        self.schedule = Schedule(epochs=0, batch_size=None, rate=0, seed=seed, init=init)
        self.trainer = ScratchTrainer(self.spec)
        self.trainer.load(initial_state(self.spec, self.schedule))

    @property
    def weights(self) -> Mapping[str, Array]:
        """Return the weights by name, not copied. To set one: `weights[name][...] = values`."""
        return MappingProxyType(self.trainer.weights)

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        epochs: int = 100,
        rate: float = 0.01,
        batch_size: int | None = 32,
    ) -> list[float]:
        """Train, starting from the current weights, and return each epoch's mean loss."""
        x, y = _as_matrix("x", x, self.network.sizes[0]), self._as_targets(y)
        _require(
            len(x) == len(y),
            f"x has {len(x)} rows, but y has {len(y)}. Pass one target for each row of x.",
        )
        _require(
            batch_size is None or batch_size > 0,
            f"batch_size should be at least 1, but is {batch_size}. For all rows, pass None.",
        )
        _require(
            epochs > 0 and rate > 0,
            f"epochs and rate should be above 0, but are {epochs} and {rate}.",
        )
        new_epochs = range(self.schedule.epochs, self.schedule.epochs + epochs)
        self.schedule = replace(
            self.schedule, epochs=new_epochs.stop, rate=rate, batch_size=batch_size
        )
        plan = Plan(self.spec, self.schedule, x, y)
        return [self.trainer.epoch(plan, epoch) for epoch in new_epochs]

    def predict(self, x: ArrayLike) -> Array:
        """Return a (rows, outputs) array: probabilities for a cross-entropy, otherwise values."""
        z = self.trainer.outputs(_as_matrix("x", x, self.network.sizes[0]))
        if self.network.loss not in CLASS_LOSSES:
            return z
        return np.exp(log_softmax(z)) if self.network.loss == "crossentropy" else sigmoid(z)

    def _as_targets(self, y: ArrayLike) -> Array:
        """Return the targets as a (rows, outputs) array, with class numbers as one-hot rows."""
        y, outputs, loss = np.asarray(y, float), self.network.sizes[-1], self.network.loss
        if loss == "crossentropy" and y.shape[1:] in ((), (1,)):
            unknown = np.setdiff1d(y, np.arange(outputs))
            if unknown.size:
                raise ValueError(
                    f"y should hold class numbers from 0 to {outputs - 1}, but contains "
                    f"{unknown[0]:g}. Number the classes from 0, with one output for each."
                )
            y = y.reshape(-1, 1) == np.arange(outputs)
        y = _as_matrix("y", y, outputs)
        if loss == "crossentropy":
            sums = y.sum(axis=1)
            _require(
                np.allclose(sums, 1),
                f"Each row of y should add up to 1, but the sums range from {sums.min():g} to "
                f"{sums.max():g}. Pass one-hot rows, or class numbers from 0 to {outputs - 1}.",
            )
        if loss == "binary_crossentropy":
            _require(
                y.min() >= 0 and y.max() <= 1,
                f"y should hold values from 0 to 1, but ranges from {y.min():g} to {y.max():g}. "
                "Label the two classes 0 and 1.",
            )
        return y


def _as_matrix(name: str, values: ArrayLike, width: int) -> Array:
    """Return the values as a (rows, width) array of finite floats, or raise a ValueError."""
    matrix = np.asarray(values, float)
    if matrix.ndim == 1 and width == 1:
        # Left as (rows,), targets would broadcast against (rows, 1) outputs to (rows, rows).
        matrix = matrix[:, None]
    _require(
        matrix.shape[1:] == (width,),
        f"{name} should have the shape (rows, {width}), but has {matrix.shape}. "
        "Pass one row for each example, or change the model's sizes.",
    )
    _require(matrix.size, f"{name} should have at least one row, but is empty.")
    _require(
        np.isfinite(matrix).all(),
        f"{name} should hold finite numbers, but contains NaN or infinity. "
        "Fill in those values or drop their rows.",
    )
    return matrix


def _require_choice(argument: str, value: str, choices: Collection[str]) -> None:
    _require(value in choices, f"Unknown {argument} {value!r}. Choose from: {', '.join(choices)}.")


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)
