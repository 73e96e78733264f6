"""Which rows train, which validate and which test."""

import hashlib
import json
import math
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import train_test_split

from lockstep.config.schema import Split
from lockstep.errors import BadInput
from lockstep_spec import Array


class Rows(NamedTuple):
    """Positions in the table, from 0."""

    train: Array
    validation: Array
    test: Array

    @property
    def sha256(self) -> str:
        return hashlib.sha256(json.dumps([part.tolist() for part in self]).encode()).hexdigest()


def split_rows(split: Split, count: int, classes: Array | None) -> Rows:
    """Take the test rows first, so that they don't depend on the validation share."""
    strata = classes if split.stratify and split.kind == "holdout" else None
    if split.skip >= count:
        raise BadInput(f"split.skip={split.skip} leaves none of the {count} rows.")
    rows = np.arange(split.skip, count)
    if split.undersample:
        rows = _undersample(rows, classes, split.seed)
    rest, test = _take(rows, "test", len(rows), split, strata)
    train, validation = _take(rest, "validation", len(rows), split, strata)
    return Rows(train, validation, test)


def _undersample(rows: Array, classes: Array | None, seed: int) -> Array:
    """As many rows of each class as the rarest has, still in the table's order."""
    if classes is None:
        raise BadInput("split.undersample evens out classes, but this target is a number.")
    by_class = [rows[classes[rows] == label] for label in np.unique(classes[rows])]
    random, size = np.random.default_rng(seed), min(map(len, by_class))
    return np.sort(np.concatenate([random.choice(each, size, replace=False) for each in by_class]))


def _take(
    rows: Array, part: str, count: int, split: Split, strata: Array | None
) -> tuple[Array, Array]:
    share = getattr(split, part)
    size = math.ceil(share * count)  # as scikit-learn rounds a share
    if size == 0:
        return rows, rows[:0]
    if size >= len(rows):
        raise BadInput(f"split.{part}={share} leaves none of the {count} rows to train on.")
    try:
        return train_test_split(
            rows,
            test_size=size,
            random_state=split.seed,
            shuffle=split.kind == "holdout",
            stratify=None if strata is None else strata[rows],
        )
    except ValueError:
        raise BadInput(
            f"split.{part}={share} takes {size} of {len(rows)} rows, and can't put every class on "
            "both sides. Change the share, or set split.stratify=false."
        ) from None
