"""What looks wrong in a table, though only its owner can say. None of it changes the training."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lockstep.core.text import join_truncated
from lockstep.tables.examples import Examples
from lockstep_spec import Array

ROWS_SAMPLED = 20_000
# A column gives the target away if it leaves less than this share of a blind guess's error.
LEAK = {"classification": 0.08, "regression": 0.02}


def data_warnings(examples: Examples) -> Iterator[str]:
    labelled = len(examples.actual) if examples.labelled is None else examples.labelled
    rows = np.random.default_rng(0).permutation(labelled)[:ROWS_SAMPLED]
    features, actual = examples.features.iloc[rows], examples.actual[rows]
    are_classes = bool(examples.target.classes)

    y = pd.factorize(actual)[0] if are_classes else actual
    leaks = [
        name
        for name, column in features.items()
        if _error_left(pd.factorize(column, sort=True)[0], y, are_classes) < LEAK[examples.task]
    ]
    if leaks and len(features.columns) > 1:
        yield (
            f"Possible leak: {join_truncated(leaks)} {'alone gives' if len(leaks) == 1 else 'each give'} "
            f"the target away. If that is unknown when you predict, list it in dataset.drop."
        )

    numbers = {c.name: features[c.name] for c in examples.layout.columns if c.kind == "number"}
    numbers |= {} if are_classes else {examples.target.name: pd.Series(actual)}
    markers: dict[float, list[str]] = {}
    for name, column in numbers.items():
        for marker in _markers(column.dropna().to_numpy()):
            markers.setdefault(marker, []).append(name)
    for marker, names in markers.items():
        yield (
            f"{marker:.0f} stands apart in {join_truncated(names, 3)}. If it means a missing value, give "
            f"dataset.missing={marker:.0f}."
        )


def _error_left(ranks: Array, y: Array, are_classes: bool) -> float:
    """Sort the rows by the column, and guess each target from the row before. The rows come in a
    random order, which is as good as a blind guess."""

    def error(values: Array) -> float:
        steps = np.diff(values)
        return float(np.sum(steps != 0) if are_classes else np.sum(steps**2))

    unavoidable = y.max() if are_classes else 0  # each class has to begin somewhere
    blind = error(y) - unavoidable
    return (error(y[np.argsort(ranks, kind="stable")]) - unavoidable) / blind if blind > 0 else 1.0


def _markers(values: Array) -> Iterator[float]:
    """A round negative number, or one of all nines, that recurs far from the rest."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) > 10:
        typical_gap = np.median(np.diff(distinct))
        for end, neighbour in ((0, 1), (-1, -2)):
            value = distinct[end]
            is_round = set(f"{abs(value):g}") == {"9"} or (value < 0 and value % 100 == 0)
            is_far = abs(value - distinct[neighbour]) > 50 * typical_gap
            if is_round and is_far and counts[end] > 2:
                yield value
