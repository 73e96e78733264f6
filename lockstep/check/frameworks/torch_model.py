"""A PyTorch or Lightning module behind the interface that checks use."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from lockstep.check.frameworks.model import (
    SEQUENCE_LENGTHS,
    Inputs,
    InputSpec,
    Masks,
    Model,
    OutputGradients,
    flatten,
    image_sizes,
)
from lockstep.check.frameworks.torch_noise import Repeatable
from lockstep.check.graph.graph import Graph
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.process.user_file import UserFile
from lockstep.errors import BadInput


class TorchModel(Model):
    framework = "torch"

    def __init__(self, file: UserFile, built: Any) -> None:
        """`built` is a module, or (module, optimizer, loss_fn) with an optional scheduler."""
        parts = [*built] if isinstance(built, tuple | list) else [built, None, None]
        if not (
            len(parts) in (3, 4)
            and isinstance(parts[0], nn.Module)
            and isinstance(parts[1], torch.optim.Optimizer | None)
        ):
            raise BadInput(
                "build() should return a module, or (module, optimizer, loss_fn) in that order, "
                "with a scheduler as an optional fourth item."
            )
        self.file = file
        self.module: nn.Module = parts[0]
        self.optimizer, self.loss_fn, self.scheduler = [*parts, None][1:4]

    @property
    def is_lightning(self) -> bool:
        return any(base.__name__ == "LightningModule" for base in type(self.module).__mro__)

    @property
    def can_train(self) -> bool:
        if self.optimizer is not None:
            return self.loss_fn is not None or hasattr(self.file.module, "step")
        return self.is_lightning and not any(
            getattr(type(self.module), name).__qualname__.startswith("LightningModule.")
            for name in ("training_step", "configure_optimizers")
        )

    @property
    def variables(self) -> dict[str, torch.Tensor]:
        named = [*self.module.named_parameters(), *self.module.named_buffers()]
        return {name: tensor for name, tensor in named if tensor.is_floating_point()}

    @cached_property
    def dtype(self) -> torch.dtype:
        return next((each.dtype for each in self.variables.values()), torch.get_default_dtype())

    def to_tensors(self, arrays: Inputs) -> list[torch.Tensor]:
        """Convert floats to the model's dtype, and integers to the int64 that PyTorch expects."""
        dtypes = {"f": self.dtype, "b": torch.bool}
        return [
            torch.tensor(array.copy(), dtype=dtypes.get(array.dtype.kind, torch.int64))
            for array in arrays
        ]

    def forward(self, tensors: list[torch.Tensor], training: bool) -> list[torch.Tensor]:
        return list(flatten(self.call(tensors, training), torch.is_tensor))

    def call(self, tensors: list[torch.Tensor], training: bool) -> Any:
        """Call the model in one of its modes. For predictions, the file's predict() has the say."""
        if not training and hasattr(self.file.module, "predict"):
            outputs = self.file.module.predict(self.module.train(), self.pack(tensors))
            return torch.as_tensor(outputs) if hasattr(outputs, "__array__") else outputs
        return self.call_module(self.module.train(training), tensors)

    def call_module(self, module: nn.Module, tensors: list[torch.Tensor]) -> Any:
        return self.call_with_inputs(module, inspect.signature(module.forward), tensors)

    @contextmanager
    def keeping_buffers(self) -> Iterator[None]:
        """Undo what a pass in training mode does to the running statistics."""
        before = [
            (buffer, buffer.clone()) for buffer in self.module.buffers() if not is_lazy(buffer)
        ]
        try:
            yield
        finally:
            for buffer, values in before:
                buffer.data.copy_(values)

    def input_specs(self) -> list[InputSpec] | None:
        example = getattr(self.module, "example_input_array", None)
        tensors = list(flatten(example, torch.is_tensor))
        return [(tuple(each.shape[1:]), to_array(each).dtype.name) for each in tensors] or None

    def guess_input_specs(self) -> list[list[InputSpec]]:
        guesses: list[InputSpec] = []
        layer: Any
        for layer in self.module.modules():
            if isinstance(layer, nn.Embedding):
                guesses += [((length,), "int64") for length in SEQUENCE_LENGTHS]
            elif isinstance(layer, nn.RNNBase):
                guesses += [((n, layer.input_size), "float32") for n in SEQUENCE_LENGTHS]
            elif isinstance(layer, nn.Linear):
                guesses.append(((layer.in_features,), "float32"))
            elif isinstance(layer, nn.MultiheadAttention):
                guesses.append(((SEQUENCE_LENGTHS[0], layer.embed_dim), "float32"))
            elif hasattr(layer, "in_channels") and hasattr(layer, "kernel_size") and not guesses:
                rank = len(layer.kernel_size)
                sizes = image_sizes(rank)
                guesses += [((layer.in_channels, *[size] * rank), "float32") for size in sizes]
        return [[guess] for guess in dict.fromkeys(guesses)]

    def get_weights(self) -> Weights:
        return {name: to_array(tensor) for name, tensor in self.variables.items()}

    def set_weights(self, weights: Weights) -> None:
        variables = self.variables
        for name, values in weights.items():
            variables[name].data.copy_(torch.tensor(values))

    def trainable(self) -> dict[str, bool]:
        return {name: each.requires_grad for name, each in self.module.named_parameters()}

    def predict(self, inputs: Inputs) -> list[Tensor]:
        with self.file.running("Predicting"), self.keeping_buffers(), torch.no_grad(), Repeatable():
            return [to_array(each) for each in self.forward(self.to_tensors(inputs), False)]

    def trace(self, inputs: Inputs, training: bool) -> Graph:
        from lockstep.check.frameworks.torch_trace import trace

        return trace(self, inputs, training)

    def has_embedding(self) -> bool:
        return any(isinstance(layer, nn.Embedding) for layer in self.module.modules())

    def statistics_after(self, inputs: Inputs) -> Weights:
        with self.file.running("Its forward pass"), self.keeping_buffers():
            with torch.no_grad(), Repeatable():
                self.forward(self.to_tensors(inputs), training=True)
            return self.get_weights()

    def gradients(
        self, inputs: Inputs, output_gradients: OutputGradients, masks: Masks, through_stops: bool
    ) -> Weights:
        trainable = {name: each for name, each in self.variables.items() if each.requires_grad}
        with self.file.running("Backpropagation"), self.keeping_buffers():
            stops = (
                patch.object(torch.Tensor, "detach", lambda x: x)
                if through_stops
                else nullcontext()
            )
            with Repeatable(masks), stops:
                outputs = self.forward(self.to_tensors(inputs), training=True)
            mixes = map(torch.tensor, output_gradients([to_array(each) for each in outputs]))
            total = sum((output * mix).sum() for output, mix in zip(outputs, mixes, strict=True))
            if not (isinstance(total, torch.Tensor) and total.requires_grad):
                return {}
            found = torch.autograd.grad(total, list(trainable.values()), allow_unused=True)
        pairs = zip(trainable, found, strict=True)
        return {name: to_array(each.to_dense()) for name, each in pairs if each is not None}

    def set_eps(self, variable: str, eps: float) -> None:
        owner: Any = self.module.get_submodule(variable.rpartition(".")[0])
        owner.eps = eps

    def save_weights(self, path: Path) -> None:
        torch.save(self.module.state_dict(), path)

    def load_weights(self, path: Path) -> None:
        self.module.load_state_dict(torch.load(path, weights_only=True))


def to_array(tensor: torch.Tensor) -> Tensor:
    """Return a contiguous copy. NumPy has no bfloat16."""
    tensor = tensor.detach()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy().copy()
