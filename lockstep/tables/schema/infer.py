"""Turning a user's file into `Examples`, and saying what was inferred and how to change it."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lockstep.config.schema import FileDataset
from lockstep.core.limits import MAX_CATEGORIES
from lockstep.core.text import join_truncated, pluralize, redact_quoted, suggest
from lockstep.errors import BadInput
from lockstep.tables.columns.cells import NA_MARKERS, Cells
from lockstep.tables.columns.column import (
    Column,
    Kind,
    describe_invalid,
    parse_column,
    shared_notations,
)
from lockstep.tables.columns.dates import FIRST_YEAR
from lockstep.tables.columns.labels import category_counts, clean_name, find_name
from lockstep.tables.columns.layout import Layout, features_frame
from lockstep.tables.examples import Examples, check_text_column
from lockstep.tables.files.body import is_empty
from lockstep.tables.files.header import ExpectedColumns
from lockstep.tables.files.read import ReadOptions, TableFile, read_file
from lockstep.tables.schema.data_warnings import data_warnings
from lockstep.tables.schema.kinds import (
    FREE_TEXT,
    infer_kind,
    is_numeric_code,
    is_prose,
    reason_to_drop,
)
from lockstep.tables.schema.pixels import describe_images, find_pixel_columns
from lockstep.tables.schema.targets import describe_task, infer_target

MAX_NOTES = 5
KIND_TITLES = {"number": "Numeric", "date": "Date", "category": "Categorical"}
AS_CATEGORY = "To treat one as a category, add it to the list dataset.categorical."
AS_NUMBER = "To treat one as a number, add it to the list dataset.numeric."


def infer_examples(dataset: FileDataset, group: str | None) -> Examples:
    """Read the user's file, and infer the task and the kind of each column."""
    options = ReadOptions(**dataset.model_dump(include=set(ReadOptions._fields)))
    file = read_file(Path(dataset.path), options, ExpectedColumns([dataset.target]))
    if not dataset.target:
        hint = suggest("", list(file.frame))
        raise BadInput(f"Name the column to predict with dataset.target. {hint}")
    [target] = _find_columns(file, "dataset.target", [dataset.target])
    groups = _find_columns(file, "split.group", [] if group is None else [group])
    if target in groups:
        raise BadInput("split.group names the target. Group the rows by another column.")
    texts = _find_columns(file, "dataset.text", [] if dataset.text is None else [dataset.text])
    is_categorical = target in _find_columns(file, "dataset.categorical", dataset.categorical)
    if is_categorical and dataset.task == "auto":
        dataset = dataset.model_copy(update={"task": "classification"})
    table = {}
    for name, column in file.frame.items():
        has_markers = name not in texts and not (is_categorical and name == target)
        markers = NA_MARKERS if has_markers else ()  # NA is otherwise a word, or a class
        table[name] = Cells(column, dataset.missing, markers, file.notation.date_system)

    excluded = dict.fromkeys(_find_columns(file, "dataset.drop", dataset.drop), "dataset.drop")
    excluded |= {target: "dataset.target"} | dict.fromkeys(groups, "split.group")
    candidates = {name: cells for name, cells in table.items() if name not in excluded}
    kinds, dropped = dict[str, Kind](), dict[str, str]()
    if texts:
        check_text_column(texts[0], excluded)
        kinds = {texts[0]: "text"}
    elif dataset.image:
        pixels = find_pixel_columns(file, list(candidates.values()), dataset.image)
        kinds = dict.fromkeys(pixels, "number")
    else:
        kinds, dropped = _infer_kinds(file, candidates, dataset)
    dropped_lines = list(_describe_dropped(dropped, table, only_columns=not kinds))
    inputs = [(table[name], kind) for name, kind in kinds.items()]
    shared = shared_notations([*inputs, (table[target], "number")])
    inferred = infer_target(table[target], dataset, file.notation, shared["number"])
    if not inputs:
        raise BadInput(" ".join([f"{file.title} has no column to learn from.", *dropped_lines]))
    columns, features, notes = _parse_features(file, inputs, shared)

    labelled, rows = table[target].by_row(inferred.labelled), len(file.frame)
    group_labels = [table[name].by_row(table[name].labels()) for name in groups]
    examples = Examples(
        sha256=file.sha256,
        layout=_build_layout(file, columns, dataset.image_axes),
        features=features,
        target=inferred.target,
        actual=table[target].by_row(inferred.actual),
        missing={name: cells.count_rows(~cells.filled) / rows for name, cells in table.items()},
        groups=pd.Series(group_labels[0], name=groups[0]).replace("", None) if groups else None,
        labelled=None if labelled.all() else np.flatnonzero(labelled),
    )
    task_lines = list(describe_task(table[target], inferred))
    decisions = [
        f"{file.title}: {pluralize(rows, 'row')}, {pluralize(len(table), 'column')}.",
        *file.notes,
        *task_lines,
        *inferred.notes,
        *_describe_inputs(examples, list(candidates), dropped_lines),
        *notes,
        *data_warnings(examples),
    ]
    # A stray cell, a title or a footnote may be private. The classes are in the model anyway.
    stored = [line if line in task_lines else redact_quoted(line) for line in decisions]
    return replace(examples, decisions=decisions, stored_decisions=stored)


def _find_columns(file: TableFile, key: str, names: list[str]) -> list[str]:
    """Return the columns that match the names given for a config key, or raise if one has none."""
    columns, matches = list(file.frame), []
    for name in names:
        if (match := find_name(clean_name(name), columns)) is None:
            hint = suggest(name, columns)
            if file.header is None:
                hint = (
                    "Its first row looks like data, so its columns are numbered from 0 to "
                    f"{columns[-1]}. If that row is a header, add dataset.header=true."
                )
            hint += file.other_sheets
            raise BadInput(f"{key} names {name}, but {file.title} has no such column. {hint}")
        matches.append(match)
    return matches


def _infer_kinds(
    file: TableFile, candidates: dict[str, Cells], dataset: FileDataset
) -> tuple[dict[str, Kind], dict[str, str]]:
    """Return the kind of each input column, and the reason for each one dropped automatically."""
    keep, categorical, numeric = (
        set(_find_columns(file, f"dataset.{key}", getattr(dataset, key)))
        for key in ("keep", "categorical", "numeric")
    )
    if both := categorical & numeric:
        raise BadInput(f"dataset.categorical and dataset.numeric both name {both.pop()}. Keep one.")
    kinds, dropped = dict[str, Kind](), {}
    for name, cells in candidates.items():
        if name in categorical or name in numeric:
            kinds[name] = "category" if name in categorical else "number"
            continue
        kind = infer_kind(cells)
        reason = None if name in keep else reason_to_drop(cells, kind)
        if reason and not (reason == "row number" and len(candidates) == 1):
            dropped[name] = reason
        else:
            is_code = kind == "number" and name not in keep and is_numeric_code(cells)
            kinds[name] = "category" if is_code else kind
    return kinds, dropped


def _parse_features(
    file: TableFile, inputs: list[tuple[Cells, Kind]], shared: dict[Kind, str | None]
) -> tuple[list[Column], pd.DataFrame, list[str]]:
    """Parse the input columns, and return their descriptions, their values and notes on them."""
    columns, features, notes = [], {}, []
    for cells, kind in inputs:
        name, parsed = cells.name, parse_column(cells, kind, file.notation, shared[kind])
        stray_words = int(parsed.invalid.sum())
        guessed = parsed.first_year != FIRST_YEAR and not parsed.four_digit_years
        column = Column(
            name, kind, parsed.unit, parsed.notation, stray_words, parsed.first_year, guessed
        )
        columns.append(column)
        features[name] = cells.by_row(parsed.values)
        if years := parsed.two_digit_years:
            notes.append(f"In {name}, two-digit years were read as {years[0]} to {years[-1]}.")
        if parsed.note and not parsed.notation:  # Nothing in the table showed the decimal mark.
            notes.append(parsed.note)
        if stray_words:
            notes.append(
                f"{describe_invalid(cells, parsed)} Such cells count as missing. To treat the "
                "column as a category, add it to the list dataset.categorical."
            )
    if len(notes) > MAX_NOTES + 1:
        notes[MAX_NOTES:] = [f"{len(notes) - MAX_NOTES:,} more notes like these are not shown."]
    return columns, features_frame(features), notes


def _build_layout(file: TableFile, columns: list[Column], image: tuple[int, ...] | None) -> Layout:
    """Return what a model must remember of the file to read another one like it."""
    written = {clean_name(name): name for name in file.header or [] if name != clean_name(name)}
    numbered = list(file.frame) if file.header is None else None
    while numbered and is_empty(file.frame[numbered[-1]]):  # Each line may end with a separator.
        numbered.pop()
    missing, separator = file.notation.missing, file.notation.separator
    return Layout(columns, missing, separator, numbered, written, file.code_page, image)


def _describe_inputs(
    examples: Examples, candidates: list[str], dropped: list[str]
) -> Iterator[str]:
    """Yield lines that say how the columns were read: as a text, as an image, or one by one."""
    if text := examples.layout.text:
        others = join_truncated([name for name in candidates if name != text])
        unused = f" No other column is used, which leaves out {others}." if others else ""
        yield f"{text} is read as text.{unused}"
        if empty := (examples.features[text] == "").sum():
            rows = pluralize(empty, "row")
            yield f"{text} has no words in {rows}. Such a text counts as one unknown word."
    elif examples.layout.image:
        yield from describe_images(examples.features, examples.layout.image)
    else:
        yield from _describe_columns(examples, dropped)


def _describe_columns(examples: Examples, dropped: list[str]) -> Iterator[str]:
    """Yield lines that list the columns by kind, the dropped ones and those with missing values."""
    columns = sorted(examples.layout.columns, key=lambda column: column.name.casefold())
    for kind, title in KIND_TITLES.items():
        if names := [column.name for column in columns if column.kind == kind]:
            hint = AS_NUMBER if kind == "category" else AS_CATEGORY
            yield f"{title} columns: {join_truncated(names)}. {hint}"
    yield from dropped
    if names := [column.name for column in columns if examples.missing[column.name]]:
        hint = "To treat another value as missing, add it to the list dataset.missing."
        yield f"Columns with missing values: {join_truncated(names)}. {hint}"
    categorical = [column.name for column in columns if column.kind == "category"]
    sizes = {name: len(category_counts(examples.features[name])) for name in categorical}
    if large := join_truncated([name for name in sizes if sizes[name] > MAX_CATEGORIES]):
        yield f"In {large}, only the {MAX_CATEGORIES} most common categories are distinguished."


def _describe_dropped(
    dropped: dict[str, str], table: dict[str, Cells], only_columns: bool
) -> Iterator[str]:
    """Yield a line that lists the dropped columns, and a hint if one could be read as text."""
    by_reason: dict[str, list[str]] = {}
    for name in sorted(dropped, key=str.casefold):
        by_reason.setdefault(dropped[name], []).append(name)
    listed = "; ".join(f"{join_truncated(names)} ({reason})" for reason, names in by_reason.items())
    if listed:
        yield f"Dropped columns: {listed}. To keep one, add it to the list dataset.keep."
    for name in by_reason.get(FREE_TEXT, []):
        if is_prose(table[name]) or (only_columns and len(dropped) == 1):
            override = shlex.quote(f"dataset.text={name}")
            yield f"To learn from the text in {name}, and from no other column, add {override}."
