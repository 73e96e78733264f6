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
    actual = examples.actual[rows]
    has_classes, threshold = bool(examples.target.classes), LEAK_THRESHOLD[examples.task]

    y = pd.factorize(actual)[0] if has_classes else actual
    layout = examples.layout
    columns = [] if layout.image or layout.text else layout.columns
    max_error = threshold * _error(y, has_classes)
    leaks, markers = [], dict[float, list[str]]()
    for column in columns:
        values = examples.features[column.name].to_numpy()[rows]
        if max_error > 0 and _predicts(values, y, has_classes, max_error):
            leaks.append(column.name)
        for marker in _likely_markers(values) if column.kind == "number" else ():
            markers.setdefault(marker, []).append(column.name)
    if leaks and len(columns) > 1:
        verb = "alone predicts" if len(leaks) == 1 else "each predict"
        yield (
            f"Possible leak: {join_truncated(leaks)} {verb} the target almost perfectly. To leave "
            "out a column that you won't have when predicting, add it to the list dataset.drop."
        )

    for marker in () if has_classes else _likely_markers(actual):
        markers.setdefault(marker, []).append(examples.target.name)
    for marker, names in markers.items():
        yield (
            f"{marker:.0f} is far from the other values in {join_truncated(names, 3)}. If it means "
            "a missing value, add it to the list dataset.missing."
        )


def _predicts(values: Array, y: Array, has_classes: bool, max_error: float) -> bool:
    """Return whether the error is below `max_error` once the rows are sorted by the values."""
    # More rows can only add to the steps, so a quarter of the rows rules out most columns.
    part = len(y) // 4
    steps = np.abs(np.diff(y[:part][_sort_order(values[:part])]))
    lowest = np.count_nonzero(steps) - y.max() if has_classes else steps.sum() ** 2 / len(y)
    return lowest < max_error and _error(y[_sort_order(values)], has_classes) < max_error


def _error(y: Array, has_classes: bool) -> float:
    """Return the error of predicting each target from the one before it."""
    steps = np.diff(y)
    if has_classes:
        return float(np.count_nonzero(steps) - y.max())  # Each class has to begin somewhere.
    return float(np.sum(steps**2))


def _sort_order(values: Array) -> Array:
    """Return the stable order of the values, with the missing ones first."""
    if values.dtype == object:
        return np.argsort(pd.factorize(values, sort=True)[0], kind="stable")
    # NumPy's stable sort of floats takes several times as long as these two unstable ones.
    values = np.where(np.isnan(values), -np.inf, values)
    order = values.argsort()
    ordered = values[order]
    ranks = np.append(0, np.cumsum(ordered[1:] != ordered[:-1]))
    keys = (ranks * len(values) + order).astype(np.int32)  # SAMPLE_ROWS squared fits
    return np.sort(keys) % len(values)


def _likely_markers(values: Array) -> Iterator[float]:
    """Yield the minimum or maximum if it is like -200 or 999, recurs, and is far from the rest."""
    for value, end, neighbour in ((np.fmin.reduce(values), 0, 1), (np.fmax.reduce(values), -1, -2)):
        if set(f"{abs(value):g}") == {"9"} or (value < 0 and value % 100 == 0):
            distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            if len(distinct) > 10 and counts[end] > 2:
                typical_gap = np.median(np.diff(distinct))
                if abs(value - distinct[neighbour]) > 50 * typical_gap:
                    yield value
