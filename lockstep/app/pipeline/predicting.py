"""From a user's file and a model to a file of predictions."""

from pathlib import Path

import pandas as pd

from lockstep.core.text import quote_text
from lockstep.errors import BadInput
from lockstep.models.csv_text import with_training_names
from lockstep.models.model import Model
from lockstep.tables.files.header import ExpectedColumns
from lockstep.tables.files.read import ReadOptions, TableFile, read_file
from lockstep.tables.files.write import BYTE_ORDER_MARK, to_csv_text, to_parquet_bytes


def read_for(
    model: Model, path: Path, options: ReadOptions
) -> tuple[TableFile, pd.DataFrame, list[str]]:
    """The file, its features, and what the user should know about them."""
    names = [column.name for column in model.layout.columns]
    expected = ExpectedColumns(names, bool(model.layout.numbered), model.layout.code_page)
    file = read_file(path, options, expected, "--{} ")
    try:
        frame = with_training_names(model, file.frame, file.header is not None)
        features, notes = model.read(frame, file.notation)
    except BadInput as error:
        raise BadInput(f"{file.title}: {error}{file.other_sheets}") from None
    return file, features, [*file.notes, *notes]


def code_page_for(out: Path, model: Model, file: TableFile) -> str | None:
    """Return the code page in which the user's text keeps its bytes, or None for UTF-8.

    Text that was read in the wrong code page comes out right if it is written in the same one.
    """
    if out.suffix.lower() == ".parquet":
        return None
    trained, own = model.layout.code_page, file.code_page
    labels = [label for label in map(str, model.target.classes or []) if not label.isascii()]
    if trained and labels and not (own and own.name == trained.name):
        characters = _characters_in(file.frame)
        if all(map(str.isascii, characters)):
            return trained.name
        # If the file has a label's letters too, then the guess was right about them.
        doubtful = [x for x in labels if not all(c.isascii() or c in characters for c in x)]
        if trained.is_guessed and doubtful:
            raise BadInput(
                f"The class {quote_text(doubtful[0])} may be misspelt, since training guessed the "
                f"encoding {trained.name}, and {file.title} has another one. Train again with "
                "dataset.encoding=NAME, or save this file as the training file was saved."
            )
    if own is None:
        return None
    foreign = [x for x in labels if x.encode(own.name, "replace").decode(own.name) != x]
    if foreign and own.is_guessed:
        raise BadInput(
            f"The class {quote_text(foreign[0])} can't be written in {own.name}, which is only a "
            f"guess at the encoding of {file.title}. Give --encoding NAME."
        )
    return None if foreign else own.name


def write_predictions(
    out: Path, table: pd.DataFrame, predictions: pd.DataFrame, code_page: str | None
) -> None:
    """Beside the table's own columns. Any that has the name of a new one gets a suffix."""
    for name in predictions.columns.intersection(table.columns):
        free = f"{name}_input"
        while free in table:
            free += "_input"
        table = table.rename(columns={name: free})
    frame = pd.concat([table.reset_index(drop=True), predictions], axis=1)
    if (suffix := out.suffix.lower()) == ".parquet":
        out.write_bytes(to_parquet_bytes(frame))
        return
    text = to_csv_text(frame, "\t" if suffix == ".tsv" else ",")
    if code_page:
        text = text.removeprefix(BYTE_ORDER_MARK)
    # Only an escape in JSON Lines can give a character that its code page lacks.
    out.write_bytes(text.encode(code_page or "utf-8", "backslashreplace"))


def _characters_in(table: pd.DataFrame) -> set[str]:
    characters = set("".join(table.columns))
    for _, column in table.select_dtypes(exclude="number").items():
        characters.update(*map(str, column.unique()))
    return characters
