"""Collecting the numbers of each training step, in the process that takes it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.training.record import NEUTRAL_SETTINGS, Record, Sample

Settings = Mapping[str, Mapping[str, Any]]  # by the name of the variable, and then of the setting


class Recorder:
    """A trainer tells it what happens during a step, and it keeps the sampled entries."""

    def __init__(self, samples: list[Sample], weights: Weights, steps: int) -> None:
        self.samples, self.step = samples, 0
        start = np.array([weights[each.variable].ravel()[each.indices] for each in samples])
        shape = (steps, *start.shape)
        self.record = Record(
            weights=start,
            losses=np.full(steps, np.nan),
            gradients=np.zeros(shape),
            seen=np.zeros(shape),
            updates=np.zeros(shape),
            stepped=np.zeros(shape[:2], bool),
            norms=np.zeros(shape[:2]),
            total_norms=np.zeros(steps),
            has_gradient=np.zeros(len(samples), bool),
            settings={name: np.zeros(shape[:2]) for name in NEUTRAL_SETTINGS},
            ranks={each.variable: weights[each.variable].ndim for each in samples},
            optimizer="",
        )

    def entries(self, arrays: Mapping[str, Tensor]) -> Tensor:
        """Return the sampled entries, with zeros for a variable that is missing."""
        found = np.zeros(self.record.weights.shape)
        for row, sample in zip(found, self.samples, strict=True):
            if sample.variable in arrays:
                row[:] = arrays[sample.variable].take(sample.indices)
        return found

    def note_backward(self, loss: float, gradients: Weights) -> None:
        """Note one backward pass. A step may have several, which add up."""
        record = self.record
        record.is_custom |= not np.isnan(record.losses[self.step])
        record.losses[self.step] = np.nan_to_num(record.losses[self.step]) + loss
        record.gradients[self.step] += self.entries(gradients)
        record.has_gradient |= [each.variable in gradients for each in self.samples]

    def note_settings(self, settings: Settings) -> None:
        for at, sample in enumerate(self.samples):
            for name, value in settings.get(sample.variable, {}).items():
                self.record.settings[name][self.step, at] = value

    def note_optimizer_step(self, gradients: Weights, settings: Settings) -> None:
        """Note the gradients as an optimizer gets them. It owns the variables in `settings`."""
        record, step = self.record, self.step
        norms = {name: float(np.linalg.norm(each)) for name, each in gradients.items()}
        record.total_norms[step] = np.linalg.norm(list(norms.values()))
        for at, sample in enumerate(self.samples):
            if sample.variable in gradients and sample.variable in settings:
                record.seen[step, at] = gradients[sample.variable].take(sample.indices)
                record.norms[step, at] = norms[sample.variable]
                record.stepped[step, at] = True
        self.note_settings(settings)

    def end_step(self, weights: Weights) -> None:
        self.record.updates[self.step] = self.entries(weights) - self.record.weights
        self.step += 1
