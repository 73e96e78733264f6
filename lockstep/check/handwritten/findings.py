"""Turning the changes that the reference needed into findings about the user's network."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lockstep.check.handwritten.catalogue import CATALOGUE
from lockstep.check.handwritten.config import Change, LayerConfig, ReferenceConfig, changes_between
from lockstep.check.handwritten.scaling import (
    PENALTY_AMOUNTS,
    PENALTY_FIELDS,
    describe_penalties,
    format_distinctly,
    is_near,
    nominal_batch_size,
    reasons_for_scale,
    with_positive_decay,
    with_scale_as_eps,
)
from lockstep.check.report import Finding
from lockstep.core.text import join_with_and, pluralize

ONLY_TINY_GRADIENTS = "It matters only for gradients as small as eps."
DERIVATIVES = {"sigmoid": "a * (1 - a)", "tanh": "1 - a**2", "relu": "z > 0", "linear": "1"}
# Settings whose defaults vary between libraries, so that another value is a convention.
LIBRARY_DEFAULTS = {
    "rho": "RMSprop's rho, which PyTorch calls alpha,",
    "negative_slope": "Leaky ReLU's negative slope",
}
LOSS_NAMES = {
    "mse": "MSE",
    "mae": "MAE",
    "huber": "the Huber loss",
    "crossentropy": "cross-entropy",
    "binary_crossentropy": "binary cross-entropy",
}
# These fields are described together with another one.
SECONDARY_FIELDS = ("clip_limit", "output_guard_size", "loss_guard_size", "penalty_after_clipping")
WRONG_SIGN = Finding(
    "update",
    None,
    "The update has the wrong sign, so it increases the loss.",
    "bug",
    "Subtract the gradient, and compute the error as output - target.",
)


def describe_changes(
    declared: ReferenceConfig, found: ReferenceConfig
) -> list[tuple[Change, Finding]]:
    """Return a finding for each difference between two configs, with the change it describes."""
    found = with_positive_decay(found)
    if not (reasons_for_scale(found) or nominal_batch_size(found)):
        found = with_scale_as_eps(found)
    changes = changes_between(declared, found)
    described = [
        (change, finding) for change in changes for finding in _describe(change, declared, found)
    ]
    if penalties := [change for change in changes if change.field in PENALTY_FIELDS]:
        finding = Finding(penalties[0].phase, None, *_describe_penalties(declared, found))
        described.append((penalties[0], finding))
    return described


def without_bugs(declared: ReferenceConfig, found: ReferenceConfig) -> ReferenceConfig:
    """Return the config that was found, with its conventions kept and its bugs undone."""
    found = with_positive_decay(found)
    found = replace(found, lr=abs(found.lr), loss_scale=abs(found.loss_scale))
    bugs = {
        change.field: change
        for change, finding in describe_changes(declared, found)
        if finding.kind == "bug"
    }
    has_wrong_penalty = any(field in PENALTY_FIELDS for field in bugs)
    for change in changes_between(declared, found):
        is_bug = change.field in bugs and change.value != "gelu_tanh"
        if is_bug or (has_wrong_penalty and change.field in PENALTY_FIELDS):
            found = found.without(change, declared)
    return found


def _describe(
    change: Change, declared: ReferenceConfig, found: ReferenceConfig
) -> Iterator[Finding]:
    field, value, layers = change
    if field in (*PENALTY_FIELDS, *SECONDARY_FIELDS) or value is None:
        return
    if field in CATALOGUE:
        yield _finding(change, *_describe_variation(change, found))
    elif field.endswith("_gradient_scale"):
        yield _finding(change, *_describe_gradient_scale(change))
    elif field in ("loss_scale", "lr"):
        if value < 0:
            yield WRONG_SIGN
        if description := _describe_rate(change, declared, found):
            yield _finding(change, *description)
    else:
        yield _finding(change, *_describe_setting(change, declared.get(field, layers), found))


def _finding(change: Change, cause: str, kind: str, fix: str) -> Finding:
    """Place a finding at the first layer it affects, which in backpropagation is the last one."""
    names = [f"dense{index}" for index in change.layers]
    if len(names) > 1:
        cause += f" This applies to {join_with_and(names)}."
    layer = names[-1 if change.phase == "gradient" else 0] if names else None
    return Finding(change.phase, layer, cause, kind, fix)


# Each of the functions below returns a cause, a kind and a fix.


def _describe_variation(change: Change, config: ReferenceConfig) -> tuple[str, str, str]:
    name, rows = change.value if change.field == "row_limit" else (change.value, 0)
    variation = CATALOGUE[change.field][name]
    activation = config.layers[max(change.layers, default=-1)].activation
    values = vars(config) | {
        "activation": activation,
        "derivative": f": {DERIVATIVES[activation]}" if activation in DERIVATIVES else "",
        "lr": abs(config.lr * config.loss_scale),
        "rows": pluralize(rows, "row"),
    }
    cause, fix = variation.cause.format(**values), variation.fix.format(**values)
    if change.field == "loss_divisor":
        if size := nominal_batch_size(config):
            cause = f"Every batch, even a short one, is divided by a nominal size of {size}."
            if size == config.sizes[0]:
                cause += " That is also the number of inputs, so check which axis you count."
        if variation.kind == "convention" and config.is_adaptive:
            fix = f"With {config.optimizer} the learning rate is unaffected, but larger batches "
            fix += "count for more."
    return cause, variation.kind, fix


def _describe_setting(
    change: Change, declared: Any, found: ReferenceConfig
) -> tuple[str, str, str]:
    field, value, layers = change
    if value == "gelu_tanh":
        cause = "GELU is computed with its tanh approximation."
        return cause, "convention", "It is within 5e-4 of PyTorch's default, which uses erf."
    if field == "eps":
        eps = format_distinctly(value, declared)
        cause = f"The optimizer has an eps of {eps} instead of {declared:g}."
        fix = f"{ONLY_TINY_GRADIENTS} A factor on the gradient has the same effect."
        return cause, "convention", fix
    defaults = LayerConfig if layers else ReferenceConfig
    if field in LIBRARY_DEFAULTS and declared == getattr(defaults, field):
        cause = f"{LIBRARY_DEFAULTS[field]} is {value:g}. PyTorch's is {declared:g}."
        return cause, "convention", f"Either is valid. To match PyTorch, use {declared:g}."
    if field == "predicts_logits":
        fix = f"Apply the {found.layers[-1].activation} to the output."
        return "It returns logits instead of probabilities.", "bug", fix
    if field == "loss":
        cause = f"The gradient is correct for {LOSS_NAMES[value]}, but you declared "
        fix = f"Use the derivative of {LOSS_NAMES[declared]}, or declare {value}."
        return f"{cause}{LOSS_NAMES[declared]}.", "bug", fix
    role = "the output activation " if layers == (len(found.layers) - 1,) else "the activation "
    setting = {"activation": role, "optimizer": ""}.get(field, f"{field}=")
    cause = f"The code is correct for {setting}{value}, but you declared {declared}."
    return cause, "bug", f"Use {declared}, or declare {value}."


def _describe_rate(
    change: Change, declared: ReferenceConfig, found: ReferenceConfig
) -> tuple[str, str, str] | None:
    factor = abs(change.value / declared.get(change.field))
    is_negated = change.value < 0 and is_near(factor, 1)
    if is_negated or (change.field == "loss_scale" and nominal_batch_size(found)):
        return None  # another finding describes it
    if not factor:
        return "Nothing is ever updated.", "bug", "Apply the updates, and return the new weights."
    if change.field == "lr":
        lr = format_distinctly(abs(found.lr), declared.lr)
        cause = f"The learning rate is {lr} instead of {declared.lr:g}."
        return cause, "convention", f"Use {declared.lr:g}, or declare {lr}."
    reasons = reasons_for_scale(found)
    cause = f"The gradient is {format_distinctly(factor, 1)} times that of the mean loss"
    cause += f": {reasons}." if reasons else "."
    if found.is_adaptive:
        eps = with_scale_as_eps(replace(found, loss_scale=factor)).eps
        fix = f"With {found.optimizer} that equals an eps of {eps:.3g}. {ONLY_TINY_GRADIENTS}"
        return cause, "convention", fix
    lr = format_distinctly(abs(found.lr) * factor, declared.lr)
    lr += " times the batch size" if found.loss_divisor == "sum" else ""
    fix = f"That equals a learning rate of {lr} instead of {declared.lr:g}."
    return cause, "convention", fix if reasons else f"{fix} Check that you meant that rate."


def _describe_gradient_scale(change: Change) -> tuple[str, str, str]:
    tensors = "biases" if change.field == "bias_gradient_scale" else "weights"
    if abs(change.value) < 1e-6:
        return f"The {tensors} are never updated.", "bug", "Update them in every step."
    if is_near(change.value, -1):
        return f"The gradient of the {tensors} has the wrong sign.", "bug", "Negate it."
    factor = format_distinctly(change.value, 1)
    cause = f"The gradient of the {tensors} alone is multiplied by {factor}."
    return cause, "bug", "Use the same factor for the gradients of all tensors."


def _describe_penalties(declared: ReferenceConfig, found: ReferenceConfig) -> tuple[str, str, str]:
    penalties, layer = describe_penalties(found), found.layers[0]
    cause = f"{penalties[0].upper()}{penalties[1:]}."
    if any(getattr(declared.layers[0], name) for name in PENALTY_AMOUNTS):
        cause += f" You declared that {describe_penalties(declared)}."
    amounts = [getattr(layer, name) for name in PENALTY_AMOUNTS]
    if min(amounts) < 0:
        return cause, "bug", "The penalty has the wrong sign. Negate it."
    if not any(amounts):
        return cause, "bug", 'Apply the weight decay, or declare "weight_decay": 0.'
    if not layer.l2:
        return cause, "convention", "That is a valid choice."
    term = f"{layer.l2 / abs(found.loss_scale) / 2:.3g} * sum(w^2)"
    divided = ", divided in the same way" if found.penalty_divisor else ""
    return cause, "convention", f"That equals adding {term} to the loss{divided}."
