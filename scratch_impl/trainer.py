"""The training step: forward, loss, backward, update."""

from copy import deepcopy
from functools import partial

import numpy as np

from lockstep_spec import Array, Batch, Plan, Record, Spec, State, Steps, Tensors
from scratch_impl.losses import MeanLoss, penalty
from scratch_impl.network import build_network
from scratch_impl.optimizers import OPTIMIZERS, clipped
from scratch_impl.vector import Vector


class ScratchTrainer:
    """`lockstep_spec.Trainer`, by hand."""

    stacks = True

    def __init__(self, spec: Spec, stack: tuple[int, ...] = ()) -> None:
        self.spec = spec
        self.loss = MeanLoss(spec)
        self.direction = OPTIMIZERS[spec.optimizer.name]
        self.t = 0

        vector = partial(Vector, dtype=spec.precision, stack=stack)
        shapes = spec.network.weight_shapes
        self.weight, self.gradient = vector(shapes), vector(shapes)
        moments = {moment: vector(shapes) for moment in spec.optimizer.moments}
        self.running = [each.whole for each in moments.values()]

        # The same numbers, by name.
        self.weights = self.weight.parts
        self.moments = {moment: each.parts for moment, each in moments.items()}
        self.statistics = vector(spec.network.statistic_shapes).parts
        self.network = build_network(
            spec.network, self.weights, self.gradient.parts, self.statistics
        )

    def gradients(self, x: Array, y: Array) -> tuple[Array, Tensors]:
        loss, d_output = self.loss(self.network.forward(x), y)
        self.network.backward(d_output)
        gradients = dict(self.gradient.parts)
        if type(self) is not ScratchTrainer:  # a subclass might keep them past the next call
            gradients = deepcopy(gradients)
        if self.spec.l1 or self.spec.l2:
            for name, weight in self.weights.items():
                if name.startswith("dense") and name.endswith("weight"):
                    added, d_weight = penalty(weight, self.spec.l1, self.spec.l2)
                    loss += added
                    gradients[name] += d_weight
        return loss, gradients

    def update(self, gradients: Tensors, rate: float) -> None:
        settings = self.spec.optimizer
        weight, gradient = self.weight.whole, self.gradient.fill(gradients)
        if settings.clip_norm:
            gradient = clipped(gradient, settings.clip_norm)
        if settings.name == "adamw":
            weight *= 1 - rate * settings.weight_decay
        self.t += 1
        weight -= rate * self.direction(settings, gradient, self.t, *self.running)

    def feed(self, batch: Batch) -> tuple[Array, Tensors]:
        """All of a step but its update."""
        for number, mask in enumerate(batch.masks):
            self.network.dropouts[number].mask = mask
        return self.gradients(batch.x, batch.y)

    def train(self, steps: Steps) -> Array:
        losses = []
        for batch in steps:
            loss, gradients = self.feed(batch)
            self.update(gradients, batch.rate)
            losses.append(loss)
        return np.array(losses)

    def epoch(self, plan: Plan, number: int) -> float:
        """Go through every row once. Return the mean loss."""
        start, stop = number * plan.steps_per_epoch, (number + 1) * plan.steps_per_epoch
        total = sum(self.train(steps) @ steps.sizes for steps in plan.blocks(start, stop))
        return float(total / len(plan.x))

    def trace(self, steps: Steps) -> list[Record]:
        records = []
        for batch in steps:
            loss, gradients = self.feed(batch)
            outputs, kept = dict(self.network.outputs), deepcopy(gradients)
            self.update(gradients, batch.rate)
            records.append(Record(outputs, np.array(loss).tolist(), kept, self.state()))
        return records

    def outputs(self, x: Array) -> Array:
        return self.network.predict(x)

    def state(self) -> State:
        return self._own_state().map(np.copy)

    def load(self, state: State) -> None:
        self.t = state.step
        given = state.tensors()
        for kind, tensors in self._own_state().tensors().items():
            for name, tensor in tensors.items():
                tensor[...] = given[kind][name]

    def _own_state(self) -> State:
        return State(self.t, self.weights, self.moments, self.statistics)
