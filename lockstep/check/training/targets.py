"""Making targets that suit the losses, and outputs on which two losses can be compared."""

from dataclasses import dataclass, replace

import numpy as np

from lockstep.check.frameworks.model import Inputs
from lockstep.check.graph.links import OutputPair
from lockstep.check.graph.views import Tensor
from lockstep.check.training.losses import Activation
from lockstep.check.training.record import Output
from lockstep.errors import BadInput

PROBES = 6  # sets of targets for the loss alone
MAX_PROBE_ENTRIES = 500_000  # A large output gets fewer sets.
MAX_LOGIT = 8.0  # Beyond this, float32 probabilities lose too many digits.
SATURATION = 1e-5  # a probability this close to 0 or 1 may lose its gradient in float32
VOID_LABEL = 255  # It marks pixels to ignore in segmentation. Any negative label is ignored too.
KIND_ORDER = ("classes", "binary", "real")  # Each of them suits the losses of those after it.


@dataclass(eq=False)
class Head:
    """One output of one side, with all that its loss is given."""

    activation: Activation
    probe_output: Tensor
    targets: Tensor  # (batches, *the output's shape)
    probe_targets: Tensor  # (probes, *the output's shape)
    class_axis: int | None  # counted from the end
    is_classified: bool  # its own loss is known to be one for classes
    given_shape: tuple[int, ...] | None = None  # of the user's own targets
    is_flat: bool = False  # the user's own targets lack a last axis of length 1
    is_saturated: bool = False  # its real probabilities are at the limits of float32
    ignored_label: int | None = None  # in the user's own targets, where it is a row of zeros
    is_verbatim: bool = False  # the targets are the user's, in a shape that only the loss knows
    is_guessed: bool = False  # they are random, and no known loss says what they should be
    mask: Tensor | None = None  # False where either side's Keras model masks the first batch
    padding_label: int | None = None  # what random targets were given where they are masked


def make_head(
    output: Output, batches: list[Inputs], given: list[Tensor], rng: np.random.Generator
) -> Head:
    """Make the targets of one output, unless the user has given some."""
    activation, shape = _activation(output), output.values.shape
    kind = output.target_kind or ("classes" if "softmax" in str(activation.name) else "binary")
    axis = output.class_axis if output.target_kind else activation.axis
    axis = axis - len(shape) if axis > 0 else axis
    if kind == "classes" and (len(shape) < 2 or shape[axis] == 1):
        kind = "binary"
    first_inputs = np.array([batch[0] for batch in batches])
    is_reconstruction = (first_inputs.shape[1:], first_inputs.dtype.kind) == (shape, "f") and (
        kind == "real" or (kind == "binary" and 0 <= first_inputs.min() <= first_inputs.max() <= 1)
    )
    is_known = bool(output.target_kind) and not output.is_guessed
    has_other_shape = bool(given) and given[0].size != output.values.size
    is_verbatim = has_other_shape and not is_known
    ignored = _ignored_label(given, shape[axis]) if has_other_shape and is_known else None
    if is_verbatim:
        targets = np.array(given)
    elif given:
        targets = np.array([_dense(each, shape, axis, ignored) for each in given])
    elif is_reconstruction:
        targets = first_inputs.astype(float)
    else:
        targets = _draw(kind, output.values, axis, len(batches), rng)
    if is_reconstruction and np.array_equal(targets, first_inputs):
        probe_targets = targets[:1]  # A step may take its inputs for the targets.
    elif is_verbatim or (given and not output.target_kind):
        probe_targets = targets
    else:
        probes = int(np.clip(MAX_PROBE_ENTRIES // max(output.values.size, 1), 1, PROBES))
        probe_targets = _draw(kind, output.values, axis, probes, rng)
    logits = _logits(output.values.astype(float), activation)
    limited = _limited(logits, activation)
    return Head(
        activation,
        activation.apply(limited),
        targets,
        probe_targets,
        axis if kind == "classes" and not is_verbatim else None,
        output.target_kind in ("classes", "binary"),
        given_shape=given[0].shape if given else None,
        is_flat=bool(given) and (*given[0].shape, 1) == shape,
        is_saturated=_is_saturated(output),
        ignored_label=ignored,
        is_verbatim=is_verbatim,
        is_guessed=not (is_known or given),
        mask=None if output.masks is None else output.masks[0],
    )


def make_heads(
    a: Output,
    b: Output,
    pair: OutputPair,
    batches: list[Inputs],
    given: list[Tensor],
    rng: np.random.Generator,
) -> tuple[Head, Head]:
    """Make one set of targets for two outputs that correspond, each in its own layout."""
    a = a._replace(is_sigmoid=a.is_sigmoid or pair.activation_of_a == "sigmoid")
    b = b._replace(is_sigmoid=b.is_sigmoid or pair.activation_of_b == "sigmoid")
    indices = pair.indices.reshape(b.values.shape)
    inverse = np.argsort(indices, None).reshape(a.values.shape)
    kind = next((each for each in KIND_ORDER if each in (a.target_kind, b.target_kind)), None)
    is_known = any(each.target_kind and not each.is_guessed for each in (a, b))
    if kind != a.target_kind:
        axis = _matching_axis(inverse, b, b.class_axis)
        a = a._replace(target_kind=kind, class_axis=axis or -1)
    unmasked = [each for each in (a, b) if each.masks is None]
    if a.masks is None and b.masks is not None:
        a = a._replace(masks=b.masks.reshape(len(b.masks), -1)[:, inverse])
    a = a._replace(is_guessed=not is_known)
    head, activation = make_head(a, batches, given, rng), _activation(b)
    if head.class_axis is not None:
        _add_ignored_classes(head, [a.ignored_label, b.ignored_label], rng)
        if a.masks is not None and unmasked:
            _label_padding(head, a.masks, unmasked[0].ignored_label, bool(given))
    elif not (kind or head.activation.name or activation.name or head.is_verbatim):
        head.probe_output = _around_targets(head, rng)
    logits = _logits(head.probe_output, head.activation).ravel()[indices]
    if activation.name and not head.activation.name:
        logits = _limited(logits, activation)
        head.probe_output.flat[indices] = logits

    def rearranged(targets: Tensor) -> Tensor:
        return targets if head.is_verbatim else targets.reshape(len(targets), -1)[:, indices]

    other = replace(
        head,
        activation=activation,
        probe_output=activation.apply(logits),
        targets=rearranged(head.targets),
        probe_targets=rearranged(head.probe_targets),
        class_axis=None if head.class_axis is None else _matching_axis(indices, a, head.class_axis),
        is_classified=b.target_kind in ("classes", "binary"),
        is_saturated=_is_saturated(b),
        mask=None if head.mask is None else head.mask.ravel()[indices],
    )
    if head.padding_label is not None and not head.targets.any(head.class_axis).all():
        # A label that is no class goes only to the loss that ignores it.
        (head if b.masks is not None else other).ignored_label = head.padding_label
    return head, other


def _add_ignored_classes(head: Head, labels: list[int | None], rng: np.random.Generator) -> None:
    """Among many classes, chance alone might never give the probe one that a loss ignores."""
    assert head.class_axis is not None
    rows = np.moveaxis(head.probe_targets, head.class_axis, -1)
    for label in labels:
        if label is not None and 0 <= label < rows.shape[-1] and not rows[..., label].any():
            rows[rng.random(rows.shape[:-1]) < 0.2] = np.arange(rows.shape[-1]) == label


def _label_padding(head: Head, masks: Tensor, label: int | None, is_given: bool) -> None:
    """Put the label that one loss ignores just where the other is masked, as real data has it."""
    axis = head.class_axis
    assert axis is not None
    label = head.ignored_label if head.ignored_label is not None else label
    if label is None or masks.all():
        return
    classes = np.arange(masks.shape[axis])

    def labelled(targets: Tensor, is_kept: Tensor) -> Tensor:
        rows = np.moveaxis(targets, axis, -1).copy()
        if label in classes:
            rows[rows[..., label] == 1] = classes == (label + 1) % len(classes)
        return np.moveaxis(
            np.where(np.moveaxis(is_kept, axis, -1), rows, classes == label), -1, axis
        )

    targets = labelled(head.targets, masks)
    if is_given and not np.array_equal(targets, head.targets):
        return
    head.targets, head.probe_targets = targets, labelled(head.probe_targets, masks[:1])
    head.padding_label = None if is_given else label


def _around_targets(head: Head, rng: np.random.Generator) -> Tensor:
    """Return outputs that lie on both sides of the targets, at several distances.

    An unknown loss may need its targets as they are, so the outputs move instead. Those that
    may be probabilities stay, and those that may have to be positive remain so.
    """
    outputs, targets = head.probe_output, head.probe_targets
    if not outputs.ndim or all(0 <= each.min() <= each.max() <= 1 for each in (outputs, targets)):
        return outputs
    signs = rng.permutation(np.resize([-1, 1], outputs.size)).reshape(outputs.shape)
    distances = 10 ** rng.uniform(-1.5, 0.7, outputs.shape) * max(targets.std(), 1)
    moved = targets[0] + signs * distances
    return np.abs(moved) if outputs.min() >= 0 else moved


def _matching_axis(indices: Tensor, source: Output, axis: int) -> int | None:
    """Return the axis of `indices` that runs along an axis of the output that they point into."""
    shape = source.values.shape
    positions = np.unravel_index(indices, shape)[axis]
    for candidate in range(-1, -indices.ndim, -1):
        if indices.shape[candidate] == shape[axis] and np.ptp(positions, candidate).all():
            return candidate
    return None


def _activation(output: Output) -> Activation:
    values = output.values.astype(float)
    for axis in range(-1, -values.ndim, -1):
        if values.shape[axis] > 1:
            if values.min() >= 0 and np.allclose(values.sum(axis), 1, atol=1e-4):
                return Activation("softmax", axis)
            if values.max() <= 0 and np.allclose(np.exp(values).sum(axis), 1, atol=1e-4):
                return Activation("log_softmax", axis)
    return Activation("sigmoid" if output.is_sigmoid else None)


def _is_saturated(output: Output) -> bool:
    is_probability = _activation(output).name in ("softmax", "sigmoid")
    return (
        is_probability
        and not SATURATION < output.values.min() <= output.values.max() < 1 - SATURATION
    )


def _logits(values: Tensor, activation: Activation) -> Tensor:
    if activation.name not in ("softmax", "sigmoid"):
        return values
    logs = np.log(np.maximum(values, 1e-30))
    return logs - np.log(np.maximum(1 - values, 1e-30)) if activation.name == "sigmoid" else logs


def _limited(logits: Tensor, activation: Activation) -> Tensor:
    if activation.name == "sigmoid":
        return logits.clip(-MAX_LOGIT, MAX_LOGIT)
    if activation.name:
        return np.maximum(logits, logits.max(activation.axis, keepdims=True) - MAX_LOGIT)
    return logits


def _draw(kind: str, like: Tensor, axis: int, count: int, rng: np.random.Generator) -> Tensor:
    shape = (count, *like.shape)
    if kind == "real":  # Errors of many sizes fall on both sides of any Huber delta.
        return (like + rng.normal(size=shape) * 10 ** rng.uniform(-1.5, 0.7, shape)).astype("f4")
    if kind == "binary":
        return rng.integers(0, 2, shape).astype(float)
    scores = rng.random(shape)
    return (scores == scores.max(axis, keepdims=True)).astype("f4")


def _ignored_label(given: list[Tensor], classes: int) -> int | None:
    """Return the one label that is no class, such as -100, if it is a usual one for ignoring."""
    others = np.setdiff1d(np.array(given), range(classes))
    return (
        int(others[0]) if len(others) == 1 and (others[0] < 0 or others[0] == VOID_LABEL) else None
    )


def _dense(target: Tensor, shape: tuple[int, ...], axis: int, ignored: int | None) -> Tensor:
    """Return a target of the user's in the shape of its output."""
    size = int(np.prod(shape))
    if target.size == size:
        return target.reshape(shape).astype(float)
    is_valid = np.isin(target, range(shape[axis])) | (target == ignored)
    if target.size * shape[axis] != size or not is_valid.all():
        raise BadInput(
            f"Expected targets of shape {shape}, or class indices from 0 to {shape[axis] - 1}, "
            f"but --data has a `y` of shape {target.shape}, from {target.min()} to {target.max()}."
        )
    labels = target.reshape(np.delete(shape, axis)).astype(int)
    one_hot = labels[..., None] == np.arange(shape[axis])
    return np.moveaxis(one_hot, -1, axis).astype(float)
