"""Turning the arrays and Series that `lockstep.run` is given into one table with a target."""

import os
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from lockstep.errors import BadInput
from lockstep.tables.columns.frames import flatten_name

IN_MEMORY = (pd.DataFrame, np.ndarray)
DEFAULT_TARGET = "target"

TargetValues: TypeAlias = pd.Series | pd.DataFrame | pd.Categorical | np.ndarray | list[Any]


def to_table(data: Any, target: str | int | TargetValues | None) -> tuple[Any, Any]:
    """Return the data as a DataFrame or a path, and the name of its target column."""
    if isinstance(data, np.ndarray):
        if data.ndim != 2:
            raise BadInput(f"The data should have the shape (rows, columns), not {data.shape}.")
        data = pd.DataFrame(data)
    elif not isinstance(data, pd.DataFrame | str | os.PathLike | None):
        kind = type(data).__name__
        raise BadInput(f"The data should be a DataFrame, a NumPy array or a path, not a {kind}.")
    if target is None or np.ndim(target) == 0:
        return data, target
    if not isinstance(data, pd.DataFrame):
        raise BadInput("With a file or a built-in data set, target should be a column's name.")

    values = _one_value_per_row(target, data)
    name = DEFAULT_TARGET if values.name is None else flatten_name(values.name)
    table = data.set_axis([flatten_name(column) for column in data], axis=1)
    # A column that is the target, or that the target was computed from, must not become an input.
    copies = [label for label, column in table.items() if column.equals(values)]
    if copies:
        return table, name if name in copies else copies[0]
    if name in table or name in table.index.names:
        raise BadInput(
            f"The data has a column {name}, like the target, but with other values. Drop it from "
            "the data or, if it really is an input, pass a Series with another name as the target."
        )
    return table.assign(**{name: values.array}), name


def _one_value_per_row(target: Any, data: pd.DataFrame) -> pd.Series:
    """Return the target with the data's index, or raise `BadInput` if its rows may not match."""
    shape = np.shape(target)
    if shape not in ((len(data),), (len(data), 1)):
        advice = " Give labels, not one-hot rows." if len(shape) > 1 else ""
        raise BadInput(
            f"The target should have one value for each of the {len(data):,} rows, but its shape "
            f"is {shape}.{advice}"
        )
    if isinstance(target, pd.DataFrame):
        target = target.iloc[:, 0]
    if not isinstance(target, pd.Series):
        return pd.Series(np.ravel(target) if len(shape) == 2 else target, data.index)
    if target.index.equals(data.index):
        return target.set_axis(data.index)
    # An index of 0, 1, 2... says nothing about the rows, unless the other is a shuffle of it.
    same_labels = set(target.index) == set(data.index)
    has_no_labels = any(
        index.equals(pd.RangeIndex(len(data))) for index in (target.index, data.index)
    )
    if same_labels or not has_no_labels:
        raise BadInput(
            "The target's index differs from the data's, so it is unclear which rows belong "
            "together. Pass target.loc[data.index] to match them by label, or target.to_numpy() "
            "to match them by position."
        )
    return target.set_axis(data.index)
