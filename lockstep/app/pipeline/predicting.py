"""Reading a user's file for a model, and writing it back with the predictions."""

from pathlib import Path

import pandas as pd

from lockstep.core.arrays import Target
from lockstep.core.text import quote_text, suggest
from lockstep.errors import BadInput
from lockstep.models.model import Model
from lockstep.tables.columns.labels import clean_name, find_name
from lockstep.tables.files.header import ExpectedColumns
from lockstep.tables.files.read import ReadOptions, TableFile, read_file
from lockstep.tables.files.write import BYTE_ORDER_MARK, to_csv_text, to_parquet_bytes


def read_features(
    model: Model, path: Path, options: ReadOptions
) -> tuple[TableFile, pd.DataFrame, list[str]]:
    """Return the file, its features as the model takes them, and notes for the user."""
    file = read_file(path, options, ExpectedColumns.of_model(model.layout), "--{} ")
    try:
        frame = model.with_training_names(file.frame, file.header is not None)
        features, notes = model.parse_features(frame, file.notation)
    except BadInput as error:
        raise BadInput(f"{file.title}: {error}{file.other_sheets}") from None
    return file, features, [*file.notes, *notes]


def select_columns(file: TableFile, names: list[str] | None) -> pd.DataFrame:
    """Return the file's columns that `--columns` names, in that order, or without it all."""
    if not names:
        return file.frame
    columns, matches = list(file.frame), []
    for name in names:
        # Commas separate names, unless a column has this very name.
        for part in [name] if find_name(clean_name(name), columns) else name.split(","):
            if (match := find_name(clean_name(part), columns)) is None:
                hint = suggest(part, columns)
                raise BadInput(
                    f"--columns names {part}, but {file.title} has no such column. {hint}"
                )
            matches.append(match)
    return file.frame[list(dict.fromkeys(matches))]


def as_submission(predictions: pd.DataFrame, target: Target, probability: bool) -> pd.DataFrame:
    """Return only the prediction or the probabilities, named as Kaggle's competitions name them."""
    if not probability:
        return predictions[["prediction"]].set_axis([target.name], axis=1)
    if not target.classes:
        raise BadInput(f"--probability needs classes, but {target.name} is a number. Leave it out.")
    if len(target.classes) == 2:
        print(f"Writing the probability that {target.name} is {target.classes[1]}.")
        return predictions.iloc[:, [-1]].set_axis([target.name], axis=1)
    return predictions.iloc[:, 1:].set_axis(list(map(str, target.classes)), axis=1)


def choose_code_page(out: Path, model: Model, file: TableFile) -> str | None:
    """Return the output encoding that keeps the bytes of the user's text, or None for UTF-8.

    Text that was read in the wrong code page comes out right if it is written in the same one.
    """
    if out.suffix.lower() == ".parquet":
        return None
    training_page, file_page = model.layout.code_page, file.code_page
    labels = [label for label in map(str, model.target.classes or []) if not label.isascii()]
    if training_page and labels and not (file_page and file_page.name == training_page.name):
        characters = _characters_in(file.frame)
        if all(map(str.isascii, characters)):
            return training_page.name
        # If the file has a label's letters too, then the guess was right about them.
        doubtful = [x for x in labels if not all(c.isascii() or c in characters for c in x)]
        if training_page.is_guessed and doubtful:
            raise BadInput(
                f"The class {quote_text(doubtful[0])} may be misspelt: training guessed the "
                f"encoding {training_page.name}, but {file.title} has another one. Train again "
                "with dataset.encoding=NAME, or save this file in the training file's encoding."
            )
    if file_page is None:
        return None
    name = file_page.name
    unwritable = [label for label in labels if label.encode(name, "replace").decode(name) != label]
    if unwritable and file_page.is_guessed:
        raise BadInput(
            f"The class {quote_text(unwritable[0])} can't be written in {name}, which is only a "
            f"guess at the encoding of {file.title}. Give --encoding NAME."
        )
    return None if unwritable else name


def write_predictions(
    out: Path, table: pd.DataFrame, predictions: pd.DataFrame, code_page: str | None
) -> None:
    """Write the table with the predictions added. A column whose name clashes gets `_input`."""
    for name in predictions.columns.intersection(table.columns):
        new_name = f"{name}_input"
        while new_name in table:
            new_name += "_input"
        table = table.rename(columns={name: new_name})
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
    """Return every character in the column names and in the cells that are not numbers."""
    characters = set("".join(table.columns))
    for _, column in table.select_dtypes(exclude="number").items():
        characters.update(*map(str, column.unique()))
    return characters
