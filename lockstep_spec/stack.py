"""Stacks: training several seeds at once, as copies of one network along a leading axis.

A small network's step is mostly call overhead, which a stack pays once for all its seeds.
A trainer class supports this by setting `stacks = True`, and is then also built as
`Class(spec, stack=(seeds,))`. In such a trainer, every tensor of a state or a record and a batch's
x, y and masks have the leading axis, and each step has one loss per seed. It is never asked to
predict, and only gets networks of the layers that a dense network has.

A class that also sets `stacks_rates = True` can give each copy its own learning rate. Where they
differ, `Steps.rates` has the shape (steps, seeds), and a batch's rate has the shape (seeds, 1).
A copy must get the same bits from a rate in such an array as from the same rate as a number.

The limits on a stack's size suit a CPU. A class for which larger stacks pay, as on a GPU,
multiplies them all by setting `stack_scale` to a whole number. The memory grows with them.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from lockstep_spec.plan import Plan
from lockstep_spec.trainer import Array, State, Tensors

MAX_SEEDS = 32
STEP_VALUES = 2**17  # weights and layer outputs. Beyond the CPU's cache, stacking gains nothing
ORDER_VALUES = 2**22  # row indices, since each seed has its own order of all the rows

T = TypeVar("T")


class Stacking(NamedTuple):
    """Which stacks a trainer class takes."""

    rates: bool = False  # whether the copies' learning rates may differ
    scale: int = 1

    @classmethod
    def of(cls, trainer_class: object) -> "Stacking | None":
        """Return what the class itself declares, or None if it doesn't set `stacks = True`."""
        # Nothing is inherited, since a subclass's own methods may assume that axis 0 is the rows.
        own = getattr(trainer_class, "__dict__", {})
        if not own.get("stacks"):
            return None
        scale = own.get("stack_scale", 1)
        if not isinstance(scale, int) or scale < 1:
            raise ValueError(f"stack_scale should be a whole number of at least 1, not {scale!r}")
        return cls(bool(own.get("stacks_rates")), scale)


def max_stack_size(plan: Plan, scale: int = 1) -> int:
    """Return the largest number of seeds that are worth training at once."""
    network = plan.spec.network
    if not all(node.spec.stackable and node.input.kind == "vector" for node in network.nodes):
        return 1
    step_values = network.parameters + plan.batch_size * sum(network.sizes)
    limits = (MAX_SEEDS, STEP_VALUES / step_values, ORDER_VALUES / len(plan.x))
    return max(1, int(scale * min(limits)))


def split_evenly(items: list[T], most: int) -> list[list[T]]:
    """Split the items, in order, into the fewest groups of similar size with at most `most`."""
    count = -(-len(items) // most)
    edges = [len(items) * number // count for number in range(count + 1)]
    return [items[start:stop] for start, stop in pairwise(edges)]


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
    """The plans of several seeds, stacked along a leading axis. Each may have its own rate."""

    row_axis = 1

    def __init__(self, plan: Plan, seeds: list[int], rates: list[float] | None = None) -> None:
        rates = rates or [plan.schedule.rate] * len(seeds)
        super().__init__(plan.spec, replace(plan.schedule, rate=rates[0]), plan.x, plan.y)
        self.plans = [
            Plan(plan.spec, replace(plan.schedule, seed=seed, rate=rate), plan.x, plan.y)
            for seed, rate in zip(seeds, rates, strict=True)
        ]
        self.rates_differ = len(set(rates)) > 1
        self.step_values *= min(len(seeds), MAX_SEEDS)  # `stack_scale` also scales the blocks

    def initial_state(self) -> State:
        return stack_states([plan.initial_state() for plan in self.plans])

    def rates(self, start: int, stop: int) -> Array:
        if not self.rates_differ:
            return super().rates(start, stop)
        by_rate = {plan.schedule.rate: plan for plan in self.plans}
        rates = {rate: plan.rates(start, stop) for rate, plan in by_rate.items()}
        return np.column_stack([rates[plan.schedule.rate] for plan in self.plans])

    def draws(self, first: int, end: int) -> tuple[Array, Tensors]:
        by_seed = {plan.schedule.seed: plan for plan in self.plans}  # the rate changes no draw
        draws = {seed: plan.draws(first, end) for seed, plan in by_seed.items()}
        rows, masks = zip(*(draws[plan.schedule.seed] for plan in self.plans), strict=True)
        return np.stack(rows), {name: np.stack([seed[name] for seed in masks]) for name in masks[0]}
