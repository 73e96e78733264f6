"""From the changes that a recipe needed to sentences about the user's network."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lockstep.check.handwritten.catalogue import CATALOGUE
from lockstep.check.handwritten.config import Change, Layer, ReferenceConfig, changes, phase_of
from lockstep.check.handwritten.factors import (
    AMOUNTS,
    PENALTIES,
    is_near,
    nominal_size,
    penalties_of,
    reasons_for_scale,
    with_a_decay_that_shrinks,
    with_scale_as_eps,
)
from lockstep.check.report import Finding

ONLY_TINY = "It matters only for gradients as small as eps."
DERIVATIVES = {"sigmoid": "a * (1 - a)", "tanh": "1 - a**2", "relu": "z > 0", "linear": "1"}
DEFAULTS = {  # what differs between the frameworks, and how a sentence names it
    "eps": "The optimizer's eps",
    "rho": "RMSprop's rho, which PyTorch calls alpha,",
    "leak": "Leaky ReLU's slope",
    "norm_eps": "The norm's eps",
    "norm_momentum": "BatchNorm's momentum, as the new value's share,",
}
LOSSES = {"mse": "MSE", "mae": "MAE", "huber": "Huber's loss", "crossentropy": "cross-entropy"}
LOSSES |= {"binary_crossentropy": "binary cross-entropy"}


WRONG_SIGN = Finding(
    "update",
    None,
    "The update has the wrong sign: it climbs the loss.",
    "bug",
    "Subtract the gradient, and take the error as output - target.",
)


def finding(change: Change, kind: str, cause: str, fix: str) -> Finding:
    """Its layer is the first to be affected: the earliest going forward, the latest going back."""
    phase, names = phase_of(change.name), [f"dense{number}" for number in change.layers]
    if not names:
        return Finding(phase, None, cause, kind, fix)
    if names[1:]:
        cause += f" That is so in {', '.join(names[:-1])} and {names[-1]}."
    return Finding(phase, names[-1] if phase == "gradient" else names[0], cause, kind, fix)


def of_variation(change: Change, recipe: ReferenceConfig) -> Finding:
    variation = CATALOGUE[change.name][change.value]
    activation = recipe.layers[max(change.layers, default=-1)].activation
    words = vars(recipe) | {"activation": activation, "lr": abs(recipe.lr * recipe.scale)}
    words["derivative"] = f": {DERIVATIVES[activation]}" if activation in DERIVATIVES else ""
    cause, fix = variation.cause.format(**words), variation.fix.format(**words)
    if change == ("divisor", "sum", ()) and (size := nominal_size(recipe)):
        cause = f"Every batch, even a short one, is divided by a nominal size of {size}."
        if size == recipe.sizes[0]:
            cause += " Equally: by the number of inputs, which would be a mistake for the rows."
    if change.name == "divisor" and variation.kind == "convention" and recipe.is_adaptive:
        fix = f"Under {recipe.optimizer} the rate stays as it is, but batches count by their rows."
    return finding(change, variation.kind, cause, fix)


def findings(declared: ReferenceConfig, found: ReferenceConfig) -> list[tuple[Change, Finding]]:
    """Each with the change that it tells of."""
    found = with_a_decay_that_shrinks(found)
    if not (reasons_for_scale(found) or nominal_size(found)):
        found = with_scale_as_eps(found)
    made = changes(declared, found)
    told = [(change, each) for change in made for each in _about(change, declared, found)]
    if penalties := [change for change in made if change.name in PENALTIES]:
        told.append((penalties[0], _about_penalties(Change(penalties[0].name, 0), declared, found)))
    return told


def _about(change: Change, declared: ReferenceConfig, found: ReferenceConfig) -> Iterator[Finding]:
    name, value, layers = change
    if name in (*PENALTIES, "limit", "guard", "penalises_last") or value is None:
        return
    if name in ("scale", "lr") and value < 0:
        yield WRONG_SIGN
    if name in CATALOGUE:
        yield of_variation(change, found)
    elif name.endswith("_factor"):
        yield finding(change, "bug", *_about_factor(change))
    elif name in ("scale", "lr"):
        yield from _about_rate(change, declared, found)
    else:
        yield finding(change, *_about_setting(change, declared.get(name, layers), found))


def _about_setting(change: Change, was: Any, found: ReferenceConfig) -> tuple[str, str, str]:
    """The kind, the cause and the fix."""
    name, value, layers = change
    if value == "gelu_tanh":
        cause = "GELU is its tanh approximation, as in keras.ops.gelu."
        return "convention", cause, "It is within 5e-4 of PyTorch's, which uses erf."
    if name == "eps":
        cause = f"The optimizer has an eps of {value:.3g}, in place of {was:g}."
        return "convention", cause, f"{ONLY_TINY} A factor on the gradient does the same."
    if name in DEFAULTS and was == getattr(Layer if layers else ReferenceConfig, name):
        cause = f"{DEFAULTS[name]} is {value:g}. PyTorch's is {was:g}."
        return "convention", cause, f"That is a choice. To match PyTorch, use {was:g}."
    if name == "gives":
        cause = "It predicts logits, and not probabilities."
        return "bug", cause, f"Apply the {found.layers[-1].activation}."
    if name == "loss":
        cause = f"The gradient is correct for {LOSSES[value]}; you declared {LOSSES[was]}."
        return "bug", cause, f"Use the derivative of {LOSSES[was]}, or declare {value}."
    role = "the output " if layers == (len(found.layers) - 1,) else "the activation "
    what = {"activation": role, "optimizer": ""}.get(name, f"{name}=")
    return (
        "bug",
        f"It is correct for {what}{value}; you declared {was}.",
        f"Use {was}, or declare {value}.",
    )


def _about_rate(
    change: Change, declared: ReferenceConfig, found: ReferenceConfig
) -> Iterator[Finding]:
    factor = abs(change.value / declared.get(change.name))
    if not factor:
        fix = "Return the new weights. In PyTorch, call zero_grad(), backward() and step() in turn."
        yield finding(change, "bug", "Nothing is ever updated.", fix)
    elif is_near(factor, 1) or (change.name == "scale" and nominal_size(found)):
        return
    elif change.name == "lr":
        cause = f"The learning rate is {abs(found.lr):.3g}, not {declared.lr:g}."
        yield finding(change, "convention", cause, f"Use {declared.lr:g}, or declare the other.")
    else:
        reasons = reasons_for_scale(found)
        cause = f"The gradient is {factor:.3g} times the mean loss's{reasons and ': '}{reasons}."
        rows = " times the batch's rows" if found.divisor == "sum" else ""
        rate = f"{abs(found.lr) * factor:.3g}{rows}"
        fix = f"That equals a learning rate of {rate}, in place of {declared.lr:g}."
        if found.is_adaptive:
            eps = with_scale_as_eps(replace(found, scale=factor)).eps
            fix = f"Under {found.optimizer} that equals an eps of {eps:.3g}. {ONLY_TINY}"
        elif not reasons:
            fix += " Check that you meant that rate."
        yield finding(change, "convention", cause, fix)


def _about_factor(change: Change) -> tuple[str, str]:
    tensors = "biases" if change.name == "bias_factor" else "weights"
    if abs(change.value) < 1e-6:
        return (
            f"The {tensors} are never updated.",
            "Update them too, or give them to the optimizer.",
        )
    if is_near(change.value, -1):
        return f"The gradient of the {tensors} has the wrong sign.", "Turn it round."
    cause = f"The gradient of the {tensors} alone is multiplied by {change.value:.3g}."
    return cause, "Scale every tensor's gradient alike."


def _about_penalties(change: Change, declared: ReferenceConfig, found: ReferenceConfig) -> Finding:
    now, layer = penalties_of(found), found.layers[0]
    cause = f"{now[0].upper()}{now[1:]}."
    if any(getattr(declared.layers[0], name) for name in AMOUNTS):
        cause += f" As declared, {penalties_of(declared)}."
    amounts = [getattr(layer, name) for name in AMOUNTS]
    if min(amounts) < 0:
        return finding(change, "bug", cause, "The penalty has the wrong sign.")
    if not any(amounts):
        return finding(change, "bug", cause, "Apply it, or take it out of the settings.")
    over = ", divided likewise" if found.penalty_divisor else ""
    equal = f"That equals {layer.l2 / abs(found.scale) / 2:.3g} * sum(w^2) added to the loss{over}."
    return finding(change, "convention", cause, equal if layer.l2 else "That is a choice.")
