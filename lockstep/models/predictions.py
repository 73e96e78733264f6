"""Converting between a network's outputs and predictions, which are what an ensemble averages."""

import numpy as np
import pandas as pd

from lockstep.core.arrays import Target
from lockstep.core.evaluation import log_probabilities
from lockstep_spec import Array


def outputs_to_predictions(target: Target, outputs: Array) -> Array:
    """Return probabilities as (rows, classes), or values in the target's units as (rows, 1)."""
    if target.classes is None:
        return target.inverse_transform(outputs)[:, None]
    return np.exp(log_probabilities(outputs))


def predictions_to_outputs(target: Target, predictions: Array) -> Array:
    """Return the outputs of a network that would make these predictions."""
    if target.classes is None:
        return (predictions - target.offset) / target.scale
    logits = np.log(np.maximum(predictions, np.finfo(np.float64).eps))
    return np.diff(logits) if len(target.classes) == 2 else logits


def predictions_frame(target: Target, predictions: Array) -> pd.DataFrame:
    """Return a `prediction` column and, for classes, a `probability_LABEL` column for each."""
    if target.classes is None:
        return pd.DataFrame({"prediction": predictions[:, 0]})
    frame = pd.DataFrame(predictions, columns=[f"probability_{label}" for label in target.classes])
    frame.insert(0, "prediction", np.array(target.classes)[predictions.argmax(axis=1)])
    return frame
