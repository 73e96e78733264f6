"""Predicting from the text of a CSV file, which is read as the `predict` command reads a file."""

import pandas as pd

from lockstep.errors import BadInput
from lockstep.models.model import Model
from lockstep.tables.columns.column import Notation
from lockstep.tables.files.body import is_empty, parse_rows, with_column_names
from lockstep.tables.files.delimited import Delimited
from lockstep.tables.files.header import ExpectedColumns
from lockstep.tables.files.text import DecodedText

TITLE = "the CSV"


def predict_csv(model: Model, content: bytes) -> pd.DataFrame:
    """Return a row of predictions for each row of the table."""
    notation = Notation(option="the predict command --{} ")
    text = Delimited(
        DecodedText(content, TITLE, None, model.layout.code_page, notation), TITLE, None
    )
    expected = ExpectedColumns(
        [each.name for each in model.layout.columns], bool(model.layout.numbered)
    )
    body = parse_rows(text.rows(), TITLE, None, expected)
    frame = with_training_names(model, with_column_names(body, TITLE), body.header is not None)
    return model.predict_cells(frame, notation._replace(separator=text.separator))


def with_training_names(model: Model, frame: pd.DataFrame, has_header: bool) -> pd.DataFrame:
    """Without headers, only the number of columns can show that the target's is not there."""
    numbered = model.layout.numbered
    if numbered is None or has_header:
        return frame
    width, target = frame.shape[1], model.target.name
    if width == len(numbered) - 1:
        return frame.set_axis([name for name in numbered if name != target], axis=1)
    if width < len(numbered) or not all(
        is_empty(frame[name]) for name in frame if name not in numbered
    ):
        raise BadInput(
            f"It has {width} columns. Without a header it needs the {len(numbered)} of the table "
            "trained on, or those but for the target."
        )
    if width == len(numbered) and target != numbered[-1] and is_empty(frame[numbered[-1]]):
        raise BadInput(
            "Its last column is empty, so it is unclear whether the target's is there. Write NA in "
            "it, or take the separator off the end of each line."
        )
    return frame
