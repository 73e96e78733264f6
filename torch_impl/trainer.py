"""The training step: forward, loss, autograd, `optimizer.step`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import nn

from lockstep_spec import Array, Batch, Record, Spec, State, Steps, Tensors
from torch_impl.layers import Dropout
from torch_impl.losses import build_loss, penalty
from torch_impl.network import (
    build_network,
    from_torch_layout,
    predict,
    statistics,
    to_torch_layout,
)
from torch_impl.optimizers import STATE_KEYS, build_optimizer


class TorchTrainer:
    """`lockstep_spec.Trainer`, in PyTorch."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.dtype: torch.dtype = getattr(torch, spec.precision)
        self.network = build_network(spec.network, self.dtype)
        self.dropouts = [layer for layer in self.network if isinstance(layer, Dropout)]
        self.loss = build_loss(spec)
        self.weights = dict(self.network.named_parameters())
        self.statistics = statistics(self.network)
        self.optimizer = build_optimizer(spec.optimizer, self.weights.values())
        self.state_keys = STATE_KEYS.get(spec.optimizer.name, {})
        self.t = 0

    def backward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Return the loss, and leave its gradients in each weight's `grad`."""
        self.optimizer.zero_grad()
        loss = self.loss(self.network(x), y)
        if self.spec.l1 or self.spec.l2:
            loss = loss + penalty(self.network, self.spec.l1, self.spec.l2)
        loss.backward()
        return loss

    def descend(self, rate: float) -> None:
        if limit := self.spec.optimizer.clip_norm:
            nn.utils.clip_grad_norm_(self.weights.values(), limit)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        self.t += 1

    def feed(self, batch: Batch) -> float:
        """All of a step but its update."""
        for dropout, mask in zip(self.dropouts, batch.masks, strict=True):
            dropout.mask = torch.tensor(mask)
        # Copies, not views: the last bit of a product can depend on where its rows lie in memory.
        return self.backward(torch.tensor(batch.x), torch.tensor(batch.y)).item()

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
                loss = self.feed(batch)
                gradients = {
                    name: from_torch_layout(weight.grad)
                    for name, weight in self.weights.items()
                    if weight.grad is not None
                }
                self.descend(batch.rate)
                records.append(Record(dict(outputs), loss, gradients, self.state()))
        return records

    def update(self, gradients: Tensors, rate: float) -> None:
        for name, weight in self.weights.items():
            weight.grad = to_torch_layout(gradients[name], self.dtype)
        self.descend(rate)

    def outputs(self, x: Array) -> Array:
        return predict(self.network, x)

    def state(self) -> State:
        weights, running = (
            {name: from_torch_layout(tensor) for name, tensor in tensors.items()}
            for tensors in (self.weights, self.statistics)
        )
        moments = {
            moment: {
                name: from_torch_layout(self.optimizer.state[weight][key])
                for name, weight in self.weights.items()
            }
            for moment, key in self.state_keys.items()
        }
        return State(self.t, weights, moments, running)

    def load(self, state: State) -> None:
        self.t = state.step
        for name, weight in self.weights.items():
            weight.detach().copy_(to_torch_layout(state.weights[name], self.dtype))
            saved = {"step": torch.tensor(state.step, dtype=torch.float64)}
            for moment, key in self.state_keys.items():
                saved[key] = to_torch_layout(state.moments[moment][name], self.dtype)
            self.optimizer.state[weight] = saved
        for name, statistic in self.statistics.items():
            statistic.copy_(to_torch_layout(state.statistics[name], self.dtype))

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
