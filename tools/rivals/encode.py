"""The usual way to read and encode a table: `read_csv`, and then a `ColumnTransformer`."""

import time

import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def column_transformer(inputs: pd.DataFrame) -> ColumnTransformer:
    """Return a transformer that imputes and scales the numbers, and one-hot encodes the rest."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    categories = OneHotEncoder(drop="if_binary", handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer(
        [
            ("numbers", numbers, list(inputs.select_dtypes("number"))),
            ("categories", categories, list(inputs.select_dtypes(exclude="number"))),
        ]
    )


def time_encoding(file: str, target: str) -> float:
    """Return the seconds that reading and encoding the file take."""
    started = time.perf_counter()
    inputs = pd.read_csv(file).drop(columns=target)
    column_transformer(inputs).fit_transform(inputs)
    return time.perf_counter() - started
