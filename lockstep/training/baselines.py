"""scikit-learn's models, as baselines. Their settings don't depend on the network's."""

import warnings
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils.validation import has_fit_parameter

from lockstep.core.arrays import DataSplit, PreparedData
from lockstep.core.evaluation import class_indices
from lockstep.models.predictions import predictions_to_outputs
from lockstep.training.history import History
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import Array

BASELINE_MODELS = {  # the classifier and the regressor
    "sklearn_linear": (LogisticRegression, Ridge),
    "sklearn_mlp": (MLPClassifier, MLPRegressor),
    "sklearn_boosting": (HistGradientBoostingClassifier, HistGradientBoostingRegressor),
}
MAX_ITERATIONS = 1000


def fit(name: str, data: PreparedData, seed: int, stopwatch: Stopwatch) -> History:
    """Fit a baseline with scikit-learn's defaults, except for when two of them stop iterating."""
    classifier, regressor = BASELINE_MODELS[name]
    model = (classifier if data.target.classes else regressor)(random_state=seed)
    fit_params = {}
    if isinstance(model, LogisticRegression):
        model.set_params(max_iter=MAX_ITERATIONS)
    if has_fit_parameter(model, "X_val") and _can_validate(data):  # boosting, from version 1.7
        model.set_params(max_iter=MAX_ITERATIONS, early_stopping=True)
        fit_params = {"X_val": data.validation.x, "y_val": _labels(data, data.validation)}
    with stopwatch("train"), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(data.train.x, _labels(data, data.train), **fit_params)
    with stopwatch("predict"):
        return History(_outputs(model, data, data.validation), _outputs(model, data, data.test))


def _labels(data: PreparedData, split: DataSplit) -> Array:
    return class_indices(split.y) if data.target.classes else split.y[:, 0]


def _can_validate(data: PreparedData) -> bool:
    """Return whether there are validation rows, all of known classes, as scikit-learn requires."""
    unseen = data.target.classes and not np.isin(data.validation.actual, data.train.actual).all()
    return bool(data.validation) and not unseen


def _outputs(model: Any, data: PreparedData, split: DataSplit) -> Array:
    """Return the model's predictions in the form of a network's: logits, or scaled values."""
    if not split:
        return split.y
    if not data.target.classes:
        return model.predict(split.x)[:, None]
    probabilities = np.zeros((len(split), len(data.target.classes)))
    probabilities[:, model.classes_] = model.predict_proba(split.x)[:, : len(model.classes_)]
    return predictions_to_outputs(data.target, probabilities)
