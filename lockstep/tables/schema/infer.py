"""From a user's file to `Examples`, with a line for each decision and the key that changes it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lockstep.config.schema import FileDataset
from lockstep.core.limits import MAX_CATEGORIES
from lockstep.core.text import join_truncated, pluralize, quote_text, redact_quoted, suggest
from lockstep.errors import BadInput
from lockstep.tables.columns import dates
from lockstep.tables.columns.cells import MARKERS, Cells
from lockstep.tables.columns.column import (
    Column,
    Kind,
    about_short_years,
    about_unreadable,
    common_notation,
    commonest_unit,
    guessed_the_century,
    notes_on,
    read_dates,
    read_numbers,
)
from lockstep.tables.columns.labels import category_counts, clean_name, find_name
from lockstep.tables.columns.layout import Layout
from lockstep.tables.examples import Examples
from lockstep.tables.files.body import is_empty
from lockstep.tables.files.header import ExpectedColumns
from lockstep.tables.files.read import ReadOptions, TableFile, read_file
from lockstep.tables.schema.data_warnings import data_warnings
from lockstep.tables.schema.kinds import is_a_code, kind_of, useless
from lockstep.tables.schema.targets import InferredTarget, infer_target

MAX_NOTES = 5
TITLES = {"number": "Numbers", "date": "Dates", "category": "Categories"}


def infer_examples(dataset: FileDataset, group: str | None) -> Examples:
    options = ReadOptions(**dataset.model_dump(include=set(ReadOptions._fields)))
    file = read_file(Path(dataset.path), options, ExpectedColumns([dataset.target]))
    if not dataset.target:
        hint = suggest("", list(file.frame))
        raise BadInput(f"Name the column to predict with dataset.target. {hint}")
    [target] = _named(file, "dataset.target", [dataset.target])
    groups = _named(file, "split.group", [] if group is None else [group])
    if target in groups:
        raise BadInput("split.group names the target, so no test row's value would be learnt.")
    literal = target in _named(file, "dataset.categorical", dataset.categorical)
    if literal and dataset.task == "auto":
        dataset = dataset.model_copy(update={"task": "classification"})
    table = {
        name: Cells(
            column,
            dataset.missing,
            () if literal and name == target else MARKERS,
            file.notation.date_system,
        )
        for name, column in file.frame.items()
    }

    kinds, left_out = _kinds(file, table, dataset, [target, *groups])
    numbers = [table[name] for name in kinds if kinds[name] == "number"]
    mark = common_notation(cells.readings.mark_shown() for cells in [*numbers, table[target]])
    found = infer_target(table[target], dataset, file.notation, mark)
    if not kinds:
        reasons = f" Left out: {_reasons(left_out)} (dataset.keep)." if left_out else ""
        raise BadInput(f"{file.title} has no column to learn from.{reasons}")
    columns, features, notes = _features(file, table, kinds, mark)

    labelled = table[target].by_row(found.labelled)
    grouping = [table[name].by_row(table[name].labels()) for name in groups]
    examples = Examples(
        sha256=file.sha256,
        layout=_layout(file, columns),
        features=features,
        target=found.target,
        actual=table[target].by_row(found.actual),
        missing={name: cells.rows(~cells.filled) / len(labelled) for name, cells in table.items()},
        groups=pd.Series(grouping[0], name=groups[0]).replace("", None) if groups else None,
        labelled=None if labelled.all() else np.flatnonzero(labelled),
    )
    about_classes, *about_target = _about_target(table[target], found)
    decisions = [
        f"{file.title}: {pluralize(len(labelled), 'row')}, {pluralize(len(table), 'column')}.",
        *file.notes,
        about_classes,
        *about_target,
        *_about_columns(examples, left_out),
        *notes,
        *data_warnings(examples),
    ]
    # A stray cell, a title or a footnote may be private. The classes are in the model anyway.
    stored = [line if line == about_classes else redact_quoted(line) for line in decisions]
    return replace(examples, decisions=decisions, stored_decisions=stored)


def _named(file: TableFile, key: str, typed: list[str]) -> list[str]:
    names, found = list(file.frame), []
    for name in typed:
        if (match := find_name(clean_name(name), names)) is None:
            hint = suggest(name, names)
            if file.header is None:
                hint = (
                    f"Its first row looks like data, so its columns go by number, from 0 to "
                    f"{names[-1]}. If that row is a header, give dataset.header=true."
                )
            hint += file.other_sheets
            raise BadInput(f"{key} names {name}, but {file.title} has no such column. {hint}")
        found.append(match)
    return found


def _kinds(
    file: TableFile, table: dict[str, Cells], dataset: FileDataset, others: list[str]
) -> tuple[dict[str, Kind], dict[str, str]]:
    """Of the features, and the reason for each column that was left out unasked."""
    drop, keep, categorical, numeric = (
        set(_named(file, f"dataset.{key}", getattr(dataset, key)))
        for key in ("drop", "keep", "categorical", "numeric")
    )
    if both := categorical & numeric:
        raise BadInput(f"dataset.categorical and dataset.numeric both name {both.pop()}.")
    told: dict[str, Kind] = dict.fromkeys(categorical, "category")
    told |= dict.fromkeys(numeric, "number")
    candidates = [name for name in table if name not in drop and name not in others]
    kinds, left_out = dict[str, Kind](), {}
    for name in candidates:
        cells = table[name]
        kind = told.get(name) or kind_of(cells)
        reason = None if name in keep or name in told else useless(cells, kind)
        if reason and not (reason == "row number" and len(candidates) == 1):
            left_out[name] = reason
        elif kind == "number" and name not in keep and name not in told and is_a_code(cells):
            kinds[name] = "category"
        else:
            kinds[name] = kind
    return kinds, left_out


def _features(
    file: TableFile, table: dict[str, Cells], kinds: dict[str, Kind], mark: str | None
) -> tuple[list[Column], pd.DataFrame, list[str]]:
    days = [table[name].labels().tolist() for name in kinds if kinds[name] == "date"]
    order = common_notation(map(dates.order_shown, days))
    columns, features, notes = [], {}, []
    for name, kind in kinds.items():
        cells = table[name]
        if kind == "category":
            columns.append(Column(name, kind))
            features[name] = cells.by_row(cells.labels())
            continue
        unit = commonest_unit(cells) if kind == "number" else ""
        if kind == "number":
            read = read_numbers(cells, unit, file.notation, mark)
        else:
            read = read_dates(cells, file.notation, order)
            notes += about_short_years(cells, read)
        stray_words = int(read.unreadable.sum())
        century = (read.first_year, guessed_the_century(cells, read))
        columns.append(Column(name, kind, unit, read.notation, stray_words, *century))
        notes += notes_on(read)
        if stray_words:
            told = about_unreadable(cells, read.unreadable, columns[-1])
            notes.append(f"{told} Such cells count as missing (dataset.categorical).")
        features[name] = cells.by_row(read.values)
    if len(notes) > MAX_NOTES + 1:
        notes[MAX_NOTES:] = [f"There are {len(notes) - MAX_NOTES:,} more such notes."]
    return columns, pd.DataFrame(features), notes


def _layout(file: TableFile, columns: list[Column]) -> Layout:
    layout = Layout(
        columns, file.notation.missing, file.notation.separator, code_page=file.code_page
    )
    if file.header is not None:
        written = {clean_name(name): name for name in file.header if name != clean_name(name)}
        return replace(layout, written=written)
    names = list(file.frame)
    while is_empty(file.frame[names[-1]]):  # from a separator at the end of each line
        names.pop()
    return replace(layout, numbered=names)


def _about_target(cells: Cells, found: InferredTarget) -> Iterator[str]:
    classes, values = found.target.classes, found.actual[found.labelled]
    if classes is None:
        kind, positive = f"is a number, from {values.min():g} to {values.max():g}", ""
    else:
        names = [quote_text(each) if isinstance(each, str) else str(each) for each in classes]
        positive = f" The positive one is {names[1]} (dataset.positive)." if len(names) == 2 else ""
        kind = f"has {len(names):,} classes: {join_truncated(names)}"
    yield f"The target {cells.name} {kind} (dataset.task).{positive}"
    yield from found.notes
    if unlabelled := cells.rows(~found.labelled):
        marked = ~found.labelled & (cells.text != "").to_numpy()
        example = f", such as {cells.example(marked)}" if marked.any() else ""
        yield f"Left out {pluralize(unlabelled, 'row')} without a target{example}."


def _about_columns(examples: Examples, left_out: dict[str, str]) -> Iterator[str]:
    columns = sorted(examples.layout.columns, key=lambda column: column.name.casefold())
    for kind, title in TITLES.items():
        if names := [column.name for column in columns if column.kind == kind]:
            key = "dataset.numeric" if kind == "category" else "dataset.categorical"
            yield f"{title}: {join_truncated(names)} ({key})."
    if left_out:
        yield f"Left out: {_reasons(left_out)} (dataset.keep)."
    if gaps := [column.name for column in columns if examples.missing[column.name]]:
        yield f"Missing values in: {join_truncated(gaps)} (dataset.missing)."
    categories = [column.name for column in columns if column.kind == "category"]
    if many := [
        n for n in categories if len(category_counts(examples.features[n])) > MAX_CATEGORIES
    ]:
        yield f"Only the {MAX_CATEGORIES} commonest categories are told apart in: {join_truncated(many)}."


def _reasons(left_out: dict[str, str]) -> str:
    by_reason: dict[str, list[str]] = {}
    for name in sorted(left_out, key=str.casefold):
        by_reason.setdefault(left_out[name], []).append(name)
    return "; ".join(f"{join_truncated(names)}, as {reason}" for reason, names in by_reason.items())
