"""Trainers whose behaviour depends on how a sweep's jobs are stacked."""

import numpy as np

from faults.in_scratch import Slow
from scratch_impl.trainer import ScratchTrainer


class OneRate(ScratchTrainer):
    """Takes stacks of seeds, and relies on the rate being a number."""

    stacks = True

    def update(self, gradients, rate):
        assert isinstance(rate, float)
        super().update(gradients, rate)


class FirstRateForAll(ScratchTrainer):
    stacks = stacks_rates = True

    def update(self, gradients, rate):
        super().update(gradients, np.ravel(rate)[0])


class RefusesARateOf1(ScratchTrainer):
    stacks = stacks_rates = True

    def update(self, gradients, rate):
        if np.any(rate == 1):
            raise RuntimeError("that rate is too high")
        super().update(gradients, rate)


class SlowStack(Slow):
    stacks = stacks_rates = True
