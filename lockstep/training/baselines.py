"""scikit-learn's models, as baselines. Their settings don't depend on the network's."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils.validation import has_fit_parameter

from lockstep.core.arrays import DataSplit, PreparedData
from lockstep.core.evaluation import class_indices
from lockstep.models.predictions import predictions_to_outputs
from lockstep.models.texts import FIRST_WORD
from lockstep.training.history import History
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import Array

BASELINE_MODELS = {  # the classifier and the regressor
    "sklearn_linear": (LogisticRegression, Ridge),
    "sklearn_mlp": (MLPClassifier, MLPRegressor),
    "sklearn_boosting": (HistGradientBoostingClassifier, HistGradientBoostingRegressor),
}
MAX_ITERATIONS = 1000
TEXT_C = 10  # A row of TF-IDF has the length 1, for which the default penalty is too strong.
MIN_TEXTS_TO_STOP_EARLY = 1000  # The MLP holds out a tenth of them for that.


def baseline_names(has_texts: bool) -> list[str]:
    """Return the baselines that suit the data. Boosting can't take TF-IDF's sparse matrix."""
    return [name for name in BASELINE_MODELS if not (has_texts and name == "sklearn_boosting")]


def fit(name: str, data: PreparedData, seed: int, stopwatch: Stopwatch) -> History:
    """Fit a baseline with scikit-learn's defaults, except for when to stop, and on texts."""
    classifier, regressor = BASELINE_MODELS[name]
    model = (classifier if data.target.classes else regressor)(random_state=seed)
    if data.input_shape.kind == "tokens":
        with stopwatch("train"):
            data = _with_tf_idf(data)
        if isinstance(model, LogisticRegression):
            model.set_params(C=TEXT_C)
        elif name == "sklearn_mlp":
            model.set_params(early_stopping=len(data.train) >= MIN_TEXTS_TO_STOP_EARLY)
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


def _with_tf_idf(data: PreparedData) -> PreparedData:
    """Return the data with the TF-IDF of each text's known words, fitted on the training rows."""
    words = data.input_shape.vocabulary - FIRST_WORD

    def counts(tokens: Array) -> csr_matrix:
        is_known = tokens >= FIRST_WORD
        rows, columns = np.nonzero(is_known)[0], tokens[is_known] - FIRST_WORD
        return csr_matrix((np.ones(len(rows)), (rows, columns)), (len(tokens), words))

    tf_idf = TfidfTransformer().fit(counts(data.train.x))

    def encode(split: DataSplit) -> DataSplit:
        return replace(split, x=tf_idf.transform(counts(split.x))) if split else split

    train, validation, test = map(encode, (data.train, data.validation, data.test))
    return replace(data, train=train, validation=validation, test=test)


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
