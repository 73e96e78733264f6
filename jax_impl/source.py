"""Write a network as the source of a Linen module, which needs only Flax."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields
from textwrap import indent
from typing import Any

from flax import linen as nn

from jax_impl.activations import ACTIVATIONS
from jax_impl.network import BUILDERS, Context
from lockstep_spec import Node, Spec
from lockstep_spec import layers as specs
from lockstep_spec.export import LayerConstants
from lockstep_spec.shapes import PADDING

PROGRAM = '''\
"""A network that was exported by Lockstep.

    model = load(FILE)  # the variables that were exported with this file
    model(x)  # x is {dtype}, of the shape (rows, {axes})
"""

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import serialization
{x64}

class Model(nn.Module):
    @nn.compact
    def __call__(self, x):
{body}
        return x


def load(file):
    """Return the network bound to the variables in this file, ready to predict."""
    with open(file, "rb") as stream:
        variables = serialization.msgpack_restore(stream.read())
    return Model().bind(jax.tree.map(jnp.asarray, variables))
'''
X64 = '\njax.config.update("jax_enable_x64", True)  # the weights are float64\n'
CANNOT_WRITE = "{} can't be written as source that needs only Flax:"
OUTPUT_ACTIVATIONS = {"binary_crossentropy": "nn.sigmoid", "crossentropy": "nn.softmax"}


class Program:
    """The code of a network's forward pass, with a line for each layer and without dropout."""

    def __init__(self, spec: Spec, constants: LayerConstants, tensors: Collection[str]) -> None:
        self.spec, self.constants, self.tensors = spec, constants, tensors
        self.lines = [f"real = x != {PADDING}"] if spec.network.input.kind == "tokens" else []
        self.lines += self._steps(spec.network.tree, "x")
        if activation := OUTPUT_ACTIVATIONS.get(spec.network.loss):
            self.lines.append(f"x = {activation}(x)")

    def source(self) -> str:
        """Return the source of a module with the class `Model` and the function `load`."""
        return PROGRAM.format(
            dtype=self.spec.input_dtype,
            axes=", ".join(map(str, self.spec.network.input.axes)),
            x64=X64 if self.spec.precision == "float64" else "",
            body=indent("\n".join(self.lines), 8 * " "),
        )

    def _steps(self, nodes: Sequence[Node], x: str) -> Iterator[str]:
        """Yield the lines that pass the variable named `x` through these layers."""
        for node in nodes:
            if isinstance(node.spec, specs.Residual):
                yield f"{node.name} = {x}"
                yield from self._steps(node.body, node.name)
                yield from self._steps(node.shortcut, x)
                yield f"{x} = {x} + {node.name}"
            elif (expression := self._expression(node, x)) != x:
                yield f"{x} = {expression}"

    def _expression(self, node: Node, x: str) -> str:
        """Return the code of a layer's output."""
        name = f'name="{node.name}"'
        # After `mode=native` there is a bias ahead of BatchNorm too.
        bias = "" if f"{node.name}.bias" in self.tensors else "use_bias=False, "
        match node.spec:
            case specs.Dense(units):
                return f"nn.Dense({units}, {bias}{name})({x})"
            case specs.Dropout() | specs.Activation("linear"):
                return x
            case specs.Activation("leaky_relu"):
                return f"nn.leaky_relu({x}, {self.constants.leak})"
            case specs.Activation("gelu"):
                return f"nn.gelu({x}, approximate={self.constants.gelu == 'tanh'})"
            case specs.Activation(function):
                return f"{_name_in_flax(ACTIVATIONS[function], node)}({x})"
            case specs.BatchNorm():
                eps = self.constants.norm_eps
                return f"nn.BatchNorm(use_running_average=True, epsilon={eps}, {name})({x})"
            case specs.LayerNorm():
                eps = self.constants.eps_of_layer_norm
                return f"nn.LayerNorm(epsilon={eps}, use_fast_variance=False, {name})({x})"
            case specs.Conv2d(filters, kernel, stride) as convolution:
                window = f"{kernel, kernel}, {stride}, padding={convolution.margins(node.input)}"
                return f"nn.Conv({filters}, {window}, {bias}{name})({x})"
            case specs.MaxPool(size) | specs.AvgPool(size) as pool:
                return f"nn.{pool.type}({x}, {size, size}, strides={pool.step, pool.step})"
            case specs.GlobalAvgPool():
                return f"{x}.mean(axis=(1, 2))"
            case specs.Flatten():
                return f"{x}.reshape(len({x}), {node.output.size})"
            case specs.Embedding(width):
                return f"nn.Embed({node.input.vocabulary}, {width}, {name})({x})"
            case specs.Positions():
                length, width = node.input.axes
                return f"{x} + nn.Embed({length}, {width}, {name})(jnp.arange({x}.shape[1]))"
            case specs.LSTM(units) | specs.GRU(units):
                cell = "GRUCell" if isinstance(node.spec, specs.GRU) else "OptimizedLSTMCell"
                return f"nn.RNN(nn.{cell}({units}, param_dtype={x}.dtype, {name}))({x})"
            case specs.Attention(heads):
                mask = "mask=real[:, None, None, :]"
                return f"nn.MultiHeadAttention({heads}, use_bias=False, {name})({x}, {mask})"
            case specs.Mean():
                return f"{x}.mean(axis=1, where=real[..., None])"
            case specs.Last():
                return f"{x}[jnp.arange(len({x})), real.sum(axis=1) - 1]"
        return f"{_constructor(node)}({x})"


def _constructor(node: Node) -> str:
    """Return the code that creates a layer which a user has added to `BUILDERS`."""
    layer: Any = BUILDERS[type(node.spec)](node, Context())
    name, arguments = _name_in_flax(type(layer), node), []
    for field in fields(layer):
        if field.name != "parent" and (value := getattr(layer, field.name)) != field.default:
            if not isinstance(value, int | float | str | tuple | None):
                raise ValueError(f"{CANNOT_WRITE.format(node.name)} its {field.name} is {value}.")
            arguments.append(f"{field.name}={value!r}")
    return f"{name}({', '.join(arguments)})"


def _name_in_flax(wanted: object, node: Node) -> str:
    """Return the name under which `flax.linen` has a layer's function or class."""
    if names := [name for name, member in vars(nn).items() if member is wanted]:
        return f"nn.{names[0]}"
    raise ValueError(f"{CANNOT_WRITE.format(node.name)} it is not one of flax.linen's own.")
