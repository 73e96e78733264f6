"""One side's recorded training, with what the references make of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lockstep.check.frameworks.wording import for_framework
from lockstep.check.graph.views import Tensor
from lockstep.check.report import Finding
from lockstep.check.training.losses import Loss, Observation, recognise
from lockstep.check.training.record import Plan, Record, Sample
from lockstep.check.training.targets import Head
from lockstep.core.text import join_truncated

PER_SAMPLE = ("gradients", "seen", "updates", "stepped", "norms")


@dataclass(eq=False)
class Run:
    name: str  # of the file
    framework: str
    plan: Plan
    record: Record
    heads: list[Head]  # one for each output

    @property
    def samples(self) -> list[Sample]:
        return self.plan.samples

    @property
    def is_trained(self) -> Tensor:
        """Whether the optimizer got a gradient for each sample, or it changed all the same."""
        return np.asarray(self.record.stepped.any(0) | self.record.updates.any((0, 2)))

    @property
    def is_sparse(self) -> Tensor:
        return np.array([each.variable in self.record.sparse for each in self.samples])

    @property
    def schedules_not_run(self) -> list[str]:
        """A sentence for each scheduler that the recorded steps never advanced."""
        return [
            f"The schedule of {self.name} was neither run nor compared: its {reason}."
            for reason in self.record.idle_schedulers
        ]

    @cached_property
    def observations(self) -> list[Observation | None]:
        """What the loss did with each output, if it could be run apart from the network."""
        if self.record.probe is None:
            return [None] * len(self.heads)
        found: list[Observation | None] = []
        for head, gradient in zip(self.heads, self.record.probe.output_gradients, strict=True):
            outputs = head.probe_output.astype(self.record.weights.dtype).astype(float)
            targets = np.resize(head.probe_targets, gradient.shape).astype(float)
            ahead = head.activation.backward(outputs, gradient)
            found.append(
                Observation(head.activation, outputs, targets, head.class_axis, ahead, head.mask)
            )
        return found

    @cached_property
    def losses(self) -> list[Loss | None]:
        """The known loss of each output, if it has one. Clipping can leave no gradient at all."""
        return [
            recognise(seen)
            if seen and not head.is_verbatim and (seen.gradient.any() or head.is_classified)
            else None
            for seen, head in zip(self.observations, self.heads, strict=True)
        ]

    def select(self, keep: Tensor) -> "Run":
        """Return the run with only some of its samples."""
        record, probe, rates = self.record, self.record.probe, self.record.stepwise_rates
        record = replace(
            record,
            weights=record.weights[keep],
            has_gradient=record.has_gradient[keep],
            settings={name: values[:, keep] for name, values in record.settings.items()},
            stepwise_rates=None if rates is None else rates[:, keep],
            probe=probe and probe._replace(penalty_gradients=probe.penalty_gradients[keep]),
            **{name: getattr(record, name)[:, keep] for name in PER_SAMPLE},
        )
        samples = [each for each, is_kept in zip(self.samples, keep, strict=True) if is_kept]
        selected = replace(self, plan=self.plan._replace(samples=samples), record=record)
        selected.observations, selected.losses = self.observations, self.losses
        return selected

    def choose(self, in_keras: str, in_torch: str, in_flax: str, by_hand: str | None = None) -> str:
        """Return the wording for this side's framework."""
        if self.framework == "numpy" and by_hand:
            return by_hand
        return for_framework(self.framework, in_keras, in_torch, in_flax)

    def at_layers(self, finding: Finding, chosen: Tensor) -> Finding:
        """Place a finding at the first of the chosen samples, and list the others' layers."""
        samples = [self.samples[at] for at in np.flatnonzero(chosen)]
        first, *others = dict.fromkeys(each.layer for each in samples)
        place = samples[0].place or finding.place
        fix = finding.fix + f" The same goes for {join_truncated(others)}." * bool(others)
        return finding._replace(layer=first, fix=fix, place=place, other_layers=tuple(others))

    def tensors_text(self, chosen: Tensor) -> str:
        """Name the variables of the chosen samples, by their rank if that sets them apart."""
        names = list(dict.fromkeys(self.samples[at].variable for at in np.flatnonzero(chosen)))
        is_vector = np.array([self.record.ranks[each.variable] == 1 for each in self.samples])
        listed = join_truncated(names, limit=3)
        if len(names) > 1 and np.array_equal(chosen, is_vector):
            return f"every 1-D parameter ({listed})"
        return listed
