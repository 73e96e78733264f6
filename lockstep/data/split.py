"""Splitting a table's rows into training, validation and test rows."""

import hashlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lockstep.config.schema import SplitConfig
from lockstep.data.leakage import drop_copies
from lockstep.errors import BadInput
from lockstep_spec import Array


class SplitIndices(NamedTuple):
    """The positions in the table, counted from 0, of the rows in each part of a split."""

    train: Array
    validation: Array
    test: Array

    @property
    def sha256(self) -> str:
        digest = hashlib.sha256()
        for rows in self:
            digest.update(np.append(len(rows), rows).astype("<i8").data)
        return digest.hexdigest()


class Splitter:
    """An iterable over the splits of `count` rows: a single one, or one for each fold.

    `classes`, `groups` and `copy_ids` have a label for each row. Only the first of each set of
    copies is split, and the others then join it. Where a class is too small to stratify by,
    a `lenient` splitter stratifies as far as it can and does not raise `BadInput`.
    """

    def __init__(
        self,
        split: SplitConfig,
        count: int,
        classes: Array | None,
        groups: Array | None,
        lenient: bool = False,
        copy_ids: Array | None = None,
    ) -> None:
        self.split, self.groups, self.lenient, self.copy_ids = split, groups, lenient, copy_ids
        if split.skip >= count:
            raise BadInput(f"split.skip={split.skip} leaves none of the {count} rows. Lower it.")
        self.kept = np.arange(split.skip, count)
        if split.undersample:
            self.kept = _undersample(self.kept, classes, split.seed)
        self.distinct = np.sort(drop_copies(self.kept, copy_ids))
        self.strata = classes if split.stratify and split.kind != "ordered" else None
        if self.strata is not None and lenient:
            # A class with too few rows to be in every part joins the most common class.
            labels, strata = np.unique(self.strata, return_inverse=True)
            counts = np.bincount(strata[self.distinct], minlength=len(labels))
            min_rows = max(3, split.folds if split.kind == "cv" else 0)
            self.strata = np.where(counts[strata] < min_rows, counts.argmax(), strata)

    def __iter__(self) -> Iterator[SplitIndices]:
        # The test rows are taken first, so that they don't depend on the validation share.
        is_cv = self.split.kind == "cv"
        for rest, test in self._folds() if is_cv else [self._hold_out(self.distinct, "test")]:
            train, validation = self._hold_out(rest, "validation")
            yield SplitIndices(*map(self._with_copies, (train, validation, test)))

    def _with_copies(self, rows: Array) -> Array:
        if self.copy_ids is None:
            return rows
        return self.kept[np.isin(self.copy_ids[self.kept], self.copy_ids[rows])]

    def _folds(self) -> Iterator[tuple[Array, Array]]:
        """Yield the rows outside each fold, and the fold's own."""
        from sklearn import model_selection  # It takes a second, and `predict` never needs it.

        rows, folds = self.distinct, self.split.folds
        strata = None if self.strata is None else self.strata[rows]
        groups = None if self.groups is None else self.groups[rows]
        count, unit = (len(rows), "rows") if groups is None else (len(np.unique(groups)), "groups")
        if count < folds:
            raise BadInput(f"split.folds={folds} is more than the {count} {unit}. Lower it.")
        plain, grouped = model_selection.KFold, model_selection.GroupKFold
        if strata is not None:
            labels, counts = np.unique(strata, return_counts=True)
            if counts.min() < folds:
                raise BadInput(
                    f"split.folds={folds} is more than the {counts.min()} rows of the class "
                    f"{labels[counts.argmin()]}. Lower it, or set split.stratify=false."
                )
            plain, grouped = model_selection.StratifiedKFold, model_selection.StratifiedGroupKFold
        # All repeats share one generator, as in scikit-learn's RepeatedStratifiedKFold.
        random = np.random.RandomState(self.split.seed)
        splitter = (plain if groups is None else grouped)(folds, shuffle=True, random_state=random)
        for _ in range(self.split.repeats):
            for rest, test in splitter.split(rows, strata, groups):
                if not len(test):
                    raise BadInput(
                        f"The groups of {self.split.group} leave one of the {folds} folds empty. "
                        "Lower split.folds, or set split.stratify=false."
                    )
                yield rows[rest], rows[test]

    def _hold_out(self, rows: Array, part: str) -> tuple[Array, Array]:
        """Split off the "test" or "validation" part, and return the remaining rows and the part."""
        from sklearn import model_selection

        share, seed = getattr(self.split, part), self.split.seed
        if share == 0:
            return rows, rows[:0]
        total, available, unit = len(self.distinct), len(rows), "rows"
        if self.groups is not None:
            total = len(np.unique(self.groups[self.distinct]))
            available, unit = len(np.unique(self.groups[rows])), f"groups of {self.split.group}"
        size = math.ceil(share * total)  # as scikit-learn rounds a share
        if size >= available:
            raise BadInput(
                f"split.{part}={share} leaves none of the {total} {unit} to train on. Lower it."
            )
        if self.groups is not None:
            splitter = model_selection.GroupShuffleSplit(1, test_size=size, random_state=seed)
            rest, held_out = next(splitter.split(rows, groups=self.groups[rows]))
            return rows[rest], rows[held_out]
        options = {"test_size": size, "random_state": seed, "shuffle": self.split.kind != "ordered"}
        strata = None if self.strata is None else self.strata[rows]
        try:
            return model_selection.train_test_split(rows, stratify=strata, **options)
        except ValueError:
            if self.lenient:
                return model_selection.train_test_split(rows, **options)
            raise BadInput(
                f"split.{part}={share} takes {size} of {len(rows)} rows, and can't put every class "
                "on both sides. Change the share, or set split.stratify=false."
            ) from None


def _undersample(rows: Array, classes: Array | None, seed: int) -> Array:
    """Return as many rows of each class as the rarest class has, in the table's order."""
    if classes is None:
        raise BadInput("split.undersample needs classes, but this target is a number. Remove it.")
    by_class = [rows[classes[rows] == label] for label in np.unique(classes[rows])]
    random, size = np.random.default_rng(seed), min(map(len, by_class))
    samples = [random.choice(class_rows, size, replace=False) for class_rows in by_class]
    return np.sort(np.concatenate(samples))
