"""Turning one split of a table into the arrays that a network trains on."""

from dataclasses import replace

import numpy as np

from lockstep.config.schema import Config
from lockstep.core.arrays import DataSplit, PreparedData, Target
from lockstep.core.limits import MAX_VALUES, check_limit
from lockstep.data.fitting import fit_encoders, fit_scaling, offset_and_scale
from lockstep.data.fitting_images import fit_images
from lockstep.data.fitting_texts import fit_texts
from lockstep.data.split import SplitIndices
from lockstep.models.encoding import Encoding, TableEncoding
from lockstep.models.texts import TextEncoding
from lockstep.tables.examples import Examples
from lockstep_spec import Array


def prepare_split(
    examples: Examples, indices: SplitIndices, distinct_train: Array, config: Config
) -> tuple[PreparedData, Encoding]:
    """Fit an encoding on the training rows, and apply it to all three parts of the split.

    `distinct_train` is the training rows without their copies.
    """
    features, actual, target = examples.features, examples.actual, examples.target
    encoding = _fit_encoding(examples, indices, distinct_train, config)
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
        input_shape=encoding.shape,
        inputs=encoding.names if isinstance(encoding, TableEncoding) else [],
        input_offsets=np.array(0 if isinstance(encoding, TextEncoding) else encoding.offsets),
        input_scales=np.array(1 if isinstance(encoding, TextEncoding) else encoding.scales),
        target=target,
        missing=examples.missing,
        split_sha256=indices.sha256,
    )
    return data, encoding


def takes_images(config: Config) -> bool:
    """Return whether the inputs are images. For a dense model, pixels are ordinary columns."""
    return bool(config.dataset.image) and not config.model.is_dense


def _fit_encoding(
    examples: Examples, indices: SplitIndices, distinct_train: Array, config: Config
) -> Encoding:
    """Fit the kind of encoding that the config asks for, unless its arrays would be too large."""
    features, layout, count = examples.features, examples.layout, sum(map(len, indices))

    def check_size(inputs: int, advice: str) -> None:
        subject = f"With {count:,} rows and {inputs:,} inputs, the encoded table"
        values = count * (inputs + len(examples.target.classes or ()))
        check_limit(MAX_VALUES, values, subject, "values", advice)

    if layout.text:
        encoding = fit_texts(features[layout.text], distinct_train, config.dataset)
        check_size(encoding.length, "Leave out rows, or lower dataset.max_length.")
        return encoding
    if takes_images(config):
        check_size(len(layout.columns), "Leave out rows.")
        return fit_images(layout, features, indices.train, config.preprocess.scale)
    encoders = fit_encoders(examples, indices.train, distinct_train, config.preprocess)
    inputs = sum(encoder.width for encoder in encoders)
    check_size(inputs, "Leave out rows, or columns with many categories.")
    config.model.check_size(inputs)
    return fit_scaling(encoders, features, indices.train, config.preprocess)


def _encode_y(target: Target, actual: Array) -> Array:
    """Return scaled numbers, or one-hot classes. Two classes share a single column."""
    if target.classes is None:
        return (actual[:, None] - target.offset) / target.scale
    classes = target.classes[1:] if len(target.classes) == 2 else target.classes
    return (actual[:, None] == np.array(classes, actual.dtype)).astype(np.float64)
