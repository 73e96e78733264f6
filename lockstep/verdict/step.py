"""Checking one recorded step, by having a second implementation compute it from the same state.

The gradients and the update are checked separately. Adam turns a gradient of pure round-off into a
real step, so the two optimizers must be given exactly the same gradients.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lockstep.verdict import tolerance
from lockstep.verdict.tolerance import TOLERANCES, Tolerances, gap, gaps, max_abs, perturb
from lockstep.verdict.types import Difference, Phase, tensor_label
from lockstep_spec import Batch, Record, Shape, Spec, State, Steps, Tensors, Trainer
from lockstep_spec.shapes import PADDING

Quantity = tuple[Phase, str]  # such as ("gradient", "dense0.bias")


class Step(NamedTuple):
    """The inputs of one training step."""

    spec: Spec
    before: State
    batch: Batch

    @property
    def tolerances(self) -> Tolerances:
        return TOLERANCES[self.spec.precision]

    def trace_with(self, trainer: Trainer) -> Record:
        trainer.load(self.before)
        return self.without_padding(trainer.trace(Steps.of(self.batch))[0])

    def without_padding(self, record: Record) -> Record:
        """Return the record with zeros at the padding of its sequences, where any value will do."""
        if self.spec.network.input.kind != "tokens":
            return record
        is_token = (self.batch.x != PADDING)[..., None]

        def cleared(arrays: Tensors, shapes: dict[str, Shape]) -> Tensors:
            return arrays | {
                name: np.where(is_token, arrays[name], 0)
                for name, shape in shapes.items()
                if shape.kind == "sequence" and np.shape(arrays.get(name, 0))[1:] == shape.axes
            }

        nodes = self.spec.network.nodes
        outputs = cleared(record.outputs, {node.name: node.output for node in nodes})
        inputs = cleared(record.input_gradients, {node.name: node.input for node in nodes})
        return replace(record, outputs=outputs, input_gradients=inputs)

    def perturbed(self, atol: float = 0.0) -> Iterator["Step"]:
        """Yield this step with its weights and inputs slightly moved."""
        # The targets stay: a label just under 1 can be read as 0, which would hide any bug.
        for before, x in perturb(self.before, self.batch.x, self.tolerances.perturbation, atol):
            yield Step(self.spec, before, self.batch._replace(x=x))


def check_step(
    step: Step, record: Record, audited: Trainer, checker: Trainer, float64: Sequence[Trainer] = ()
) -> Difference | None:
    """Return the first difference between the audited trainer's record and the checker's.
    For a float32 step, `float64` holds the same two implementations in that precision."""
    record, expected = step.without_padding(record), step.trace_with(checker)
    observed = _record_gaps(step, record, expected)
    scales = _scales(step, expected, observed)
    allowed = {quantity: step.tolerances.gradient * scale for quantity, scale in scales.items()}

    def failures() -> list[Quantity]:
        # A layer's output only locates a difference. It is no failure unless something else is.
        quantities = [quantity for quantity in observed if observed[quantity] > allowed[quantity]]
        return quantities if any(name not in record.outputs for _, name in quantities) else []

    def widen(noise: dict[Quantity, float], limit: float = math.inf) -> None:
        for quantity, scale in scales.items():
            margin = tolerance.PERTURBATION_FACTOR * noise.get(quantity, 0)
            allowed[quantity] += min(margin, limit * scale)

    if failures():
        widen(_sensitivity(step, checker, _zero_perturbation(step, [record, expected])))
    if failures() and float64:
        widen(_float32_round_off(step, *float64))
    elif failures():
        widen(_sensitivity(step, audited, atol=0), tolerance.MAX_OWN_NOISE)
    if failed := failures():
        return Difference(*failed[0], observed[failed[0]])
    return _check_update(step, record, checker)


def _record_gaps(step: Step, a: Record, b: Record) -> dict[Quantity, float]:
    """Return the gaps between two records in the order of computation (forward, loss, backward),
    so that the first quantity to differ is the cause of the rest."""
    result: dict[Quantity, float] = {}
    for layer, output in a.outputs.items():
        if layer in b.outputs:  # an implementation need not record every layer
            result["forward", layer] = gap(output, b.outputs[layer])
    for name in step.before.statistics:
        result["forward", name] = gap(a.state.statistics.get(name), b.state.statistics.get(name))
    result["loss", "loss"] = gap(a.loss, b.loss)
    for node in reversed(step.spec.network.nodes):
        for name in node.parameters:
            result["gradient", name] = gap(a.gradients.get(name), b.gradients.get(name))
    return result


def _scales(step: Step, record: Record, quantities: Iterable[Quantity]) -> dict[Quantity, float]:
    """Return the size that each quantity's tolerance is relative to.

    In float32, a minimum of 1 would hide the tiny gradients of a deep network's first layers, which
    Adam turns into full steps. So there each gradient is compared with its own size, unless a unit
    may be saturated: its derivative, such as 1 - a^2, is then mostly round-off.
    """
    values = record.outputs | record.state.statistics | {"loss": np.array(record.loss)}
    largest_gradient = max_abs(record.gradients.values())
    largest_output = max_abs(record.outputs.values())
    may_be_saturated = not record.outputs or largest_output > tolerance.SATURATION_THRESHOLD
    floor = max(tolerance.MIN_GRADIENT_FRACTION * largest_gradient, tolerance.MIN_GRADIENT_SCALE)

    def scale(phase: Phase, name: str) -> float:
        if phase != "gradient":
            return max(1, max_abs([values[name]]))
        if step.spec.precision == "float64" or may_be_saturated:
            return max(1, largest_gradient)
        return max(max_abs([record.gradients.get(name, 0)]), floor)

    return {quantity: scale(*quantity) for quantity in quantities}


def _zero_perturbation(step: Step, records: list[Record]) -> float:
    """Return how far to move a value of 0, which a relative perturbation would leave unchanged."""
    if step.spec.precision == "float32":  # any 0 may be round-off here, as in the tail of GELU
        return step.tolerances.perturbation
    # In float64, move it only after an underflow, so that a wrong derivative at exactly 0 is found.
    tiny = step.tolerances.underflow
    sizes = (np.abs(output) for record in records for output in record.outputs.values())
    return tiny if any(np.any((size > 0) & (size < tiny)) for size in sizes) else 0.0


def _sensitivity(step: Step, trainer: Trainer, atol: float) -> dict[Quantity, float]:
    """Return how far each quantity moves when the inputs move by a little more than round-off.
    At a kink, such as ReLU's at 0, that is a jump, and the value on either side is correct."""
    original = step.trace_with(trainer)
    changes = [_record_gaps(step, original, p.trace_with(trainer)) for p in step.perturbed(atol)]
    # A trainer that can't repeat a step, say because it accumulates gradients, gets no allowance.
    if any(_record_gaps(step, original, step.trace_with(trainer)).values()):
        return {}
    return _max_by_quantity(changes)


def _float32_round_off(step: Step, a: Trainer, b: Trainer) -> dict[Quantity, float]:
    """Estimate how far two correct formulas can differ in float32, from their gap in float64.

    One may lose digits where no perturbation shows it, as Keras' BatchNorm does on equal rows.
    A mistake that exists only in float32 doesn't raise this estimate, so it is still found.
    """
    batch = step.batch._replace(
        x=step.batch.x.astype(replace(step.spec, precision="float64").input_dtype),
        y=step.batch.y.astype(np.float64),
        masks={name: mask.astype(np.float64) for name, mask in step.batch.masks.items()},
    )
    exact = Step(step.spec, step.before.astype("float64"), batch)
    samples = [_record_gaps(step, p.trace_with(a), p.trace_with(b)) for p in exact.perturbed()]
    eps_ratio = float(np.finfo(np.float32).eps / np.finfo(np.float64).eps)
    return {quantity: eps_ratio * size for quantity, size in _max_by_quantity(samples).items()}


def _max_by_quantity(samples: list[dict[Quantity, float]]) -> dict[Quantity, float]:
    return {quantity: max_abs(sample[quantity] for sample in samples) for quantity in samples[0]}


def _check_update(step: Step, record: Record, checker: Trainer) -> Difference | None:
    """Return the first weight or moment that differs when the checker applies the gradients."""
    checker.load(step.before)
    checker.update(record.gradients, step.batch.rate)
    actual, expected = record.state.tensors(), checker.state().tensors()
    rounding = tolerance.constant_rounding_error(step.spec.optimizer, step.spec.precision)
    for kind, tensors in {"weights": step.before.weights, **step.before.moments}.items():
        observed = gaps(actual[kind], expected[kind])
        for name, before in tensors.items():
            after = expected[kind][name]
            allowed = step.tolerances.update * max_abs([before, after]) + step.tolerances.underflow
            if observed[name] > allowed + rounding * max_abs([after - before]):
                return Difference("update", tensor_label(kind, name), observed[name])
    return None
