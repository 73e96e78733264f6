"""What every layer has: a forward pass, a backward pass, and its own weights and gradients.

Throughout, `d_name` is the derivative of the loss with respect to `name`, and has the same shape.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lockstep_spec import Array, Node, Tensors
from scratch_impl.texts import Texts

NOT_NEEDED = np.empty(0)  # stands for the derivative for the data, which nothing uses


@dataclass
class Context:
    """What the layers of one network share."""

    tensors: Tensors  # all the weights and running statistics, named "dense0.weight" and so on
    layers: dict[str, "Layer"] = field(default_factory=dict)  # by name, also those inside blocks
    outputs: Tensors = field(default_factory=dict)  # of each layer's latest forward pass
    input_gradients: Tensors = field(default_factory=dict)  # and of its latest backward pass
    masks: Tensors = field(default_factory=dict)  # this batch's, by the dropout layers' names
    texts: Texts = field(init=False)  # where this batch's tokens are, if the network reads text


class Layer:
    """One stage of a network. Subclasses define `forward` and `backward`.

    A layer called "dense0" finds the tensor "dense0.weight" in `self.weights["weight"]`, and stores
    its gradient in `self.gradients["weight"]`. The optimizer changes the weights in place.
    """

    reads_data = False  # True for the first layer, whose backward pass may return `NOT_NEEDED`

    def __init__(self, node: Node, context: Context) -> None:
        self.node, self.context = node, context
        self.spec: Any = node.spec  # the layer's settings
        self.weights = {
            name.removeprefix(f"{node.name}."): tensor
            for name, tensor in context.tensors.items()
            if name.startswith(f"{node.name}.")
        }
        self.gradients: Tensors = {}

    def forward(self, x: Array, /) -> Array:
        """Return the layer's output, and keep whatever `backward` will need."""
        raise NotImplementedError

    def backward(self, d_output: Array, /) -> Array:
        """Store the gradients of the layer's weights, and return the derivative for its input."""
        raise NotImplementedError

    def predict(self, x: Array) -> Array:
        """Return the layer's output outside training. For most layers this is `forward`."""
        return self.forward(x)
