"""Predictions in the table's own labels or units, and their scores."""

from typing import Literal

import numpy as np
import pandas as pd
from sklearn import metrics

from lockstep.core.arrays import DataSplit, PreparedData
from lockstep.core.evaluation import accuracy, class_indices, log_probabilities, mean_loss
from lockstep.models.predictions import outputs_to_predictions, predictions_frame
from lockstep_spec import Array
from lockstep_spec.spec import Loss


def predictions_table(data: PreparedData, outputs: Array) -> pd.DataFrame:
    rows = pd.DataFrame({"row": data.test.rows, "actual": data.test.actual})
    return rows.join(
        predictions_frame(data.target, outputs_to_predictions(data.target, outputs))
    ).sort_values("row")


def compute_scores(
    data: PreparedData, part: Literal["validation", "test"], loss: Loss, outputs: Array
) -> dict[str, float]:
    """A score that the rows leave undefined, such as AUC on one class, is left out."""
    rows: DataSplit = getattr(data, part)
    if not len(outputs) or not np.isfinite(outputs).all():
        return {}
    scores = {"loss": mean_loss(loss, outputs, rows.y)}
    if data.target.classes is None:
        scores |= _regression_scores(rows.actual, data.target.in_own_units(outputs))
    else:
        scores |= _class_scores(rows.y, outputs, len(data.target.classes))
        if part == "test" and outputs.shape[1] == 1:
            (tn, fp), (fn, tp) = confusion_counts(data, outputs).tolist()
            scores |= {"tp": tp, "fp": fp, "tn": tn, "fn": fn}
    return {f"{part}_{name}": value for name, value in scores.items()}


def confusion_counts(data: PreparedData, outputs: Array) -> Array:
    """The test rows, counted by (actual class, predicted class)."""
    labels = range(len(data.target.classes or ()))
    actual, predicted = class_indices(data.test.y), class_indices(outputs)
    return metrics.confusion_matrix(actual, predicted, labels=labels)


def naive_scores(data: PreparedData) -> dict[str, float]:
    """The test scores of always answering the training rows' commonest class, or their mean."""
    train, test = data.train, data.test
    if not test:
        return {}
    if data.target.classes is None:
        scores = _regression_scores(test.actual, np.full(len(test), train.actual.mean()))
        return {f"test_{name}": value for name, value in scores.items()}
    commonest = np.bincount(class_indices(train.y)).argmax()
    return {"test_accuracy": float(np.mean(class_indices(test.y) == commonest))}


def _class_scores(y: Array, outputs: Array, classes: int) -> dict[str, float]:
    binary, actual = classes == 2, class_indices(y)
    found = metrics.precision_recall_fscore_support(
        actual, class_indices(outputs), average="binary" if binary else "macro", zero_division=0
    )
    scores = {"accuracy": accuracy(outputs, y)}
    scores |= zip(("precision", "recall", "f1"), map(float, found[:3]), strict=True)
    if len(np.unique(actual)) == classes:
        ranking = outputs if binary else log_probabilities(outputs)  # one class against the rest
        scores["auc"] = float(metrics.roc_auc_score(y, ranking))
    return scores


def _regression_scores(actual: Array, predicted: Array) -> dict[str, float]:
    scores = {
        "rmse": float(metrics.root_mean_squared_error(actual, predicted)),
        "mae": float(metrics.mean_absolute_error(actual, predicted)),
    }
    if np.ptp(actual) > 0:
        scores["r2"] = float(metrics.r2_score(actual, predicted))
    return scores
