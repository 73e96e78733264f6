"""Variations of backpropagation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lockstep.check.handwritten.catalogue.variation import Variation, activated_by, bug, is_square
from lockstep_spec import Array
from scratch_impl.activations import ACTIVATIONS

OF_A = {"sigmoid": lambda a: a * (1 - a), "tanh": lambda a: 1 - a**2}
OWN_DERIVATIVE = "Use the derivative of {activation}{derivative}."


def _of_z(name: str) -> Callable[[Array], Array]:
    function, slope = ACTIVATIONS[name]
    return lambda z: slope(z, function(z))


def _slopes_of(name: str) -> dict[str, Variation]:
    """An activation's derivative is a formula in z or in a, and may be given the other one."""
    of_z, of_a = _of_z(name), OF_A.get(name)

    def borrowed(formula: Any) -> Variation:
        cause = f"The derivative of {name} is used for a layer of {{activation}}."
        others = (name, "softmax", "gelu_tanh")
        return bug(cause, OWN_DERIVATIVE, formula, lambda _, layer: layer.activation not in others)

    def confused(given: str, expected: str, formula: Any) -> Variation:
        cause = (
            f"The derivative of {name} is taken of {given}, where its formula expects {expected}."
        )
        return bug(cause, f"Give it {expected}.", formula, activated_by(name))

    output, z_itself = "the output a", "the input z"
    found = {name: borrowed(lambda z, a: of_z(z))}
    if name not in ("relu", "leaky_relu"):
        found[f"own {name} of a"] = confused(output, z_itself, lambda z, a: of_z(a))
    if of_a:
        found[f"own {name} in a, of z"] = confused(z_itself, output, lambda z, a: of_a(z))
        found[f"{name} in a"] = borrowed(lambda z, a: of_a(a))
        found[f"{name} of a"] = borrowed(lambda z, a: of_z(a))
        found[f"{name} in a, of z"] = borrowed(lambda z, a: of_a(z))
    return found


# The activation's slope at z, where it gives a.
SLOPE = {
    "none": bug(
        "The derivative of {activation} is left out.",
        "Multiply the error by it{derivative}.",
        lambda z, a: 1,
        lambda _, layer: layer.activation != "linear",
    ),
    "at least 0": bug(
        "ReLU's derivative is taken as a >= 0, which always holds.",
        "Use a > 0.",
        lambda z, a: a >= 0,
        activated_by("relu"),
    ),
    "p(1 - p)": bug(
        "Softmax's derivative is taken as p(1 - p), which is only the diagonal of its Jacobian.",
        "Use p * (d - sum(d * p)) in each row. With cross-entropy that comes to p - y.",
        lambda z, a: a * (1 - a),
        activated_by("softmax"),
    ),
    **{
        key: each
        for name in ACTIVATIONS
        if name != "linear"
        for key, each in _slopes_of(name).items()
    },
    "itself": bug(
        "The activation {activation} stands where its derivative belongs.",
        OWN_DERIVATIVE,
        lambda z, a: a,
    ),
}

# d_z @ w.T. `updated` gives the weights as this step leaves them.
BACK = {
    "updated": bug(
        "Weights are updated before the error is passed back through them.",
        "Compute every gradient first, and update afterwards.",
        lambda d_z, w, updated: d_z @ updated().T,
    ),
    "transposed": bug(
        "A square weight matrix is not transposed where the error is passed back through it.",
        "Pass back d_z @ W.T.",
        lambda d_z, w, updated: d_z @ w,
        is_square,
    ),
    "gradient transposed": bug(
        "The gradient of a square weight matrix is transposed.",
        "For weights of (inputs, outputs) it is x.T @ d_z.",
        None,
        is_square,
    ),
    "averaged": bug(
        "The error is divided by the rows again as it is passed back.",
        "Divide by the rows once: in the loss's derivative, or in each layer's own gradients.",
        lambda d_z, w, updated: d_z @ w.T / len(d_z),
    ),
}

PER_UNIT = (
    "Give each bias its own unit's error, summed or averaged over the rows as for the weights."
)

# d_z.sum(axis=0), where d_z has been divided by the rows already.
BIAS_GRADIENT = {
    "one number": bug(
        "The bias gradient is summed to one number, which all of a layer's biases share.",
        PER_UNIT,
        lambda d_z: np.full(d_z.shape[1], d_z.sum()),
        lambda _, layer: layer.outputs > 1,
    ),
    "one mean": bug(
        "The bias gradient is averaged to one number, which all of a layer's biases share.",
        PER_UNIT,
        lambda d_z: np.full(d_z.shape[1], d_z.sum() / d_z.shape[1]),
        lambda _, layer: layer.outputs > 1,
    ),
    "mean": bug(
        "The bias gradient is divided by the rows once more than the weights' is: it is averaged "
        "twice, or averaged while theirs is summed.",
        PER_UNIT,
        lambda d_z: d_z.mean(axis=0),
    ),
    "sum": bug(
        "The bias gradient is summed over the rows while the weights' is averaged.",
        "Divide both by the rows, or neither.",
        lambda d_z: d_z.sum(axis=0) * len(d_z),
    ),
    "one mean of means": bug(
        "The bias gradient is averaged to one number, and over the rows once too often.",
        PER_UNIT,
        lambda d_z: np.full(d_z.shape[1], d_z.mean()),
        lambda _, layer: layer.outputs > 1,
    ),
    "first row": bug(
        "The bias gradient is that of the first row alone.", PER_UNIT, lambda d_z: d_z[0]
    ),
    "constant": bug(
        "The bias gradient is a constant: it doesn't depend on the error.",
        PER_UNIT,
        lambda d_z: np.ones(d_z.shape[1]),
    ),
    "constant for each row": bug(
        "The bias gradient is a constant for each row: it doesn't depend on the error.",
        PER_UNIT,
        lambda d_z: np.full(d_z.shape[1], len(d_z)),
    ),
    "constant over the rows": bug(
        "The bias gradient is a constant over the rows: it doesn't depend on the error.",
        PER_UNIT,
        lambda d_z: np.full(d_z.shape[1], 1 / len(d_z)),
    ),
}
