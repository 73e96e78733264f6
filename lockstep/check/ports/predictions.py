"""Comparing what the two models really predict, with nothing traced or replaced."""

from functools import partial

import numpy as np

from lockstep.check.graph.links import OutputPair
from lockstep.check.graph.tolerance import relative_gap
from lockstep.check.graph.views import Tensor
from lockstep.check.ports.alignment.outputs import OUTPUT_ACTIVATIONS
from lockstep.check.side import Side, in_parallel

# Both are shares of the largest output. Round-off adds up along a model, to 1e-6 in a ResNet-50.
ROUND_OFF = 1e-5  # Below this, the predictions are the same, whatever else seems to differ.
TOLERANCE = 1e-4  # Above this, they differ, even if nothing else seems to.


def usable_batches(side: Side) -> range:
    """Return how many of the first batches have the same shapes, which the outputs' pairs need."""
    shapes = [[x.shape for x in batch] for batch in side.batches]
    return range(next((n for n, each in enumerate(shapes) if each != shapes[0]), len(shapes)))


def prediction_gap(a: Side, b: Side, pairs: list[OutputPair], batches: range) -> float:
    """Return the largest difference between the predictions, as a share of the largest one."""
    gaps = [0.0]
    for number in batches:
        of_a, of_b = in_parallel(*(partial(s.ask, "predict", s.batches[number]) for s in (a, b)))
        gaps.append(largest_gap(pairs, of_a, of_b))
    return max(gaps)


def largest_gap(pairs: list[OutputPair], of_a: list[Tensor], of_b: list[Tensor]) -> float:
    return max([0.0, *(output_gap(pair, of_a[pair.a], of_b[pair.b]) for pair in pairs)])


def output_gap(pair: OutputPair, of_a: Tensor, of_b: Tensor) -> float:
    if of_a.size != pair.indices.size or of_b.shape != pair.indices.shape:
        return np.inf
    of_a = of_a.ravel()[pair.indices]
    if pair.activation_of_a:
        of_b = OUTPUT_ACTIVATIONS[pair.activation_of_a](of_b, pair.axis)
    if pair.activation_of_b:
        of_a = OUTPUT_ACTIVATIONS[pair.activation_of_b](of_a, pair.axis)
    return relative_gap(of_a, of_b)
