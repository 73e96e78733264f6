"""Fitting an `ImageEncoding` on the training rows alone."""

import numpy as np
import pandas as pd

from lockstep.data.fitting import median, offset_and_scale
from lockstep.models.images import ImageEncoding, largest_magnitude, take_pixels
from lockstep.tables.columns.layout import Layout
from lockstep_spec import Array


def fit_images(layout: Layout, features: pd.DataFrame, train: Array, method: str) -> ImageEncoding:
    """Fit one fill value, offset and scale for each channel, from the pixels that aren't missing.

    A convolution looks for the same pattern everywhere, so all positions must be scaled alike.
    """
    assert layout.image
    names = [column.name for column in layout.columns]
    pixels = take_pixels(features, names, train)
    fills, offsets, scales = [], [], []
    for channel in pixels.reshape(-1, layout.image[-1]).T:
        missing = np.isnan(channel)
        known = channel[~missing] if missing.any() else channel
        known = known if len(known) else np.zeros(1)
        [offset], [scale] = offset_and_scale(known[:, None], method)
        fills.append(median(known))
        offsets.append(float(offset))
        scales.append(float(scale))
    return ImageEncoding(names, layout.image, fills, offsets, scales, largest_magnitude(pixels))
