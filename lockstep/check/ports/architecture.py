"""Stage 1: giving both models the same random weights, and comparing every operation."""

from functools import partial

import numpy as np

from lockstep.check.graph.views import Tensor
from lockstep.check.ports import inputs, tracing
from lockstep.check.ports.batches import InputOptions, supply
from lockstep.check.ports.comparison import Comparison
from lockstep.check.ports.matching.difference import UNCONFIRMED, Difference
from lockstep.check.ports.predictions import (
    ROUND_OFF,
    TOLERANCE,
    largest_gap,
    prediction_gap,
    usable_batches,
)
from lockstep.check.report import Finding
from lockstep.check.side import Side, in_parallel
from lockstep.core.text import join_truncated, pluralize
from lockstep.errors import BadInput

EPS_TOLERANCE = 0.05  # of the predictions, if an eps differs that can't be changed from outside
LARGE = 16  # A power of two, so that scaling by it and back changes no bit.
LARGE_TOLERANCE = 1e-3


def compare_architectures(comparison: Comparison, options: InputOptions) -> None:
    a, b, report = comparison.a, comparison.b, comparison.report
    origin = _align_on_inputs(comparison, options)
    _confirm_by_predicting(comparison)
    if comparison.forward_gap <= ROUND_OFF:
        _try_large_values(comparison)

    alignment = comparison.alignment
    shapes, shapes_in_b = (inputs.describe_shapes(side.batches[0]) for side in (a, b))
    if shapes != shapes_in_b:
        shapes += f" in {a.name} and {shapes_in_b} in {b.name}"
    count = sum(link.b[0].view.size for link in alignment.pairing.links)
    verb = "was" if alignment.layer_count == 1 else "were"
    report.covered.append(
        f"Architecture: {pluralize(alignment.layer_count, 'layer')} with "
        f"{pluralize(count, 'weight')} {verb} paired and given the same random values. The "
        f"operations were compared on a batch {origin}, of shape {shapes}."
    )
    comparison.report_differences(alignment, known=[])
    report.rows = alignment.rows
    report.notes += alignment.notes
    for side, used in zip((a, b), alignment.used_variables, strict=True):
        if unused := [name for name in side.ask("trainable") if name not in used]:
            report.notes.append(f"No prediction of {side.name} uses {join_truncated(unused)}.")


def _align_on_inputs(comparison: Comparison, options: InputOptions) -> str:
    """Give both sides batches and random weights, and align them. Return the batches' origin."""
    a, b = comparison.a, comparison.b
    supplier, origin = supply([a, b], options)
    other, names = b if supplier is a else a, supplier.call(inputs.input_names)
    arrangements = other.call(inputs.arrangements, supplier.batches, names)
    other.batches = arrangements[0]
    in_parallel(*(partial(_randomize, side, seed) for seed, side in enumerate((a, b))))
    predictions = supplier.ask("predict", supplier.batches[0])
    if not all(np.isfinite(each).all() for each in predictions):
        raise BadInput(
            f"{supplier.name} predicts NaN or infinity on a batch {origin}. If it needs special "
            "inputs, give them with --data, or define inputs(rng)."
        )
    tried = []
    for batches in arrangements:
        other.batches = batches
        tried.append((alignment := comparison.align(training=False), batches))
        if alignment.is_input_found:
            break
    comparison.alignment, other.batches = min(tried, key=lambda pair: pair[0].cost)
    return origin


def _randomize(side: Side, seed: int) -> None:
    side.own_weights = side.ask("get_weights")
    side.call(tracing.randomize, side.batches[0], seed)


def _confirm_by_predicting(comparison: Comparison) -> None:
    """Run both models as they are. That is the last word on what tracing can't explain."""
    a, b, alignment = comparison.a, comparison.b, comparison.alignment
    comparison.copy_weights(alignment.pairing)
    comparison.use_eps_of(a)
    gap = prediction_gap(a, b, alignment.pairing.outputs, usable_batches(a)[:2])
    comparison.forward_gap, topics = gap, {each.topic for each in alignment.differences}
    is_expected = any(
        each.changes_predictions
        or (each.topic in ("sharing", "eps") and each.finding.kind == "bug")
        for each in alignment.differences
    )
    if gap <= ROUND_OFF:
        alignment.drop_unconfirmed()
    elif gap > (EPS_TOLERANCE if "eps" in topics else TOLERANCE) and not is_expected:
        text = (
            "Each operation agrees by itself, but the whole models' predictions differ by "
            f"{gap:.2g} of their size. Look for randomness, for state that one call leaves for "
            "the next, and at how the padded positions are used."
        )
        finding = Finding("forward", None, None, "bug", text)
        alignment.differences.append(Difference("predictions", finding))


def _try_large_values(comparison: Comparison) -> None:
    """Look for limits that ordinary activations don't reach, as with ReLU6 beside ReLU."""
    a, b, alignment = comparison.a, comparison.b, comparison.alignment
    links, before = alignment.pairing.links, {side: side.batches for side in (a, b)}
    biases = {link.a[0].view.variable for link in links if link.role == "bias"}
    linked = [link for link in links if any(term.view.variable in biases for term in link.a)]

    def scale_biases(factor: float) -> None:
        b.call(tracing.fill, linked, a.call(tracing.scale, biases, factor, linked))

    for side in (a, b):
        side.batches = [tuple(map(_enlarged, side.batches[0]))]
    scale_biases(LARGE)
    of_a, of_b = in_parallel(*(partial(_predict_if_possible, side) for side in (a, b)))
    pairs = alignment.pairing.outputs
    if of_a is None or of_b is None:
        comparison.report.notes.append(
            f"{(a if of_a is None else b).name} raises an error on inputs and biases {LARGE} times "
            "as large, so limits that only large values reach, as with ReLU6, were not compared."
        )
    elif LARGE_TOLERANCE < largest_gap(pairs, of_a, of_b) < np.inf:
        known = {each.finding for each in alignment.differences}
        found = comparison.align(training=False).differences
        confirmed = [each for each in found if each.topic not in UNCONFIRMED]
        alignment.differences += [each for each in confirmed if each.finding not in known]
    scale_biases(1 / LARGE)
    for side, batches in before.items():
        side.batches = batches


def _enlarged(x: Tensor) -> Tensor:
    """Whole numbers stay as they are, even as floats, since they may be a mask or ids."""
    return x * LARGE if x.dtype.kind == "f" and (x != x.round()).any() else x


def _predict_if_possible(side: Side) -> list[Tensor] | None:
    """A model may refuse inputs beyond the range that it was written for."""
    try:
        predictions: list[Tensor] = side.ask("predict", side.batches[0])
    except BadInput:
        return None
    return predictions
