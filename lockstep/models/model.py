"""A run's model: the average of its trials' networks, each with its own preprocessing."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from lockstep.core.arrays import Target
from lockstep.core.text import join_truncated, pluralize
from lockstep.errors import BadInput
from lockstep.models.member import EnsembleMember
from lockstep.models.predictions import outputs_to_predictions, predictions_frame
from lockstep.tables.columns.column import Notation
from lockstep.tables.columns.frames import images_frame, normalize_frame, texts_frame
from lockstep.tables.columns.labels import clean_name
from lockstep.tables.columns.layout import Layout
from lockstep.tables.files.body import is_empty
from lockstep_spec import Array

MAX_BATCH_VALUES = 2**23  # encoded inputs held in memory at once

Inputs: TypeAlias = pd.DataFrame | pd.Series | Array | list[Any] | str


@dataclass(frozen=True)
class Model:
    """An ensemble of one or more networks that predicts the mean of their predictions."""

    members: list[EnsembleMember]

    @classmethod
    def load(cls, folders: Iterable[Path]) -> "Model":
        return cls(list(map(EnsembleMember.load, folders)))

    @property
    def layout(self) -> Layout:
        return self.members[0].metadata.layout

    @property
    def target(self) -> Target:
        return self.members[0].metadata.target

    def predict(self, table: Inputs) -> pd.DataFrame:
        """Return predictions with the table's index, and warn about unexpected values.

        A model of images also takes an array of them, and a model of texts a text or several.
        """
        cells = normalize_frame(self._as_frame(table))
        cells = cells.set_axis(list(map(clean_name, cells.columns.tolist())), axis=1)
        return self.predict_cells(cells, Notation())

    def predict_cells(self, frame: pd.DataFrame, notation: Notation) -> pd.DataFrame:
        """Predict from a table that needs no `normalize_frame`, such as one read from a file."""
        features, notes = self.parse_features(frame, notation)
        for note in notes:
            warnings.warn(note, stacklevel=3)
        return self.predict_features(features).set_axis(frame.index)

    def parse_features(
        self, frame: pd.DataFrame, notation: Notation
    ) -> tuple[pd.DataFrame, list[str]]:
        """Return the features in a table's cells, and notes on unexpected values for the user."""
        features, notes = self.layout.read(frame, notation)
        return features, [*notes, *self.members[0].metadata.encoding.notes(features)]

    def predict_features(self, features: pd.DataFrame) -> pd.DataFrame:
        """Return the mean of the members' predictions for these features."""
        total = np.zeros((len(features), len(self.target.classes) if self.target.classes else 1))
        # The seeds of one fold have the same encoding, so their inputs are computed once.
        for encoding, group in groupby(self.members, lambda member: member.metadata.encoding):
            members, batch_size = list(group), MAX_BATCH_VALUES // encoding.shape.size + 1
            for start in range(0, len(features), batch_size):
                rows = slice(start, start + batch_size)
                x = encoding.transform(features.iloc[rows], slice(None))
                for member in members:
                    with np.errstate(all="ignore"):
                        outputs = member.outputs(x)
                        total[rows] += outputs_to_predictions(member.metadata.target, outputs)
        if not (finite := np.isfinite(total).all(axis=1)).all():
            row = finite.argmin() + 1
            raise BadInput(f"Row {row} has a number too large for the network. Check its values.")
        return predictions_frame(self.target, total / len(self.members))

    def with_training_names(self, frame: pd.DataFrame, has_header: bool) -> pd.DataFrame:
        """Name the columns of a table without a header as in training. It may lack the target."""
        names = self.layout.numbered
        if names is None or has_header:
            return frame
        width, target = frame.shape[1], self.target.name
        if width == len(names) - 1:  # only the number of columns shows that the target is left out
            return frame.set_axis([name for name in names if name != target], axis=1)
        extra_columns = (column for _, column in frame.iloc[:, len(names) :].items())
        if width < len(names) or not all(map(is_empty, extra_columns)):
            raise BadInput(
                f"The table has {width} columns and no header. It needs the same {len(names)} "
                "columns as the training table, or all of them except the target."
            )
        if width == len(names) and target != names[-1] and is_empty(frame[names[-1]]):
            raise BadInput(
                "The last column is empty, so it is unclear whether the table includes the target. "
                "Write NA in that column, or remove the separator from the end of each line."
            )
        return frame

    def _as_frame(self, table: Inputs) -> pd.DataFrame:
        layout = self.layout
        if isinstance(table, pd.DataFrame):
            return _lists_as_rows(table)
        if layout.text:
            return texts_frame(table, layout.text)
        if isinstance(table, list):
            table = _nested_lists_as_array(table)
        if not isinstance(table, np.ndarray):
            kind = type(table).__name__
            raise BadInput(f"The table should be a DataFrame or a NumPy array, not a {kind}.")
        is_whole_table = layout.numbered and table.shape[1:] == (len(layout.numbered),)
        if layout.image and not is_whole_table:
            _check_images(table, layout.image)
            return images_frame(table).set_axis([column.name for column in layout.columns], axis=1)
        return self._name_columns(table)

    def _name_columns(self, array: Array) -> pd.DataFrame:
        """Return the array as a frame with the columns "0", "1" and so on, as in training."""
        names = [column.name for column in self.layout.columns]
        if not all(map(str.isdecimal, names)):
            raise BadInput(
                "The model was trained on named columns, so it can't predict from an array. Pass "
                f"a DataFrame with the columns {join_truncated(names)}."
            )
        if array.ndim != 2:
            raise BadInput(
                f"The array should have the shape (rows, columns), but it has {array.shape}. "
                "For a single row, use array.reshape(1, -1)."
            )
        frame = pd.DataFrame(array).rename(columns=str)
        if self.layout.numbered:
            return self.with_training_names(frame, has_header=False)
        found, width = pluralize(array.shape[1], "column"), max(map(int, names)) + 1
        if array.shape[1] != width:
            raise BadInput(
                f"The array has {found}, but the model needs {width:,}. Pass the same columns as "
                "in training, up to the last one that it used."
            )
        return frame


def _nested_lists_as_array(rows: list[Any]) -> Array:
    """Return lists of numbers as an array. That is how JSON has images, with null for missing."""
    try:
        return np.array(rows, float)
    except (TypeError, ValueError):
        raise BadInput(
            "A list should hold only numbers, with the same shape for each row. For other data, "
            "pass a DataFrame."
        ) from None


def _check_images(images: Array, axes: tuple[int, ...]) -> None:
    """Raise `BadInput` unless these are images with these axes, or with the pixels in a row."""
    usual = axes[:2] if axes[2] == 1 else axes
    if images.shape[1:] in (axes, usual, (math.prod(axes),)):
        return
    advice = ""
    if images.shape in (axes, usual):
        advice = " For a single image, use image[None]."
    elif images.shape[1:] == (axes[2], *axes[:2]):
        advice = " To put the channels last, use images.transpose(0, 2, 3, 1)."
    raise BadInput(
        f"The images should have the shape (rows, {', '.join(map(str, usual))}), but they have "
        f"{images.shape}.{advice}"
    )


def _lists_as_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Expand a single row of lists into rows. MLflow makes one out of a dict of lists of text."""
    if len(frame) != 1:
        return frame
    cells = dict(zip(frame.columns.tolist(), frame.to_numpy(object)[0], strict=True))
    lengths = {len(cell) for cell in cells.values() if isinstance(cell, list)}
    if len(lengths) > 1:
        raise BadInput(
            f"The columns should be equally long, but they have from {min(lengths):,} to "
            f"{max(lengths):,} values."
        )
    return pd.DataFrame(cells) if lengths else frame
