"""One trial's trained network, with the preprocessing that its inputs need."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from lockstep.core.arrays import Target
from lockstep.core.evaluation import batched_outputs
from lockstep.core.layer_records import read_layers
from lockstep.models.encoding import Encoding
from lockstep.tables.columns.layout import Layout
from lockstep_spec import Array, Network, Spec, Tensors
from lockstep_spec import layers as specs
from lockstep_spec.export import LayerConstants
from scratch_impl.activations import ACTIVATIONS, Activation, leaky_relu
from scratch_impl.layers import BatchNorm, LayerNorm
from scratch_impl.network import BUILDERS, Builders, ScratchNetwork

METADATA_FILE, WEIGHTS_FILE = "model.json", "weights.npz"


@dataclass(frozen=True)
class ModelMetadata:
    """Everything that predicting needs, apart from the weights."""

    layout: Layout
    encoding: Encoding
    target: Target
    spec: Spec
    constants: LayerConstants


METADATA_ADAPTER = TypeAdapter(ModelMetadata)


def read_model_metadata(folder: Path) -> dict[str, Any]:
    """Return the content of a member's `model.json`, migrated to the current format."""
    record = json.loads((folder / METADATA_FILE).read_text(encoding="utf-8"))
    if record["format"] == 1:  # Format 1 stored the stray words, which may be private.
        for column in record["layout"]["columns"]:
            column["stray_words"] = len(column.pop("words"))
        record["format"] = 2
    if record["format"] == 2:  # Up to format 2, a network was a list of widths.
        network = Network.dense(**record["spec"]["network"])
        layers = [layer.to_record() for layer in network.layers]
        shape = asdict(network.input)
        record["spec"]["network"] = {"input": shape, "layers": layers, "loss": network.loss}
        record["format"] = 3
    return record


@dataclass(frozen=True)
class EnsembleMember:
    name: str
    metadata: ModelMetadata
    weights: Tensors

    @classmethod
    def load(cls, folder: Path) -> "EnsembleMember":
        record = read_model_metadata(folder)
        network = record["spec"]["network"]
        network["layers"] = read_layers(network["layers"], f"{folder / METADATA_FILE}: layers")
        metadata = METADATA_ADAPTER.validate_python(record)
        with np.load(folder / WEIGHTS_FILE) as weights:
            return cls(folder.name, metadata, dict(weights))

    @cached_property
    def network(self) -> ScratchNetwork:
        """Return the hand-written network, whichever implementation trained the weights."""
        constants = self.metadata.constants
        activations = ACTIVATIONS | {"leaky_relu": leaky_relu(constants.leak)}
        if constants.gelu == "tanh":  # a model only predicts, so the slope is never used
            activations["gelu"] = (_tanh_gelu, ACTIVATIONS["gelu"][1])
        overrides: Builders = {
            specs.Activation: lambda node, _: Activation(*activations[node.spec.function]),
            specs.LayerNorm: partial(LayerNorm, eps=constants.eps_of_layer_norm),
            specs.BatchNorm: partial(BatchNorm, eps=constants.norm_eps),
        }
        return ScratchNetwork(self.metadata.spec.network, self.weights, BUILDERS | overrides)

    def outputs(self, x: Array) -> Array:
        return batched_outputs(self.network.predict, x, self.metadata.spec)


def _tanh_gelu(z: Array) -> Array:
    return z * (1 + np.tanh((2 / np.pi) ** 0.5 * (z + 0.044715 * z**3))) / 2
