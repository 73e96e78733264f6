"""Predicting from the text of a CSV file, which is read as the `predict` command reads a file."""

import pandas as pd

from lockstep.models.model import Model
from lockstep.tables.columns.column import Notation
from lockstep.tables.files.body import parse_rows, with_column_names
from lockstep.tables.files.delimited import DelimitedReader
from lockstep.tables.files.header import ExpectedColumns
from lockstep.tables.files.text import DecodedText

TITLE = "the CSV"


def predict_csv(model: Model, content: bytes) -> pd.DataFrame:
    """Return a row of predictions for each row of the table."""
    notation = Notation(option="the predict command with --{} ")
    expected = ExpectedColumns.of_model(model.layout)
    decoded = DecodedText(content, TITLE, None, expected.code_page, notation)
    text = DelimitedReader(decoded, TITLE, None, expected.text)
    body = parse_rows(text.rows(), TITLE, None, expected)
    frame = model.with_training_names(with_column_names(body, TITLE), body.header is not None)
    return model.predict_cells(frame, notation._replace(separator=text.separator))
