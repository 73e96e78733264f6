"""One trial's network, with all that it takes to use it."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from lockstep.core.arrays import Target
from lockstep.core.evaluation import batched_outputs
from lockstep.models.encoding import Encoding
from lockstep.tables.columns.layout import Layout
from lockstep_spec import Array, Spec, Tensors
from scratch_impl.activations import Activation
from scratch_impl.layers import LayerNorm
from scratch_impl.network import Sequential, build_network

METADATA_FILE, WEIGHTS_FILE = "model.json", "weights.npz"


@dataclass(frozen=True)
class LayerConstants:
    """Those in which a framework's stock layers may differ from Lockstep's."""

    norm_eps: float = 1e-5
    leak: float = 0.01


@dataclass(frozen=True)
class ModelMetadata:
    """All of a member but its weights."""

    layout: Layout
    encoding: Encoding
    target: Target
    spec: Spec
    constants: LayerConstants


METADATA_ADAPTER = TypeAdapter(ModelMetadata)


def read_model_metadata(folder: Path) -> dict[str, Any]:
    """Return the content of a member's `model.json`, brought up to the present format."""
    facts = json.loads((folder / METADATA_FILE).read_text(encoding="utf-8"))
    if facts["format"] == 1:  # It had the stray words themselves, which may be private.
        for column in facts["layout"]["columns"]:
            column["stray_words"] = len(column.pop("words"))
        facts["format"] = 2
    return facts


@dataclass(frozen=True)
class EnsembleMember:
    name: str
    metadata: ModelMetadata
    weights: Tensors

    @classmethod
    def load(cls, folder: Path) -> "EnsembleMember":
        facts = read_model_metadata(folder)
        with np.load(folder / WEIGHTS_FILE) as weights:
            return cls(folder.name, METADATA_ADAPTER.validate_python(facts), dict(weights))

    @cached_property
    def network(self) -> Sequential:
        """The hand-written one, whichever implementation did the training."""
        shape, constants = self.metadata.spec.network, self.metadata.constants
        # It never goes backward, so anything will do for the gradients.
        network = build_network(shape, self.weights, self.weights, self.weights)
        leaky = {
            f"activation{n}" for n, each in enumerate(shape.activations) if each == "leaky_relu"
        }
        for name, layer in network.layers.items():
            if isinstance(layer, LayerNorm):
                layer.eps = constants.norm_eps
            if isinstance(layer, Activation) and name in leaky:
                layer.function = lambda z: np.where(z > 0, z, constants.leak * z)
        return network

    def outputs(self, x: Array) -> Array:
        return batched_outputs(self.network.predict, x, self.metadata.spec)
