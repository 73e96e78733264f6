"""The training step: forward pass, loss, backward pass, update. Start at `gradients`."""

from copy import deepcopy
from functools import partial

import numpy as np

from lockstep_spec import Array, Batch, Plan, Rate, Record, Spec, State, Steps, Tensors
from scratch_impl.losses import build_loss, penalty
from scratch_impl.network import BUILDERS, ScratchNetwork
from scratch_impl.optimizers import OPTIMIZERS, Adam, clip_by_norm
from scratch_impl.swapped import with_swapped_layers
from scratch_impl.vector import Vector


class ScratchTrainer:
    """The hand-written implementation of `lockstep_spec.Trainer`."""

    stacks = stacks_rates = True  # it can train several at once: see lockstep_spec/stack.py
    builders = BUILDERS  # a subclass can put in its own version of a layer

    def __init__(self, spec: Spec, stack: tuple[int, ...] = ()) -> None:
        """Build the network. `stack` is () for one network, or (seeds,) for several at once."""
        self.spec, self.stack = spec, stack
        self.step_count = 0

        # The optimizer works on flat vectors, and everything else on named views of them.
        vector = partial(Vector, dtype=spec.precision, stack=stack)
        shapes = spec.network.weight_shapes
        self.weight_vector, self.gradient_vector = vector(shapes), vector(shapes)
        moments = {name: vector(shapes) for name in spec.optimizer.moments}
        flat_moments = {name: moment.flat for name, moment in moments.items()}
        self.weights = self.weight_vector.views
        self.moments = {name: moment.views for name, moment in moments.items()}
        self.statistics = vector(spec.network.statistic_shapes).views

        builders = with_swapped_layers(self.builders, spec.network)
        self.network = ScratchNetwork(spec.network, self.weights | self.statistics, builders)
        self.loss = build_loss(spec)
        self.optimizer = OPTIMIZERS[spec.optimizer.name](spec.optimizer, **flat_moments)

    def gradients(self, x: Array, y: Array) -> tuple[Array, Tensors]:
        """Return the loss and every weight's gradient, in new arrays that the caller may keep."""
        loss, d_output = self.loss(self.network.forward(x), y)
        gradients = self.network.backward(d_output)
        if self.spec.l1 or self.spec.l2:
            l1, l2 = self.spec.l1, self.spec.l2
            for name in self.spec.network.penalised:
                cost, d_weight = penalty(self.weights[name], l1, l2, stack_axes=len(self.stack))
                loss += cost
                gradients[name] += d_weight
        return loss, gradients

    def update(self, gradients: Tensors, rate: Rate) -> None:
        """Clip the gradients if the spec says so, and take one step of the optimizer."""
        settings = self.spec.optimizer
        weight, gradient = self.weight_vector.flat, self.gradient_vector.fill(gradients)
        if settings.clip_norm:
            gradient = clip_by_norm(gradient, settings.clip_norm)
        # `asarray` rounds a stack's rates to the weights' precision, as NumPy does a plain number.
        if settings.name == "adamw":
            weight *= np.asarray(1 - rate * settings.weight_decay, weight.dtype)
        if not isinstance(self.optimizer, Adam):  # Adam scales the rate before it rounds it
            rate = np.asarray(rate, weight.dtype)
        self.step_count += 1
        weight -= self.optimizer.step(gradient, rate, self.step_count)

    def batch_gradients(self, batch: Batch) -> tuple[Array, Tensors]:
        """Return the loss and the gradients for a batch, using its dropout masks."""
        self.network.context.masks = batch.masks
        return self.gradients(batch.x, batch.y)

    def train(self, steps: Steps) -> Array:
        """Take the steps, and return each one's loss from before its update."""
        losses = []
        for batch in steps:
            loss, gradients = self.batch_gradients(batch)
            self.update(gradients, batch.rate)
            losses.append(loss)
        return np.array(losses)

    def epoch(self, plan: Plan, number: int) -> float:
        """Train on every row once, and return the mean loss."""
        start, stop = number * plan.steps_per_epoch, (number + 1) * plan.steps_per_epoch
        total = sum(self.train(steps) @ steps.sizes for steps in plan.blocks(start, stop))
        return float(total / len(plan.x))

    def trace(self, steps: Steps) -> list[Record]:
        """Take the steps as `train` does, and return a record of what each one computed."""
        records = []
        for batch in steps:
            loss, gradients = self.batch_gradients(batch)
            # The gradients are copied because a subclass's `update` may change them in place.
            recorded = deepcopy(gradients)
            outputs, d_inputs = self.network.latest_outputs(), self.network.latest_input_gradients()
            self.update(gradients, batch.rate)
            state = self.state()
            records.append(Record(outputs, np.array(loss).tolist(), recorded, state, d_inputs))
        return records

    def outputs(self, x: Array) -> Array:
        """Return the logits, or the predicted values for regression."""
        return self.network.predict(x)

    def state(self) -> State:
        """Return a copy of the step count, the weights, the moments and the running statistics."""
        return self._state_views().map(np.copy)

    def load(self, state: State) -> None:
        """Copy the state into the trainer, so that training continues from it."""
        self.step_count = state.step
        source = state.tensors()
        for kind, tensors in self._state_views().tensors().items():
            for name, tensor in tensors.items():
                tensor[...] = source[kind][name]

    def _state_views(self) -> State:
        return State(self.step_count, self.weights, self.moments, self.statistics)
