"""One split's arrays."""

from dataclasses import replace

import numpy as np

from lockstep.config.schema import PreprocessConfig
from lockstep.core.arrays import DataSplit, PreparedData, Target
from lockstep.core.limits import MAX_VALUES, check_limit
from lockstep.data.fitting import encoders_for, offset_and_scale, scaled
from lockstep.data.split import SplitIndices
from lockstep.models.encoding import Encoder, Encoding
from lockstep.tables.examples import Examples
from lockstep_spec import Array


def encoders_of(
    examples: Examples, rows: SplitIndices, distinct: Array, settings: PreprocessConfig
) -> tuple[list[Encoder], int]:
    """And how many inputs they make. That is known before any large array exists."""
    encoders = encoders_for(
        examples.layout.columns, examples.features, rows.train, distinct, settings
    )
    inputs = sum(len(encoder.names) for encoder in encoders)
    count, outputs = sum(map(len, rows)), len(examples.target.classes or ())
    subject = f"With {count:,} rows and {inputs:,} inputs, the encoded table"
    advice = "Leave out rows, or columns with many categories."
    check_limit(MAX_VALUES, count * (inputs + outputs), subject, "values", advice)
    return encoders, inputs


def prepare(
    examples: Examples, rows: SplitIndices, encoders: list[Encoder], settings: PreprocessConfig
) -> tuple[PreparedData, Encoding]:
    features, actual = examples.features, examples.actual
    encoding = scaled(encoders, features, rows.train, settings)
    target = examples.target
    if target.classes is None and settings.scale != "none":
        [offset], [scale] = offset_and_scale(actual[rows.train, None].astype(float), "standard")
        target = replace(target, offset=float(offset), scale=float(scale))
    train, validation, test = (
        DataSplit(part, encoding.inputs(features, part), _y(target, actual[part]), actual[part])
        for part in rows
    )
    data = PreparedData(
        train=train,
        validation=validation,
        test=test,
        inputs=encoding.names,
        input_offsets=np.array(encoding.offsets),
        input_scales=np.array(encoding.scales),
        target=target,
        missing=examples.missing,
        split_sha256=rows.sha256,
    )
    return data, encoding


def _y(target: Target, actual: Array) -> Array:
    if target.classes is None:
        return (actual[:, None] - target.offset) / target.scale
    classes = target.classes[1:] if len(target.classes) == 2 else target.classes
    return (actual[:, None] == np.array(classes, actual.dtype)).astype(np.float64)
