"""Predicting from the text of a CSV file, which is read as the `predict` command reads a file."""

import pandas as pd

from lockstep.errors import BadInput
from lockstep.models.model import Model
from lockstep.tables.columns.column import Notation
from lockstep.tables.files.body import is_empty, parse_rows, with_column_names
from lockstep.tables.files.delimited import DelimitedReader
from lockstep.tables.files.header import ExpectedColumns
from lockstep.tables.files.text import DecodedText

TITLE = "the CSV"


def predict_csv(model: Model, content: bytes) -> pd.DataFrame:
    """Return a row of predictions for each row of the table."""
    notation = Notation(option="the predict command with --{} ")
    layout = model.layout
    text = DelimitedReader(
        DecodedText(content, TITLE, None, layout.code_page, notation), TITLE, None
    )
    expected = ExpectedColumns([column.name for column in layout.columns], bool(layout.numbered))
    body = parse_rows(text.rows(), TITLE, None, expected)
    frame = with_training_names(model, with_column_names(body, TITLE), body.header is not None)
    return model.predict_cells(frame, notation._replace(separator=text.separator))


def with_training_names(model: Model, frame: pd.DataFrame, has_header: bool) -> pd.DataFrame:
    """Name the columns of a table without a header as in training. It may lack the target."""
    names = model.layout.numbered
    if names is None or has_header:
        return frame
    width, target = frame.shape[1], model.target.name
    if width == len(names) - 1:  # only the number of columns can show that the target is left out
        return frame.set_axis([name for name in names if name != target], axis=1)
    if width < len(names) or not all(is_empty(frame[name]) for name in frame if name not in names):
        raise BadInput(
            f"The table has {width} columns and no header. It needs the same {len(names)} columns "
            "as the training table, or all of them except the target."
        )
    if width == len(names) and target != names[-1] and is_empty(frame[names[-1]]):
        raise BadInput(
            "The last column is empty, so it is unclear whether the table includes the target. "
            "Write NA in that column, or remove the separator from the end of each line."
        )
    return frame
