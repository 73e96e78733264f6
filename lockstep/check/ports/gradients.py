"""Stage 3: backpropagating the same signal through both models, with the same dropout masks."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from lockstep.check.frameworks.model import Inputs, Masks, Model
from lockstep.check.graph.functions import sigmoid, softmax
from lockstep.check.graph.links import Link, OutputPair
from lockstep.check.graph.views import Tensor, View, Weights
from lockstep.check.ports.predictions import usable_batches
from lockstep.check.ports.tracing import Alignment
from lockstep.check.report import Finding
from lockstep.check.side import Side, in_parallel

TOLERANCE = 1e-3  # of the size of a tensor's gradient
ROUGH_TOLERANCE = 0.3  # if the outputs differ a little, which moves some values across a kink
NEGLIGIBLE = 1e-4  # of the largest gradient. A bias ahead of BatchNorm gets only round-off.
NUDGE = 1e-6  # A change of the weights this small shows how far round-off can move a gradient.
NOISE_MARGIN = 10
ATTEMPTS = 3  # Now and then round-off puts a value on the other side of a ReLU's kink.


class Pass(NamedTuple):
    """One forward and backward pass of one model."""

    inputs: Inputs
    is_of_a: bool
    signals: list[tuple[OutputPair, Tensor]]  # the gradient of each output, in B's arrangement
    masks: Masks
    nudge: float = 0.0
    through_stops: bool = False


class Gradient(NamedTuple):
    of_a: Tensor
    of_b: Tensor

    @property
    def gap(self) -> float:
        return _size(self.of_a - self.of_b)


def compare(a: Side, b: Side, alignment: Alignment, tolerance: float) -> list[Finding]:
    """Return the findings about the gradients that differ on every batch that is tried."""
    in_a, in_b = a.ask("trainable"), b.ask("trainable")
    links = [
        link
        for link in alignment.pairing.links
        if in_a.get(link.a[0].view.variable) and in_b.get(link.b[0].view.variable)
    ]
    backpropagate = partial(_gradients, a, b, alignment, links)
    suspects = set(links)
    for batch in usable_batches(a)[:ATTEMPTS]:
        gradients = backpropagate(batch)
        if not (suspects := suspects & _differing(gradients, tolerance)):
            return []
        nudged = backpropagate(batch, nudge=NUDGE)
        noise = {link: _size(gradients[link].of_a - nudged[link].of_a) for link in suspects}
        suspects -= {link for link in suspects if gradients[link].gap <= NOISE_MARGIN * noise[link]}

    wrong = {link: gradients[link] for link in links if link in suspects}
    findings = list(_padding_rows(a, b, wrong))
    if others := [link for link in wrong if link.layer not in {each.layer for each in findings}]:
        # The earlier layers inherit the difference from the last one that has it.
        if alignment.gradient_stops and not suspects & _differing(
            backpropagate(0, through_stops=True), tolerance
        ):
            cause, fix = alignment.gradient_stops, "Stop it in both models, or in neither."
            findings.append(Finding("gradient", others[-1].layer, cause, "bug", fix))
        else:
            findings.append(_explain(a, b, others[-1], wrong[others[-1]]))
    return findings


def _size(x: Tensor) -> float:
    return float(np.sqrt(np.mean(np.square(x))))


def _differing(gradients: dict[Link, Gradient], tolerance: float) -> set[Link]:
    floor = NEGLIGIBLE * max((_size(each.of_a) for each in gradients.values()), default=0)
    return {
        link
        for link, each in gradients.items()
        if not (each.gap <= tolerance * _size(each.of_a) or max(map(_size, each)) <= floor)
    }


def _gradients(
    a: Side,
    b: Side,
    alignment: Alignment,
    links: list[Link],
    batch: int,
    nudge: float = 0.0,
    through_stops: bool = False,
) -> dict[Link, Gradient]:
    signals = [(pair, _signal(pair, a.batches[batch])) for pair in alignment.pairing.outputs]
    passes = {
        side: Pass(side.batches[batch], side is a, signals, masks, nudge, through_stops)
        for side, masks in zip((a, b), alignment.masks, strict=True)
    }
    of_a, of_b = in_parallel(*(partial(s.call, _backpropagate, p) for s, p in passes.items()))

    def read(view: View, found: Weights) -> Tensor:
        return view.read(found) if view.variable in found else np.zeros(view.shape, np.float32)

    return {
        link: Gradient(read(link.a[0].view, of_a), read(link.b[0].view, of_b)) for link in links
    }


def _signal(pair: OutputPair, inputs: Inputs) -> Tensor:
    """Return a random gradient for an output. As in a real loss, it is 0 for padded tokens."""
    signal = np.random.default_rng(pair.a).standard_normal(pair.indices.shape)
    ids = inputs[0]
    if ids.dtype.kind == "i" and signal.ndim == 3 and sorted(signal.shape[:2]) == sorted(ids.shape):
        signal *= ids.ravel()[pair.indices // signal.shape[-1]] != 0
    return signal


def _backpropagate(model: Model, run: Pass) -> Weights:
    """This runs in the model's own process."""

    def output_gradients(outputs: list[Tensor]) -> list[Tensor]:
        gradients = [np.zeros(each.shape, np.float32) for each in outputs]
        for pair, signal in run.signals:
            if run.is_of_a:
                logits = outputs[pair.a].ravel()[pair.indices]
                signal = _through(pair.activation_of_b, pair.axis, logits, signal)
                gradients[pair.a].ravel()[pair.indices] = signal
            else:
                gradients[pair.b] = _through(
                    pair.activation_of_a, pair.axis, outputs[pair.b], signal
                )
        return gradients

    weights, random = model.get_weights() if run.nudge else {}, np.random.default_rng(0)
    for name, values in weights.items():
        noise = random.standard_normal(values.shape, np.float32)
        model.set_weights({name: values * (1 + run.nudge * noise)})
    gradients = model.gradients(run.inputs, output_gradients, run.masks, run.through_stops)
    model.set_weights(weights)
    return gradients


def _through(activation: str | None, axis: int, logits: Tensor, gradient: Tensor) -> Tensor:
    """Backpropagate through the output activation that only the other model has, if any."""
    if activation == "log_softmax":
        return gradient - softmax(logits, axis) * gradient.sum(axis, keepdims=True)
    if activation == "softmax":
        y = softmax(logits, axis)
        return y * (gradient - (gradient * y).sum(axis, keepdims=True))
    if activation == "sigmoid":
        return gradient * sigmoid(logits) * sigmoid(-logits)
    return gradient * np.exp(logits) if activation == "exp" else gradient


def _padding_rows(a: Side, b: Side, gradients: dict[Link, Gradient]) -> Iterator[Finding]:
    """Yield the embeddings that differ only in one row, which one of the models doesn't train."""
    for link, (of_a, of_b) in gradients.items():
        if link.role != "table":
            continue
        rows = np.flatnonzero(np.abs(of_a - of_b).max(axis=1) > TOLERANCE * np.abs(of_a).max())
        if len(rows) == 1 and of_a[rows].any() != of_b[rows].any():
            cause = (
                f"Row {rows[0]} of the embedding gets no gradient in "
                f"{b.name if of_a[rows].any() else a.name}, as with padding_idx or a mask. The "
                "other model trains it, because the padding reaches its output."
            )
            fix = "Mask the padding in both models, or use padding_idx in neither."
            yield Finding("gradient", link.layer, cause, "bug", fix, link.place)


def _explain(a: Side, b: Side, link: Link, gradient: Gradient) -> Finding:
    of_a, of_b = gradient
    factor = float((of_a * of_b).sum() / ((of_a**2).sum() or 1))
    cause: str | None = None
    fix = "Look for no_grad, a hook or a custom gradient after it."
    if not (of_a.any() and of_b.any()):
        cause = f"In {b.name if of_a.any() else a.name} the gradient is cut off before this layer."
    elif _size(of_b - factor * of_a) < TOLERANCE * _size(of_b):
        cause = f"The gradient in {b.name} is {factor:.4g} times that in {a.name}."
    else:
        share = gradient.gap / _size(of_a)
        fix = f"The outputs agree, but this layer's gradient differs by {share:.2g} of it. {fix}"
    return Finding("gradient", link.layer, cause, "bug", fix, link.place)
