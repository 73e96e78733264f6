"""Variations of the forward pass."""

from lockstep.check.handwritten.catalogue.variation import activated_by, bug, convention, is_square
from lockstep.check.handwritten.formulas import activate, softmax

# x @ w + b
PRODUCT = {
    "transposed": bug(
        "The forward pass multiplies by the transpose of a square weight matrix.",
        "Weights are (inputs, outputs): compute x @ W + b.",
        lambda x, w, b: x @ w.T + b,
        is_square,
    ),
    "no bias": bug(
        "The forward pass leaves the bias out.",
        'Compute x @ W + b, or declare "bias": False.',
        lambda x, w, b: x @ w,
    ),
}

# activate(layer, z), in the last layer
SQUASH = {
    "rows": bug(
        "Softmax is taken over the wrong axis: over the samples, and not over the classes.",
        "Sum the exponentials over the classes, for each sample by itself.",
        lambda layer, z: softmax(z.T).T,
        activated_by("softmax"),
    ),
    "all": bug(
        "Softmax is taken over the wrong axis: over the whole batch at once.",
        "Sum the exponentials over the classes, for each sample by itself.",
        lambda layer, z: softmax(z.reshape(1, -1)).reshape(z.shape),
        activated_by("softmax"),
    ),
    "twice": bug(
        "The output's {activation} is applied twice.",
        "Apply it once.",
        lambda layer, z: activate(layer, activate(layer, z)),
        activated_by("softmax", "sigmoid"),
    ),
}


# variance * rows / (rows - 1)
RUNNING_VARIANCE = {
    "biased": convention(
        "BatchNorm keeps a running average of the biased variance, as Keras does. PyTorch's is of "
        "the unbiased one.",
        "It is smaller by (rows - 1) / rows, and matters only in predictions.",
        lambda variance, rows: variance,
        lambda _, layer: layer.norm == "batch",
    ),
}

# Whether BatchNorm uses the batch's own statistics: only in training.
NORM_MODE = {
    "training": bug(
        "BatchNorm is left in training mode: a prediction uses the statistics of its own batch.",
        "Predict after module.eval(), or with training=False, and let it track running statistics.",
        lambda training: True,
        lambda _, layer: layer.norm == "batch",
    ),
    "predicting": bug(
        "BatchNorm is left in evaluation mode: training uses the running statistics.",
        "Call module.train() before each step.",
        lambda training: False,
        lambda _, layer: layer.norm == "batch",
    ),
}

# These are seen directly, and never searched for.
DROPOUT_MODE = {
    "training": bug(
        "Dropout is left in training mode: it drops units in predictions too.",
        "Predict after eval(), or with training=False. Give F.dropout training=self.training.",
        None,
        lambda *_: False,
    ),
    "predicting": bug(
        "Dropout is left in evaluation mode: it drops nothing in training.",
        "Call module.train() before each step.",
        None,
        lambda *_: False,
    ),
}
