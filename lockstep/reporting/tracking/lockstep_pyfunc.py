"""MLflow calls this to load a Lockstep model. Every model's folder has a copy.

MLflow's scoring server reads a CSV with `pandas.read_csv`, and no signature stops that from taking
the category `None` for an empty cell. So loading a model wraps the server's CSV parser, which then
hands the text to the model unread. Models with other signatures get MLflow's parser as before.
"""

import sys
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import Model as Description
from mlflow.pyfunc import scoring_server
from mlflow.types import Schema

_parse_with_pandas = scoring_server.parse_csv_input
_own_schemas: list[Schema] = []


@dataclass(frozen=True)
class CsvBody:
    """A whole CSV file. It passes MLflow's check of the signature as a cell of any type."""

    content: bytes = field(repr=False)


@dataclass(frozen=True)
class PyfuncModel:
    model: Any  # Lockstep may be importable only once `_load_pyfunc` has run

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        if frame.empty or not isinstance(body := frame.iloc[0, 0], CsvBody):
            return self.model.predict(frame)

        from lockstep.errors import BadInput
        from lockstep.models.csv_text import predict_csv

        try:
            return predict_csv(self.model, body.content)
        except BadInput as error:  # the server tells its client only of MLflow's own errors
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _load_pyfunc(data: str) -> PyfuncModel:
    if not find_spec("lockstep"):  # the part that came with the model must not hide a whole one
        sys.path.append(str(Path(data, "lockstep.zip")))
    from lockstep.models.model import Model

    schema = Description.load(str(Path(data).parent)).get_input_schema()
    if schema is not None and schema not in _own_schemas:
        _own_schemas.append(schema)
    scoring_server.parse_csv_input = _parse_csv_input
    return PyfuncModel(Model.load(sorted(file.parent for file in Path(data).glob("*/model.json"))))


def _parse_csv_input(csv_input: Any, schema: Any = None) -> pd.DataFrame:
    if schema not in _own_schemas:
        return _parse_with_pandas(csv_input, schema)
    return pd.DataFrame([dict.fromkeys(schema.input_names(), CsvBody(_content_of(csv_input)))])


def _content_of(source: str | Path | IO[str]) -> bytes:
    """`mlflow models predict` gives a file's name, and the server gives a stream."""
    return Path(source).read_bytes() if isinstance(source, str | Path) else source.read().encode()
