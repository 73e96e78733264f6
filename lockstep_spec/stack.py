"""Several seeds at once: the same network many times over, along a leading axis.

A small network's step is mostly the overhead of calls, which a stack pays once for all its seeds.
A trainer's class offers this with `stacks = True`, and is then also built as
`Class(spec, stack=(seeds,))`. In such a trainer each tensor of a state or a record, and a batch's
x, y and masks, have that axis in front, and each step has a loss for each seed. It never predicts.
"""

from dataclasses import replace

import numpy as np

from lockstep_spec.plan import Plan
from lockstep_spec.trainer import Array, State

MAX_SEEDS = 32
STEP_VALUES = 2**17  # weights and layer outputs. Past what a cache holds, stacking gains nothing
ORDER_VALUES = 2**22  # each seed has its own order of all the rows


def can_stack(trainer_class: object) -> bool:
    """A subclass doesn't inherit the offer, since its own methods may take axis 0 for the rows."""
    return bool(getattr(trainer_class, "__dict__", {}).get("stacks"))


def max_stack_size(plan: Plan) -> int:
    """How many a stack should hold."""
    network = plan.spec.network
    step_values = network.parameters + plan.batch_size * sum(network.sizes)
    return max(1, min(MAX_SEEDS, STEP_VALUES // step_values, ORDER_VALUES // len(plan.x)))


def stack_states(states: list[State]) -> State:
    """The step is the first state's."""
    each = [state.tensors() for state in states]
    tensors = {
        kind: {name: np.stack([one[kind][name] for one in each]) for name in names}
        for kind, names in each[0].items()
    }
    return State.of(states[0].step, tensors)


def unstack_state(state: State, position: int) -> State:
    return state.map(lambda tensor: tensor[position].copy())


class StackedPlan(Plan):
    """A plan, with each of these seeds in place of its own."""

    def __init__(self, plan: Plan, seeds: list[int]) -> None:
        super().__init__(plan.spec, plan.schedule, plan.x, plan.y)
        self.plans = [
            Plan(plan.spec, replace(plan.schedule, seed=seed), plan.x, plan.y) for seed in seeds
        ]
        self.step_values *= len(seeds)

    def initial_state(self) -> State:
        return stack_states([plan.initial_state() for plan in self.plans])

    def draws(self, first: int, end: int) -> tuple[Array, tuple[Array, ...]]:
        rows, masks = zip(*(plan.draws(first, end) for plan in self.plans), strict=True)
        return np.stack(rows), tuple(map(np.stack, zip(*masks, strict=True)))
