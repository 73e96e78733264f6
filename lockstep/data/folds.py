"""A table and its splits: one, or with cross-validation one for each fold."""

import hashlib

import pandas as pd

from lockstep.config.schema import Config, Preprocess, Split
from lockstep.data.arrays import Data
from lockstep.data.examples import Examples
from lockstep.data.prepare import encoders_of, prepare
from lockstep.data.split import Rows, Splitter
from lockstep.errors import BadInput
from lockstep.limits import require_a_network_of
from lockstep.models.encoding import Encoding
from lockstep_spec import Array


class Folds:
    """Making one raises `BadInput` if the table can't be split as the config says."""

    def __init__(self, examples: Examples, config: Config) -> None:
        self.examples = examples
        self.rows = _splits(examples, config.split, lenient=config.dataset.source == "file")
        hashes = "".join(rows.sha256 for rows in self.rows)
        self.sha256 = hashes if len(self.rows) == 1 else hashlib.sha256(hashes.encode()).hexdigest()
        self._latest: dict[tuple[int, Preprocess], tuple[Data, Encoding]] = {}

    def prepared(self, fold: int, config: Config) -> tuple[Data, Encoding]:
        """Only one fold's arrays are held at a time."""
        if (key := (fold, config.preprocess)) not in self._latest:
            self._latest.clear()
            encoders, inputs = encoders_of(self.examples, self.rows[fold], config.preprocess)
            require_a_network_of([inputs, *config.model.hidden])
            self._latest[key] = prepare(self.examples, self.rows[fold], encoders, config.preprocess)
        return self._latest[key]


def _splits(examples: Examples, split: Split, lenient: bool) -> list[Rows]:
    labelled = slice(None) if examples.labelled is None else examples.labelled
    actual = examples.actual[labelled]
    groups = None if examples.groups is None else _groups(examples.groups.iloc[labelled])
    classes = actual if examples.target.classes else None
    found = list(Splitter(split, len(actual), classes, groups, lenient))
    if examples.labelled is None:
        return found
    return [Rows(*(examples.labelled[part] for part in rows)) for rows in found]


def _groups(column: pd.Series) -> Array:
    if column.hasnans:
        raise BadInput(
            f"split.group names {column.name}, which is missing in {column.isna().sum()} rows. "
            "Every row needs a group."
        )
    return pd.factorize(column, sort=True)[0]
