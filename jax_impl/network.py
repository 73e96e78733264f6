"""Build the Flax (Linen) model from a tree of layer specs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
from flax import linen as nn

from jax_impl import layers
from jax_impl.activations import ACTIVATIONS
from lockstep_spec import Network, Node
from lockstep_spec import layers as specs
from lockstep_spec.shapes import PADDING

Layer = Callable[[jax.Array], jax.Array]

# Flax's defaults are another eps, and a variance of E[x^2] - E[x]^2, which loses digits.
NORM_SETTINGS: dict[str, Any] = {"epsilon": 1e-5, "use_fast_variance": False}


@dataclass(frozen=True)
class Context:
    """What a layer may need to know about a batch, apart from its own input."""

    training: bool = False
    masks: Mapping[str, jax.Array] = field(default_factory=dict)  # by each dropout layer's name
    real_rows: jax.Array | None = None  # False for the rows that only fill up a short batch
    real_tokens: Any = None  # (rows, length), which `Model` sets for texts
    # It is called as `run(node, layer, x)` to apply each layer, so it can watch what passes.
    run: Callable[[Node, Layer, jax.Array], jax.Array] = lambda node, layer, x: layer(x)


# A builder is called at each pass, and gives a layer with weights the name of its node.
Builder = Callable[[Node[Any], Context], Layer]
Builders = Mapping[type[specs.LayerSpec], Builder]


def dense(node: Node[specs.Dense], context: Context) -> Layer:
    return layers.Dense(node.spec.units, node.has_bias, name=node.name)


def dropout(node: Node, context: Context) -> Layer:
    """Return dropout that multiplies by a given mask, where `nn.Dropout` would draw its own."""
    return lambda x: x * context.masks[node.name] if context.training else x


def batch_norm(node: Node, context: Context) -> Layer:
    norm = layers.BatchNorm(not context.training, momentum=0.9, name=node.name, **NORM_SETTINGS)
    return partial(norm, real_rows=context.real_rows)


def convolution(node: Node[specs.Conv2d], context: Context) -> Layer:
    spec = node.spec
    kernel, margins = (spec.kernel, spec.kernel), spec.margins(node.input)
    return nn.Conv(
        spec.filters, kernel, spec.stride, margins, use_bias=node.has_bias, name=node.name
    )


def pooling(pool: Callable[..., Any], node: Node[specs.MaxPool | specs.AvgPool]) -> Layer:
    return lambda x: pool(x, (node.spec.size,) * 2, (node.spec.step,) * 2)


def recurrent(cell: Callable[..., nn.RNNCellBase], node: Node[specs.LSTM | specs.GRU]) -> Layer:
    # The first state has the cell's `param_dtype`, and it must match the later ones.
    return lambda x: nn.RNN(cell(node.spec.units, param_dtype=x.dtype, name=node.name))(x)  # type: ignore[return-value]


def attention(node: Node[specs.Attention], context: Context) -> Layer:
    layer = nn.MultiHeadDotProductAttention(node.spec.heads, use_bias=False, name=node.name)
    return partial(layer, mask=context.real_tokens[:, None, None, :])


BUILDERS: dict[type[specs.LayerSpec], Builder] = {
    specs.Dense: dense,
    specs.Activation: lambda node, _: ACTIVATIONS[node.spec.function],
    specs.Dropout: dropout,
    specs.BatchNorm: batch_norm,
    specs.LayerNorm: lambda node, _: nn.LayerNorm(name=node.name, **NORM_SETTINGS),
    specs.Conv2d: convolution,
    specs.MaxPool: lambda node, _: pooling(nn.max_pool, node),
    specs.AvgPool: lambda node, _: pooling(nn.avg_pool, node),
    specs.GlobalAvgPool: lambda *_: lambda x: x.mean(axis=(1, 2)),
    specs.Flatten: lambda *_: lambda x: x.reshape(len(x), -1),
    specs.Embedding: lambda node, _: nn.Embed(
        node.input.vocabulary, node.spec.width, name=node.name
    ),
    specs.Positions: lambda node, _: layers.Positions(
        node.input.axes[0], node.input.features, name=node.name
    ),
    specs.LSTM: lambda node, _: recurrent(nn.OptimizedLSTMCell, node),
    specs.GRU: lambda node, _: recurrent(nn.GRUCell, node),
    specs.Attention: attention,
    specs.Mean: lambda _, context: partial(layers.mean, real_tokens=context.real_tokens),
    specs.Last: lambda _, context: partial(layers.last, real_tokens=context.real_tokens),
}


class Model(nn.Module):
    """The network. Its variables are grouped by the names of its layers, also inside blocks."""

    network: Network
    overrides: Builders  # the builders to use instead of those in `BUILDERS`

    @nn.compact
    def __call__(self, x: jax.Array, context: Context) -> jax.Array:
        if self.network.input.kind == "tokens":
            context = replace(context, real_tokens=x != PADDING)
        return _apply(self.network.tree, {**BUILDERS, **self.overrides}, context, x)


def _apply(nodes: Sequence[Node], builders: Builders, context: Context, x: jax.Array) -> jax.Array:
    for node in nodes:
        x = context.run(node, _build(node, builders, context), x)
    return x


def _build(node: Node, builders: Builders, context: Context) -> Layer:
    if (spec_type := type(node.spec)) in builders:
        return builders[spec_type](node, context)
    if isinstance(node.spec, specs.Residual):
        branch = partial(_apply, builders=builders, context=context)
        return lambda x: branch(node.body, x=x) + branch(node.shortcut, x=x)
    raise NotImplementedError(
        f"JAX has no builder for {node.name}. "
        f"Add one for {spec_type.__name__} to BUILDERS in jax_impl/network.py."
    )
