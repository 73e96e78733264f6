"""The training step: forward, loss, backward, update."""

from copy import deepcopy

import numpy as np

from lockstep_spec import Array, Batch, Plan, Record, Spec, State, Steps, Tensors
from scratch_impl.losses import MeanLoss, penalty
from scratch_impl.network import build_network
from scratch_impl.optimizers import OPTIMIZERS, clipped


class ScratchTrainer:
    """`lockstep_spec.Trainer`, by hand."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.network = build_network(spec.network, spec.precision)
        self.loss = MeanLoss(spec)
        self.direction = OPTIMIZERS[spec.optimizer.name]
        self.t = 0
        self.weights = self.network.collect("weights")
        self.statistics = self.network.collect("statistics")
        self.moments = {
            moment: {name: np.zeros_like(weight) for name, weight in self.weights.items()}
            for moment in spec.optimizer.moments
        }

    def gradients(self, x: Array, y: Array) -> tuple[Array, Tensors]:
        loss, d_output = self.loss(self.network.forward(x), y)
        gradients = self.network.backward(d_output)
        if self.spec.l1 or self.spec.l2:
            for name, weight in self.weights.items():
                if name.startswith("dense") and name.endswith("weight"):
                    added, d_weight = penalty(weight, self.spec.l1, self.spec.l2)
                    loss, gradients[name] = loss + added, gradients[name] + d_weight
        return loss, gradients

    def update(self, gradients: Tensors, rate: float) -> None:
        settings = self.spec.optimizer
        if settings.clip_norm:
            gradients = clipped(gradients, settings.clip_norm)
        self.t += 1
        for name, weight in self.weights.items():
            if settings.name == "adamw":
                weight *= 1 - rate * settings.weight_decay
            moments = {moment: tensors[name] for moment, tensors in self.moments.items()}
            weight -= rate * self.direction(settings, gradients[name], self.t, **moments)

    def step(self, batch: Batch) -> tuple[Array, Tensors]:
        for dropout, mask in zip(self.network.dropouts, batch.masks, strict=True):
            dropout.mask = mask
        loss, gradients = self.gradients(batch.x, batch.y)
        self.update(gradients, batch.rate)
        return loss, gradients

    def train(self, steps: Steps) -> Array:
        return np.array([self.step(batch)[0] for batch in steps])

    def epoch(self, plan: Plan, number: int) -> float:
        """Go through every row once. Return the mean loss."""
        start, stop = number * plan.steps_per_epoch, (number + 1) * plan.steps_per_epoch
        total = sum(self.train(steps) @ steps.sizes for steps in plan.blocks(start, stop))
        return float(total / len(plan.x))

    def trace(self, steps: Steps) -> list[Record]:
        records = []
        for batch in steps:
            loss, gradients = self.step(batch)
            records.append(Record(dict(self.network.outputs), float(loss), gradients, self.state()))
        return records

    def outputs(self, x: Array) -> Array:
        return self.network.predict(x)

    def state(self) -> State:
        return deepcopy(State(self.t, self.weights, self.moments, self.statistics))

    def load(self, state: State) -> None:
        self.t = state.step
        for name, weight in self.weights.items():
            weight[...] = state.weights[name]
            for moment, tensors in self.moments.items():
                tensors[name][...] = state.moments[moment][name]
        for name, statistic in self.statistics.items():
            statistic[...] = state.statistics[name]
