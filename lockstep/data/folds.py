"""A table and its splits: one, or with cross-validation one for each fold."""

import hashlib

import pandas as pd

from lockstep.config.schema import Config
from lockstep.data.arrays import Data
from lockstep.data.prepare import prepare
from lockstep.data.sources import Table
from lockstep.data.split import Splitter
from lockstep.errors import BadInput, suggestion
from lockstep_spec import Array


class Folds:
    """Making one raises `BadInput` if the table can't be split as the config says."""

    def __init__(self, table: Table, config: Config) -> None:
        self.table, self._config = table, config
        self._features, self._actual, groups = _columns(table.frame, config)
        classes = self._actual if config.dataset.task == "classification" else None
        self.rows = list(Splitter(config.split, len(table.frame), classes, groups))
        hashes = "".join(rows.sha256 for rows in self.rows)
        self.sha256 = hashes if len(self.rows) == 1 else hashlib.sha256(hashes.encode()).hexdigest()
        self._latest: dict[int, Data] = {}

    def data(self, fold: int) -> Data:
        """Only one fold's arrays are held at a time."""
        if fold not in self._latest:
            self._latest.clear()
            given = (self.table, self._features, self._actual, self.rows[fold], self._config)
            self._latest[fold] = prepare(*given)
        return self._latest[fold]


def _columns(frame: pd.DataFrame, config: Config) -> tuple[pd.DataFrame, Array, Array | None]:
    """The features, the target and the groups."""
    dataset, group = config.dataset, config.split.group
    named = dict.fromkeys(dataset.drop, "dataset.drop") | {dataset.target: "dataset.target"}
    named |= {} if group is None else {group: "split.group"}
    for column, key in named.items():
        if column not in frame:
            hint = suggestion(column, list(frame.columns))
            raise BadInput(f"{key} names {column}, but {dataset.name} has no such column. {hint}")
    features, target = frame.drop(columns=list(named)), frame[dataset.target]
    if features.columns.empty:
        raise BadInput("dataset.drop leaves no column to learn from.")
    if target.hasnans:
        raise BadInput(f"The target {dataset.target} is missing in {target.isna().sum()} rows.")
    if target.nunique() < 2:
        raise BadInput(f"The target {dataset.target} is the same in every row.")
    if dataset.task == "regression" and not pd.api.types.is_numeric_dtype(target):
        raise BadInput(f"The target {dataset.target} holds text, so it can't be a regression.")
    return features, target.to_numpy(), None if group is None else _groups(frame[group])


def _groups(column: pd.Series) -> Array:
    if column.hasnans:
        raise BadInput(
            f"split.group names {column.name}, which is missing in {column.isna().sum()} rows. "
            "Every row needs a group."
        )
    return pd.factorize(column, sort=True)[0]
