"""Fitting a `TableEncoding` on the training rows alone."""

from typing import get_args

import numpy as np
import pandas as pd

from lockstep.config.schema import PreprocessConfig
from lockstep.core.limits import MAX_CATEGORIES
from lockstep.models.encoding import (
    CategoryEncoder,
    DatePart,
    Encoder,
    NumberEncoder,
    TableEncoding,
    encode_blocks,
    numeric_values,
)
from lockstep.tables.columns.labels import MISSING, category_counts
from lockstep.tables.examples import Examples
from lockstep_spec import Array

MIN_CATEGORY_ROWS = 5  # or 1% of the rows if that is fewer, but at least 2
MAX_PIECES = 1024  # over all columns


def fit_encoders(
    examples: Examples, train: Array, distinct_train: Array, settings: PreprocessConfig
) -> list[Encoder]:
    """Fit the encoders of the numeric and date columns, and then those of the categorical ones."""
    columns, features = examples.layout.columns, examples.features
    numeric = [column for column in columns if column.kind != "category"]
    pieces = min(settings.pieces, MAX_PIECES // max(1, len(numeric)))
    encoders: list[Encoder] = []
    for column in numeric:
        values = features[column.name].to_numpy(float)[train]
        for part in get_args(DatePart) if column.kind == "date" else [None]:
            if part in (None, "days") or pd.Series(numeric_values(values, part)).nunique() > 1:
                encoders.append(_fit_number(column.name, values, part, pieces, settings))
    for column in columns:
        if column.kind == "category":  # copies of a row must not make its category look common
            encoders.append(_fit_category(features[column.name].iloc[distinct_train], settings))
    return encoders


def fit_scaling(
    encoders: list[Encoder], features: pd.DataFrame, train: Array, settings: PreprocessConfig
) -> TableEncoding:
    """Fit an offset and a scale for each of the encoders' inputs."""
    offsets, scales = [], []
    for block, inputs in encode_blocks(encoders, features, train):
        ends = np.cumsum([encoder.width for encoder in block])
        for encoder, values in zip(block, np.hsplit(inputs, ends[:-1]), strict=True):
            # The order in memory sets the order of the sums, and so their round-off.
            offset, scale = _input_scaling(encoder, np.ascontiguousarray(values), settings)
            offsets += offset.tolist()
            scales += scale.tolist()
    return TableEncoding(encoders, offsets, scales)


def offset_and_scale(values: Array, method: str) -> tuple[Array, Array]:
    """Return each column's offset and scale. A constant column gets the scale 1."""
    match method:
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
    return offset, np.where(varies, spread, 1.0)


def _input_scaling(
    encoder: Encoder, values: Array, settings: PreprocessConfig
) -> tuple[Array, Array]:
    """Return the offset and scale of each of an encoder's inputs, keeping sparse inputs small.

    Standardised, an input that differs in one row of a hundred would be ten times as large there
    as an ordinary input, and the network would fit the noise of those few rows.
    """
    offset, scale = offset_and_scale(values, settings.scale)
    limit_sparse = settings.scale in ("standard", "robust") and not settings.scale_sparse
    # With pieces, inputs that already lie between 0 and 1 are centred but not stretched.
    keep_unit_range = settings.pieces and settings.scale != "none"
    is_one_hot = isinstance(encoder, CategoryEncoder) and settings.categories == "one_hot"
    if is_one_hot and (limit_sparse or keep_unit_range):
        differing_inputs = min(2, len(scale))  # between two categories; the root puts them 1 apart
        offset[:] = values.mean(axis=0)
        scale[:] = 1 if keep_unit_range else differing_inputs**0.5
    elif limit_sparse:
        # If at least half the rows have one value, put the other rows 1 away from it, as an RMS.
        middle = (len(values) - 1) // 2
        distances = values - np.partition(values, middle, axis=0)[middle]
        others = np.count_nonzero(distances, axis=0)
        sparse = (others > 0) & (others <= len(values) / 2)
        if sparse.any():
            offset[sparse] = values[:, sparse].mean(axis=0)
            scale[sparse] = np.sqrt((distances[:, sparse] ** 2).sum(axis=0) / others[sparse])
    if keep_unit_range and isinstance(encoder, NumberEncoder):
        pieces = max(0, len(encoder.edges) - 1)
        offset[1:], scale[1:] = values.mean(axis=0)[1:], 1
        scale[1 : 1 + pieces] = pieces**0.5  # together they weigh as much as one input
    return offset, scale


def _fit_number(
    name: str, column: Array, part: DatePart | None, pieces: int, settings: PreprocessConfig
) -> NumberEncoder:
    """Learn a numeric column's fill value, piecewise bin edges and clipping range."""
    values = numeric_values(column, part)
    known = values[~np.isnan(values)]
    varies = (pieces or settings.clip) and len(known) and np.ptp(known)
    edges, clip = known[:0], None
    if pieces and varies:
        edges = np.unique(np.quantile(known, np.linspace(0, 1, pieces + 1), method="nearest"))
    if settings.clip and varies:
        clip = (float(known.mean()), settings.clip * float(known.std()))
    return NumberEncoder(
        column=name,
        date_part=part,
        fill=median(known) if len(known) else 0.0,
        edges=edges.tolist() if len(edges) > 2 else [],
        clip=clip,
        marks_missing=settings.mark_missing and len(known) < len(values) and part in (None, "days"),
    )


def median(values: Array) -> float:
    """Return the median by sorting, which NumPy does faster than it selects the middle values."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2 : len(values) // 2 + 1].mean())


def _fit_category(column: pd.Series, settings: PreprocessConfig) -> CategoryEncoder:
    """Fit a column's codes. One-hot, a rare or unseen category gets the average of the others."""
    counts, name = category_counts(column), str(column.name)
    min_rows = min(MIN_CATEGORY_ROWS, max(2, len(column) / 100), max(counts.values()))
    kept = [label for label in counts if counts[label] >= min_rows][:MAX_CATEGORIES]
    categories = sorted(kept)
    if settings.categories == "ordinal":
        names, codes = [name], np.append(np.arange(len(kept)), -1.0)[:, None]
    else:
        names = [f"{name}_{'missing' if label == MISSING else label}" for label in categories]
        rows = np.array([counts[label] for label in categories])
        codes = np.vstack([np.eye(len(kept)), rows / rows.sum()])
        if len(kept) == 2:
            names, codes = names[1:], codes[:, 1:]
    return CategoryEncoder(name, categories, kept[0], names, codes.tolist())
