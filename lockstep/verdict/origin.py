"""Finding the layer whose backward pass makes a gradient differ.

A wrong derivative first shows in the gradients of an earlier layer. The mistake is in the layer
that was the first to pass a different derivative back, which may have no weights of its own.
"""

from collections.abc import Iterator, Sequence

from lockstep.verdict.step import Step
from lockstep.verdict.tolerance import values_match
from lockstep.verdict.types import Difference
from lockstep_spec import Node, Tensors, Trainer


def wrong_backward_pass(step: Step, difference: Difference, a: Trainer, b: Trainer) -> str | None:
    """Return the layer that passes a different derivative back, before this gradient is reached."""
    if difference.phase != "gradient":
        return None

    def differ(name: str, first: Tensors, second: Tensors) -> bool:
        is_recorded = name in first and name in second
        return is_recorded and not values_match(first[name], second[name], step.tolerances.gradient)

    # Round-off can break a tie in max pooling either way. Slightly moved inputs have no such ties,
    # so they are used unless the difference itself needs a tie.
    for inputs in (next(step.perturbed()), step):
        first, second = inputs.trace_with(a), inputs.trace_with(b)
        if differ(difference.tensor, first.gradients, second.gradients):
            break
    for node in _backward_order(step.spec.network.tree):
        if node.name == difference.layer:
            break
        if differ(node.name, first.input_gradients, second.input_gradients):
            return node.name
    return None


def _backward_order(nodes: Sequence[Node]) -> Iterator[Node]:
    """Yield the layers in the order in which their backward passes end."""
    for node in reversed(nodes):
        yield from _backward_order([*node.body, *node.shortcut])
        yield node
