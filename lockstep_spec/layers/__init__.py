"""Layer specs. A spec gives a layer's settings, its output's shape and its parameters.

It does no arithmetic: each implementation has a table, `BUILDERS`, from a spec to its own layer.
"""

from lockstep_spec.layers.base import LAYER_TYPES, LayerSpec, Parameter
from lockstep_spec.layers.basic import Activation, BatchNorm, Dense, Dropout, LayerNorm, Residual
from lockstep_spec.layers.images import AvgPool, Conv2d, Flatten, GlobalAvgPool, MaxPool
from lockstep_spec.layers.sequences import GRU, LSTM, Attention, Embedding, Last, Mean, Positions

__all__ = [
    "GRU",
    "LAYER_TYPES",
    "LSTM",
    "Activation",
    "Attention",
    "AvgPool",
    "BatchNorm",
    "Conv2d",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "GlobalAvgPool",
    "Last",
    "LayerNorm",
    "LayerSpec",
    "MaxPool",
    "Mean",
    "Parameter",
    "Positions",
    "Residual",
]
