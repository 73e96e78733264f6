"""The training step: forward, loss, autograd, `optimizer.step`."""

from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import torch

from lockstep_spec import Array, Batch, Rate, Record, Shape, Spec, State, Steps, Tensors
from lockstep_spec.layers import Dropout
from torch_impl import stacked
from torch_impl.images import choose_memory_formats
from torch_impl.layouts import ModelTensors
from torch_impl.losses import build_loss, build_stacked_loss, penalty
from torch_impl.network import build_network, predict
from torch_impl.optimizers import FunctionalOptimizer
from torch_impl.texts import group_texts
from torch_impl.tracing import Recorder
from torch_impl.vector import FlatParameters

Masks = dict[str, torch.Tensor]


class TorchTrainer:
    """The PyTorch implementation of `lockstep_spec.Trainer`."""

    stacks = stacks_rates = True

    def __init__(self, spec: Spec, stack: tuple[int, ...] = ()) -> None:
        self.spec = spec
        self.dtype: torch.dtype = getattr(torch, spec.precision)
        overrides = stacked.builders(*stack) if stack else {}
        self.network = self.speed_up(build_network(spec.network, self.dtype, overrides))
        self.tensors = ModelTensors(self.network, spec.network.statistics)
        self.dropouts = spec.network.nodes_of(Dropout)
        self.loss = build_stacked_loss(spec) if stack else build_loss(spec)
        self.weights = self.tensors.weights
        self.penalised = self.tensors.holding(spec.network.penalised)
        self.flat = FlatParameters(self.weights, stack)
        self.optimizer = FunctionalOptimizer(spec.optimizer, self.flat.vector)
        self.t = 0  # the number of steps taken

    @cached_property
    def arrays(self) -> dict[str, Tensors]:
        """Return NumPy views of the state's tensors, by kind."""
        moments = self.optimizer.moments
        tensors = {name: self.flat.unflatten(vector) for name, vector in moments.items()}
        tensors |= {"weights": dict(self.weights), "statistics": self.tensors.statistics}
        return {kind: self.tensors.as_arrays(group) for kind, group in tensors.items()}

    def speed_up(self, network: torch.nn.Sequential) -> torch.nn.Sequential:
        """Return the network in the form that is fastest on a CPU."""
        choose_memory_formats(network, self.dtype)
        return group_texts(network, self.spec.network)

    def to_tensor(self, array: Array) -> torch.Tensor:
        """Return a copy of the array as a tensor.

        A view wouldn't do: the last bit of a matrix product can depend on memory alignment.
        """
        return torch.from_numpy(array).clone()

    def zero_grad(self) -> None:
        for weight in self.weights.values():
            weight.grad = None

    def backward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Return the loss, and leave its gradients in each weight's `grad`."""
        self.zero_grad()
        loss = self.loss(self.network(x), y)
        if self.penalised and (self.spec.l1 or self.spec.l2):
            loss = loss + penalty(self.penalised, self.spec, self.flat.first_axis)
        # In a stack, a seed's weights affect only its own loss, so the losses can be summed.
        (loss.sum() if loss.ndim else loss).backward()
        return loss

    def descend(self, rate: Rate | torch.Tensor) -> None:
        """Take one optimizer step with the gradients in each weight's `grad`."""
        # A weight without a gradient gets zeros: the fused update doesn't check that sizes match.
        gradients = [
            torch.zeros_like(w) if w.grad is None else w.grad for w in self.weights.values()
        ]
        # In a stack, a common rate takes the same path as different ones, to give the same bits.
        if self.flat.first_axis or isinstance(rate, np.ndarray):
            rate = torch.as_tensor(rate, dtype=self.dtype)
        self.optimizer.step(self.flat.flatten(gradients), rate)
        self.t += 1

    def forward_backward(self, x: torch.Tensor, y: torch.Tensor, masks: Masks) -> torch.Tensor:
        """Compute a batch's gradients, and return its loss, or in a stack each seed's."""
        for node in self.dropouts:
            self.tensors.layers[node.name].mask = _channels_first(masks[node.name], node.output)
        return self.backward(_channels_first(x, self.spec.network.input), y)

    def batch_tensors(self, batch: Batch | Steps) -> tuple[torch.Tensor, torch.Tensor, Masks]:
        masks = {name: self.to_tensor(mask) for name, mask in batch.masks.items()}
        return self.to_tensor(batch.x), self.to_tensor(batch.y), masks

    def train(self, steps: Steps) -> Array:
        losses = []
        for batch in steps:
            losses.append(self.forward_backward(*self.batch_tensors(batch)).tolist())
            self.descend(batch.rate)
        return np.array(losses)

    def trace(self, steps: Steps) -> list[Record]:
        records = []
        with Recorder(self.network, self.spec.network) as recorder:
            for batch in steps:
                outputs, input_gradients = recorder.start(len(batch.x))
                loss: Any = self.forward_backward(*self.batch_tensors(batch)).tolist()
                gradients = deepcopy(self._gradients())
                self.descend(batch.rate)
                records.append(Record(outputs, loss, gradients, self.state(), input_gradients))
        return records

    def update(self, gradients: Tensors, rate: Rate) -> None:
        self.set_gradients(gradients)
        self.descend(rate)

    def set_gradients(self, gradients: Tensors) -> None:
        for weight in self.weights.values():
            weight.grad = torch.empty_like(weight)
        for name, gradient in self._gradients().items():
            gradient[...] = gradients[name]

    def outputs(self, x: Array) -> Array:
        return predict(self.network, _channels_first(self.to_tensor(x), self.spec.network.input))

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
        gradients = {name: w.grad for name, w in self.weights.items() if w.grad is not None}
        return self.tensors.as_arrays(gradients)


def _channels_first(values: torch.Tensor, shape: Shape) -> torch.Tensor:
    """Return a batch's values in the order of axes that PyTorch expects."""
    return values.movedim(-1, 1) if shape.kind == "image" else values
