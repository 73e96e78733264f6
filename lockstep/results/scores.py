"""Predictions in the table's own labels or units, and their scores.

The scores equal those of `sklearn.metrics`, which takes a third as long as a small job's training.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

import numpy as np
import pandas as pd

from lockstep.core.arrays import DataSplit, PreparedData, Target
from lockstep.core.evaluation import accuracy, class_indices, log_probabilities, mean_loss
from lockstep.models.predictions import (
    outputs_to_predictions,
    predictions_frame,
    predictions_to_outputs,
)
from lockstep.results.run import TrialResult
from lockstep.training.history import History
from lockstep.training.trial import Trial
from lockstep_spec import Array
from lockstep_spec.network import Loss


def score_trial(
    trial: Trial, history: History, cost: dict[str, float], is_network: bool
) -> TrialResult:
    """Score a finished trial's outputs on its validation and test rows."""
    data = trial.data
    # A regression baseline is shared by jobs with any loss, so its own is always MSE.
    loss = trial.spec.network.loss if is_network or data.target.classes else "mse"
    return TrialResult(
        trial_id=trial.trial_id,
        split_sha256=data.split_sha256,
        train_rows=len(data.train),
        test_rows=len(data.test),
        scores=compute_scores(data, "validation", loss, history.validation_outputs)
        | compute_scores(data, "test", loss, history.test_outputs),
        naive_scores=naive_scores(data),
        best=history.best,
        cost=cost,
        diverged_at=history.diverged_at,
        split_seed=trial.config.split.seed,
    )


def average_outputs(target: Target, outputs: Sequence[Array]) -> Array:
    """Return the outputs whose predictions are the mean of several models' predictions."""
    predictions = [outputs_to_predictions(target, model_outputs) for model_outputs in outputs]
    return predictions_to_outputs(target, np.mean(predictions, axis=0))


def predictions_table(data: PreparedData, outputs: Array) -> pd.DataFrame:
    """Return each test row's position, actual value and prediction, in the table's order."""
    order = data.test.rows.argsort()
    table = predictions_frame(data.target, outputs_to_predictions(data.target, outputs[order]))
    table.insert(0, "actual", data.test.actual[order])
    table.insert(0, "row", data.test.rows[order])
    return table


def compute_scores(
    data: PreparedData, part: Literal["validation", "test"], loss: Loss, outputs: Array
) -> dict[str, float]:
    """Return the scores on these rows. Undefined ones, such as AUC on one class, are left out."""
    rows: DataSplit = getattr(data, part)
    if not len(outputs) or not np.isfinite(outputs).all():
        return {}
    scores = {"loss": mean_loss(loss, outputs, rows.y)}
    if data.target.classes is None:
        scores |= _regression_scores(rows.actual, data.target.inverse_transform(outputs))
    else:
        scores |= _class_scores(rows.y, outputs, len(data.target.classes))
        if part == "test" and outputs.shape[1] == 1:
            (tn, fp), (fn, tp) = confusion_counts(data, outputs).tolist()
            scores |= {"tp": tp, "fp": fp, "tn": tn, "fn": fn}
    return {f"{part}_{name}": value for name, value in scores.items()}


def confusion_counts(data: PreparedData, outputs: Array) -> Array:
    """Return the test rows' confusion matrix, indexed by (actual class, predicted class)."""
    return _confusion_matrix(data.test.y, outputs, len(data.target.classes or ()))


def naive_scores(data: PreparedData) -> dict[str, float]:
    """Return the test scores of always predicting the training rows' majority class or mean."""
    train, test = data.train, data.test
    if not test:
        return {}
    if data.target.classes is None:
        scores = _regression_scores(test.actual, np.full(len(test), train.actual.mean()))
        return {f"test_{name}": value for name, value in scores.items()}
    majority = np.bincount(class_indices(train.y)).argmax()
    return {"test_accuracy": float(np.mean(class_indices(test.y) == majority))}


def _confusion_matrix(y: Array, outputs: Array, n_classes: int) -> Array:
    cells = class_indices(y) * n_classes + class_indices(outputs)
    return np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)


def _class_scores(y: Array, outputs: Array, n_classes: int) -> dict[str, float]:
    """Return the positive class's scores, or with more classes the mean over those that occur."""
    matrix = _confusion_matrix(y, outputs, n_classes)
    correct, actual, predicted = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    counted = [1] if n_classes == 2 else np.flatnonzero(actual + predicted)
    by_class = {
        "precision": correct / np.maximum(predicted, 1),
        "recall": correct / np.maximum(actual, 1),
        "f1": 2 * correct / np.maximum(actual + predicted, 1),
    }
    scores = {"accuracy": accuracy(outputs, y)}
    scores |= {name: float(values[counted].mean()) for name, values in by_class.items()}
    if actual.all():
        y_score = outputs if n_classes == 2 else log_probabilities(outputs)
        scores["auc"] = fmean(map(_auc, y.T > 0, y_score.T))  # each class against the rest
    return scores


def _auc(is_positive: Array, y_score: Array) -> float:
    """Return the chance that a positive row scores above a negative one, with a tie as a half."""
    positives, negatives = y_score[is_positive], np.sort(y_score[~is_positive])
    beaten = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(beaten.mean() / (2 * len(negatives)))


def _regression_scores(actual: Array, predicted: Array) -> dict[str, float]:
    actual = actual.astype(np.float64)
    squared_error = np.mean((actual - predicted) ** 2)
    scores = {"rmse": np.sqrt(squared_error), "mae": np.abs(actual - predicted).mean()}
    if np.ptp(actual) > 0:
        scores["r2"] = 1 - squared_error / actual.var()
    return {name: float(value) for name, value in scores.items()}
