"""Export a trained network as Flax's variables in MessagePack, to load without Lockstep."""

from pathlib import Path

from flax import serialization

from jax_impl.layouts import to_flax
from jax_impl.source import Program
from lockstep_spec import Spec, Tensors
from lockstep_spec.export import Exported, LayerConstants


def save(file: str, spec: Spec, weights: Tensors, constants: LayerConstants) -> Exported:
    """Save the network's variables to a file, and return the source of its Linen module.

    The module outputs probabilities for classification, and values for regression.
    """
    program = Program(spec, constants, weights.keys())
    collections: dict[str, Tensors] = {"params": {}, "batch_stats": {}}
    for name, tensor in weights.items():
        collection = "batch_stats" if name in spec.network.statistics else "params"
        collections[collection][name] = tensor.astype(spec.precision)
    variables = {name: to_flax(spec.network, some) for name, some in collections.items() if some}
    Path(file).write_bytes(serialization.to_bytes(variables))
    return Exported(program.lines, program.source())
