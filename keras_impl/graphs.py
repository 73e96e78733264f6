"""What the two ways of running steps share: `blocks` for vectors, `batches` for images and text."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

GraphTensors = dict[str, tf.Tensor]


class Pass(NamedTuple):
    """What a forward and a backward pass computed."""

    loss: tf.Tensor
    gradients: GraphTensors  # in Keras' layout, by `Weight.name`
    outputs: GraphTensors  # of each layer
    input_gradients: GraphTensors  # of each layer that doesn't read the data


Gradients = Callable[[tf.Tensor, tf.Tensor, GraphTensors, tf.Tensor], Pass]  # x, y, masks, weights
Descend = Callable[[GraphTensors, tf.Tensor], None]  # takes gradients and a learning rate


def to_graph(
    function: Callable[..., Any], *examples: Any, jit_compile: bool = False
) -> Callable[..., Any]:
    """Return the function as a graph, for arguments with the shapes and dtypes of the examples.

    A `tf.function` takes longer to choose the graph for a call than to run a small graph.
    """
    traced = tf.function(function, jit_compile=jit_compile, autograph=False)
    return traced.get_concrete_function(*examples)
