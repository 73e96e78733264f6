"""One trial's network, with all that it takes to use it."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from lockstep.columns.layout import Layout
from lockstep.data.arrays import Target
from lockstep.models.encoding import Encoding
from lockstep.training.metrics import outputs_of
from lockstep_spec import Array, Spec, Tensors
from scratch_impl.activations import ACTIVATIONS, leaky_relu
from scratch_impl.network import Sequential, build_network

BLUEPRINT, WEIGHTS = "model.json", "weights.npz"


@dataclass(frozen=True)
class Constants:
    """Those in which a framework's stock layers may differ from Lockstep's."""

    norm_eps: float = 1e-5
    leak: float = 0.01


@dataclass(frozen=True)
class Blueprint:
    """All of a member but its weights."""

    layout: Layout
    encoding: Encoding
    target: Target
    spec: Spec
    constants: Constants


BLUEPRINTS = TypeAdapter(Blueprint)


def read_blueprint(folder: Path) -> dict[str, Any]:
    """Return the content of a member's `model.json`, brought up to the present format."""
    facts = json.loads((folder / BLUEPRINT).read_text(encoding="utf-8"))
    if facts["format"] == 1:  # It had the stray words themselves, which may be private.
        for column in facts["layout"]["columns"]:
            column["stray_words"] = len(column.pop("words"))
        facts["format"] = 2
    return facts


@dataclass(frozen=True)
class Member:
    name: str
    blueprint: Blueprint
    weights: Tensors

    @classmethod
    def load(cls, folder: Path) -> "Member":
        facts = read_blueprint(folder)
        with np.load(folder / WEIGHTS) as weights:
            return cls(folder.name, BLUEPRINTS.validate_python(facts), dict(weights))

    @cached_property
    def network(self) -> Sequential:
        """Return the hand-written network, whichever implementation trained the weights."""
        constants = self.blueprint.constants
        return build_network(
            self.blueprint.spec.network,
            self.weights,
            norm_eps=constants.norm_eps,
            activations=ACTIVATIONS | {"leaky_relu": leaky_relu(constants.leak)},
        )

    def outputs(self, x: Array) -> Array:
        return outputs_of(self.network.predict, x, self.blueprint.spec)
