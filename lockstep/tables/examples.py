"""A table as something to learn from: its features, its target, and the rows that have one."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from lockstep.config.schema import DatasetConfig
from lockstep.core.arrays import Target
from lockstep.core.text import suggest
from lockstep.errors import BadInput
from lockstep.tables.columns.column import Column
from lockstep.tables.columns.layout import Layout
from lockstep_spec import Array


@dataclass(frozen=True)
class Examples:
    """The features, the actual values and the groups have an entry for every row of the table."""

    sha256: str
    layout: Layout
    features: pd.DataFrame  # numbers, dates as seconds, and categories as text
    target: Target
    actual: Array
    missing: dict[str, float]  # the share of rows without a value, by column
    groups: pd.Series | None = None
    labelled: Array | None = None  # the rows that have a target, if some don't
    decisions: list[str] = field(default_factory=list)  # what was inferred, for the terminal
    stored_decisions: list[str] = field(default_factory=list)  # the same, quoting no cell

    @property
    def rows(self) -> Array | slice:
        """Return an index of the rows that have a target."""
        return slice(None) if self.labelled is None else self.labelled

    @property
    def task(self) -> str:
        return "regression" if self.target.classes is None else "classification"


def built_in_examples(
    frame: pd.DataFrame, sha256: str, dataset: DatasetConfig, group: str | None
) -> Examples:
    """Of one of Lockstep's own tables, in which nothing needs inferring."""
    named = dict.fromkeys(dataset.drop, "dataset.drop") | {dataset.target: "dataset.target"}
    named |= {} if group is None else {group: "split.group"}
    for column, key in named.items():
        if column not in frame:
            hint = suggest(column, list(frame.columns))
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
    classes = np.unique(target).tolist() if dataset.task == "classification" else None
    columns = [
        Column(name, "number" if pd.api.types.is_numeric_dtype(dtype) else "category")
        for name, dtype in features.dtypes.items()
    ]
    return Examples(
        sha256=sha256,
        layout=Layout(columns),
        features=features,
        target=Target(dataset.target, classes),
        actual=target.to_numpy(),
        missing={name: float(column.isna().mean()) for name, column in frame.items()},
        groups=None if group is None else frame[group],
    )
