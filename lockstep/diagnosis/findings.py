"""From the changes that a recipe needed to sentences about the user's network."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from lockstep.diagnosis.catalogue import CATALOGUE
from lockstep.diagnosis.recipe import Change, Recipe, changes, phase_of

PENALTIES = ("l1", "l2", "l2_bias", "decay", "decay_bias", "penalty_divisor")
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


class Finding(NamedTuple):
    phase: str
    layer: str | None
    cause: str | None  # None if nothing known gives the same numbers
    kind: str  # "bug" or "convention"
    fix: str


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
    if names[1:]:
        cause += f" That is so in {', '.join(names[:-1])} and {names[-1]}."
    return Finding(phase, names[-(phase == "gradient")] if names else None, cause, kind, fix)


def of_variation(change: Change, recipe: Recipe) -> Finding:
    variation, layer = (
        CATALOGUE[change.name][change.value],
        recipe.layers[max(change.layers or [-1])],
    )
    formula = DERIVATIVES.get(layer.activation)
    words = vars(recipe) | {"activation": layer.activation, "lr": recipe.lr * abs(recipe.scale)}
    words["derivative"] = f": {formula}" if formula else ""
    cause, fix = variation.cause.format(**words), variation.fix.format(**words)
    if change.name == "divisor" and variation.kind == "convention" and recipe.is_adaptive:
        fix = f"Under {recipe.optimizer} the rate stays as it is, but batches count by their rows."
    return finding(change, variation.kind, cause, fix)


def findings(declared: Recipe, found: Recipe) -> list[tuple[Change, Finding]]:
    """Each with the change that it tells of."""
    made = changes(declared, found)
    told = [(change, each) for change in made for each in _about(change, declared, found)]
    if penalties := [change for change in made if change.name in PENALTIES]:
        told.append((penalties[0], _about_penalties(penalties[0], declared, found)))
    return told


def penalties_of(recipe: Recipe) -> str:
    layer, parts = max(recipe.layers, key=lambda each: abs(each.l1 + each.l2 + each.decay)), []
    over = recipe.penalty_divisor and CATALOGUE["penalty_divisor"][recipe.penalty_divisor].cause
    if layer.l1:
        parts.append(f"an L1 penalty adds {layer.l1:.3g} * sign(w) to the gradient{over or ''}")
    for amount, of_biases, wording in (
        (layer.l2, layer.l2_bias, "an L2 penalty adds {:.3g} * w to the gradient" + (over or "")),
        (layer.decay, layer.decay_bias, "a decoupled weight decay shrinks w by lr * {:.3g} * w"),
    ):
        biases = (
            "for the biases too"
            if is_near(of_biases, amount)
            else f"with {of_biases:.3g} for the biases"
        )
        if amount or of_biases:
            parts.append(
                f"{wording.format(amount)}, {biases if of_biases else 'on the weights only'}"
            )
    return "; and ".join(parts) or "there is no penalty or weight decay"


def is_near(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=5e-3)


def _about(change: Change, declared: Recipe, found: Recipe) -> Iterator[Finding]:
    name, value, layers = change
    was, is_output = declared.get(name, layers), layers == (len(found.layers) - 1,)
    if name in (*PENALTIES, "limit", "guard") or value is None:
        return
    if name in CATALOGUE:
        yield of_variation(change, found)
    elif name == "scale":
        yield from _about_scale(change, found)
    elif name.endswith("_factor"):
        yield _about_factor(change)
    elif name == "lr":
        if value < 0:
            yield WRONG_SIGN
        if not is_near(abs(value), was):
            cause = f"The learning rate is {abs(value):.3g}, not {was:g}."
            yield finding(change, "convention", cause, f"Use {was:g}, or declare the other.")
    elif value == "gelu_tanh":
        yield finding(
            change,
            "convention",
            "GELU is its tanh approximation, as in keras.ops.gelu.",
            "It is within 5e-4 of PyTorch's, which uses erf.",
        )
    elif name in DEFAULTS and was == getattr(type(found.layers[0]) if layers else Recipe, name):
        yield finding(
            change,
            "convention",
            f"{DEFAULTS[name]} is {value:g}. PyTorch's is {was:g}.",
            f"That is a choice. To match PyTorch, use {was:g}.",
        )
    elif name == "gives":
        yield finding(
            change,
            "bug",
            "It predicts logits, and not probabilities.",
            f"Apply the {found.layers[-1].activation}.",
        )
    elif name == "loss":
        cause = f"The gradient is correct for {LOSSES[value]}; you declared {LOSSES[was]}."
        yield finding(
            change, "bug", cause, f"Use the derivative of {LOSSES[was]}, or declare {value}."
        )
    else:
        what = {"activation": "the output " if is_output else "the activation ", "optimizer": ""}
        words = what.get(name, f"{name}=")
        yield finding(
            change,
            "bug",
            f"It is correct for {words}{value}; you declared {was}.",
            f"Use {was}, or declare {value}.",
        )


def _about_scale(change: Change, recipe: Recipe) -> Iterator[Finding]:
    scale = abs(recipe.scale)
    if recipe.scale < 0:
        yield WRONG_SIGN
    if is_near(scale, 1):
        return
    reasons = _reasons_for(scale, recipe)
    cause = f"The gradient is {scale:.3g} times the mean loss's" + (
        f": {reasons}." if reasons else "."
    )
    if recipe.is_adaptive:
        eps = recipe.eps / scale ** (2 if recipe.root == "inside" else 1)
        same = f"an eps of {eps:.3g} in place of {recipe.eps:g}"
        cause = (
            f"{cause} Equally, it has {same}."
            if reasons
            else f"The optimizer has {same}. Equally: {cause}"
        )
        yield finding(
            change if reasons else Change("eps", eps),
            "convention",
            cause,
            "That matters only for gradients as small as eps.",
        )
    elif (
        recipe.divisor == "sum"
        and not reasons
        and scale < 1
        and is_near(1 / scale, round(1 / scale))
    ):
        cause = (
            f"Every batch, even a short one, is divided by a nominal size of {round(1 / scale)}."
        )
        yield finding(change, "convention", cause, "A short batch's step is smaller in proportion.")
    else:
        rate = f"{recipe.lr * scale:.3g}" + " times the batch's rows" * (recipe.divisor == "sum")
        yield finding(
            change,
            "convention",
            cause,
            f"That equals a learning rate of {rate}, in place of {recipe.lr:g}.",
        )


def _reasons_for(scale: float, recipe: Recipe) -> str:
    """The fewest known factors whose product it is. Equal readings are named together."""
    outputs, factors = recipe.sizes[-1], {}
    if recipe.loss == "mse":
        factors["MSE has a half in front"] = 0.5
    if recipe.loss == "crossentropy":
        factors["the loss is averaged over the classes"] = 1 / outputs
    elif outputs > 1:
        factors["the loss is summed over the outputs"] = outputs
    if recipe.optimizer in ("momentum", "nesterov"):
        factors["momentum is kept as b * v + (1 - b) * g"] = 1 - recipe.momentum
    for count in range(1, len(factors) + 1):
        products = {
            " and ".join(names): math.prod(map(factors.__getitem__, names))
            for names in combinations(factors, count)
        }
        if readings := [words for words in products if is_near(products[words], scale)]:
            return ", or ".join(readings)
    return ""


def _about_factor(change: Change) -> Finding:
    tensors = "biases" if change.name == "bias_factor" else "weights"
    if abs(change.value) < 1e-6:
        fix = ' If they are meant to stay 0, declare "bias": False.' * (tensors == "biases")
        return finding(change, "bug", f"The {tensors} are never updated.", f"Update them too.{fix}")
    if is_near(change.value, -1):
        return finding(
            change, "bug", f"The gradient of the {tensors} has the wrong sign.", "Turn it round."
        )
    cause = f"The gradient of the {tensors} alone is multiplied by {change.value:.3g}."
    return finding(change, "bug", cause, "Scale every tensor's gradient alike.")


def _about_penalties(change: Change, declared: Recipe, found: Recipe) -> Finding:
    now, layer = penalties_of(found), found.layers[0]
    cause = f"{now[0].upper()}{now[1:]}."
    if any(getattr(declared.layers[0], name) for name in PENALTIES[:-1]):
        cause += f" As declared, {penalties_of(declared)}."
    amounts = [getattr(layer, name) for name in PENALTIES[:-1]]
    if min(amounts) < 0:
        return finding(change._replace(layers=()), "bug", cause, "The penalty has the wrong sign.")
    fix = "That is a choice."
    if layer.l2:
        over = ", divided likewise" if found.penalty_divisor else ""
        fix = (
            f"That equals {layer.l2 / abs(found.scale) / 2:.3g} * sum(w^2) added to the loss{over}."
        )
    kind = "convention" if any(amounts) else "bug"
    return finding(change._replace(layers=()), kind, cause, fix if any(amounts) else "Apply it.")
