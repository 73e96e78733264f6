"""One split's arrays. Imputation, encoding and scaling are learnt from its training rows alone."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

from lockstep.config.schema import Config, Preprocess
from lockstep.data.arrays import Data, Part, Target
from lockstep.data.sources import Table
from lockstep.data.split import Rows
from lockstep_spec import Array

SCALERS = {"standard": StandardScaler, "minmax": MinMaxScaler, "robust": RobustScaler}
VALUES_AT_ONCE = 2**20


def prepare(
    table: Table, features: pd.DataFrame, actual: Array, rows: Rows, config: Config
) -> Data:
    settings = config.preprocess
    encoders = [
        encoder.fit(features[columns].iloc[rows.train])
        for columns, encoder in _encoders(features, settings)
    ]
    inputs = [name for encoder in encoders for name in encoder.get_feature_names_out()]
    zero, one = np.hstack([_ends(encoder, settings) for encoder in encoders])

    name = config.dataset.target
    if config.dataset.task == "classification":
        target, y = _classes(name, actual)
    else:
        target, y = _values(name, actual, rows.train, scaled=settings.scale != "none")

    train, validation, test = (
        Part(part, x, y[part], actual[part])
        for part, x in zip(rows, _encoded(features, encoders, rows, len(inputs)), strict=True)
    )
    return Data(
        train=train,
        validation=validation,
        test=test,
        inputs=inputs,
        input_offsets=zero,
        input_scales=one - zero,
        target=target,
        missing={name: float(column.isna().mean()) for name, column in table.frame.items()},
        split_sha256=rows.sha256,
    )


def _encoders(features: pd.DataFrame, settings: Preprocess) -> Iterator[tuple[list[str], Pipeline]]:
    """The numbers, then the categories. scikit-learn copies what it is given several times over,
    so a large table goes to it a few columns at a time."""
    numbers = features.select_dtypes("number").columns
    categories = features.columns.drop(numbers)
    at_once = max(1, VALUES_AT_ONCE // len(features))
    for names, are_numbers in ((numbers, True), (categories, False)):
        for start in range(0, len(names), at_once):
            yield names[start : start + at_once].tolist(), _encoder(are_numbers, settings)


def _encoder(of_numbers: bool, settings: Preprocess) -> Pipeline:
    strategy = "median" if of_numbers else "most_frequent"
    steps = [SimpleImputer(strategy=strategy, keep_empty_features=True)]
    if not of_numbers:
        steps.append(
            OneHotEncoder(drop="if_binary", handle_unknown="ignore", sparse_output=False)
            if settings.categories == "one_hot"
            else OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        )
    # The last bit of a column's mean depends on the layout in memory, which pandas doesn't fix.
    steps.append(FunctionTransformer(np.ascontiguousarray, feature_names_out="one-to-one"))
    scalers = [] if settings.scale == "none" else [SCALERS[settings.scale]()]
    return make_pipeline(*steps, *scalers)


def _ends(encoder: Pipeline, settings: Preprocess) -> Array:
    """What 0 and 1 stand for in each of its inputs."""
    ends = np.outer([0.0, 1.0], np.ones(len(encoder.get_feature_names_out())))
    return ends if settings.scale == "none" else encoder[-1].inverse_transform(ends)


def _encoded(
    features: pd.DataFrame, encoders: list[Pipeline], rows: Rows, inputs: int
) -> list[Array]:
    """The x of each part."""
    matrices, end = [np.empty((len(part), inputs)) for part in rows], 0
    for encoder in encoders:
        with warnings.catch_warnings():
            # A category that no training row has is encoded as all zeros, as intended.
            warnings.filterwarnings("ignore", "Found unknown categories")
            values = encoder.transform(features[encoder.feature_names_in_])
        start, end = end, end + values.shape[1]
        for x, part in zip(matrices, rows, strict=True):
            x[:, start:end] = values[part]
    return matrices


def _classes(name: str, actual: Array) -> tuple[Target, Array]:
    classes = np.unique(actual)
    one_hot = (actual[:, None] == classes).astype(np.float64)
    return Target(name, classes.tolist()), one_hot[:, 1:] if len(classes) == 2 else one_hot


def _values(name: str, actual: Array, train: Array, scaled: bool) -> tuple[Target, Array]:
    values = actual.astype(np.float64)[:, None]
    if not scaled:
        return Target(name), values
    scaler = StandardScaler().fit(values[train])
    target = Target(name, offset=float(scaler.mean_[0]), scale=float(scaler.scale_[0]))
    return target, scaler.transform(values)
