"""A network's outputs as what users ask for: values in the target's units, or probabilities.
It is these that are averaged over several networks."""

import numpy as np
import pandas as pd

from lockstep.core.arrays import Target
from lockstep.core.evaluation import log_probabilities
from lockstep_spec import Array


def outputs_to_predictions(target: Target, outputs: Array) -> Array:
    """(rows, classes), or (rows, 1)."""
    if target.classes is None:
        return target.in_own_units(outputs)[:, None]
    return np.exp(log_probabilities(outputs))


def predictions_to_outputs(target: Target, answers: Array) -> Array:
    """Those of a network that would give these answers."""
    if target.classes is None:
        return (answers - target.offset) / target.scale
    logits = np.log(np.maximum(answers, np.finfo(np.float64).eps))
    return np.diff(logits) if len(target.classes) == 2 else logits


def predictions_frame(target: Target, answers: Array) -> pd.DataFrame:
    if target.classes is None:
        return pd.DataFrame({"prediction": answers[:, 0]})
    frame = pd.DataFrame(answers, columns=[f"probability_{label}" for label in target.classes])
    frame.insert(0, "prediction", np.array(target.classes)[answers.argmax(axis=1)])
    return frame
