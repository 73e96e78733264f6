"""Predictions for the test rows, in the table's own labels or units, and their scores."""

import numpy as np
import pandas as pd
from sklearn import metrics

from lockstep.data.arrays import Data
from lockstep.training.metrics import accuracy, class_numbers, log_probabilities, mean_loss
from lockstep_spec import Array
from lockstep_spec.spec import Loss


def predictions(data: Data, outputs: Array) -> pd.DataFrame:
    columns = {"row": data.test.rows, "actual": data.test.actual}
    if (classes := data.target.classes) is None:
        columns["prediction"] = data.target.in_own_units(outputs)
    else:
        columns["prediction"] = np.array(classes)[class_numbers(outputs)]
        for label, probability in zip(classes, np.exp(log_probabilities(outputs)).T, strict=True):
            columns[f"probability_{label}"] = probability
    return pd.DataFrame(columns).sort_values("row")


def score(data: Data, loss: Loss, outputs: Array) -> dict[str, float]:
    """A score that the test rows leave undefined, such as AUC on one class, is left out."""
    if not len(outputs) or not np.isfinite(outputs).all():
        return {}
    scores = {"test_loss": mean_loss(loss, outputs, data.test.y)}
    if data.target.classes is None:
        return scores | _regression_scores(data.test.actual, data.target.in_own_units(outputs))

    binary = outputs.shape[1] == 1
    actual, predicted = class_numbers(data.test.y), class_numbers(outputs)
    scores["test_accuracy"] = accuracy(outputs, data.test.y)
    average = "binary" if binary else "macro"
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        actual, predicted, average=average, zero_division=0
    )
    scores |= {"test_precision": float(precision), "test_recall": float(recall)}
    scores["test_f1"] = float(f1)
    if binary:
        (tn, fp), (fn, tp) = confusion(data, outputs).tolist()
        scores |= {"test_tp": tp, "test_fp": fp, "test_tn": tn, "test_fn": fn}
    if len(np.unique(actual)) == len(data.target.classes):
        ranking = outputs if binary else log_probabilities(outputs)  # one class against the rest
        scores["test_auc"] = float(metrics.roc_auc_score(data.test.y, ranking))
    return scores


def confusion(data: Data, outputs: Array) -> Array:
    """The test rows, counted by (actual class, predicted class)."""
    labels = range(len(data.target.classes or ()))
    actual, predicted = class_numbers(data.test.y), class_numbers(outputs)
    return metrics.confusion_matrix(actual, predicted, labels=labels)


def baseline(data: Data) -> dict[str, float]:
    """The test scores of always answering the training rows' commonest class, or their mean."""
    train, test = data.train, data.test
    if not test:
        return {}
    if data.target.classes is None:
        return _regression_scores(test.actual, np.full(len(test), train.actual.mean()))
    commonest = np.bincount(class_numbers(train.y)).argmax()
    return {"test_accuracy": float(np.mean(class_numbers(test.y) == commonest))}


def _regression_scores(actual: Array, predicted: Array) -> dict[str, float]:
    scores = {
        "test_rmse": float(metrics.root_mean_squared_error(actual, predicted)),
        "test_mae": float(metrics.mean_absolute_error(actual, predicted)),
    }
    if np.ptp(actual) > 0:
        scores["test_r2"] = float(metrics.r2_score(actual, predicted))
    return scores
