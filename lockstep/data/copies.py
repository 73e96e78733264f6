"""Finding the rows of a table that are copies of each other.

A network that is tested on copies of its training rows is scored on its memory.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from lockstep_spec import Array

FEWEST_DISTINCT_ROWS = 10  # fewer can't be divided among training, validation and test rows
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
    ids, chance = np.zeros(rows, np.int64), 1.0
    for column in columns:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        ids, distinct = pd.factorize(ids * len(values) + codes)
        if len(distinct) == rows:
            return None
        # Two rows drawn at random would be equal in the columns so far with this probability.
        chance *= float(np.sum((np.bincount(codes) / rows) ** 2))
    distinct_rows = int(ids.max()) + 1
    distinct_by_chance = -math.expm1(-rows * chance) / chance if chance else rows
    is_explained = rows - distinct_by_chance >= SHARE_BY_CHANCE * (rows - distinct_rows)
    return Copies(ids, is_explained or distinct_rows < FEWEST_DISTINCT_ROWS)
