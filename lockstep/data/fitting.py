"""Learning an `Encoding` from the training rows alone."""

from collections.abc import Iterator
from typing import get_args

import numpy as np
import pandas as pd

from lockstep.config.schema import PreprocessConfig
from lockstep.core.limits import MAX_CATEGORIES
from lockstep.models.encoding import (
    CategoryEncoder,
    DatePart,
    Encoder,
    Encoding,
    NumberEncoder,
    numeric_values,
)
from lockstep.tables.columns.column import Column
from lockstep.tables.columns.labels import MISSING, category_counts
from lockstep_spec import Array

RARE = 5  # a category needs so many rows, or one in a hundred if that is fewer, and at least two
MAX_PIECES = 1024  # over all columns


def encoders_for(
    columns: list[Column],
    features: pd.DataFrame,
    train: Array,
    distinct: Array,
    settings: PreprocessConfig,
) -> list[Encoder]:
    """Fit the encoders of the numbers and dates, and then those of the categories.

    `distinct` is the training rows without copies, since copying a row makes no category common.
    """
    numbers = [column for column in columns if column.kind != "category"]
    pieces = min(settings.pieces, MAX_PIECES // max(1, len(numbers)))
    encoders: list[Encoder] = []
    for column in numbers:
        values = features[column.name].iloc[train]
        for part in _date_parts(values) if column.kind == "date" else [None]:
            encoders.append(_number_encoder(values, part, pieces, settings))
    for column in columns:
        if column.kind == "category":
            encoders.append(_category_encoder(features[column.name].iloc[distinct], settings))
    return encoders


def scaled(
    encoders: list[Encoder], features: pd.DataFrame, train: Array, settings: PreprocessConfig
) -> Encoding:
    offsets, scales = [], []
    for encoder in encoders:
        values = encoder(features[encoder.column].iloc[train])
        offset, scale = offset_and_scale(values, settings.scale)
        if settings.scale in ("standard", "robust") and not settings.scale_sparse:
            _keep_sparse_inputs_small(encoder, values, offset, scale, settings)
        if settings.pieces and settings.scale != "none":
            _keep_within_one(encoder, values, offset, scale, settings)
        offsets += offset.tolist()
        scales += scale.tolist()
    return Encoding(encoders, offsets, scales)


def offset_and_scale(values: Array, how: str) -> tuple[Array, Array]:
    """Of each column. One that doesn't vary is only shifted."""
    match how:
        case "standard":
            offset, spread = values.mean(axis=0), values.std(axis=0)
        case "minmax":
            offset, spread = values.min(axis=0), np.ptp(values, axis=0)
        case "robust":
            low, offset, high = np.percentile(values, [25, 50, 75], axis=0)
            # A column that is mostly one value has no interquartile range, however large the rest.
            spread = np.where(high > low, high - low, values.std(axis=0))
        case _:
            offset = spread = np.zeros(values.shape[1])
    varies = spread > 1e-14 * np.abs(offset)  # by more than the round-off of its mean
    return offset.copy(), np.where(varies, spread, 1.0)


def _keep_sparse_inputs_small(
    encoder: Encoder, values: Array, offset: Array, scale: Array, settings: PreprocessConfig
) -> None:
    """Centre each input that has one value in at least half the rows, and scale it so that the
    other rows are typically 1 away from that value. Any two categories are 1 apart likewise.

    Standardised, an input that differs in one row of a hundred would be ten times as large there
    as an ordinary input, and the network would fit the noise of those few rows.
    """
    if isinstance(encoder, CategoryEncoder) and settings.categories == "one_hot":
        inputs_that_differ = min(2, len(scale))  # two categories share a single input
        offset[:], scale[:] = values.mean(axis=0), inputs_that_differ**0.5
        return
    distances = values - np.quantile(values, 0.5, axis=0, method="lower")
    others = np.count_nonzero(distances, axis=0)
    sparse = (others > 0) & (others <= len(values) / 2)
    offset[sparse] = values[:, sparse].mean(axis=0)
    scale[sparse] = np.sqrt((distances[:, sparse] ** 2).sum(axis=0) / others[sparse])


def _keep_within_one(
    encoder: Encoder, values: Array, offset: Array, scale: Array, settings: PreprocessConfig
) -> None:
    """What lies between 0 and 1 already is centred and not stretched, or a rare category would
    outweigh the rest. A number's pieces together count as much as one such input."""
    if isinstance(encoder, CategoryEncoder):
        if settings.categories == "one_hot":
            offset[:], scale[:] = values.mean(axis=0), 1
    else:
        pieces = max(0, len(encoder.edges) - 1)
        offset[1:], scale[1:] = values.mean(axis=0)[1:], 1
        scale[1 : 1 + pieces] = pieces**0.5


def _date_parts(seconds: pd.Series) -> Iterator[DatePart]:
    for part in get_args(DatePart):
        if part == "days" or pd.Series(numeric_values(seconds, part)).nunique() > 1:
            yield part


def _number_encoder(
    column: pd.Series, part: DatePart | None, pieces: int, settings: PreprocessConfig
) -> NumberEncoder:
    values = numeric_values(column, part)
    known = values[~np.isnan(values)]
    varies, edges = len(known) and np.ptp(known), known[:0]
    if pieces and varies:
        edges = np.unique(np.quantile(known, np.linspace(0, 1, pieces + 1), method="nearest"))
    return NumberEncoder(
        column=str(column.name),
        date_part=part,
        fill=float(np.median(known)) if len(known) else 0.0,
        edges=edges.tolist() if len(edges) > 2 else [],
        clip=(float(known.mean()), settings.clip * float(known.std()))
        if settings.clip and varies
        else None,
        marks_missing=settings.mark_missing and len(known) < len(values) and part in (None, "days"),
    )


def _category_encoder(column: pd.Series, settings: PreprocessConfig) -> CategoryEncoder:
    """Missing values are a category of their own, unless they are rare. Then they count as the
    commonest. A rare or unseen category is the average of the others."""
    counts, name = category_counts(column), str(column.name)
    fewest_rows = min(RARE, max(2, len(column) / 100), counts.max())
    kept = counts[counts >= fewest_rows].head(MAX_CATEGORIES)
    categories = sorted(kept.index)
    if settings.categories == "ordinal":
        names, codes = [name], np.append(np.arange(len(kept)), -1.0)[:, None]
    else:
        names = [f"{name}_{'missing' if each == MISSING else each}" for each in categories]
        codes = np.vstack([np.eye(len(kept)), kept[categories] / kept.sum()])
        if len(kept) == 2:
            names, codes = names[1:], codes[:, 1:]
    return CategoryEncoder(name, categories, kept.index[0], names, codes.tolist())
