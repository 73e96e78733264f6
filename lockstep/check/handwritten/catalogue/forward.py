"""Variations of the forward pass."""

from lockstep.check.handwritten.catalogue.variation import bug, has_activation, is_square
from lockstep.check.handwritten.formulas import activate, softmax

# x @ w + b
LINEAR_MAP = {
    "transposed": bug(
        "The forward pass multiplies by the transpose of a square weight matrix.",
        "Weights are (inputs, outputs): compute x @ W + b.",
        lambda x, w, b: x @ w.T + b,
        is_square,
    ),
    "no bias": bug(
        "The forward pass leaves out the bias.",
        'Compute x @ W + b, or declare "bias": False.',
        lambda x, w, b: x @ w,
    ),
}

# activate(layer, z), in the last layer
OUTPUT_ACTIVATION = {
    "rows": bug(
        "Softmax is taken over the wrong axis: over the samples instead of the classes.",
        "Sum the exponentials over the classes, separately for each sample.",
        lambda layer, z: softmax(z.T).T,
        has_activation("softmax"),
    ),
    "all": bug(
        "Softmax is taken over the wrong axis: over the whole batch at once.",
        "Sum the exponentials over the classes, separately for each sample.",
        lambda layer, z: softmax(z.reshape(1, -1)).reshape(z.shape),
        has_activation("softmax"),
    ),
    "twice": bug(
        "The output's {activation} is applied twice.",
        "Apply it once.",
        lambda layer, z: activate(layer, activate(layer, z)),
        has_activation("softmax", "sigmoid"),
    ),
}
