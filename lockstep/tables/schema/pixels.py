"""Finding the columns that hold the pixels of `dataset.image`."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from lockstep.core.text import pluralize
from lockstep.tables.columns.cells import Cells
from lockstep.tables.columns.column import number_mask
from lockstep.tables.examples import check_pixel_columns
from lockstep.tables.files.read import TableFile
from lockstep.tables.schema.kinds import nearly_all, reason_to_drop


def find_pixel_columns(file: TableFile, columns: list[Cells], image: list[int]) -> list[str]:
    """Return the names of these columns, or raise `BadInput` if they don't make up an image."""
    needed = math.prod(image)
    while file.header is None and len(columns) > needed and not columns[-1].filled.any():
        columns = columns[:-1]  # Each line may end with a separator.
    others = [
        cells.name
        for cells in columns
        if (cells.has_value.any() and not nearly_all(cells, number_mask(cells)))
        or (len(columns) > needed and reason_to_drop(cells, "number") not in (None, "constant"))
    ]
    names = [cells.name for cells in columns]
    check_pixel_columns(file.title, names, image, others)
    return names


def describe_images(features: pd.DataFrame, axes: tuple[int, ...]) -> Iterator[str]:
    """Yield lines that say how the columns make up an image, and what replaces a missing pixel."""
    height, width, channels = axes
    order = "row by row" + (f", with a pixel's {channels} channels side by side" * (channels > 1))
    first, last = features.columns[[0, -1]]
    yield f"The columns {first} to {last} are images of {height}x{width} pixels, {order}."
    if missing := int(np.count_nonzero(np.isnan(features.to_numpy()))):
        yield (
            f"Found {pluralize(missing, 'missing pixel')}. Each gets the median of its channel in "
            "the training rows or, with a dense model, that of its column."
        )
