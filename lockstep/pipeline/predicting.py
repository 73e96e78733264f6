"""From a user's file and a model to a file of predictions."""

from pathlib import Path

import pandas as pd

from lockstep.errors import BadInput
from lockstep.files.body import is_empty
from lockstep.files.header import Expected
from lockstep.files.read import File, Options, read_file
from lockstep.files.write import as_csv, as_parquet
from lockstep.models.model import Model
from lockstep.storage.records import written_whole


def read_for(model: Model, path: Path, options: Options) -> tuple[File, pd.DataFrame, list[str]]:
    """The file, its features, and what the user should know about them."""
    names = [column.name for column in model.layout.columns]
    file = read_file(path, options, Expected(names, bool(model.layout.numbered)), "--{} ")
    try:
        features, notes = model.read(_in_place(model, file), file.notation)
    except BadInput as error:
        raise BadInput(f"{file.title}: {error}{file.other_sheets}") from None
    return file, features, [*file.notes, *notes]


def write_predictions(out: Path, table: pd.DataFrame, predictions: pd.DataFrame) -> None:
    """Beside the table's own columns. Any that has the name of a new one gets a suffix."""
    for name in predictions.columns.intersection(table.columns):
        free = f"{name}_input"
        while free in table:
            free += "_input"
        table = table.rename(columns={name: free})
    frame = pd.concat([table.reset_index(drop=True), predictions], axis=1)
    with written_whole(out) as draft:
        match out.suffix.lower():
            case ".parquet":
                draft.write_bytes(as_parquet(frame))
            case suffix:
                draft.write_bytes(as_csv(frame, "\t" if suffix == ".tsv" else ",").encode())


def _in_place(model: Model, file: File) -> pd.DataFrame:
    """Without headers, only the number of columns can show that the target's is not there."""
    numbered, frame = model.layout.numbered, file.frame
    if numbered is None or file.header is not None:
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
