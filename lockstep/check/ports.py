"""The differences between two networks, each with the change that removes it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from lockstep.check.catalogue import CATALOGUE
from lockstep.check.factors import PENALTIES, penalties_of, with_scale_as_eps
from lockstep.check.findings import DEFAULTS, Finding, finding
from lockstep.check.recipe import Change, Recipe, changes

STRUCTURE = {  # a difference in these is a bug, and one in any other a convention
    "activation": "The activation",
    "has_bias": "Whether the layer has a bias",
    "order": "The order after the dense layer",
    "norm": "The norm",
    "norm_learns": "Whether the norm has a weight and a bias",
    "dropout": "The share that dropout drops",
    "input_dropout": "The share of the inputs that dropout drops",
    "loss": "The loss",
    "optimizer": "The optimizer",
}
SETTINGS = DEFAULTS | {
    "alpha": "ELU's alpha",
    "delta": "Huber's delta",
    "smoothing": "The label smoothing",
    "class_weights": "The weight of each class",
    "scale": "The factor on the mean loss",
    "lr": "The learning rate",
    "schedule": "The rate's share in the first steps",
    "momentum": "The momentum",
    "beta1": "Adam's beta1",
    "beta2": "Adam's beta2",
    "limit": "The limit of clipping",
    "penalises_last": "Whether the penalty is added after clipping, as weight_decay is,",
}
USED_BY = {"momentum": ("momentum", "nesterov"), "rho": ("rmsprop",), "eps": ("rmsprop", "adam")}
USED_BY |= {"beta1": ("adam",), "beta2": ("adam",), "root": ("rmsprop", "adam")}
ARGUMENTS = {  # in Keras, and in PyTorch
    "lr": ("learning_rate={}", "lr={}"),
    "eps": ("epsilon={}", "eps={}"),
    "rho": ("rho={}", "alpha={}"),
    "beta1": ("beta_1={}", "betas=({}, ...)"),
    "beta2": ("beta_2={}", "betas=(..., {})"),
    "momentum": ("momentum={}", "momentum={}"),
    "leak": ("LeakyReLU(negative_slope={})", "negative_slope={}"),
    "alpha": ("ELU(alpha={})", "alpha={}"),
    "norm_eps": ("epsilon={}", "eps={}"),
    "norm_momentum": ("momentum={}", "momentum={}"),
    "has_bias": ("use_bias={}", "bias={}"),
    "dropout": ("Dropout({})", "Dropout({})"),
    "delta": ("delta={}", "delta={}"),
    "smoothing": ("label_smoothing={}", "label_smoothing={}"),
}
# By field and by the value wanted, for what no argument sets.
IN_TORCH: dict[tuple[str, Any], str] = {
    ("root", "before"): "define step(), and before optimizer.step() number t, from 1, set "
    'group["eps"] = {eps:g} / (1 - {beta2:g}**t) ** 0.5 in each of optimizer.param_groups',
    ("root", "inside"): "write the update in step(): v = {rho:g} * v + (1 - {rho:g}) * g**2, then "
    "w -= {lr:g} * g / (v + {eps:g}).sqrt()",
    ("running_variance", "biased"): "after each forward pass in training, take momentum * "
    "z.var(dim=0) / len(z) off the BatchNorm's running_var.data, where z is its input",
    ("clipping", "each"): "call clip_grad_norm_(p, {limit:g}) for each parameter p, in step()",
    ("clipping", "together"): "call clip_grad_norm_(module.parameters(), {limit:g}) in step()",
    ("clipping", "values"): "call clip_grad_value_(module.parameters(), {limit:g}) in step()",
    ("penalises_last", False): "add the penalty to the loss, in place of weight_decay",
    ("divisor", None): 'use reduction="mean", and with class weights give one-hot targets',
    ("divisor", "sum"): 'use reduction="sum"',
    ("activation", "gelu_tanh"): 'use GELU(approximate="tanh")',
}
IN_KERAS: dict[tuple[str, Any], str] = {
    ("root", None): "subclass the optimizer, so that it divides by sqrt(v) + eps after any bias "
    "correction. For Adam, an epsilon of {eps:g} * sqrt(1 - {beta2:g}**t) at step t does that",
    ("running_variance", None): "subclass BatchNormalization, and in training add (1 - momentum) * "
    "variance / (rows - 1) to its moving_variance",
    ("clipping", "torch"): "use global_clipnorm={limit:g}",
    ("divisor", None): "use the default reduction",
    ("divisor", "sum"): 'use reduction="sum"',
    ("activation", "gelu_tanh"): "use keras.ops.gelu",
}


class Side(NamedTuple):
    name: str
    form: str
    recipe: Recipe


def differences(first: Side, second: Side) -> Iterator[Finding]:
    """The second is the port, so it is the one that each fix changes."""
    if first.recipe.sizes != second.recipe.sizes:
        ours, theirs = ("-".join(map(str, side.recipe.sizes)) for side in (first, second))
        cause = (
            f"The dense layers' sizes are {ours} in {first.name}, and {theirs} in {second.name}."
        )
        yield Finding("forward", None, cause, "bug", f"In {second.name}, use {ours}.")
    wanted, port = (
        _comparable(first.recipe, second.recipe),
        _comparable(second.recipe, first.recipe),
    )
    made = [each for each in changes(port, wanted) if _matters(each, wanted, port)]
    for change in made:
        if change.name not in PENALTIES:
            yield _about(change, first._replace(recipe=wanted), second._replace(recipe=port))
    if penalties := [each for each in made if each.name in PENALTIES]:
        cause = f"In {first.name}, {penalties_of(wanted)}. In {second.name}, {penalties_of(port)}."
        fix = f"In {second.name}, {_penalty_fix(wanted, second.form)}."
        yield finding(penalties[0], "convention", cause, fix)


def _comparable(recipe: Recipe, other: Recipe) -> Recipe:
    """With the layers that both have, and with a factor on the gradient as the equal eps."""
    if len(recipe.layers) != len(other.layers):
        hidden = min(len(recipe.layers), len(other.layers)) - 1
        recipe = replace(recipe, layers=(*recipe.layers[:hidden], recipe.layers[-1]))
    recipe = with_scale_as_eps(recipe)
    if recipe.optimizer == "sgd":  # there a decay is a penalty
        layers = [
            replace(
                e, l2=e.l2 + e.decay, l2_bias=e.l2_bias + e.decay_bias, decay=0.0, decay_bias=0.0
            )
            for e in recipe.layers
        ]
        recipe = replace(recipe, layers=tuple(layers))
    return replace(recipe, clipping="together") if recipe.clipping == "torch" else recipe


def _matters(change: Change, wanted: Recipe, port: Recipe) -> bool:
    """Not if it only follows from another difference, or is within the error of a fit."""
    name, value, layers = change
    theirs = port.get(name, layers)

    def differ(field: str) -> bool:
        return bool(wanted.get(field, layers) != port.get(field, layers))

    if isinstance(value, float) and math.isclose(
        value, theirs, rel_tol=1e-6 if name.startswith("beta") else 2e-3
    ):
        return False
    if name in USED_BY:
        return wanted.optimizer in USED_BY[name] and port.optimizer in USED_BY[name]
    if name == "penalises_last":
        return all(each.clipping and any(e.l2 for e in each.layers) for each in (wanted, port))
    if name == "order":
        return sorted(value) == sorted(theirs)
    follows = {
        "leak": "activation",
        "alpha": "activation",
        "running_variance": "norm",
        "limit": "clipping",
    }
    if cause := "norm" if name.startswith("norm_") else follows.get(name):
        return not differ(cause)
    is_output = layers == (len(port.layers) - 1,)
    if name == "activation" and is_output and wanted.loss != port.loss:
        return False
    return name not in ("inputs", "outputs", "gives", "guard")


def _about(change: Change, first: Side, second: Side) -> Finding:
    name, value, layers = change
    theirs, fields = second.recipe.get(name, layers), vars(first.recipe)
    if name in CATALOGUE:
        causes = [
            f"In {side.name}: {CATALOGUE[name][each].cause.format(**vars(side.recipe))}"
            for side, each in ((first, value), (second, theirs))
            if each
        ]
        cause = " ".join(causes)
    else:
        title = (STRUCTURE | SETTINGS).get(name, name)
        cause = (
            f"{title} is {_shown(value)} in {first.name}, and {_shown(theirs)} in {second.name}."
        )

    by_form = {"torch": IN_TORCH, "keras": IN_KERAS}.get(second.form, {})
    if fix := by_form.get((name, value)):
        fix = fix.format(**fields)
    elif name in ARGUMENTS and by_form:
        given = 1 - value if (name, second.form) == ("norm_momentum", "keras") else value
        fix = f"use {ARGUMENTS[name][second.form == 'torch'].format(_shown(given))}"
    else:
        fix = f"do as {first.name} does" if name in CATALOGUE else f"use {_shown(value)}"
    is_a_choice = name not in STRUCTURE or {value, theirs} == {"gelu", "gelu_tanh"}
    return finding(
        change, "convention" if is_a_choice else "bug", cause, f"In {second.name}, {fix}."
    )


def _penalty_fix(wanted: Recipe, form: str) -> str:
    fixes = []
    for number, layer in enumerate(wanted.layers):
        for factor, term in (
            (layer.l1, "abs(weight)"),
            (layer.l2 / 2, "weight^2"),
            (layer.l2_bias / 2, "bias^2"),
        ):
            fixes += [f"{factor:.3g} * sum({term}) of dense{number}"] * bool(factor)
    added = f"add to the loss {', '.join(fixes)}" if fixes else "add no penalty to the loss"
    if decay := wanted.layers[0].decay:
        how = (
            "AdamW(weight_decay={:.3g})"
            if form == "torch" and wanted.optimizer == "adam"
            else "a decoupled weight_decay={:.3g}"
        )
        return f"{added}, and use {how.format(decay)}"
    return f"{added}, and use no weight_decay"


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_shown, value))})" if value else "none"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
