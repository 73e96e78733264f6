"""scikit-learn's models, as yardsticks. They are not told what network they stand beside."""

import warnings
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor

from lockstep.core.arrays import DataSplit, PreparedData
from lockstep.core.evaluation import class_indices
from lockstep.models.predictions import predictions_to_outputs
from lockstep.training.history import History
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import Array

BASELINE_MODELS = {  # for classes, and for a number
    "sklearn_linear": (LogisticRegression, Ridge),
    "sklearn_mlp": (MLPClassifier, MLPRegressor),
    "sklearn_boosting": (HistGradientBoostingClassifier, HistGradientBoostingRegressor),
}
MAX_ITERATIONS = 1000


def fit(name: str, data: PreparedData, seed: int, stopwatch: Stopwatch) -> History:
    """With scikit-learn's defaults, but for the iterations of the linear model and of boosting."""
    model = BASELINE_MODELS[name][data.target.classes is None](random_state=seed)
    extras = {}
    if isinstance(model, LogisticRegression):
        model.set_params(max_iter=MAX_ITERATIONS)
    if name == "sklearn_boosting" and _can_validate(data):
        model.set_params(max_iter=MAX_ITERATIONS, early_stopping=True)
        extras = {"X_val": data.validation.x, "y_val": _labels(data, data.validation)}
    with stopwatch("train"), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(data.train.x, _labels(data, data.train), **extras)
    with stopwatch("predict"):
        return History(_outputs(model, data, data.validation), _outputs(model, data, data.test))


def _labels(data: PreparedData, part: DataSplit) -> Array:
    return class_indices(part.y) if data.target.classes else part.y[:, 0]


def _can_validate(data: PreparedData) -> bool:
    """scikit-learn refuses a validation row of a class that no training row has."""
    unseen = data.target.classes and not np.isin(data.validation.actual, data.train.actual).all()
    return bool(data.validation) and not unseen


def _outputs(model: Any, data: PreparedData, part: DataSplit) -> Array:
    """In the form of a network's: logits, or scaled values."""
    if not part:
        return part.y
    if not data.target.classes:
        return model.predict(part.x)[:, None]
    probabilities = np.zeros((len(part), len(data.target.classes)))
    probabilities[:, model.classes_] = model.predict_proba(part.x)[:, : len(model.classes_)]
    return predictions_to_outputs(data.target, probabilities)
