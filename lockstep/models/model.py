"""A run's model: the average of its trials' networks, each with its own preprocessing."""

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

MAX_BATCH_VALUES = 2**23  # encoded inputs held in memory at once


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

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return predictions with the frame's index, and warn about unexpected values."""
        cells = normalize_frame(_lists_as_rows(frame)).rename(columns=clean_name)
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
        for encoder in self.members[0].metadata.encoding.encoders:
            if isinstance(encoder, CategoryEncoder):
                labels = features[encoder.column]
                if len(unknown := labels[encoder.category_indices(labels) < 0]):
                    rows, example = pluralize(len(unknown), "row"), quote_text(unknown.iloc[0])
                    notes.append(
                        f"{encoder.column} has {rows} with a category that was rare or absent in "
                        f"training, such as {example}."
                    )
        return features, notes

    def predict_features(self, features: pd.DataFrame) -> pd.DataFrame:
        """Return the mean of the members' predictions for these features."""
        total = np.zeros((len(features), len(self.target.classes) if self.target.classes else 1))
        # The seeds of one fold have the same encoding, so their inputs are computed once.
        for encoding, group in groupby(self.members, lambda member: member.metadata.encoding):
            members, batch_size = list(group), MAX_BATCH_VALUES // len(encoding.scales) + 1
            for start in range(0, len(features), batch_size):
                rows = slice(start, start + batch_size)
                x = encoding.transform(features, rows)
                for member in members:
                    with np.errstate(all="ignore"):
                        outputs = member.outputs(x)
                        total[rows] += outputs_to_predictions(member.metadata.target, outputs)
        if not (finite := np.isfinite(total).all(axis=1)).all():
            row = finite.argmin() + 1
            raise BadInput(f"Row {row} has a number too large for the network. Check its values.")
        return predictions_frame(self.target, total / len(self.members))


def _lists_as_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Expand a single row of lists into rows. MLflow makes one out of a dict of lists of text."""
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
