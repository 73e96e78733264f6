"""How to train: a `Schedule` sets the initial weights, the batches and the learning rates."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lockstep_spec.trainer import Array

Init = Literal["glorot", "he", "normal", "uniform", "zeros"]
BiasInit = Literal["zeros", "normal", "uniform"]
Decay = Literal["constant", "step", "cosine"]

# Each use of randomness has its own stream, so that adding one never changes another.
STREAMS = ("weights", "order", "biases", "dropout")


@dataclass(frozen=True)
class Schedule:
    """The settings from which a `Plan` generates a run."""

    epochs: int
    batch_size: int | None  # None: all rows
    rate: float  # the learning rate, before warm-up and decay
    shuffle: bool = True
    seed: int = 0
    init: Init = "glorot"
    bias_init: BiasInit = "zeros"
    decay: Decay = "constant"
    step_epochs: int = 10  # decay="step" multiplies the rate by step_factor this often
    step_factor: float = 0.5
    warmup_epochs: int = 0

    @property
    def rate_varies(self) -> bool:
        return self.decay != "constant" or self.warmup_epochs > 0

    def batch_rows(self, rows: int) -> int:
        """Return the size of a full batch, for a data set with this many rows."""
        return min(self.batch_size or rows, rows)

    def rates(self, start: int, stop: int, steps_per_epoch: int) -> Array:
        """Return the learning rates of these steps, which count from 0."""
        step = np.arange(start, stop)
        warmup = self.warmup_epochs * steps_per_epoch
        match self.decay:
            case "constant":
                factor: Array = np.ones(len(step))
            case "step":
                factor = self.step_factor ** (step // (self.step_epochs * steps_per_epoch))
            case "cosine":
                after_warmup = max(1, self.epochs * steps_per_epoch - warmup)
                factor = (1 + np.cos(np.pi * np.maximum(step - warmup, 0) / after_warmup)) / 2
        return self.rate * factor * np.minimum(1, (step + 1) / max(1, warmup))

    def bits(self, stream: str, number: int) -> np.random.PCG64:
        """Return the bit generator for one of the `STREAMS`, and for one layer or epoch."""
        key = (STREAMS.index(stream), number)
        return np.random.PCG64(np.random.SeedSequence(self.seed, spawn_key=key))
