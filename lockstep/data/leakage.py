"""Finding what makes a random split's test score too good: copied rows, and rows in time order."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pandas as pd

from lockstep.config.schema import SplitConfig
from lockstep.core.text import pluralize
from lockstep.tables.examples import Examples
from lockstep_spec import Array

MIN_DISTINCT_ROWS = 10  # fewer can't be divided among training, validation and test rows
# A column of numbers or texts with more distinct values counts as continuous.
MAX_DISCRETE_VALUES = 20
SHARE_BY_CHANCE = 2 / 3  # copies are expected if chance alone would give this share of them
TIME_NAME = re.compile(r"(?i:(^|[\W_])(year|time|timestamp|date|datetime|period)($|[\W_]))")
MIN_CHANGES = 8  # a column that changes less often may be in order by chance
SHARE_IN_ORDER = 0.9  # of a column's changes. Below 1, so that concatenated series count too


def find_copies(examples: Examples, split: SplitConfig) -> tuple[Array | None, list[str]]:
    """Return an id for each row that its copies share, and messages about them for the user.

    The ids are None if no rows need to stay on the same side of a split.
    """
    # In an ordered split, a later row with another target must not be moved into the past.
    target = [examples.actual] if split.kind == "ordered" else []

    def columns() -> Iterator[Array]:
        features = (column.to_numpy() for _, column in examples.features.items())
        return (column[examples.labelled_rows] for column in chain(features, target))

    if (ids := _row_ids(columns(), len(examples.actual[examples.labelled_rows]))) is None:
        return None, []
    copies = pluralize(len(ids) - 1 - int(ids.max()), "row")
    message = f"Found {copies} with the inputs of an earlier row."
    if split.copies == "auto" and _copies_are_expected(ids, columns(), bool(examples.layout.text)):
        return None, [
            f"{message} That is expected with so few different values, so they are split like "
            "other rows. To keep copies on the same side, set split.copies=together."
        ]
    table_ids = np.zeros(len(examples.actual), int)  # includes the rows without a target
    table_ids[examples.labelled_rows] = ids
    return table_ids, [
        f"{message} Copies stay on the same side of every split. To split them like other rows, "
        "set split.copies=apart."
    ]


def drop_copies(rows: Array, copy_ids: Array | None) -> Array:
    """Return the first of each set of copies among these rows, in the order of their ids."""
    return rows if copy_ids is None else rows[np.unique(copy_ids[rows], return_index=True)[1]]


def _row_ids(columns: Iterable[Array], count: int) -> Array | None:
    """Return the same id for equal rows, counting from 0. Return None if all rows differ."""
    # Each column is compared only in the rows that still equal another one.
    tied, groups = np.arange(count), np.zeros(count, np.int64)
    for column in columns:
        codes, values = pd.factorize(column[tied], use_na_sentinel=False)
        groups = pd.factorize(groups * len(values) + codes)[0]
        is_tied = np.bincount(groups)[groups] > 1
        if not is_tied.any():
            return None
        tied, groups = tied[is_tied], groups[is_tied]
    ids = np.arange(count)
    ids[tied] = count + groups
    return pd.factorize(ids)[0]


def _copies_are_expected(ids: Array, columns: Iterable[Array], are_texts: bool) -> bool:
    """Return whether the table has so few possible rows that it has to repeat them."""
    count, distinct = len(ids), drop_copies(np.arange(len(ids)), ids)
    if len(distinct) < MIN_DISTINCT_ROWS:
        return True
    chance = 1.0  # that two different rows, drawn at random, are equal in every column so far
    for column in columns:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        can_be_continuous = are_texts or values.dtype.kind == "f"
        is_continuous = can_be_continuous and len(values) > MAX_DISCRETE_VALUES
        # The copies themselves would make a continuous column seem to have few possible values.
        sample = codes[distinct] if is_continuous else codes
        counts = np.bincount(sample)
        chance *= float(np.sum(counts * (counts - 1)) / (len(sample) * (len(sample) - 1)))
        distinct_by_chance = -math.expm1(-count * chance) / chance if chance else count
        if count - distinct_by_chance < SHARE_BY_CHANCE * (count - len(distinct)):
            return False  # More columns can only lower the chance.
    return True


def time_order_warnings(examples: Examples) -> list[str]:
    """Return a warning about random splits if the rows are sorted by a column of times."""
    for column in examples.layout.columns:
        if column.kind == "date" or (column.kind == "number" and TIME_NAME.search(column.name)):
            steps = np.diff(examples.features[column.name].dropna().to_numpy())
            rises = steps[steps != 0] > 0
            if len(rises) >= MIN_CHANGES and max(rises.mean(), 1 - rises.mean()) >= SHARE_IN_ORDER:
                sort = "" if rises.all() else "sort the file from oldest to newest and "
                return [
                    f"The rows are in time order, by {column.name}. A random split trains on the "
                    "future, so its scores overstate those of a forecast. To test on the "
                    f"latest rows, {sort}set split.kind=ordered."
                ]
    return []
