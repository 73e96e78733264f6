"""The interface between the harness and an implementation. Only NumPy arrays cross it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Named "dense0.weight", shaped (inputs, outputs); "dense0.bias", shaped (outputs,); and so on.
Tensors = dict[str, Array]

Rate = float | Array  # an array only in a stack whose learning rates differ: see stack.py


@dataclass(frozen=True)
class State:
    """Everything that carries over from one step to the next."""

    step: int  # how many steps have been taken
    weights: Tensors
    moments: dict[str, Tensors]  # the optimizer's state, by the names in `Optimizer.moments`
    statistics: Tensors = field(default_factory=dict)  # "norm0.running_mean", "norm0.running_var"

    def tensors(self) -> dict[str, Tensors]:
        """Return the weights, the statistics and each moment, by kind."""
        return {"weights": self.weights, "statistics": self.statistics, **self.moments}

    @classmethod
    def of(cls, step: int, tensors: dict[str, Tensors]) -> "State":
        """Build a state from a dictionary like the one that `tensors` returns."""
        moments = dict(tensors)
        weights, statistics = moments.pop("weights"), moments.pop("statistics", {})
        return cls(step, weights, moments, statistics)

    def map(self, change: Callable[[Array], Array]) -> "State":
        """Return a state with the function applied to every tensor."""
        changed = {
            kind: {name: change(tensor) for name, tensor in tensors.items()}
            for kind, tensors in self.tensors().items()
        }
        return State.of(self.step, changed)

    def astype(self, dtype: str) -> "State":
        return self.map(lambda tensor: tensor.astype(dtype))


class Batch(NamedTuple):
    """The data and the learning rate of one step."""

    x: Array  # (rows, *network.input.axes)
    y: Array  # (rows, outputs), one-hot where there are more than two classes
    rate: Rate
    # By the name of each dropout layer, a factor for each of its outputs: 0, or 1 / (1 - rate).
    masks: Tensors = {}  # noqa: RUF012
    batch_size: int = 0  # the run's full batch size, for a trainer that pads short batches


@dataclass(frozen=True)
class Steps:
    """Consecutive batches, concatenated along the rows. Iterating gives each `Batch`."""

    x: Array  # (all rows, *network.input.axes)
    y: Array  # (all rows, outputs)
    sizes: Array  # (steps,) the rows in each batch
    rates: Array  # (steps,)
    masks: Tensors = field(default_factory=dict)  # each (all rows, *its layer's axes)
    batch_size: int = 0
    row_axis: int = 0  # 1 in a stack, where the seeds come first

    @classmethod
    def of(cls, *batches: Batch) -> "Steps":
        """Concatenate batches of one seed."""
        x, y, rates, masks, batch_sizes = zip(*batches, strict=True)
        sizes = np.array([len(rows) for rows in x])
        by_layer = {name: np.concatenate([batch[name] for batch in masks]) for name in masks[0]}
        all_x, all_y = np.concatenate(x), np.concatenate(y)
        return cls(all_x, all_y, sizes, np.array(rates), by_layer, max(batch_sizes))

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[Batch]:
        end, seeds = 0, (slice(None),) * self.row_axis
        rates = self.rates.tolist() if self.rates.ndim == 1 else self.rates[..., np.newaxis]
        for size, rate in zip(self.sizes.tolist(), rates, strict=True):
            rows = (*seeds, slice(end, end := end + size))
            masks = self.masks and {name: mask[rows] for name, mask in self.masks.items()}
            yield Batch(self.x[rows], self.y[rows], rate, masks, self.batch_size)


@dataclass(frozen=True)
class Record:
    """What one step computed.

    `outputs` and `input_gradients` only locate a difference, so a trainer may leave layers out of
    them. They have the shape (rows, *axes), and are not compared at a text's padding.
    """

    outputs: Tensors  # of each layer by its name, in the order of `network.nodes`
    loss: float
    gradients: Tensors  # before any clipping
    state: State  # after the update
    # What each layer's backward pass gives: the loss's derivative for its input, through it alone.
    input_gradients: Tensors = field(default_factory=dict)


class Trainer(Protocol):
    """A network and its optimizer, built from a `Spec`.

    A trainer never changes the arrays that it is given, or those that it has returned. It may
    support training several seeds at once: see `stack.py`.
    """

    def load(self, state: State) -> None:
        """Continue from this state, whatever came before, without compiling again."""

    def state(self) -> State:
        """Return a copy of the current state."""

    def train(self, steps: Steps) -> Array:
        """Take the steps at full speed. Return each one's loss, from before its update."""

    def trace(self, steps: Steps) -> list[Record]:
        """Take the steps with exactly the arithmetic of `train`, and return a record of each."""

    def update(self, gradients: Tensors, rate: Rate) -> None:
        """Apply one optimizer update with these gradients, including clipping."""

    def outputs(self, x: Array) -> Array:
        """Return logits, or values for regression, without dropout or any change of state."""
