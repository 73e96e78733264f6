"""Comparing two losses by their gradients, on the same outputs and targets."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lockstep.check.graph.links import OutputPair
from lockstep.check.report import Finding
from lockstep.check.training.losses import PROBABILITY_FLOOR, Loss, Observation, common_factor
from lockstep.check.training.mistakes import loss_mistake
from lockstep.check.training.run import Run

CLASS_NAMES = {  # in Keras, in PyTorch and in Optax
    "cross-entropy": ("CategoricalCrossentropy", "CrossEntropyLoss", "softmax_cross_entropy"),
    "binary cross-entropy": (
        "BinaryCrossentropy",
        "BCEWithLogitsLoss",
        "sigmoid_binary_cross_entropy",
    ),
    "MSE": ("MeanSquaredError", "MSELoss", "squared_error"),
    "MAE": ("MeanAbsoluteError", "L1Loss", "abs(outputs - y)"),
    "Huber": ("Huber", "HuberLoss", "huber_loss"),
}


class LossComparison(NamedTuple):
    findings: list[Finding]
    scale: float = 1.0  # B's loss over A's. The learning rate may yet make up for it
    is_same: bool = False  # apart from that scale


def compare_losses(a: Run, b: Run, pairs: list[OutputPair]) -> LossComparison:
    """Both runs need a probe of their loss."""
    findings, scales, is_same = [], [], True
    for pair in pairs:
        seen_a, seen_b = a.observations[pair.a], b.observations[pair.b]
        assert seen_a is not None
        assert seen_b is not None
        expected = seen_a.gradient.reshape(len(seen_a.gradient), -1)[:, pair.indices.ravel()]
        found = seen_b.gradient.reshape(expected.shape)
        is_undefined = np.isnan(found) & np.isnan(expected)  # The probe left the losses' domain.
        found, expected = (np.where(is_undefined, 0, each) for each in (found, expected))
        loss_a, loss_b = a.losses[pair.a], b.losses[pair.b]
        divisors = _divisors(a, b, pair)
        if not divisors and (scale := common_factor(found, expected)):
            scales += [scale] if found.any() else []
            continue
        is_same = False
        named = list(_differences(a, b, loss_a, loss_b)) if loss_a and loss_b else []
        if divisors:
            named.append(divisors)
        elif named and loss_a and loss_b and loss_a.class_weights is loss_b.class_weights:
            scales.append(loss_b.scale / loss_a.scale)
        if named or loss_mistake(a, seen_a, loss_a) or loss_mistake(b, seen_b, loss_b):
            findings += named
        else:
            findings.append(_unexplained(a, b, pair, seen_a, seen_b))
    if not np.allclose(scales, scales[:1], rtol=1e-3, atol=0):
        factors = ", ".join(f"{each:.4g}" for each in scales)
        cause = f"The outputs' losses have other weights: they are {factors} times {a.name}'s."
        fix = f"In {b.name}, divide {b.choose('loss_weights', 'them', 'them')} by those factors."
        return LossComparison([*findings, _bug(b, cause, fix)])
    return LossComparison(list(dict.fromkeys(findings)), scales[0] if scales else 1.0, is_same)


def reduction(run: Run) -> str | None:
    """Return how a side's first known loss combines the entries of a batch, in words."""
    for loss, seen in zip(run.losses, run.observations, strict=True):
        if loss and seen and seen.outputs.ndim:
            if loss.delta != 1 and math.isclose(loss.scale * loss.delta, 1, rel_tol=1e-3):
                return None  # SmoothL1Loss is Huber's loss over its delta.
            rows, size = len(seen.outputs), seen.outputs.size
            terms = size / (seen.outputs.shape[loss.axis] if loss.name == "cross-entropy" else 1)
            for factor, words in (
                (1, "averaged"),
                (terms, "summed over the rows"),
                (rows, "summed over the rows, and averaged within each"),
                (terms / rows, "summed within each row, and averaged over the rows"),
            ):
                if math.isclose(abs(loss.scale), factor, rel_tol=1e-3):
                    return words
            return None
    return None


def scale_finding(a: Run, b: Run, scale: float) -> Finding:
    of_a, of_b = reduction(a), reduction(b)
    cause = f"The loss in {b.name} is {scale:.4g} times that in {a.name}."
    fix = f"In {b.name}, divide the loss by {scale:.4g}."
    if of_a and of_b and of_a != of_b:
        cause += f" Its reduction differs: it is {of_b} here, and {of_a} there."
        if b.framework == "numpy":
            fix = f"In {b.name}, take the gradient of a loss that is {of_a}."
        elif b.framework == "flax":
            fix = f"In {b.name}, return a loss that is {of_a}."
        elif of_a == "averaged":
            fix = f"In {b.name}, use the default reduction, which is the mean."
        elif of_a == "summed over the rows" and b.framework == "torch":
            fix = f'In {b.name}, use reduction="sum".'
    elif b.framework == "flax" and math.isclose(scale, 0.5, rel_tol=1e-3):
        fix += " Optax's l2_loss is half of its squared_error."
    return _bug(b, cause, fix)


def _differences(a: Run, b: Run, ours: Loss, theirs: Loss) -> Iterator[Finding]:
    """Yield the settings in which B's known loss, `theirs`, differs from A's."""

    def differ(what: str, of_a: object, of_b: object, change: str) -> Finding:
        cause = f"{what} is {of_a} in {a.name}, and {of_b} in {b.name}."
        return _bug(b, cause, f"In {b.name}, {change}.")

    is_across = (a.framework == "keras") != (b.framework == "keras")
    in_keras, in_torch = (ours, theirs) if a.framework == "keras" else (theirs, ours)
    if ours.name != theirs.name:
        yield differ(
            "The loss",
            ours.name,
            theirs.name,
            f"use {b.choose(*CLASS_NAMES[ours.name], ours.name)}",
        )
        return
    yield from _left_out(a, b, ours, theirs)
    if not math.isclose(ours.delta, theirs.delta, rel_tol=1e-3):
        delta = f"{ours.delta:.4g}"
        yield differ("Huber's delta", delta, f"{theirs.delta:.4g}", f"use delta={delta}")
    if not math.isclose(ours.smoothing, theirs.smoothing, abs_tol=1e-4):
        share = f"{ours.smoothing:.3g}"
        change = f"use label_smoothing={share}"
        if b.framework != "keras" and ours.name != "cross-entropy":
            change = f"use the targets y * (1 - {share}) + {share} / 2"
        elif b.framework == "numpy":
            change = f"use the targets y * (1 - {share}) + {share} / classes"
        elif b.framework == "flax":
            change = f"use the targets optax.smooth_labels(y, {share})"
        yield differ("The label smoothing", share, f"{theirs.smoothing:.3g}", change)
    if ours.is_across_classes != theirs.is_across_classes:
        axes = [
            "the classes" if each.is_across_classes else "another axis" for each in (ours, theirs)
        ]
        change = b.choose(
            "set the loss's axis",
            "move the axis that is meant to position 1",
            "set the loss's axis",
        )
        yield differ("The axis of the loss's softmax", axes[0], axes[1], change)
    if ours.takes == theirs.takes == "probabilities" and ours.clips != theirs.clips:
        clipping, other = (a, b) if ours.clips else (b, a)
        cause = (
            f"{clipping.name} clips probabilities at {PROBABILITY_FLOOR:g}, as Keras does, so "
            f"those beyond get no gradient. {other.name} doesn't clip them."
        )
        change = "clamp them to [1e-7, 1 - 1e-7] first" if ours.clips else "compute it from logits"
        finding = _bug(b, cause, f"In the loss of {b.name}, {change}.")
        yield finding._replace(kind="convention" if is_across and in_keras.clips else "bug")
    if not _have_same_weights(ours, theirs):
        weights = _weights_text(ours)
        change = b.choose(
            f"weight the rows of each class by {weights} in the loss, since class_weight belongs "
            "to fit() and is not seen here",
            f"give the loss {'' if ours.name == 'cross-entropy' else 'pos_'}weight for {weights}",
            f"weight the rows of each class by {weights}",
            f"weight the rows of each class by {weights}",
        )
        change = "remove the class weights" if ours.class_weights is None else change
        yield differ("The list of class weights", weights, _weights_text(theirs), change)
    elif ours.divides_by_weights != theirs.divides_by_weights:
        divisors = [
            "the sum of its rows' weights" if each.divides_by_weights else "the number of rows"
            for each in (ours, theirs)
        ]
        change = f'use reduction="sum", and divide by {divisors[0]}'
        finding = differ(
            "The divisor of the loss with class weights", divisors[0], divisors[1], change
        )
        is_default = (
            is_across and in_torch.divides_by_weights and "flax" not in (a.framework, b.framework)
        )
        yield finding._replace(kind="convention" if is_default else "bug")


def _left_out(a: Run, b: Run, ours: Loss, theirs: Loss) -> Iterator[Finding]:
    """Yield the differences in which labels the two losses leave out."""
    if ours.ignored_class != theirs.ignored_class:
        texts = [
            "no class"
            if each.ignored_class is None
            else f"the labels of class {each.ignored_class}"
            for each in (ours, theirs)
        ]
        argument = b.choose("ignore_class", "ignore_index", "a mask for label")
        cause = f"The loss ignores {texts[0]} in {a.name}, and {texts[1]} in {b.name}."
        change = f"give the loss {argument}={ours.ignored_class}"
        if ours.ignored_class is None:
            change = f"remove {argument}={theirs.ignored_class} from the loss"
        yield _bug(b, cause, f"In {b.name}, {change}.")
    if ours.is_masked != theirs.is_masked:
        masked, other = (a, b) if ours.is_masked else (b, a)
        source = ", since the mask from mask_zero or Masking reaches it"
        cause = (
            f"The loss in {masked.name} leaves out the padded positions"
            f"{masked.choose(source, '', '')}. That in {other.name} counts them."
        )
        in_flax = in_torch = "average the loss over the positions that are not padding"
        if ours.name == "cross-entropy":
            in_torch = (
                "give the padding a label of its own, and pass that as ignore_index. If your "
                "targets have -100 there already, give them with --data"
            )
        change = other.choose("let the mask reach the loss", in_torch, in_flax)
        yield _bug(b, cause, f"In {other.name}, {change}.")


def _divisors(a: Run, b: Run, pair: OutputPair) -> Finding | None:
    """Return the bug if both losses leave labels out, and only one's divisor allows for that."""
    texts, by_kept = [], []
    for run, at in ((a, pair.a), (b, pair.b)):
        loss, seen = run.losses[at], run.observations[at]
        if not (loss and seen and loss.leaves_out and loss.class_weights is None):
            return None
        count = "the labels that are not ignored" if loss.divides_by_kept else "all labels"
        text = f"the number of {count}"
        if not math.isclose(loss.scale, 1, rel_tol=1e-3):
            is_sum = not loss.divides_by_kept and math.isclose(
                loss.scale, seen.label_count, rel_tol=1e-3
            )
            text = "1" if is_sum else f"{1 / loss.scale:.4g} times {text}"
        texts.append(text)
        by_kept.append(loss.divides_by_kept)
    if by_kept[0] == by_kept[1]:
        return None
    cause = f"The summed loss is divided by {texts[0]} in {a.name}, and by {texts[1]} in {b.name}."
    return _bug(b, cause, f"In {b.name}, divide it by {texts[0]}.")


def _have_same_weights(ours: Loss, theirs: Loss) -> bool:
    """Weights count as the same if they are proportional."""
    if ours.class_weights is None or theirs.class_weights is None:
        return ours.class_weights is theirs.class_weights
    shares = [each / np.nansum(each) for each in (ours.class_weights, theirs.class_weights)]
    return np.allclose(shares[0], shares[1], rtol=1e-3, atol=0, equal_nan=True)


def _weights_text(loss: Loss) -> str:
    if loss.class_weights is None:
        return "absent"
    texts = ["?" if np.isnan(each) else f"{each:.3g}" for each in loss.class_weights[:12]]
    return f"[{', '.join(texts)}{', ...' * (len(loss.class_weights) > 12)}]"


def _unexplained(a: Run, b: Run, pair: OutputPair, of_a: Observation, of_b: Observation) -> Finding:
    which = f" of output {pair.b + 1}" if len(b.heads) > 1 else ""
    for run, other, seen in ((a, b, of_a), (b, a, of_b)):
        if not seen.gradient.any():
            cause = f"The loss{which} counts in {other.name}, but has no effect in {run.name}."
            return _bug(b, cause, f"In {b.name}, use the same outputs in the loss.")
    endings = [each.activation.name or "no activation" for each in (of_a, of_b)]
    losses = [a.losses[pair.a], b.losses[pair.b]]
    names = [each.name if each else "not a known loss" for each in losses]
    if names[0] == names[1] and losses[0] and endings[0] != endings[1]:
        cause = (
            f"The loss{which} is {names[0]} on both sides, but {a.name} ends in {endings[0]}, and "
            f"{b.name} in {endings[1]}."
        )
        return _bug(b, cause, f"In {b.name}, end the model in {endings[0]}.")
    expected = of_a.gradient.reshape(len(of_a.gradient), -1)[:, pair.indices.ravel()].ravel()
    sizes = np.linalg.norm([of_b.gradient.ravel() - expected, expected], axis=1)
    known = f"It is {names[0]} in {a.name}, and {names[1]} in {b.name}."
    fix = (
        f"On the same outputs and targets, the gradient of the loss{which} differs by "
        f"{sizes[0] / sizes[1]:.2%}. {known if any(losses) else 'Neither is a known loss.'}"
    )
    return _bug(b, None, fix)


def _bug(b: Run, cause: str | None, fix: str) -> Finding:
    return Finding("loss", None, cause, "bug", fix, b.record.loss_place)
