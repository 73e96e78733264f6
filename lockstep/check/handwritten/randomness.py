"""Detecting functions that give different results for the same arguments."""

import numpy as np

from lockstep.check.handwritten.measurements import PREDICTIONS
from lockstep.check.handwritten.probes import Probe
from lockstep.check.handwritten.reference import predict
from lockstep.check.handwritten.user_function import UserFunction
from lockstep.check.report import Finding
from lockstep.errors import BadInput

DROPOUT_SAMPLES = 30


def require_repeatable_training(train: UserFunction, probe: Probe) -> None:
    """Raise `BadInput` if train() is random or keeps state between calls."""
    first, second = train.run(probe), train.run(probe)
    if not all(np.allclose(first[key], second[key], rtol=1e-6) for key in first):
        raise BadInput(
            f"{train.process.name}: Training twice on the same batch gave different weights. Each "
            "call of train() must start with a new optimizer, and use nothing random."
        )


def random_predictions(function: UserFunction, probe: Probe) -> Finding | None:
    """Return a finding if predict() is random, naming dropout if that is the cause."""
    first, *others = (function.run(probe)[PREDICTIONS] for _ in range(6))
    if all(np.array_equal(first, other) for other in others):
        return None
    last = len(function.declared.layers) - 1
    if last and _drops_units(function, probe):
        cause = "Dropout is left in training mode: predict() drops units too."
        fix = "Apply dropout only in train()."
        return Finding("forward", f"dense{last - 1}", cause, "bug", fix)
    description = "predict() gives different numbers each time that it is called."
    return Finding("forward", None, None, "bug", description)


def _drops_units(function: UserFunction, probe: Probe) -> bool:
    """Connect a single unit to the outputs. Dropout then gives two results, one without it."""
    config, (x, y) = function.declared, probe.batches[0]
    weights, last = {key: w.copy() for key, w in probe.weights.items()}, len(config.layers) - 1
    weights[last, "weight"][1:] = 0
    for index in range(last):
        weights[index, "weight"] *= not config.layers[index].has_bias
    same_rows = Probe(weights, [(x[[0] * len(x)], y)])
    outputs = np.vstack([function.run(same_rows)[PREDICTIONS] for _ in range(DROPOUT_SAMPLES)])
    weights[last, "weight"] *= 0
    is_dropped = np.isclose(outputs, predict(config, weights, x[:1]), rtol=1e-5).all(axis=1)
    kept = outputs[~is_dropped]
    return 0 < len(kept) < len(outputs) and np.allclose(kept, kept[0], rtol=1e-5)
