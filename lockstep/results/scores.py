"""Predictions in the table's own labels or units, and their scores."""

from collections.abc import Sequence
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
from lockstep_spec.spec import Loss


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
    rows = pd.DataFrame({"row": data.test.rows, "actual": data.test.actual})
    predictions = predictions_frame(data.target, outputs_to_predictions(data.target, outputs))
    return rows.join(predictions).sort_values("row")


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
    from sklearn import metrics  # It takes a second, and `predict` never needs it.

    labels = range(len(data.target.classes or ()))
    actual, predicted = class_indices(data.test.y), class_indices(outputs)
    return metrics.confusion_matrix(actual, predicted, labels=labels)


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


def _class_scores(y: Array, outputs: Array, n_classes: int) -> dict[str, float]:
    from sklearn import metrics

    binary, actual = n_classes == 2, class_indices(y)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        actual, class_indices(outputs), average="binary" if binary else "macro", zero_division=0
    )
    scores = {"accuracy": accuracy(outputs, y)}
    scores |= {"precision": float(precision), "recall": float(recall), "f1": float(f1)}
    if len(np.unique(actual)) == n_classes:
        y_score = outputs if binary else log_probabilities(outputs)  # one class against the rest
        scores["auc"] = float(metrics.roc_auc_score(y, y_score))
    return scores


def _regression_scores(actual: Array, predicted: Array) -> dict[str, float]:
    from sklearn import metrics

    scores = {
        "rmse": float(metrics.root_mean_squared_error(actual, predicted)),
        "mae": float(metrics.mean_absolute_error(actual, predicted)),
    }
    if np.ptp(actual) > 0:
        scores["r2"] = float(metrics.r2_score(actual, predicted))
    return scores
