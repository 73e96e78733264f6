"""Stacks: training several seeds at once, as copies of one network along a leading axis.

A small network's step is mostly call overhead, which a stack pays once for all its seeds.
A trainer class supports this by setting `stacks = True`, and is then also built as
`Class(spec, stack=(seeds,))`. In such a trainer, every tensor of a state or a record and a batch's
x, y and masks have the leading axis, and each step has one loss per seed. It is never asked to
predict, and only gets networks of the layers that a dense network has.

A class that also sets `stacks_rates = True` can give each copy its own learning rate. Where they
differ, `Steps.rates` has the shape (steps, seeds), and a batch's rate has the shape (seeds, 1).
A copy must get the same bits from a rate in such an array as from the same rate as a number.
"""

from dataclasses import replace

import numpy as np

from lockstep_spec.plan import Plan
from lockstep_spec.trainer import Array, State, Tensors

MAX_SEEDS = 32
STEP_VALUES = 2**17  # weights and layer outputs. Beyond the CPU's cache, stacking gains nothing
ORDER_VALUES = 2**22  # row indices, since each seed has its own order of all the rows


def can_stack(trainer_class: object) -> bool:
    """Return whether the class itself sets `stacks = True`."""
    # It is not inherited, since a subclass's own methods may assume that axis 0 is the rows.
    return bool(getattr(trainer_class, "__dict__", {}).get("stacks"))


def max_stack_size(plan: Plan) -> int:
    """Return the largest number of seeds that are worth training at once."""
    network = plan.spec.network
    if not all(node.spec.stackable and node.input.kind == "vector" for node in network.nodes):
        return 1
    step_values = network.parameters + plan.batch_size * sum(network.sizes)
    return max(1, min(MAX_SEEDS, STEP_VALUES // step_values, ORDER_VALUES // len(plan.x)))


def stack_states(states: list[State]) -> State:
    """Stack states along a new leading axis. The result has the first state's step."""
    by_seed = [state.tensors() for state in states]
    tensors = {
        kind: {name: np.stack([seed[kind][name] for seed in by_seed]) for name in names}
        for kind, names in by_seed[0].items()
    }
    return State.of(states[0].step, tensors)


def unstack_state(state: State, position: int) -> State:
    """Return a copy of one seed's state from a stacked state."""
    return state.map(lambda tensor: tensor[position].copy())


class StackedPlan(Plan):
    """The plans of several seeds, stacked along a leading axis."""

    row_axis = 1

    def __init__(self, plan: Plan, seeds: list[int]) -> None:
        super().__init__(plan.spec, plan.schedule, plan.x, plan.y)
        self.plans = [
            Plan(plan.spec, replace(plan.schedule, seed=seed), plan.x, plan.y) for seed in seeds
        ]
        self.step_values *= len(seeds)

    def initial_state(self) -> State:
        return stack_states([plan.initial_state() for plan in self.plans])

    def draws(self, first: int, end: int) -> tuple[Array, Tensors]:
        rows, masks = zip(*(plan.draws(first, end) for plan in self.plans), strict=True)
        return np.stack(rows), {name: np.stack([seed[name] for seed in masks]) for name in masks[0]}
