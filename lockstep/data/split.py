"""Which rows train, which validate and which test."""

import hashlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    train_test_split,
)

from lockstep.config.schema import SplitConfig
from lockstep.errors import BadInput
from lockstep_spec import Array


class SplitIndices(NamedTuple):
    """Positions in the table, from 0."""

    train: Array
    validation: Array
    test: Array

    @property
    def sha256(self) -> str:
        digest = hashlib.sha256()
        for part in self:
            digest.update(np.append(len(part), part).astype("<i8").data)
        return digest.hexdigest()


class Splitter:
    """The classes, the groups and the copies, where a table has them, hold a label for each of its
    rows. A lenient one stratifies as far as the classes allow, where another would refuse.

    Of the copies of a row only the first is split, and the others then join it.
    """

    def __init__(
        self,
        split: SplitConfig,
        count: int,
        classes: Array | None,
        groups: Array | None,
        lenient: bool = False,
        copies: Array | None = None,
    ) -> None:
        self.split, self.groups, self.lenient, self.copies = split, groups, lenient, copies
        if split.skip >= count:
            raise BadInput(f"split.skip={split.skip} leaves none of the {count} rows.")
        self.kept = np.arange(split.skip, count)
        if split.undersample:
            self.kept = _undersample(self.kept, classes, split.seed)
        self.rows = self.kept
        if copies is not None:
            self.rows = np.sort(self.kept[np.unique(copies[self.kept], return_index=True)[1]])
        self.strata = classes if split.stratify and split.kind != "ordered" else None
        if self.strata is not None and lenient:
            fewest = max(3, split.folds if split.kind == "cv" else 0)
            self.strata = _pooled(self.strata, self.rows, fewest)

    def __iter__(self) -> Iterator[SplitIndices]:
        """The test rows are taken first, so that they don't depend on the validation share."""
        halves = self._folds() if self.split.kind == "cv" else [self._take(self.rows, "test")]
        for rest, test in halves:
            yield SplitIndices(*map(self._with_copies, (*self._take(rest, "validation"), test)))

    def _with_copies(self, rows: Array) -> Array:
        if self.copies is None:
            return rows
        return self.kept[np.isin(self.copies[self.kept], self.copies[rows])]

    def _folds(self) -> Iterator[tuple[Array, Array]]:
        rows, folds = self.rows, self.split.folds
        strata, groups = _at(self.strata, rows), _at(self.groups, rows)
        _require_one_for_each_fold(folds, rows, strata, groups)
        plain, grouped = (
            (KFold, GroupKFold) if strata is None else (StratifiedKFold, StratifiedGroupKFold)
        )
        # One generator for all repeats, as scikit-learn's RepeatedStratifiedKFold has.
        options = {"shuffle": True, "random_state": np.random.RandomState(self.split.seed)}
        splitter = (plain if groups is None else grouped)(folds, **options)
        for _ in range(self.split.repeats):
            for rest, test in splitter.split(rows, strata, groups):
                if not len(test):
                    raise BadInput(
                        f"The groups of {self.split.group} leave one of the {folds} folds empty. "
                        "Lower split.folds, or set split.stratify=false."
                    )
                yield rows[rest], rows[test]

    def _take(self, rows: Array, part: str) -> tuple[Array, Array]:
        """The rest of these rows, and the part."""
        share = getattr(self.split, part)
        if share == 0:
            return rows, rows[:0]
        if self.groups is not None:
            return self._take_groups(rows, part, self.groups)
        size = math.ceil(share * len(self.rows))  # as scikit-learn rounds a share
        if size >= len(rows):
            raise BadInput(
                f"split.{part}={share} leaves none of the {len(self.rows)} rows to train on."
            )
        options = {"random_state": self.split.seed, "shuffle": self.split.kind != "ordered"}
        try:
            return train_test_split(
                rows, test_size=size, stratify=_at(self.strata, rows), **options
            )
        except ValueError:
            if self.lenient:
                return train_test_split(rows, test_size=size, **options)
            raise BadInput(
                f"split.{part}={share} takes {size} of {len(rows)} rows, and can't put every class "
                "on both sides. Change the share, or set split.stratify=false."
            ) from None

    def _take_groups(self, rows: Array, part: str, groups: Array) -> tuple[Array, Array]:
        share, count = getattr(self.split, part), len(np.unique(groups[self.rows]))
        size = math.ceil(share * count)
        if size >= len(np.unique(groups[rows])):
            raise BadInput(
                f"split.{part}={share} leaves none of the {count} groups of {self.split.group} to "
                "train on."
            )
        splitter = GroupShuffleSplit(1, test_size=size, random_state=self.split.seed)
        rest, taken = next(splitter.split(rows, groups=groups[rows]))
        return rows[rest], rows[taken]


def _at(labels: Array | None, rows: Array) -> Array | None:
    return None if labels is None else labels[rows]


def _pooled(classes: Array, rows: Array, fewest: int) -> Array:
    """A class with too few rows to be in every part is dealt out along with the commonest."""
    labels, strata = np.unique(classes, return_inverse=True)
    counts = np.bincount(strata[rows], minlength=len(labels))
    return np.where(counts[strata] < fewest, counts.argmax(), strata)


def _undersample(rows: Array, classes: Array | None, seed: int) -> Array:
    """As many rows of each class as the rarest has, still in the table's order."""
    if classes is None:
        raise BadInput("split.undersample evens out classes, but this target is a number.")
    by_class = [rows[classes[rows] == label] for label in np.unique(classes[rows])]
    random, size = np.random.default_rng(seed), min(map(len, by_class))
    return np.sort(np.concatenate([random.choice(each, size, replace=False) for each in by_class]))


def _require_one_for_each_fold(
    folds: int, rows: Array, strata: Array | None, groups: Array | None
) -> None:
    count, unit = (len(rows), "rows") if groups is None else (len(np.unique(groups)), "groups")
    if count < folds:
        raise BadInput(f"split.folds={folds} is more than the {count} {unit}.")
    if strata is not None:
        labels, counts = np.unique(strata, return_counts=True)
        if counts.min() < folds:
            raise BadInput(
                f"split.folds={folds} is more than the {counts.min()} rows of the class "
                f"{labels[counts.argmin()]}. Lower it, or set split.stratify=false."
            )
