"""Turning the arrays and Series that `lockstep.run` is given into one table with a target."""

import os
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from lockstep.config.quoting import make_override
from lockstep.errors import BadInput
from lockstep.tables.columns.frames import flatten_name, images_frame, texts_frame

IN_MEMORY = (pd.DataFrame, np.ndarray)
DEFAULT_TARGET, TEXT_COLUMN = "target", "text"
MAX_USUAL_CHANNELS = 4

TargetValues: TypeAlias = pd.Series | pd.DataFrame | pd.Categorical | np.ndarray | list[Any]


def dataset_overrides(data: Any) -> list[str]:
    """Return the overrides that say how to read the table made of these images or texts."""
    if _are_images(data):
        if data.ndim == 4 and data.shape[1] in (1, 3) and data.shape[3] > MAX_USUAL_CHANNELS:
            raise BadInput(
                f"The images have the shape {data.shape}, with the channels first. Pass "
                "data.transpose(0, 2, 3, 1), which is (rows, height, width, channels)."
            )
        return [make_override("dataset.image", data.shape[1:])]
    return [make_override("dataset.text", TEXT_COLUMN)] if _are_texts(data) else []


def to_table(data: Any, target: str | int | TargetValues | None) -> tuple[Any, Any]:
    """Return the data as a DataFrame or a path, and the name of its target column."""
    if _are_images(data) or _are_texts(data):
        if target is None or np.ndim(target) == 0:
            raise BadInput("With images or texts, target should have a value for each of them.")
        table = images_frame(data) if _are_images(data) else texts_frame(data, TEXT_COLUMN)
        values = _one_value_per_row(target, table)
        name = DEFAULT_TARGET if values.name in (None, *table) else flatten_name(values.name)
        return table.rename(columns=str).assign(**{name: values.array}), name
    if isinstance(data, np.ndarray):
        if data.ndim != 2:
            raise BadInput(
                f"The data should have the shape (rows, columns), not {data.shape}. Images may "
                "have (rows, height, width) or (rows, height, width, channels)."
            )
        data = pd.DataFrame(data)
    elif not isinstance(data, pd.DataFrame | str | os.PathLike | None):
        raise BadInput(
            "The data should be a DataFrame, a NumPy array, a list of texts or a path, not a "
            f"{type(data).__name__}."
        )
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


def _are_images(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.ndim in (3, 4)


def _are_texts(data: Any) -> bool:
    is_sequence = isinstance(data, list | tuple) or getattr(data, "ndim", None) == 1
    return is_sequence and any(isinstance(item, str) for item in data)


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
