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
from torch_impl.network import as_arrays, build_network, predict, statistics
from torch_impl.optimizers import Descent
from torch_impl.vector import Vector


class TorchTrainer:
    """`lockstep_spec.Trainer`, in PyTorch."""

    stacks = True

    def __init__(self, spec: Spec, stack: tuple[int, ...] = ()) -> None:
        self.spec = spec
        self.dtype: torch.dtype = getattr(torch, spec.precision)
        self.network = build_network(spec.network, self.dtype, stack)
        self.dropouts = [layer for layer in self.network if isinstance(layer, Dropout)]
        self.loss = build_stacked_loss(spec) if stack else build_loss(spec)
        self.weights = dict(self.network.named_parameters())
        self.vector = Vector(self.weights, stack)
        self.optimizer = Descent(spec.optimizer, self.vector.whole)
        self.t = 0

        tensors = {name: self.vector.parts(each) for name, each in self.optimizer.moments.items()}
        tensors |= {"weights": dict(self.weights), "statistics": statistics(self.network)}
        self.arrays = {kind: as_arrays(each) for kind, each in tensors.items()}

    def zero_grad(self) -> None:
        for weight in self.weights.values():
            weight.grad = None

    def backward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Return the loss, and leave its gradients in each weight's `grad`."""
        self.zero_grad()
        loss = self.loss(self.network(x), y)
        if self.spec.l1 or self.spec.l2:
            loss = loss + penalty(self.network, self.spec.l1, self.spec.l2)
        # In a stack, a seed's weights reach only its own loss, so the sum gives each its gradient.
        (loss.sum() if loss.ndim else loss).backward()
        return loss

    def descend(self, rate: float) -> None:
        # The fused update checks no length, so a weight that autograd never reached gets zeros.
        gradients = [
            torch.zeros_like(w) if w.grad is None else w.grad for w in self.weights.values()
        ]
        self.optimizer.step(self.vector.joined(gradients), rate)
        self.t += 1

    def feed(self, batch: Batch) -> Any:
        """All of a step but its update. It gives the loss, or a stack's list of them."""
        for dropout, mask in zip(self.dropouts, batch.masks, strict=True):
            dropout.mask = _copy(mask)
        return self.backward(_copy(batch.x), _copy(batch.y)).tolist()

    def train(self, steps: Steps) -> Array:
        losses = []
        for batch in steps:
            losses.append(self.feed(batch))
            self.descend(batch.rate)
        return np.array(losses)

    def trace(self, steps: Steps) -> list[Record]:
        records = []
        with self._watch_layers() as outputs:
            for batch in steps:
                loss, gradients = self.feed(batch), deepcopy(self._gradients())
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
        self.optimizer.steps.fill_(state.step)
        given = state.tensors()
        for kind, arrays in self.arrays.items():
            for name, array in arrays.items():
                array[...] = given[kind][name]

    def _gradients(self) -> Tensors:
        return as_arrays({name: w.grad for name, w in self.weights.items() if w.grad is not None})

    @contextmanager
    def _watch_layers(self) -> Iterator[Tensors]:
        """A dictionary that holds each layer's latest output."""
        outputs: Tensors = {}
        names = {layer: name for name, layer in self.network.named_children()}

        def keep(layer: nn.Module, inputs: object, output: torch.Tensor) -> None:
            outputs[names[layer]] = output.detach().numpy().copy()

        with ExitStack() as hooks:
            for layer in names:
                hooks.enter_context(layer.register_forward_hook(keep))
            yield outputs


def _copy(array: Array) -> torch.Tensor:
    """Not a view: the last bit of a product can depend on where its rows lie in memory."""
    return torch.from_numpy(array).clone()
