"""States spread evenly over a run whose length may not be known in advance."""

from lockstep_spec import Plan, State


class Checkpoints:
    """The state at every multiple of a stride, and the last one.

    The stride suits the steps that the run is sure to take, and doubles if it goes on. Runs of
    one job therefore have their checkpoints at the same steps.
    """

    def __init__(self, plan: Plan, sure_steps: int, initial: State, most: int) -> None:
        self.most, self.stride = most, -(-sure_steps // (most - 1))
        if self.stride > plan.steps_per_epoch:
            self.stride += -self.stride % plan.steps_per_epoch  # whole epochs
        self.states = [initial]

    def next_step(self, step: int) -> int:
        return (step // self.stride + 1) * self.stride

    def add(self, state: State) -> None:
        if len(self.states) == self.most:
            self.stride *= 2
            self.states = self.states[::2]
        self.states.append(state)
