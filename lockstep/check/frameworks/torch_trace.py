"""Tracing a PyTorch module through the functions that it calls."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from lockstep.check.frameworks import torch_layers
from lockstep.check.frameworks.build import CREATED_AT
from lockstep.check.frameworks.model import Inputs, flatten, keys_of
from lockstep.check.frameworks.torch_model import to_array
from lockstep.check.frameworks.torch_noise import DROPOUTS, Repeatable
from lockstep.check.frameworks.torch_recurrent import record_cell, record_recurrent
from lockstep.check.graph.graph import Graph
from lockstep.check.graph.recorder import Recorder, Scope
from lockstep.check.graph.views import Tensor

if TYPE_CHECKING:
    from lockstep.check.frameworks.torch_model import TorchModel

KINDS = {"softmax": "softmax", "cat": "concat", "concat": "concat", "concatenate": "concat"}
# These take only a shape, a dtype or a device from the tensor that they are given.
CONSTANT_FUNCTIONS = ("zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full")


def trace(model: "TorchModel", inputs: Inputs, training: bool) -> Graph:
    recorder, tensors = Recorder(model.get_weights(), to_array), model.to_tensors(inputs)
    for name, parameter in model.variables.items():
        recorder.add_variable(parameter, name)
    input_values = [recorder.add_input(tensor) for tensor in tensors]
    with ExitStack() as stack:
        for name, module in list(model.module.named_modules())[1:]:
            _add_hooks(recorder, name, module, stack)
        stack.enter_context(model.keeping_buffers())
        with model.file.running("Its forward pass"), torch.no_grad(), Tracer(recorder):
            returned = model.call(tensors, training)
    outputs, names = list(flatten(returned, torch.is_tensor)), keys_of(returned, torch.is_tensor)
    return recorder.finish(model.file.source.name(), "torch", input_values, outputs, names)


def _add_hooks(recorder: Recorder, name: str, module: nn.Module, stack: ExitStack) -> None:
    is_built_in = type(module).__module__.startswith("torch.")
    is_leaf = not list(module.children())
    scope = Scope(name, CREATED_AT.get(id(module)), is_built_in, is_leaf, type(module).__name__)

    def leave(*_: Any) -> None:
        recorder.scopes.pop()

    stack.enter_context(module.register_forward_pre_hook(lambda *_: recorder.scopes.append(scope)))
    stack.enter_context(module.register_forward_hook(leave, always_call=True))


class Tracer(Repeatable):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder, self.randomness = recorder, recorder.randomness
        self.bases: dict[int, torch.Tensor] = {}  # what each view is a view of, by its id

    def call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = getattr(func, "__name__", "")
        if name == "__get__":  # a property, such as x.T
            name = func.__self__.__name__
        leaves, structure = tree_flatten((args, kwargs))
        tensors = [leaf for leaf in leaves if torch.is_tensor(leaf)]
        inputs = [self.recorder.value_of(tensor) for tensor in tensors]
        version = tensors[0]._version if tensors else 0
        result = super().call(func, args, kwargs)
        outputs = _outputs(name, args, result)
        if not (inputs and outputs) or name in CONSTANT_FUNCTIONS:
            return result
        if record_cell(self.recorder, name, args, result) or torch_layers.record(
            self.recorder, name, args, kwargs, result
        ):
            return result
        arguments = [leaf.dtype if torch.is_tensor(leaf) else [leaf] for leaf in leaves]
        self.recorder.operation(
            name.strip("_"),
            _replay(func, name, arguments, structure),
            inputs,
            outputs,
            KINDS.get(name, "operation"),
            constants=tuple(leaf for leaf in leaves if isinstance(leaf, float)),
        )
        self._follow_views(tensors[0], version, outputs)
        return result

    def _follow_views(self, x: torch.Tensor, version: int, outputs: list[torch.Tensor]) -> None:
        """Record that changing a view in place, as in `x.data.add_(1)`, changes its base too."""
        for output in outputs:
            if output is not x and output.untyped_storage() is x.untyped_storage():
                self.bases[id(output)] = x
        while x._version > version and (base := self.bases.get(id(x))) is not None:
            inputs = [self.recorder.value_of(each) for each in (base, x)]
            self.recorder.operation("assign", _assignment(base, x), inputs, [base])
            x, version = base, -1

    def dropout(self, name: str, x: torch.Tensor, rate: float, is_active: bool) -> torch.Tensor:
        variant = DROPOUTS[name]
        settings = {"rate": rate, "is_active": is_active, "call": self.dropout_calls}
        y = super().dropout(name, x, rate, is_active)
        self.recorder.bind(
            y, self.recorder.dropout(self.recorder.value_of(x), variant=variant, **settings)
        )
        return y

    def dot_product_attention(self, rate: float, **arguments: Any) -> torch.Tensor:
        """Record the attention step by step, so that its scale and its mask can be compared."""
        query, key, value = (arguments[name] for name in ("query", "key", "value"))
        mask, scale = arguments.get("attn_mask"), arguments.get("scale")
        with self:
            if arguments.get("enable_gqa"):
                repeats = query.size(-3) // key.size(-3)
                key, value = (each.repeat_interleave(repeats, -3) for each in (key, value))
            scale = 1 / math.sqrt(query.size(-1)) if scale is None else scale
            scores = query @ key.transpose(-2, -1) * scale
            if arguments.get("is_causal"):
                mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
            if mask is not None:
                is_flags = mask.dtype == torch.bool
                scores = scores.masked_fill(~mask, -math.inf) if is_flags else scores + mask
            weights = scores.softmax(-1).nan_to_num()  # PyTorch gives 0 for a fully masked row.
        if rate:
            self.dropout_calls += 1
            dropped = self.recorder.dropout(self.recorder.value_of(weights), rate=rate)
            self.recorder.bind(weights, dropped)
        with self:
            return weights @ value

    def recurrent(self, func: Any, args: Any, rate: float) -> Any:
        result = func(*args)
        if record_recurrent(self.recorder, func.__name__, args, rate, result):
            return result
        return self.call(func, args, {})


def _outputs(name: str, args: Any, result: Any) -> list[torch.Tensor]:
    return [args[0]] if name == "__setitem__" else list(flatten(result, torch.is_tensor))


def _assignment(base: torch.Tensor, view: torch.Tensor) -> Callable[..., list[Tensor]]:
    """Return a function that writes new values of a view into the values of its base."""
    size = base.untyped_storage().nbytes() // base.element_size()
    of_base, of_view = (
        torch.arange(size).as_strided(x.shape, x.stride(), x.storage_offset()).numpy()
        for x in (base, view)
    )

    def run(old: Tensor, new: Tensor) -> list[Tensor]:
        storage = np.empty(size, old.dtype)
        storage[of_base], storage[of_view] = old, new
        return [storage[of_base]]

    return run


def _replay(func: Any, name: str, leaves: list[Any], structure: Any) -> Callable[..., list[Tensor]]:
    """Each leaf is the dtype of a tensor to fill in, or a list that holds any other argument."""

    def run(*arrays: Tensor) -> list[Tensor]:
        waiting = iter(arrays)
        filled = [
            leaf[0] if isinstance(leaf, list) else torch.from_numpy(next(waiting).copy()).to(leaf)
            for leaf in leaves
        ]
        args, kwargs = tree_unflatten(filled, structure)
        return [each.detach().numpy() for each in _outputs(name, args, func(*args, **kwargs))]

    return run
