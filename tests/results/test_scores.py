"""The scores equal scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics

from lockstep.core.evaluation import class_indices, log_probabilities
from lockstep.results.scores import _class_scores, _regression_scores


@pytest.mark.parametrize("classes", [2, 3, 7])
@pytest.mark.parametrize("rows", [1, 4, 9, 200])
def test_class_scores_with_ties_and_absent_classes(classes, rows):
    rng = np.random.default_rng([classes, rows])
    for _ in range(10):
        actual = rng.integers(classes, size=rows)
        y = actual[:, None].astype(float) if classes == 2 else np.eye(classes)[actual]
        outputs = rng.normal(y).round()
        average = "binary" if classes == 2 else "macro"
        values = metrics.precision_recall_fscore_support(
            actual, class_indices(outputs), average=average, zero_division=0
        )
        expected = dict(zip(("precision", "recall", "f1"), values, strict=False))
        expected["accuracy"] = metrics.accuracy_score(actual, class_indices(outputs))
        if len(set(actual)) == classes:
            y_score = outputs if classes == 2 else log_probabilities(outputs)
            expected["auc"] = metrics.roc_auc_score(y, y_score)
        assert _class_scores(y, outputs, classes) == pytest.approx(expected, abs=1e-14)


def test_regression_scores_of_whole_numbers_too_large_to_square():
    rng = np.random.default_rng(0)
    actual = rng.integers(10**12, size=50)
    predicted = rng.normal(actual, 1e11)
    expected = {
        "rmse": metrics.root_mean_squared_error(actual, predicted),
        "mae": metrics.mean_absolute_error(actual, predicted),
        "r2": metrics.r2_score(actual, predicted),
    }
    assert _regression_scores(actual, predicted) == pytest.approx(expected, rel=1e-14)
    assert "r2" not in _regression_scores(np.ones(3), np.zeros(3))
