"""The interface between the harness and an implementation. Only NumPy arrays cross it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Named "dense0.weight", shaped (inputs, outputs); "dense0.bias", shaped (outputs,); and so on.
Tensors = dict[str, Array]


@dataclass(frozen=True)
class State:
    """Everything that one step hands to the next."""

    step: int  # how many steps have been taken
    weights: Tensors
    moments: dict[str, Tensors]  # by the names in `Optimizer.moments`

    def tensors(self) -> dict[str, Tensors]:
        """The weights and each moment, by kind."""
        return {"weights": self.weights, **self.moments}

    def astype(self, dtype: str) -> "State":
        cast = {
            kind: {name: tensor.astype(dtype) for name, tensor in tensors.items()}
            for kind, tensors in self.tensors().items()
        }
        return State(self.step, cast.pop("weights"), cast)


class Batch(NamedTuple):
    """What one step is given."""

    x: Array  # (rows, inputs)
    y: Array  # (rows, outputs), one-hot where there are more than two classes
    rate: float


@dataclass(frozen=True)
class Steps:
    """Consecutive batches, laid end to end. Iterating gives each `Batch`."""

    x: Array  # (all rows, inputs)
    y: Array  # (all rows, outputs)
    sizes: Array  # (steps,) the rows in each batch
    rates: Array  # (steps,)

    @classmethod
    def of(cls, *batches: Batch) -> "Steps":
        x, y, rates = zip(*batches, strict=True)
        sizes = np.array([len(rows) for rows in x])
        return cls(np.concatenate(x), np.concatenate(y), sizes, np.array(rates))

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[Batch]:
        start = 0
        for size, rate in zip(self.sizes.tolist(), self.rates.tolist(), strict=True):
            yield Batch(self.x[start : start + size], self.y[start : start + size], rate)
            start += size


@dataclass(frozen=True)
class Record:
    """What one step computed."""

    outputs: Tensors  # of "dense0", "activation0", "dense1" and so on, in that order
    loss: float
    gradients: Tensors
    state: State  # after the update


class Trainer(Protocol):
    """A network and its optimizer, built from a `Spec`.

    A trainer never changes the arrays that it is given, or those that it has returned.
    """

    def load(self, state: State) -> None:
        """Continue from this state, whatever came before, without compiling again."""

    def state(self) -> State:
        """A copy of the current state."""

    def train(self, steps: Steps) -> Array:
        """Take the steps at full speed. Return each one's loss, from before its update."""

    def trace(self, steps: Steps) -> list[Record]:
        """Take the steps with the very arithmetic of `train`, and keep a record of each."""

    def update(self, gradients: Tensors, rate: float) -> None:
        """Take one step of the optimizer alone."""

    def outputs(self, x: Array) -> Array:
        """The last layer's output for these rows: logits, or values for regression."""
