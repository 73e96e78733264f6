"""Warnings about likely mistakes in a table. They don't change the training."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lockstep.core.text import join_truncated
from lockstep.tables.examples import Examples
from lockstep_spec import Array

SAMPLE_ROWS = 20_000
# A column leaks the target if it leaves less than this share of a random guess's error.
LEAK_THRESHOLD = {"classification": 0.08, "regression": 0.02}


def data_warnings(examples: Examples) -> Iterator[str]:
    """Yield warnings about columns that leak the target, and numbers that may mean "missing"."""
    labelled = np.arange(len(examples.actual))[examples.labelled_rows]
    rows = np.random.default_rng(0).permutation(labelled)[:SAMPLE_ROWS]
    features, actual = examples.features.iloc[rows], examples.actual[rows]
    has_classes, threshold = bool(examples.target.classes), LEAK_THRESHOLD[examples.task]

    y = pd.factorize(actual)[0] if has_classes else actual
    leaks = [name for name in features if _error_ratio(features[name], y, has_classes) < threshold]
    if leaks and len(features.columns) > 1:
        verb = "alone predicts" if len(leaks) == 1 else "each predict"
        yield (
            f"Possible leak: {join_truncated(leaks)} {verb} the target almost perfectly. To leave "
            "out a column that you won't have when predicting, add it to the list dataset.drop."
        )

    numbers = {c.name: features[c.name] for c in examples.layout.columns if c.kind == "number"}
    if not has_classes:
        numbers[examples.target.name] = pd.Series(actual)
    markers: dict[float, list[str]] = {}
    for name, column in numbers.items():
        for marker in _likely_markers(column.dropna().to_numpy()):
            markers.setdefault(marker, []).append(name)
    for marker, names in markers.items():
        yield (
            f"{marker:.0f} is far from the other values in {join_truncated(names, 3)}. If it means "
            "a missing value, add it to the list dataset.missing."
        )


def _error_ratio(column: pd.Series, y: Array, has_classes: bool) -> float:
    """Return the error of predicting each target from the previous row, once sorted by the column.

    It is relative to that error in the rows' given order, which must be random.
    """

    def error(values: Array) -> float:
        steps = np.diff(values)
        return float(np.sum(steps != 0) if has_classes else np.sum(steps**2))

    order = np.argsort(pd.factorize(column, sort=True)[0], kind="stable")
    unavoidable = y.max() if has_classes else 0  # Each class has to begin somewhere.
    baseline = error(y) - unavoidable
    return (error(y[order]) - unavoidable) / baseline if baseline > 0 else 1.0


def _likely_markers(values: Array) -> Iterator[float]:
    """Yield the minimum or maximum if it is like -200 or 999, recurs, and is far from the rest."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) > 10:
        typical_gap = np.median(np.diff(distinct))
        for end, neighbour in ((0, 1), (-1, -2)):
            value = distinct[end]
            is_round = set(f"{abs(value):g}") == {"9"} or (value < 0 and value % 100 == 0)
            is_far = abs(value - distinct[neighbour]) > 50 * typical_gap
            if is_round and is_far and counts[end] > 2:
                yield value
