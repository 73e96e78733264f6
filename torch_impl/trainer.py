"""The training step: forward, loss, autograd, `optimizer.step`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import nn

from lockstep_spec import Array, Batch, Record, Spec, State, Steps, Tensors
from torch_impl.layers import Dropout
from torch_impl.losses import build_loss, build_stacked_loss, penalty
from torch_impl.network import as_arrays, build_network, predict, running_statistics
from torch_impl.optimizers import FunctionalOptimizer
from torch_impl.vector import FlatParameters


class TorchTrainer:
    """The PyTorch implementation of `lockstep_spec.Trainer`."""

    stacks = True

    def __init__(self, spec: Spec, stack: tuple[int, ...] = ()) -> None:
        self.spec = spec
        self.dtype: torch.dtype = getattr(torch, spec.precision)
        self.network = build_network(spec.network, self.dtype, stack)
        self.dropouts = [layer for layer in self.network if isinstance(layer, Dropout)]
        self.loss = build_stacked_loss(spec) if stack else build_loss(spec)
        self.weights = dict(self.network.named_parameters())
        self.flat = FlatParameters(self.weights, stack)
        self.optimizer = FunctionalOptimizer(spec.optimizer, self.flat.vector)
        self.t = 0  # the number of steps taken

        moments = self.optimizer.moments
        tensors = {name: self.flat.unflatten(vector) for name, vector in moments.items()}
        tensors |= {"weights": dict(self.weights), "statistics": running_statistics(self.network)}
        self.arrays = {kind: as_arrays(group) for kind, group in tensors.items()}

    def zero_grad(self) -> None:
        for weight in self.weights.values():
            weight.grad = None

    def backward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Return the loss, and leave its gradients in each weight's `grad`."""
        self.zero_grad()
        loss = self.loss(self.network(x), y)
        if self.spec.l1 or self.spec.l2:
            loss = loss + penalty(self.network, self.spec.l1, self.spec.l2)
        # In a stack, a seed's weights affect only its own loss, so the losses can be summed.
        (loss.sum() if loss.ndim else loss).backward()
        return loss

    def descend(self, rate: float) -> None:
        """Take one optimizer step with the gradients in each weight's `grad`."""
        # A weight without a gradient gets zeros: the fused update doesn't check that sizes match.
        gradients = [
            torch.zeros_like(w) if w.grad is None else w.grad for w in self.weights.values()
        ]
        self.optimizer.step(self.flat.flatten(gradients), rate)
        self.t += 1

    def forward_backward(self, batch: Batch) -> Any:
        """Compute a batch's gradients, and return its loss (in a stack, a list of losses)."""
        for dropout, mask in zip(self.dropouts, batch.masks, strict=True):
            dropout.mask = _copy(mask)
        return self.backward(_copy(batch.x), _copy(batch.y)).tolist()

    def train(self, steps: Steps) -> Array:
        losses = []
        for batch in steps:
            losses.append(self.forward_backward(batch))
            self.descend(batch.rate)
        return np.array(losses)

    def trace(self, steps: Steps) -> list[Record]:
        records = []
        with self._record_outputs() as outputs:
            for batch in steps:
                loss, gradients = self.forward_backward(batch), deepcopy(self._gradients())
                self.descend(batch.rate)
                records.append(Record(dict(outputs), loss, gradients, self.state()))
        return records

    def update(self, gradients: Tensors, rate: float) -> None:
        for weight in self.weights.values():
            weight.grad = torch.empty_like(weight)
        for name, gradient in self._gradients().items():
            gradient[...] = gradients[name]
        self.descend(rate)

    def outputs(self, x: Array) -> Array:
        return predict(self.network, x)

    def state(self) -> State:
        return State.of(self.t, self.arrays).map(np.ndarray.copy)

    def load(self, state: State) -> None:
        self.t = state.step
        self.optimizer.step_count.fill_(state.step)
        tensors = state.tensors()
        for kind, arrays in self.arrays.items():
            for name, array in arrays.items():
                array[...] = tensors[kind][name]

    def _gradients(self) -> Tensors:
        return as_arrays({name: w.grad for name, w in self.weights.items() if w.grad is not None})

    @contextmanager
    def _record_outputs(self) -> Iterator[Tensors]:
        """Yield a dictionary that forward hooks fill with each layer's latest output."""
        outputs: Tensors = {}
        names = {layer: name for name, layer in self.network.named_children()}

        def record(layer: nn.Module, inputs: object, output: torch.Tensor) -> None:
            outputs[names[layer]] = output.detach().numpy().copy()

        with ExitStack() as hooks:
            for layer in names:
                hooks.enter_context(layer.register_forward_hook(record))
            yield outputs


def _copy(array: Array) -> torch.Tensor:
    """Return a copy of the array as a tensor.

    A view wouldn't do: the last bit of a matrix product can depend on memory alignment.
    """
    return torch.from_numpy(array).clone()
