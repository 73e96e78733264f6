"""What a model of any framework offers to a check. Only NumPy arrays cross this interface."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from lockstep.check.graph.graph import Graph
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.process.user_file import UserFile
from lockstep.errors import BadInput

Inputs = tuple[Tensor, ...]  # one batch, with an array for each input of the model
InputSpec = tuple[tuple[int | None, ...], str]  # one example's shape, and its dtype
Masks = Mapping[int, Tensor]  # the factors of each dropout call, by its number in the pass
OutputGradients = Callable[[list[Tensor]], list[Tensor]]  # from the outputs themselves
CONSTANT_NOISE = 0.5  # what normal noise is replaced with, since no two frameworks draw alike
IMAGE_SIZES = (32, 28, 64, 16, 8, 224, 12, 24, 48, 96, 128, 256)
SEQUENCE_LENGTHS = (12, 8, 10, 16, 20, 28, 32, 50, 64, 100, 128)


class UnfilledArgument(BadInput):
    """A model requires an argument that no form of the batch would supply."""


class Model(ABC):
    """Dropout drops nothing in any of these methods, unless it is given masks."""

    framework: str
    file: UserFile
    input_names: tuple[str, ...] | None = None  # the keys of its inputs, if they are in a dict

    @property
    @abstractmethod
    def can_train(self) -> bool:
        """Whether the file gives a loss and an optimizer."""

    @abstractmethod
    def input_specs(self) -> list[InputSpec] | None:
        """Return the inputs that the model declares, if it does."""

    def guess_input_specs(self) -> list[list[InputSpec]]:
        """Return inputs that the model might take, judging by its layers."""
        return []

    def pack(self, tensors: list[Any]) -> Any:
        """Return the inputs as one argument: a tensor, a dict or a tuple."""
        if self.input_names:
            return dict(zip(self.input_names, tensors, strict=True))
        return tensors[0] if len(tensors) == 1 else tuple(tensors)

    def call_with_inputs(
        self, function: Callable[..., Any], signature: inspect.Signature, tensors: list[Any]
    ) -> Any:
        """Pass the inputs by name or in order, or as one argument if only one is taken."""
        if self.input_names and set(self.input_names) <= signature.parameters.keys():
            return function(**self.pack(tensors))
        try:
            signature.bind(*tensors)
        except TypeError:
            return function(self.pack(tensors))
        return function(*tensors)

    def unset_flags(self) -> list[str]:
        """Return the boolean arguments that stay at their defaults, and might be the mode."""
        return []

    def repeated_masks(self, inputs: Inputs) -> list[str | None]:
        """Return the line of each dropout whose random key is a constant."""
        return []

    @abstractmethod
    def get_weights(self) -> Weights:
        """Return a copy of every floating-point variable, including running statistics."""

    @abstractmethod
    def set_weights(self, weights: Weights) -> None:
        """Assign the variables that are named."""

    @abstractmethod
    def trainable(self) -> dict[str, bool]:
        """Return whether each parameter is trainable. Buffers are left out."""

    @abstractmethod
    def predict(self, inputs: Inputs) -> list[Tensor]:
        """Return the outputs, computed as a user would and with nothing intercepted but noise."""

    @abstractmethod
    def trace(self, inputs: Inputs, training: bool) -> Graph:
        """Record one forward pass."""

    @abstractmethod
    def has_embedding(self) -> bool:
        """Return whether any layer looks up ids."""

    @abstractmethod
    def statistics_after(self, inputs: Inputs) -> Weights:
        """Return the variables as a pass in training mode would leave them."""

    @abstractmethod
    def gradients(
        self, inputs: Inputs, output_gradients: OutputGradients, masks: Masks, through_stops: bool
    ) -> Weights:
        """Backpropagate in training mode. Variables that get no gradient are left out.

        With `through_stops`, detach and stop_gradient let the gradient through.
        """

    @abstractmethod
    def set_eps(self, variable: str, eps: float) -> None:
        """Change the eps of the built-in norm that owns a variable."""

    @abstractmethod
    def save_weights(self, path: Path) -> None:
        """Write a file that the framework loads without Lockstep."""

    @abstractmethod
    def load_weights(self, path: Path) -> None:
        """Read a file that `save_weights` wrote."""


def image_sizes(rank: int) -> tuple[int, ...]:
    """Return the usual lengths of the axes that a convolution of this rank runs along."""
    return {1: SEQUENCE_LENGTHS, 2: IMAGE_SIZES}.get(rank, (8, 16, 32))


def flatten(structure: Any, is_tensor: Callable[[Any], bool]) -> Iterator[Any]:
    """Yield the tensors in nested tuples, lists, dicts and dataclasses, in their written order."""
    if is_tensor(structure):
        yield structure
    elif isinstance(structure, Mapping):
        yield from flatten(list(structure.values()), is_tensor)
    elif isinstance(structure, list | tuple):
        for item in structure:
            yield from flatten(item, is_tensor)
    elif hasattr(structure, "__dataclass_fields__"):
        yield from flatten(vars(structure), is_tensor)


def keys_of(structure: Any, is_tensor: Callable[[Any], bool]) -> list[str | None]:
    """Return the key of each tensor that `flatten` yields, if the structure is a dict."""
    items = structure.items() if isinstance(structure, Mapping) else [(None, structure)]
    return [key for key, item in items for _ in flatten(item, is_tensor)]
