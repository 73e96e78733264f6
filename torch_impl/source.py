"""Write a model as Python source that needs only PyTorch, with copies of the classes it uses."""

import inspect
from textwrap import indent

import torch
from torch import nn

from lockstep_spec import Spec
from torch_impl.layers import Residual

PROGRAM = '''\
"""A network that was exported by Lockstep.

    model = load(FILE)  # the state dict that was exported with this file
    model(x)  # x is {dtype}, of the shape (rows, {axes})
"""

from typing import Any

import torch
from torch import nn


{classes}def build() -> nn.Module:
    """Return the network with untrained weights."""
{build}


def load(file: Any) -> nn.Module:
    """Return the network with the weights in this file, ready to predict."""
    model = build()
    model.load_state_dict(torch.load(file, weights_only=True))
    return model.eval()
'''


def program(model: nn.Module, spec: Spec) -> str:
    """Return the source of a module whose `build` and `load` create the model."""
    classes = dict.fromkeys(
        ancestor
        for layer in model.modules()
        for ancestor in reversed(type(layer).__mro__)
        if issubclass(ancestor, nn.Module) and not _is_built_in(ancestor)
    )
    try:
        source = PROGRAM.format(
            dtype=spec.input_dtype,
            axes=", ".join(map(str, spec.network.input.axes)),
            classes="".join(f"{inspect.getsource(layer_type)}\n\n" for layer_type in classes),
            build=indent(f"return {constructor(model)}.to(torch.{spec.precision})", "    "),
        )
        _try_out(source, model, spec)
    except Exception as error:  # it can come from the code of a user's layer
        raise ValueError(
            f"The network can't be written as source that needs only PyTorch: {error}. A layer's "
            "class may use only `torch` and `nn`, and its `extra_repr` must give its arguments."
        ) from error
    return source


def constructor(layer: nn.Module) -> str:
    """Return the code that creates a layer, with untrained weights."""
    name = ("nn." if _is_built_in(type(layer)) else "") + type(layer).__name__
    if isinstance(layer, nn.Sequential | Residual) and (parts := list(layer.children())):
        lines = "".join(f"{constructor(part)},\n" for part in parts)
        return f"{name}(\n{indent(lines, '    ')})"
    return f"{name}({layer.extra_repr()})"


def _try_out(source: str, model: nn.Module, spec: Spec) -> None:
    """Raise an error unless the source builds a model that computes what this one does."""
    namespace: dict = {}
    exec(source, namespace)
    rebuilt = namespace["build"]()
    rebuilt.load_state_dict(model.state_dict())
    shape = (2, *spec.network.input.axes)
    is_text = spec.network.input.kind == "tokens"
    x = (torch.ones if is_text else torch.randn)(shape, dtype=getattr(torch, spec.input_dtype))
    if not torch.allclose(rebuilt.eval()(x), model.eval()(x), rtol=1e-4, atol=1e-6):
        raise ValueError("the copy gives other outputs")


def _is_built_in(layer_type: type) -> bool:
    return layer_type.__module__.startswith("torch.")
