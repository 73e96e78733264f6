"""Skip most of a batch's padding, by reading its texts in groups of similar length.

Most texts are far shorter than the longest. Each group is cut to its own longest text and goes
through the layers that read sequences. The vectors that come out are a batch again.
"""

from collections import OrderedDict
from itertools import takewhile

import numpy as np
import torch
from torch import nn

from lockstep_spec import Array, Network, Node
from lockstep_spec import layers as specs
from lockstep_spec.shapes import PADDING
from torch_impl.layers import Chain, Dropout

GROUP_COST = 256  # one more group takes about as long as this many more tokens
# The layers that are known to take any length, and to treat each text by itself.
GROUPABLE = {
    *(specs.Embedding, specs.Positions, specs.LSTM, specs.GRU, specs.Attention, specs.Mean),
    *(specs.Last, specs.Dense, specs.Activation, specs.Dropout, specs.LayerNorm, specs.Residual),
}


class GroupedTextModel(nn.Sequential):
    """A `TextModel` whose first `depth` layers read one group of texts at a time."""

    def __init__(self, model: nn.Sequential, depth: int) -> None:
        super().__init__(OrderedDict(model.named_children()))
        # In a tuple, so that `nn.Module` doesn't register them as two more layers.
        self.parts = Chain(*list(model)[:depth]), Chain(*list(model)[depth:])
        self.dropouts = [layer for layer in self.parts[0].modules() if isinstance(layer, Dropout)]
        self.rows: Array | None = None  # of the group that is being read

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        reader, head = self.parts
        masks = {dropout: dropout.mask for dropout in self.dropouts if dropout.training}
        lengths = np.count_nonzero(tokens.numpy() != PADDING, axis=1)
        order = np.argsort(-lengths, kind="stable")
        vectors = []
        for rows in _split(order, lengths):
            self.rows, length = rows, lengths[rows[0]]
            for dropout, mask in masks.items():
                dropout.mask = mask[rows, :length] if mask.ndim == 3 else mask[rows]
            group = tokens[rows, :length]
            vectors.append(reader(group, group == PADDING))
        self.rows = None
        for dropout, mask in masks.items():
            dropout.mask = mask
        return head(torch.cat(vectors).index_select(0, torch.from_numpy(order.argsort())))


def group_texts(model: nn.Sequential, network: Network) -> nn.Sequential:
    """Return the model so that it reads texts in groups, or as it is if it can't."""
    reader: list[Node] = list(takewhile(lambda node: node.input.kind != "vector", network.tree))
    is_groupable = all(type(node.spec) in GROUPABLE for top in reader for node in top.walk())
    if network.input.kind == "tokens" and is_groupable:
        return GroupedTextModel(model, len(reader))
    return model


def _split(rows: Array, lengths: Array) -> list[Array]:
    """Split rows, which start with the longest text, wherever that saves enough padding."""
    saved = (lengths[rows[0]] - lengths[rows]) * np.arange(len(rows), 0, -1)
    best = saved.argmax()
    if saved[best] < GROUP_COST:
        return [rows]
    return [*_split(rows[:best], lengths), *_split(rows[best:], lengths)]
