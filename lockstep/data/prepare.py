"""One split's arrays. Imputation, encoding and scaling are learnt from its training rows alone."""

import warnings

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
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


def prepare(
    table: Table, features: pd.DataFrame, actual: Array, rows: Rows, config: Config
) -> Data:
    scale = config.preprocess.scale
    encoder = _encoder(features, config.preprocess).fit(features.iloc[rows.train])
    with warnings.catch_warnings():
        # A category that no training row has is encoded as all zeros, as intended.
        warnings.filterwarnings("ignore", "Found unknown categories")
        x = np.asarray(encoder.transform(features), np.float64)

    name = config.dataset.target
    if config.dataset.task == "classification":
        target, y = _classes(name, actual)
    else:
        target, y = _values(name, actual, rows.train, scaled=scale != "none")

    train, validation, test = (Part(part, x[part], y[part], actual[part]) for part in rows)
    inputs = encoder.get_feature_names_out().tolist()
    ends = np.outer([0.0, 1.0], np.ones(len(inputs)))
    zero, one = ends if scale == "none" else encoder[-1].inverse_transform(ends)
    return Data(
        train=train,
        validation=validation,
        test=test,
        inputs=inputs,
        input_offsets=zero,
        input_scales=one - zero,
        target=target,
        missing=table.frame.isna().mean().to_dict(),
        split_sha256=rows.sha256,
    )


def _encoder(features: pd.DataFrame, settings: Preprocess) -> Pipeline:
    numbers = features.select_dtypes("number").columns
    impute = SimpleImputer(strategy="median", keep_empty_features=True)
    encode = make_pipeline(
        SimpleImputer(strategy="most_frequent", keep_empty_features=True),
        OneHotEncoder(drop="if_binary", handle_unknown="ignore", sparse_output=False)
        if settings.categories == "one_hot"
        else OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    )
    columns = ColumnTransformer(
        [("numbers", impute, numbers), ("categories", encode, features.columns.drop(numbers))],
        verbose_feature_names_out=False,
    )
    # The last bit of a column's mean depends on the layout in memory, which pandas doesn't fix.
    row_major = FunctionTransformer(np.ascontiguousarray, feature_names_out="one-to-one")
    scalers = [] if settings.scale == "none" else [SCALERS[settings.scale]()]
    return make_pipeline(columns, row_major, *scalers)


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
