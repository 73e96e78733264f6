"""The training step: forward, loss, autograd, `optimizer.step`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import nn

from lockstep_spec import Array, Batch, Record, Spec, State, Steps, Tensors
from torch_impl.losses import LOSSES
from torch_impl.network import build_network, from_torch_layout, to_torch_layout
from torch_impl.optimizers import STATE_KEYS, build_optimizer


class TorchTrainer:
    """`lockstep_spec.Trainer`, in PyTorch."""

    def __init__(self, spec: Spec) -> None:
        self.dtype: torch.dtype = getattr(torch, spec.precision)
        self.network = build_network(spec.network, self.dtype)
        self.loss = LOSSES[spec.network.loss]()
        self.weights = dict(self.network.named_parameters())
        self.optimizer = build_optimizer(spec.optimizer, self.weights.values())
        self.moments = spec.optimizer.moments
        self.t = 0

    def backward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Return the loss, and leave its gradients in each weight's `grad`."""
        self.optimizer.zero_grad()
        loss = self.loss(self.network(x), y)
        loss.backward()
        return loss

    def descend(self, rate: float) -> None:
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        self.t += 1

    def step(self, batch: Batch) -> float:
        # Copies, not views: the last bit of a product can depend on where its rows lie in memory.
        loss = self.backward(torch.tensor(batch.x), torch.tensor(batch.y))
        self.descend(batch.rate)
        return loss.item()

    def train(self, steps: Steps) -> Array:
        return np.array([self.step(batch) for batch in steps])

    def trace(self, steps: Steps) -> list[Record]:
        records = []
        with self._watch_layers() as outputs:
            for batch in steps:
                loss = self.step(batch)
                gradients = {
                    name: from_torch_layout(weight.grad)
                    for name, weight in self.weights.items()
                    if weight.grad is not None
                }
                records.append(Record(dict(outputs), loss, gradients, self.state()))
        return records

    def update(self, gradients: Tensors, rate: float) -> None:
        for name, weight in self.weights.items():
            weight.grad = to_torch_layout(gradients[name], self.dtype)
        self.descend(rate)

    def outputs(self, x: Array) -> Array:
        with torch.no_grad():
            return self.network(torch.tensor(x)).numpy()

    def state(self) -> State:
        weights = {name: from_torch_layout(weight) for name, weight in self.weights.items()}
        moments = {
            moment: {
                name: from_torch_layout(self.optimizer.state[weight][STATE_KEYS[moment]])
                for name, weight in self.weights.items()
            }
            for moment in self.moments
        }
        return State(self.t, weights, moments)

    def load(self, state: State) -> None:
        self.t = state.step
        for name, weight in self.weights.items():
            weight.detach().copy_(to_torch_layout(state.weights[name], self.dtype))
            saved = {"step": torch.tensor(state.step, dtype=torch.float64)}
            for moment, tensors in state.moments.items():
                saved[STATE_KEYS[moment]] = to_torch_layout(tensors[name], self.dtype)
            self.optimizer.state[weight] = saved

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
