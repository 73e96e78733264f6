"""Stage 3: backpropagating the same signal through both models, with the same dropout masks."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from lockstep.check.frameworks.model import Inputs, Masks, Model
from lockstep.check.graph.functions import log_softmax, sigmoid, softmax
from lockstep.check.graph.links import Link, OutputPair
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.ports.predictions import ROUND_OFF, usable_batches
from lockstep.check.ports.tracing import Alignment
from lockstep.check.report import Finding
from lockstep.check.side import Side, in_parallel

TOLERANCE = 1e-3  # of a gradient's length
NEGLIGIBLE = 1e-4  # of the longest gradient, per entry. A key's bias gets only round-off.
NUDGE = 1e-6  # the change of A's weights that shows how far round-off can move a gradient
NOISE_MARGIN = 10
ATTEMPTS = 3  # Round-off now and then puts a value on the other side of a ReLU's kink.
Gradients = dict[Link, tuple[Tensor, Tensor]]  # of A and of B


def frozen_weights(a: Side, b: Side, links: list[Link]) -> Iterator[Finding]:
    """Yield a finding for each layer that only one model trains, or trains at another speed."""
    in_a, in_b = a.ask("trainable"), b.ask("trainable")
    for link in (link for link in links if link.role not in ("mean", "variance")):
        theirs = sum(in_a.get(term.view.variable, False) for term in link.a)
        own = sum(in_b.get(term.view.variable, False) for term in link.b)
        flag = "trainable" if b.framework == "keras" else "requires_grad"
        if bool(theirs) != bool(own):
            frozen, other = (b, a) if theirs else (a, b)
            cause = f"The layer is frozen in {frozen.name}, and trained in {other.name}."
            fix = f"In {b.name}, set {flag}={bool(theirs)}."
            yield Finding("gradient", link.layer, cause, "bug", fix, link.place)
        elif theirs != own:
            cause = (
                "PyTorch's layer has two biases where Keras' has one. Both get the whole gradient, "
                "so their sum trains at twice the rate."
            )
            fix = "In PyTorch, set bias_hh to 0 and freeze it."
            yield Finding("gradient", link.layer, cause, "convention", fix, link.place)


def compare(a: Side, b: Side, alignment: Alignment, forward_gap: float) -> list[Finding]:
    """Return the findings about gradients that differ on every batch that was tried."""
    in_a, in_b = a.ask("trainable"), b.ask("trainable")
    differing = [
        link
        for link in alignment.pairing.links
        if in_a.get(link.a[0].view.variable) and in_b.get(link.b[0].view.variable)
    ]
    gradients: Gradients = {}
    for batch in usable_batches(a)[:ATTEMPTS]:
        gradients = _gradients(a, b, alignment, differing, batch, nudge=0)
        floor = NEGLIGIBLE * max((_size(pair[0]) for pair in gradients.values()), default=0)
        tolerance = TOLERANCE + NOISE_MARGIN * np.sqrt(forward_gap) * (forward_gap > ROUND_OFF)
        limits = {
            link: tolerance * _size(pair[0]) + TOLERANCE * floor for link, pair in gradients.items()
        }
        differing = [k for k, (x, y) in gradients.items() if not _size(x - y) <= limits[k]]
        differing = [link for link in differing if max(map(_size, gradients[link])) > floor]
        if differing:
            nudged = _gradients(a, b, alignment, differing, batch, nudge=NUDGE)
            differing = [
                link
                for link in differing
                if not _size(np.subtract(*gradients[link]))
                <= NOISE_MARGIN * _size(gradients[link][0] - nudged[link][0])
            ]
        if not differing:
            return []
    return list(_explain(a, b, alignment, {link: gradients[link] for link in differing}))


def _size(x: Tensor) -> float:
    return float(np.sqrt(np.mean(np.square(x))))


def _gradients(
    a: Side, b: Side, alignment: Alignment, links: list[Link], batch: int, nudge: float
) -> Gradients:
    pairs = alignment.pairing.outputs
    of_a, of_b = in_parallel(
        *(
            partial(
                side.call,
                _backpropagate,
                side.batches[batch],
                pairs,
                at,
                alignment.masks[at],
                nudge,
            )
            for at, side in enumerate((a, b))
        )
    )

    def read(link: Link, weights: Weights, side: str) -> Tensor:
        view = getattr(link, side)[0].view
        return view.read(weights) if view.variable in weights else np.zeros(view.shape, np.float32)

    return {link: (read(link, of_a, "a"), read(link, of_b, "b")) for link in links}


def _backpropagate(
    model: Model, inputs: Inputs, pairs: list[OutputPair], side: int, masks: Masks, nudge: float
) -> Weights:
    """Return the gradients of a fixed random mix of the outputs. `side` is 0 for A, and 1 for B."""

    def output_gradients(outputs: list[Tensor]) -> list[Tensor]:
        gradients = [np.zeros(each.shape, np.float32) for each in outputs]
        for pair in pairs:
            mix = np.random.default_rng(pair.a).standard_normal(pair.indices.shape)
            output = outputs[pair.b] if side else outputs[pair.a].ravel()[pair.indices]
            if missing := pair.activation_of_a if side else pair.activation_of_b:
                mix = _through_activation(missing, pair.axis, output, mix)
            if side:
                gradients[pair.b][...] = mix
            else:
                gradients[pair.a].ravel()[pair.indices] = mix
        return gradients

    if not nudge:
        return model.gradients(inputs, output_gradients, masks)
    weights, random = model.get_weights(), np.random.default_rng(0)
    model.set_weights(
        {
            k: w * (1 + nudge * random.standard_normal(w.shape, np.float32))
            for k, w in weights.items()
        }
    )
    gradients = model.gradients(inputs, output_gradients, masks)
    model.set_weights(weights)
    return gradients


def _through_activation(name: str, axis: int, logits: Tensor, gradient: Tensor) -> Tensor:
    """Backpropagate through the output activation that only the other model has."""
    if name == "log_softmax":
        return gradient - np.exp(log_softmax(logits, axis)) * gradient.sum(axis, keepdims=True)
    if name == "softmax":
        y = softmax(logits, axis)
        return y * (gradient - (gradient * y).sum(axis, keepdims=True))
    return gradient * (np.exp(logits) if name == "exp" else sigmoid(logits) * sigmoid(-logits))


def _explain(a: Side, b: Side, alignment: Alignment, gradients: Gradients) -> Iterator[Finding]:
    """Report the last layer whose gradient differs, since the earlier ones inherit that."""
    others = {}
    for link, (theirs, own) in gradients.items():
        wrong_rows = np.flatnonzero(
            np.abs(theirs - own).max(axis=-1) > TOLERANCE * np.abs(theirs).max()
        )
        if (
            link.role == "table"
            and len(wrong_rows) == 1
            and not (theirs[wrong_rows].any() and own[wrong_rows].any())
        ):
            row, one = wrong_rows[0], a if own[wrong_rows].any() else b
            cause = (
                f"Row {row} of the embedding gets no gradient in {one.name}, as with padding_idx={row} "
                "or a mask. The other model trains it, because its padding reaches the output."
            )
            fix = "Mask the padding in both models, or use padding_idx in neither."
            yield Finding("gradient", link.layer, cause, "bug", fix, link.place)
        else:
            others[link] = theirs, own
    if not others:
        return
    link = list(others)[-1]
    theirs, own = others[link]
    factor = float((theirs * own).sum() / ((theirs**2).sum() or 1))
    cause, fix = None, "Look for detach, no_grad, stop_gradient or a custom gradient after it."
    if not (theirs.any() and own.any()):
        cause = f"The gradient is cut off before it reaches this layer in {b.name if theirs.any() else a.name}."
    elif _size(own - factor * theirs) < TOLERANCE * _size(own):
        cause = f"The gradient in {b.name} is {factor:.4g} times that in {a.name}."
    elif stops := alignment.gradient_stops:
        cause, fix = stops, "Use it in both models, or in neither."
    else:
        gap = _size(theirs - own) / _size(theirs)
        fix = (
            f"The outputs agree, but this layer's gradient differs by {gap:.2g} of its size. {fix}"
        )
    yield Finding("gradient", link.layer, cause, "bug", fix, link.place)
