"""A table and its splits: one, or with cross-validation one for each fold."""

import hashlib
from itertools import chain

import numpy as np
import pandas as pd

from lockstep.config.schema import Config, PreprocessConfig, SplitConfig
from lockstep.core.arrays import PreparedData
from lockstep.core.limits import check_network_size
from lockstep.core.text import pluralize
from lockstep.data.copies import find_copies
from lockstep.data.prepare import encoders_of, prepare
from lockstep.data.split import SplitIndices, Splitter
from lockstep.data.time_order import about_time_order
from lockstep.errors import BadInput
from lockstep.models.encoding import Encoding
from lockstep.tables.examples import Examples
from lockstep_spec import Array


class Folds:
    """Making one raises `BadInput` if the table can't be split as the config says."""

    def __init__(self, examples: Examples, config: Config) -> None:
        self.examples = examples
        split, is_a_file = config.split, config.dataset.source == "file"
        copies, about_copies = _copies_to_keep_together(examples, split, is_a_file)
        self._copies = copies
        self.rows = _splits(examples, split, copies, lenient=is_a_file)
        about_split = [*about_copies, *about_time_order(examples, split)] if is_a_file else []
        self.decisions = examples.decisions + about_split
        self.stored_decisions = examples.stored_decisions + about_split
        hashes = "".join(rows.sha256 for rows in self.rows)
        self.sha256 = hashes if len(self.rows) == 1 else hashlib.sha256(hashes.encode()).hexdigest()
        self._latest: dict[tuple[int, PreprocessConfig], tuple[PreparedData, Encoding]] = {}

    def prepared(self, fold: int, config: Config) -> tuple[PreparedData, Encoding]:
        """Only one fold's arrays are held at a time."""
        if (key := (fold, config.preprocess)) not in self._latest:
            self._latest.clear()
            rows = self.rows[fold]
            distinct = self._without_copies(rows.train)
            encoders, inputs = encoders_of(self.examples, rows, distinct, config.preprocess)
            check_network_size([inputs, *config.model.hidden])
            self._latest[key] = prepare(self.examples, rows, encoders, config.preprocess)
        return self._latest[key]

    def _without_copies(self, rows: Array) -> Array:
        if self._copies is None:
            return rows
        ids = np.zeros(len(self.examples.actual), int)
        ids[self.examples.rows] = self._copies
        return rows[np.unique(ids[rows], return_index=True)[1]]


def _copies_to_keep_together(
    examples: Examples, split: SplitConfig, is_a_file: bool
) -> tuple[Array | None, list[str]]:
    """Return a label that the copies of each row share, and what to tell the user about them."""
    is_wanted = split.copies == "together" or (split.copies == "auto" and is_a_file)
    if not is_wanted or examples.groups is not None:  # the user's groups decide alone
        return None, []
    # In an ordered split, a later row with another target must not be moved into the past.
    target = [examples.actual] if split.kind == "ordered" else []
    features = (column.to_numpy() for _, column in examples.features.items())
    columns = (each[examples.rows] for each in chain(features, target))
    if not (copies := find_copies(columns, len(examples.actual[examples.rows]))):
        return None, []
    found = f"The inputs of an earlier row are repeated in {pluralize(copies.repeats, 'row')}."
    if copies.are_natural and split.copies == "auto":
        reason = "That is natural with so few possible rows, so each row is split by itself"
        return None, [f"{found} {reason} (split.copies)."]
    return copies.ids, [f"{found} Copies stay on one side of every split (split.copies)."]


def _splits(
    examples: Examples, split: SplitConfig, copies: Array | None, lenient: bool
) -> list[SplitIndices]:
    labelled = examples.rows
    actual = examples.actual[labelled]
    groups = None if examples.groups is None else _groups(examples.groups.iloc[labelled])
    classes = actual if examples.target.classes else None
    found = list(Splitter(split, len(actual), classes, groups, lenient, copies))
    if examples.labelled is None:
        return found
    return [SplitIndices(*(examples.labelled[part] for part in rows)) for rows in found]


def _groups(column: pd.Series) -> Array:
    if column.hasnans:
        raise BadInput(
            f"split.group names {column.name}, which is missing in {column.isna().sum()} rows. "
            "Every row needs a group."
        )
    return pd.factorize(column, sort=True)[0]
