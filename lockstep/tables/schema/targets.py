"""Inferring whether the target holds classes or numbers, and which class is the positive one."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lockstep.config.schema import FileDataset
from lockstep.core.arrays import Target, sort_classes
from lockstep.core.limits import MAX_CLASSES, check_limit
from lockstep.core.text import join_truncated, pluralize, quote_text, suggest
from lockstep.errors import BadInput
from lockstep.tables.columns.cells import Cells
from lockstep.tables.columns.column import Notation, number_mask, parse_column
from lockstep.tables.columns.labels import canonical_spellings, label_key
from lockstep.tables.schema.kinds import FEW_VALUES, infer_kind, nearly_all
from lockstep_spec import Array

MIN_ROWS = 10
CLASS_NAME = re.compile(r"class|label|category", re.IGNORECASE)
YES = ("yes", "true", "positive")
NO = ("no", "false", "negative", "0")
NEGATION = r"(not|non|no)[ _-]?"
# These mean yes and no only as pairs: 1 and 2 are just codes, and F and M are sexes.
YES_AND_NO = (("1", "-1"), ("+1", "-1"), ("y", "n"), ("t", "f"), ("pos", "neg"))
AMBIGUOUS_MARKERS = ("na", "n/a", "nan", "nat", "null")
CODE = re.compile(r"[A-Z]{2,5}")


class InferredTarget(NamedTuple):
    target: Target
    actual: Array  # the target's value for each distinct cell
    labelled: Array  # a mask of the distinct cells that aren't missing
    notes: list[str]


def infer_target(
    cells: Cells, dataset: FileDataset, notation: Notation, mark: str | None
) -> InferredTarget:
    """Parse the target as classes or as numbers, and raise if it can't be trained on."""
    name = cells.name
    is_numeric = nearly_all(cells, number_mask(cells)) and not _are_zero_padded(cells)
    # Among a few values such as 1, 2 and 3, None is probably a class.
    has_none = cells.has_value.sum() <= FEW_VALUES and "none" in map(label_key, cells.labels())
    if dataset.task == "regression" or (is_numeric and not has_none):
        inferred = _from_numbers(cells, dataset.task, notation, mark)
    elif dataset.task == "auto" and infer_kind(cells) == "date":
        raise BadInput(f"The target {name} holds dates. Convert them to numbers, such as days.")
    else:
        inferred = _from_labels(cells)
        _check_ambiguous_markers(cells, inferred, dataset.missing)

    if (rows := cells.count_rows(inferred.labelled)) < MIN_ROWS:
        raise BadInput(
            f"Too few rows: {name} has a value in {pluralize(rows, 'row')}, and training needs at "
            f"least {MIN_ROWS}."
        )
    if len(values := np.unique(inferred.actual[inferred.labelled])) < 2:
        value = quote_text(str(values[0]))
        raise BadInput(f"The target {name} has only one value, {value}. It needs at least two.")
    if classes := inferred.target.classes:
        advice = "Check dataset.target. To predict a number, add dataset.task=regression."
        check_limit(MAX_CLASSES, len(classes), f"The target {name}", "classes", advice)
        if 2 * len(classes) > rows:
            counts = f"{len(classes):,} classes in {rows:,} rows"
            raise BadInput(f"Too few rows: the target {name} has {counts}. {advice}")
    if unlabelled := cells.count_rows(~inferred.labelled):
        markers = ~inferred.labelled & (cells.text != "").to_numpy()
        example = f", such as {cells.quote_first(markers)}" if markers.any() else ""
        inferred.notes.append(f"Dropped {pluralize(unlabelled, 'row')} without a target{example}.")
    if dataset.positive is not None:
        return _with_positive(inferred, dataset.positive)
    if classes and len(classes) == 2:
        return _with_positive(inferred, str(_infer_positive(cells, inferred, classes)))
    return inferred


def describe_task(cells: Cells, inferred: InferredTarget) -> Iterator[str]:
    """Yield lines that give the target's range or classes, and the keys that change the task."""
    subject, classes = f"The target {cells.name}", inferred.target.classes
    if classes is None:
        values = inferred.actual[inferred.labelled]
        hint = "To treat its values as classes, add dataset.task=classification."
        yield f"{subject} is a number, from {values.min():g} to {values.max():g}. {hint}"
        return
    labels = [quote_text(label) if isinstance(label, str) else str(label) for label in classes]
    has_numbers = number_mask(cells).any()
    hint = " To treat it as a number, add dataset.task=regression." if has_numbers else ""
    yield f"{subject} has {len(labels):,} classes: {join_truncated(labels)}.{hint}"
    if len(labels) == 2:
        yield f"The positive class is {labels[1]}. To change it, add dataset.positive=CLASS."


def _from_numbers(cells: Cells, task: str, notation: Notation, mark: str | None) -> InferredTarget:
    """Parse a numeric target. It holds classes if it has two values, or just a few integers."""
    parsed = parse_column(cells, "number", notation, mark)
    if parsed.invalid.any():
        if task == "classification":
            return _from_labels(cells)
        raise BadInput(
            f"The target {cells.name} has {cells.quote_first(parsed.invalid)}, which is not a "
            "number. Correct it, list it in dataset.missing, or add dataset.task=classification."
        )
    labelled = ~np.isnan(parsed.values)
    values = np.unique(parsed.values[labelled])
    are_integers = bool((values == np.round(values)).all() and (np.abs(values) < 2**53).all())
    max_classes = 100 if CLASS_NAME.search(cells.name) else FEW_VALUES
    are_few = len(values) <= min(max_classes, cells.count_rows(labelled) / 3)
    are_classes = len(values) == 2 or (are_integers and are_few)
    if task == "regression" or (task == "auto" and not are_classes):
        notes = [parsed.note] if parsed.note and not parsed.notation else []
        return InferredTarget(Target(cells.name), parsed.values, labelled, notes)
    # As numbers, 1.1 and 1.10 would be one class.
    if parsed.unit or len(set(map(label_key, cells.labels()[labelled]))) > len(values):
        return _from_labels(cells)
    dtype = int if are_integers else float
    actual = np.nan_to_num(parsed.values).astype(dtype)
    return InferredTarget(Target(cells.name, values.astype(dtype).tolist()), actual, labelled, [])


def _from_labels(cells: Cells) -> InferredTarget:
    """Parse a target of text or booleans as classes, merging the spellings of each."""
    labels, counts = cells.labels(), dict[str, int]()
    for label, count in zip(labels[cells.filled], cells.counts[cells.filled], strict=True):
        counts[label] = counts.get(label, 0) + count
    spellings = canonical_spellings(counts)
    merged = [f"{quote_text(a)} into {quote_text(b)}" for a, b in spellings.items() if a != b]
    notes = [f"Merged spellings in {cells.name}: {join_truncated(merged, 3)}."] if merged else []
    class_counts = pd.Series(counts, dtype=int).groupby(spellings).sum()
    if rare := [quote_text(label) for label in class_counts.index[class_counts == 1]]:
        notes.append(
            f"In {cells.name}, only one row has {join_truncated(rare, 3)}. If that is not a real "
            "class, correct the file, since the model stores the name of every class."
        )
    actual = np.array([spellings.get(label, "") for label in labels], object)
    classes: list[Any] = sort_classes(set(spellings.values()))
    if cells.is_boolean:
        actual, classes = actual == "True", [label == "True" for label in classes]
    return InferredTarget(Target(cells.name, classes), actual, cells.filled, notes)


def _are_zero_padded(cells: Cells) -> bool:
    """Return whether the cells are codes that are padded to one width, such as 007 and 120."""
    text = cells.text[cells.has_value]
    return text.str.fullmatch("0[0-9]+").any() and text.str.len().nunique() == 1


def _check_ambiguous_markers(cells: Cells, inferred: InferredTarget, missing: list[str]) -> None:
    """Raise if a marker such as NA may be a class: it is among codes, or as common as one."""
    labels = inferred.actual[inferred.labelled]
    if set(map(label_key, map(str, labels))) <= {"true", "false", "yes", "no"}:
        return
    are_codes = all(map(CODE.fullmatch, labels))
    rarest = pd.Series(cells.counts[inferred.labelled]).groupby(labels).sum().min()
    text, declared = cells.text.str.lower(), [marker.lower() for marker in missing]
    for marker in AMBIGUOUS_MARKERS:
        mask = (text == marker).to_numpy() & ~cells.filled
        rows = cells.count_rows(mask)
        if rows and marker not in declared and (are_codes or rows >= rarest):
            name, written = cells.name, cells.text[mask.argmax()]
            raise BadInput(
                f"The target {name} is {quote_text(written)} in {pluralize(rows, 'row')}, which "
                "could be a class or a missing value. To keep it as a class, add "
                f"dataset.categorical={name}. To drop those rows, add dataset.missing={written}."
            )


def _infer_positive(cells: Cells, inferred: InferredTarget, classes: list[Any]) -> Any:
    """Return the class whose label says yes, or whose opposite says no, or else the rarer one."""
    labels = [label_key(str(label)) for label in classes]
    says_yes = [
        label in YES
        or other in NO
        or (label, other) in YES_AND_NO
        or re.fullmatch(NEGATION + re.escape(label), other) is not None
        for label, other in (labels, labels[::-1])
    ]
    if says_yes.count(True) == 1:
        return classes[says_yes.index(True)]
    rows = [cells.count_rows(inferred.labelled & (inferred.actual == label)) for label in classes]
    return classes[0] if rows[0] < rows[1] else classes[1]


def _with_positive(inferred: InferredTarget, positive: str) -> InferredTarget:
    """Return the target with its two classes ordered so that the positive one is second."""
    name, classes = inferred.target.name, inferred.target.classes or []
    if len(classes) != 2:
        problem = f"has {len(classes)}" if classes else "is a number"
        raise BadInput(f"dataset.positive needs two classes, but the target {name} {problem}.")
    labels = list(map(str, classes))
    key = str if positive in labels else label_key  # An exact match wins.
    matches = [key(label) == key(positive) for label in labels]
    if not any(matches):
        raise BadInput(f"{name} has no class {positive}. {suggest(positive, labels)}")
    return inferred._replace(target=Target(name, classes if matches[1] else classes[::-1]))
