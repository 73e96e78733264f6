"""Finding the rows of a table that are copies of each other.

A network that is tested on copies of its training rows is scored on its memory.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from lockstep_spec import Array

MIN_DISTINCT_ROWS = 10  # fewer can't be divided among training, validation and test rows
MANY_VALUES = 20  # a column of numbers with more than these is a measurement
SHARE_BY_CHANCE = 2 / 3  # repeats are natural if chance alone would give this share of them


class Copies(NamedTuple):
    ids: Array  # for each row, a number that its copies share
    are_natural: bool  # whether the table has so few possible rows that it must repeat them

    @property
    def repeats(self) -> int:
        """Return how many rows repeat an earlier one."""
        return len(self.ids) - int(self.ids.max()) - 1


def find_copies(columns: Iterable[Array], rows: int) -> Copies | None:
    """Find the rows that are equal in all these columns. Return None if there are none."""
    ids, found = np.zeros(rows, np.int64), []
    for column in columns:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        ids, distinct = pd.factorize(ids * len(values) + codes)
        if len(distinct) == rows:
            return None
        found.append((codes, values.dtype.kind == "f" and len(values) > MANY_VALUES))
    firsts = np.unique(ids, return_index=True)[1]
    distinct_rows = len(firsts)
    # The copies themselves would make a measurement look as if it had few possible values.
    chance = math.prod(
        _chance_of_equal_values(codes[firsts] if is_a_measurement else codes)
        for codes, is_a_measurement in found
    )
    distinct_by_chance = -math.expm1(-rows * chance) / chance if chance else rows
    is_explained = rows - distinct_by_chance >= SHARE_BY_CHANCE * (rows - distinct_rows)
    return Copies(ids, is_explained or distinct_rows < MIN_DISTINCT_ROWS)


def _chance_of_equal_values(codes: Array) -> float:
    """Return the probability that two different rows, drawn at random, have the same value."""
    counts = np.bincount(codes)
    return float(np.sum(counts * (counts - 1)) / (len(codes) * (len(codes) - 1)))
