"""Variations of backpropagation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lockstep.check.handwritten.catalogue.variation import Variation, bug, has_activation, is_square
from lockstep_spec import Array
from scratch_impl.activations import ACTIVATIONS

DERIVATIVE_FROM_OUTPUT = {"sigmoid": lambda a: a * (1 - a), "tanh": lambda a: 1 - a**2}
USE_OWN_DERIVATIVE = "Use the derivative of {activation}{derivative}."


def _derivative_from_input(name: str) -> Callable[[Array], Array]:
    function, slope = ACTIVATIONS[name]
    return lambda z: slope(z, function(z))


def _misuses_of_derivative(name: str) -> dict[str, Variation]:
    """Return the ways to use an activation's derivative in a wrong layer or on a wrong value."""
    from_z, from_a = _derivative_from_input(name), DERIVATIVE_FROM_OUTPUT.get(name)

    def wrong_layer(formula: Any) -> Variation:
        cause = f"The derivative of {name} is used for a layer of {{activation}}."
        excluded = (name, "softmax", "gelu_tanh")
        return bug(
            cause, USE_OWN_DERIVATIVE, formula, lambda _, layer: layer.activation not in excluded
        )

    def wrong_value(given: str, expected: str, formula: Any) -> Variation:
        cause = f"The derivative of {name} is taken of {given}, but its formula expects {expected}."
        return bug(cause, f"Pass it {expected}.", formula, has_activation(name))

    a_name, z_name = "the output a", "the input z"
    misuses = {name: wrong_layer(lambda z, a: from_z(z))}
    if name not in ("relu", "leaky_relu"):
        misuses[f"own {name}, given a"] = wrong_value(a_name, z_name, lambda z, a: from_z(a))
    if from_a:
        misuses[f"own {name}, given z"] = wrong_value(z_name, a_name, lambda z, a: from_a(z))
        misuses[f"{name} from a"] = wrong_layer(lambda z, a: from_a(a))
        misuses[f"{name} from z, given a"] = wrong_layer(lambda z, a: from_z(a))
        misuses[f"{name} from a, given z"] = wrong_layer(lambda z, a: from_a(z))
    return misuses


# The activation's derivative at z, where its output is a.
DERIVATIVE = {
    "none": bug(
        "The derivative of {activation} is left out.",
        "Multiply the error by the derivative{derivative}.",
        lambda z, a: 1,
        lambda _, layer: layer.activation != "linear",
    ),
    "at least 0": bug(
        "ReLU's derivative is taken as a >= 0, which always holds.",
        "Use a > 0.",
        lambda z, a: a >= 0,
        has_activation("relu"),
    ),
    "p(1 - p)": bug(
        "Softmax's derivative is taken as p(1 - p), which is only the diagonal of its Jacobian.",
        "Use p * (d - sum(d * p)) in each row. With cross-entropy that simplifies to p - y.",
        lambda z, a: a * (1 - a),
        has_activation("softmax"),
    ),
    **{
        key: variation
        for name in ACTIVATIONS
        if name != "linear"
        for key, variation in _misuses_of_derivative(name).items()
    },
    "itself": bug(
        "The activation {activation} is used in place of its derivative.",
        USE_OWN_DERIVATIVE,
        lambda z, a: a,
    ),
}

# d_z @ w.T. `updated()` returns the weights as this step will leave them.
BACKWARD = {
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
        "The error is divided by the batch size again as it is passed back.",
        "Divide by the batch size once: in the loss's derivative, or in each layer's gradients.",
        lambda d_z, w, updated: d_z @ w.T / len(d_z),
    ),
}

PER_UNIT = (
    "Give each bias its own unit's error, summed or averaged over the rows as for the weights."
)

# d_z.sum(axis=0), where d_z has been divided by the batch size already.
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
        "The bias gradient is divided by the batch size once more than the weight gradient: it is "
        "averaged twice, or averaged while the weight gradient is summed.",
        PER_UNIT,
        lambda d_z: d_z.mean(axis=0),
    ),
    "sum": bug(
        "The bias gradient is summed over the rows while the weight gradient is averaged.",
        "Divide both by the batch size, or neither.",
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
        "The bias gradient is a constant, 1 / batch size: it doesn't depend on the error.",
        PER_UNIT,
        lambda d_z: np.full(d_z.shape[1], 1 / len(d_z)),
    ),
}
