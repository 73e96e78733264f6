"""The target: classes or a number, and the rows that have one."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lockstep.config.schema import FileDataset
from lockstep.core.arrays import Target, sort_classes
from lockstep.core.limits import MAX_CLASSES, check_limit
from lockstep.core.text import join_truncated, pluralize, quote_text, suggest
from lockstep.errors import BadInput
from lockstep.tables.columns.cells import Cells
from lockstep.tables.columns.column import (
    Notation,
    are_numbers,
    commonest_unit,
    notes_on,
    read_numbers,
)
from lockstep.tables.columns.labels import canonical_spellings, label_key
from lockstep.tables.schema.kinds import FEW, kind_of, mostly
from lockstep_spec import Array

MIN_ROWS = 10
CLASS_NAME = re.compile(r"class|label|category", re.IGNORECASE)
YES = ("yes", "true", "positive")
NO = ("no", "false", "negative", "0")
NEGATION = r"(not|non|no)[ _-]?"
# These mean something else beside other labels: 1 and 2 are mere codes, and F and M are sexes.
YES_AND_NO = (("1", "-1"), ("+1", "-1"), ("y", "n"), ("t", "f"), ("pos", "neg"))
MARKERS_LIKE_LABELS = ("na", "n/a", "nan", "nat", "null")
CODE = re.compile(r"[A-Z]{2,5}")


class InferredTarget(NamedTuple):
    target: Target
    actual: Array  # for each distinct cell
    labelled: Array
    notes: list[str]


def infer_target(
    cells: Cells, dataset: FileDataset, notation: Notation, mark: str | None
) -> InferredTarget:
    numeric = mostly(cells, are_numbers(cells)) and not _are_padded(cells)
    # Beside 1, 2 and 3, None may well be a class.
    has_a_class_of_none = cells.stated.sum() <= FEW and "none" in map(label_key, cells.labels())
    if dataset.task == "regression" or (numeric and not has_a_class_of_none):
        found = _of_numbers(cells, dataset, notation, mark)
    elif dataset.task == "auto" and kind_of(cells) == "date":
        raise BadInput(f"The target {cells.name} holds dates. Make a number of it, such as days.")
    else:
        found = _of_labels(cells)
        _require_no_class_to_be_lost(cells, found, dataset)

    if (rows := cells.rows(found.labelled)) < MIN_ROWS:
        raise BadInput(
            f"Too few rows: {cells.name} has a value in {pluralize(rows, 'row')}, and training "
            f"needs at least {MIN_ROWS}."
        )
    if len(values := np.unique(found.actual[found.labelled])) < 2:
        raise BadInput(
            f"The target {cells.name} has only one class or value, {quote_text(str(values[0]))}, so "
            "there is nothing to learn."
        )
    if classes := found.target.classes:
        advice = "Is it the right column? For a number, give dataset.task=regression."
        check_limit(MAX_CLASSES, len(classes), f"The target {cells.name}", "classes", advice)
        if 2 * len(classes) > rows:
            raise BadInput(
                f"Too few rows: the target {cells.name} has {len(classes):,} classes in {rows:,} "
                f"rows. {advice}"
            )
    if dataset.positive is not None:
        return _with_positive(found, dataset.positive)
    if classes and len(classes) == 2:
        return _with_positive(found, str(_likely_positive(cells, found, classes)))
    return found


def _likely_positive(cells: Cells, found: InferredTarget, classes: list[Any]) -> Any:
    """Return the class whose label says yes, or whose opposite says no, or else the rarer one."""
    labels = [label_key(str(each)) for each in classes]
    says_yes = [
        label in YES
        or other in NO
        or (label, other) in YES_AND_NO
        or re.fullmatch(NEGATION + re.escape(label), other) is not None
        for label, other in (labels, labels[::-1])
    ]
    if says_yes.count(True) == 1:
        return classes[says_yes.index(True)]
    first, second = (cells.rows(found.labelled & (found.actual == each)) for each in classes)
    return classes[0] if first < second else classes[1]


def _require_no_class_to_be_lost(cells: Cells, found: InferredTarget, dataset: FileDataset) -> None:
    """NA may mean North America. Ask if it stands among such codes, or is as common as a class."""
    labels = found.actual[found.labelled]
    if not len(labels) or set(map(label_key, map(str, labels))) <= {"true", "false", "yes", "no"}:
        return
    are_codes = all(map(CODE.fullmatch, labels))
    rarest = pd.Series(cells.counts[found.labelled]).groupby(labels).sum().min()
    text, declared = cells.text.str.lower(), [each.lower() for each in dataset.missing]
    for marker in MARKERS_LIKE_LABELS:
        marked = (text == marker).to_numpy() & ~cells.filled
        rows = cells.rows(marked)
        if rows and marker not in declared and (are_codes or rows >= rarest):
            written = cells.text[marked.argmax()]
            raise BadInput(
                f"The target {cells.name} is {quote_text(written)} in {pluralize(rows, 'row')}, which "
                f"could be a class or a missing value. For a class, give dataset.categorical="
                f"{cells.name}. To leave those rows out, give dataset.missing={written}."
            )


def _are_padded(cells: Cells) -> bool:
    """As the codes 007 and 120 are, to one width."""
    text = cells.text[cells.stated]
    return text.str.fullmatch("0[0-9]+").any() and text.str.len().nunique() == 1


def _of_numbers(
    cells: Cells, dataset: FileDataset, notation: Notation, mark: str | None
) -> InferredTarget:
    read = read_numbers(cells, commonest_unit(cells), notation, mark)
    if read.unreadable.any():
        if dataset.task == "classification":
            return _of_labels(cells)
        raise BadInput(
            f"The target {cells.name} has {cells.example(read.unreadable)}, which is no number. "
            "Correct it, list it in dataset.missing, or give dataset.task=classification."
        )
    labelled = ~np.isnan(read.values)
    values = np.unique(read.values[labelled])
    are_whole = bool((values == np.round(values)).all() and (np.abs(values) < 2**53).all())
    most = min(100 if CLASS_NAME.search(cells.name) else FEW, cells.rows(labelled) / 3)
    are_classes = len(values) == 2 or (are_whole and len(values) <= most)
    if dataset.task == "regression" or (dataset.task == "auto" and not are_classes):
        return InferredTarget(Target(cells.name), read.values, labelled, notes_on(read))
    # As numbers, 1.1 and 1.10 would be one class.
    if commonest_unit(cells) or len(set(map(label_key, cells.labels()[labelled]))) > len(values):
        return _of_labels(cells)
    kind = int if are_whole else float
    actual = np.nan_to_num(read.values).astype(kind)
    return InferredTarget(Target(cells.name, values.astype(kind).tolist()), actual, labelled, [])


def _of_labels(cells: Cells) -> InferredTarget:
    labels, counts = cells.labels(), dict[str, int]()
    for label, count in zip(labels[cells.filled], cells.counts[cells.filled], strict=True):
        counts[label] = counts.get(label, 0) + count
    usual = canonical_spellings(counts)
    merged = [
        f"{quote_text(label)} as {quote_text(usual[label])}"
        for label in usual
        if usual[label] != label
    ]
    notes = [f"In {cells.name}, took {join_truncated(merged, 3)}."] if merged else []
    rows = pd.Series(counts, dtype=int).groupby(usual).sum()
    if once := [quote_text(label) for label in rows.index[rows == 1]]:
        notes.append(
            f"In {cells.name}, only one row has {join_truncated(once, 3)}. If that is no class, correct "
            "the file, since a model stores every class."
        )
    actual = np.array([usual.get(label, "") for label in labels], object)
    classes: list[Any] = sort_classes(set(usual.values()))
    if cells.is_boolean:
        actual, classes = actual == "True", [label == "True" for label in classes]
    return InferredTarget(Target(cells.name, classes), actual, cells.filled, notes)


def _with_positive(found: InferredTarget, positive: str) -> InferredTarget:
    """The positive class is the second."""
    name, classes = found.target.name, found.target.classes or []
    if len(classes) != 2:
        kind = f"has {len(classes)}" if classes else "is a number"
        raise BadInput(f"dataset.positive needs two classes, but the target {name} {kind}.")
    labels = list(map(str, classes))
    matches = [label == positive for label in labels]
    if not any(
        matches := matches
        if any(matches)
        else [label_key(positive) == label_key(x) for x in labels]
    ):
        raise BadInput(f"{name} has no class {positive}. {suggest(positive, labels)}")
    return found._replace(target=Target(name, classes if matches[1] else classes[::-1]))
