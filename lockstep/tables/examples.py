"""A table split into its features and its target, before any encoding."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from lockstep.config.schema import DatasetConfig
from lockstep.core.arrays import Target
from lockstep.core.text import join_truncated, pluralize, suggest
from lockstep.errors import BadInput
from lockstep.tables.columns.column import Column
from lockstep.tables.columns.frames import text_column
from lockstep.tables.columns.layout import Layout, features_frame
from lockstep.tables.columns.words import normalize_texts
from lockstep_spec import Array


@dataclass(frozen=True)
class Examples:
    """A table's features and target, with an entry for every row, even one without a target."""

    sha256: str
    layout: Layout
    features: pd.DataFrame  # numbers, dates as seconds, categories' labels and normalized texts
    target: Target
    actual: Array  # the target's values
    missing: dict[str, float]  # the share of rows without a value, by column
    groups: pd.Series | None = None  # the column that split.group names
    labelled: Array | None = None  # the rows that have a target, if some don't
    decisions: list[str] = field(default_factory=list)  # what was inferred, for the terminal
    stored_decisions: list[str] = field(default_factory=list)  # the same, with cells redacted

    @property
    def labelled_rows(self) -> Array | slice:
        """Return an index of the rows that have a target."""
        return slice(None) if self.labelled is None else self.labelled

    @property
    def task(self) -> str:
        return "regression" if self.target.classes is None else "classification"


def check_pixel_columns(title: str, names: list[str], image: list[int], others: list[str]) -> None:
    """Raise `BadInput` unless there is a column for each value of an image, and no other column.

    `others` are the columns that don't look like pixels.
    """
    key, needed = f"dataset.image=[{','.join(map(str, image))}]", math.prod(image)
    to_drop = f"Add {join_truncated(others)} to the list dataset.drop."
    if len(names) == needed:
        if others:
            raise BadInput(f"With {key}, every input must be a number. {to_drop}")
        return
    if len(names) - len(others) == needed:
        advice = to_drop
    elif len(image) == 2 and len(names) % needed == 0 and names:
        advice = f"If those are channels, use {key[:-1]},{len(names) // needed}]."
    elif len(names) > needed:
        advice = "Correct the size, or add any column that is no pixel to the list dataset.drop."
    else:
        advice = "Correct the size, and check that dataset.target and dataset.drop name no pixel."
    raise BadInput(
        f"{key} needs {pluralize(needed, 'column')} of pixels, but {title} has {len(names):,} "
        f"besides the target and any that are left out. {advice}"
    )


def check_text_column(name: str, excluded: dict[str, str]) -> None:
    """Raise `BadInput` if the column is excluded from the inputs. The dict says by which key."""
    if name in excluded:
        raise BadInput(f"dataset.text and {excluded[name]} both name {name}. Change one of them.")


def built_in_examples(
    frame: pd.DataFrame, sha256: str, dataset: DatasetConfig, group: str | None
) -> Examples:
    """Return the examples of a built-in data set, whose dtypes give the kinds of its columns."""
    named = dict.fromkeys(dataset.drop, "dataset.drop") | {dataset.target: "dataset.target"}
    if group is not None:
        named[group] = "split.group"
    text = {} if dataset.text is None else {dataset.text: "dataset.text"}
    for column, key in (named | text).items():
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
        raise BadInput(f"The target {dataset.target} holds text, but regression needs numbers.")
    classes = np.unique(target).tolist() if dataset.task == "classification" else None
    columns = [
        Column(name, "number" if pd.api.types.is_numeric_dtype(dtype) else "category")
        for name, dtype in features.dtypes.items()
    ]
    if dataset.text is not None:
        check_text_column(dataset.text, named)
        texts = normalize_texts(text_column(frame[dataset.text]).to_numpy(object))
        columns, features = [Column(dataset.text, "text")], features_frame({dataset.text: texts})
    if dataset.image:
        not_numbers = [column.name for column in columns if column.kind != "number"]
        check_pixel_columns(dataset.name, list(features), dataset.image, not_numbers)
    numbered = None if getattr(dataset, "header", True) else list(frame)
    return Examples(
        sha256=sha256,
        layout=Layout(columns, numbered=numbered, image=dataset.image_axes),
        features=features,
        target=Target(dataset.target, classes),
        actual=target.to_numpy(),
        missing={name: float(column.isna().mean()) for name, column in frame.items()},
        groups=None if group is None else frame[group],
    )
