"""Turning one split of a table into the arrays that a network trains on."""

from dataclasses import replace

import numpy as np

from lockstep.config.schema import Config
from lockstep.core.arrays import DataSplit, PreparedData, Target
from lockstep.core.limits import MAX_VALUES, check_limit
from lockstep.data.fitting import fit_encoders, fit_scaling, offset_and_scale
from lockstep.data.split import SplitIndices
from lockstep.models.encoding import Encoding
from lockstep.tables.examples import Examples
from lockstep_spec import Array
from lockstep_spec.shapes import vector


def prepare_split(
    examples: Examples, indices: SplitIndices, distinct_train: Array, config: Config
) -> tuple[PreparedData, Encoding]:
    """Fit an encoding on the training rows, and apply it to all three parts of the split.

    `distinct_train` is the training rows without their copies.
    """
    features, actual, target = examples.features, examples.actual, examples.target
    encoders = fit_encoders(examples, indices.train, distinct_train, config.preprocess)

    # The sizes are known now, before any large array exists.
    count, inputs = sum(map(len, indices)), sum(encoder.width for encoder in encoders)
    subject = f"With {count:,} rows and {inputs:,} inputs, the encoded table"
    advice = "Leave out rows, or columns with many categories."
    check_limit(MAX_VALUES, count * (inputs + len(target.classes or ())), subject, "values", advice)
    config.model.check_size(inputs)

    encoding = fit_scaling(encoders, features, indices.train, config.preprocess)
    if target.classes is None and config.preprocess.scale != "none":
        [offset], [scale] = offset_and_scale(actual[indices.train, None].astype(float), "standard")
        target = replace(target, offset=float(offset), scale=float(scale))
    train, validation, test = (
        DataSplit(
            rows, encoding.transform(features, rows), _encode_y(target, actual[rows]), actual[rows]
        )
        for rows in indices
    )
    data = PreparedData(
        train=train,
        validation=validation,
        test=test,
        input_shape=vector(inputs),
        inputs=encoding.names,
        input_offsets=np.array(encoding.offsets),
        input_scales=np.array(encoding.scales),
        target=target,
        missing=examples.missing,
        split_sha256=indices.sha256,
    )
    return data, encoding


def _encode_y(target: Target, actual: Array) -> Array:
    """Return scaled numbers, or one-hot classes. Two classes share a single column."""
    if target.classes is None:
        return (actual[:, None] - target.offset) / target.scale
    classes = target.classes[1:] if len(target.classes) == 2 else target.classes
    return (actual[:, None] == np.array(classes, actual.dtype)).astype(np.float64)
