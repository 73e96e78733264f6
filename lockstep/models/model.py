"""A run's model: the average of its trials' networks, each behind its own preprocessing."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from lockstep.core.arrays import Target
from lockstep.core.text import pluralize, quote_text
from lockstep.errors import BadInput
from lockstep.models.encoding import CategoryEncoder
from lockstep.models.member import EnsembleMember
from lockstep.models.predictions import outputs_to_predictions, predictions_frame
from lockstep.tables.columns.column import Notation
from lockstep.tables.columns.frames import normalize_frame
from lockstep.tables.columns.labels import clean_name
from lockstep.tables.columns.layout import Layout

VALUES_AT_ONCE = 2**23


@dataclass(frozen=True)
class Model:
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

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A row for each of the frame's, with the same index. What is odd gets a warning."""
        cells = normalize_frame(_lists_as_rows(frame)).rename(columns=clean_name)
        return self.predict_cells(cells, Notation())

    def predict_cells(self, frame: pd.DataFrame, notation: Notation) -> pd.DataFrame:
        """Predict from a table whose columns are plain already, as those of a file are."""
        features, notes = self.read(frame, notation)
        for note in notes:
            warnings.warn(note, stacklevel=3)
        return self.predictions(features).set_axis(frame.index)

    def read(self, frame: pd.DataFrame, notation: Notation) -> tuple[pd.DataFrame, list[str]]:
        features, notes = self.layout.read(frame, notation)
        for encoder in self.members[0].metadata.encoding.encoders:
            if isinstance(encoder, CategoryEncoder):
                labels = features[encoder.column]
                if len(unknown := labels[encoder.positions(labels) < 0]):
                    notes.append(
                        f"In {encoder.column}, a category that training saw rarely or never is in "
                        f"{pluralize(len(unknown), 'row')}, such as {quote_text(unknown.iloc[0])}."
                    )
        return features, notes

    def predictions(self, features: pd.DataFrame) -> pd.DataFrame:
        total = np.zeros((len(features), len(self.target.classes or [None])))
        for encoding, sharing in groupby(self.members, lambda each: each.metadata.encoding):
            members, at_once = list(sharing), VALUES_AT_ONCE // len(encoding.scales) + 1
            for start in range(0, len(features), at_once):
                rows = slice(start, start + at_once)
                x = encoding.inputs(features, rows)
                for member in members:
                    with np.errstate(all="ignore"):
                        total[rows] += outputs_to_predictions(
                            member.metadata.target, member.outputs(x)
                        )
        if not (finite := np.isfinite(total).all(axis=1)).all():
            raise BadInput(f"Row {finite.argmin() + 1} has a number too large for the network.")
        return predictions_frame(self.target, total / len(self.members))


def _lists_as_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """MLflow turns a dict of lists of text into a single row, whose cells are the lists."""
    if not isinstance(frame, pd.DataFrame) or len(frame) != 1:
        return frame
    cells = dict(zip(frame.columns, frame.to_numpy(object)[0], strict=True))
    lengths = {len(cell) for cell in cells.values() if isinstance(cell, list)}
    if len(lengths) > 1:
        raise BadInput(
            f"The columns should be equally long, but they have from {min(lengths):,} to "
            f"{max(lengths):,} values."
        )
    return pd.DataFrame(cells) if lengths else frame
