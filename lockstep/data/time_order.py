"""Pointing out a table whose rows are in order of time, which a random split flatters."""

import re
from collections.abc import Iterator

import numpy as np

from lockstep.config.schema import SplitConfig
from lockstep.tables.examples import Examples

TIME_NAME = re.compile(r"(?i:(^|[\W_])(year|time|timestamp|date|datetime|period)($|[\W_]))")
MIN_CHANGES = 8  # a column that changes less often may be in order by chance
SHARE_IN_ORDER = 0.9  # of its changes. Several series, one below another, also count


def about_time_order(examples: Examples, split: SplitConfig) -> Iterator[str]:
    """Yield a sentence if the split is random and a column of times goes one way."""
    if split.kind == "ordered":
        return
    for column in examples.layout.columns:
        if column.kind == "date" or (column.kind == "number" and TIME_NAME.search(column.name)):
            steps = np.diff(examples.features[column.name].dropna().to_numpy())
            rising = steps[steps != 0] > 0
            if len(rising) < MIN_CHANGES:
                continue
            if max(rising.mean(), 1 - rising.mean()) >= SHARE_IN_ORDER:
                sort = "" if rising.all() else "sort the file from the oldest row and "
                yield (
                    f"The rows are in order of time, by {column.name}. A random split trains on "
                    "rows that come after its test rows, which flatters a forecast. To test on "
                    f"the latest rows, {sort}give split.kind=ordered."
                )
                return
