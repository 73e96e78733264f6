"""A JAX primitive that computes nothing, and marks a layer's place in a traced program."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

# It gets the recorder, the inputs, the views of the weights by their role, and the outputs.
Record = Callable[..., None]


@dataclass(frozen=True, eq=False)
class Mark:
    """The primitive's operands are the layer's outputs, its inputs and its weights, in turn."""

    record: Record
    output_count: int
    input_count: int
    roles: tuple[str, ...]
    takes_more_axes: bool  # It is still the same layer if vmap adds an axis in front.


def marked(
    record: Record,
    outputs: Sequence[Any],
    inputs: Sequence[Any],
    weights: Mapping[str, Any],
    takes_more_axes: bool = True,
) -> list[Any]:
    """Return the outputs of a layer, such that `record` stands for the way they were computed."""
    weights = {role: x for role, x in weights.items() if x is not None}
    mark = Mark(record, len(outputs), len(inputs), tuple(weights), takes_more_axes)
    return list(MARK.bind(*outputs, *inputs, *weights.values(), mark=mark))


def _outputs(*operands: Any, mark: Mark) -> Sequence[Any]:
    return operands[: mark.output_count]


def _under_vmap(operands: Sequence[Any], axes: Sequence[Any], mark: Mark) -> Any:
    count = mark.output_count + mark.input_count
    is_mapped = [axis is not None for axis in axes]
    if not mark.takes_more_axes or not all(is_mapped[:count]) or any(is_mapped[count:]):
        return _outputs(*operands, mark=mark), _outputs(*axes, mark=mark)
    moved = [jnp.moveaxis(x, axis, 0) for x, axis in zip(operands[:count], axes, strict=False)]
    return MARK.bind(*moved, *operands[count:], mark=mark), [0] * mark.output_count


def _under_jvp(operands: Sequence[Any], tangents: Sequence[Any], mark: Mark) -> Any:
    return MARK.bind(*operands, mark=mark), _outputs(*tangents, mark=mark)


MARK = Primitive("lockstep_mark")
MARK.multiple_results = True
MARK.def_impl(_outputs)
MARK.def_abstract_eval(_outputs)
mlir.register_lowering(MARK, lambda _, *operands, mark: _outputs(*operands, mark=mark))
batching.primitive_batchers[MARK] = _under_vmap
ad.primitive_jvps[MARK] = _under_jvp
