"""The training step: forward, loss, backward, update."""

from copy import deepcopy

import numpy as np

from lockstep_spec import Array, Batch, Record, Spec, State, Steps, Tensors
from scratch_impl.losses import LOSSES
from scratch_impl.network import build_network
from scratch_impl.optimizers import OPTIMIZERS


class ScratchTrainer:
    """`lockstep_spec.Trainer`, by hand."""

    def __init__(self, spec: Spec) -> None:
        self.settings = spec.optimizer
        self.network = build_network(spec.network, spec.precision)
        self.loss = LOSSES[spec.network.loss]
        self.direction = OPTIMIZERS[spec.optimizer.name]
        self.t = 0
        self.weights = self.network.weights()
        self.moments = {
            moment: {name: np.zeros_like(weight) for name, weight in self.weights.items()}
            for moment in spec.optimizer.moments
        }

    def gradients(self, x: Array, y: Array) -> tuple[Array, Tensors]:
        loss, d_output = self.loss(self.network.forward(x), y)
        return loss, self.network.backward(d_output)

    def update(self, gradients: Tensors, rate: float) -> None:
        self.t += 1
        for name, weight in self.weights.items():
            moments = {moment: tensors[name] for moment, tensors in self.moments.items()}
            weight -= rate * self.direction(self.settings, gradients[name], self.t, **moments)

    def step(self, batch: Batch) -> tuple[Array, Tensors]:
        loss, gradients = self.gradients(batch.x, batch.y)
        self.update(gradients, batch.rate)
        return loss, gradients

    def train(self, steps: Steps) -> Array:
        return np.array([self.step(batch)[0] for batch in steps])

    def trace(self, steps: Steps) -> list[Record]:
        records = []
        for batch in steps:
            loss, gradients = self.step(batch)
            records.append(Record(dict(self.network.outputs), float(loss), gradients, self.state()))
        return records

    def outputs(self, x: Array) -> Array:
        return self.network.forward(x)

    def state(self) -> State:
        return State(self.t, deepcopy(self.weights), deepcopy(self.moments))

    def load(self, state: State) -> None:
        self.t = state.step
        for name, weight in self.weights.items():
            weight[...] = state.weights[name]
            for moment, tensors in self.moments.items():
                tensors[name][...] = state.moments[moment][name]
