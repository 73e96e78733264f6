"""The loader that MLflow calls to open a Lockstep model. Every model's folder has a copy.

MLflow's scoring server reads a CSV with `pandas.read_csv`, which turns the category `None` into a
missing value whatever the signature says. So loading a model wraps the server's CSV parser to pass
on the raw text. Models with other signatures still get MLflow's parser.

MLflow's signature check rebuilds a DataFrame cell by cell, although these inputs take any type. So
that step is wrapped too, to only select the columns. The check also expects a table, so a third
wrapper lets an array of images or a list of texts pass, which the model checks itself.
"""

import sys
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import Model as MlflowModel
from mlflow.models import utils as model_utils
from mlflow.pyfunc import scoring_server
from mlflow.types import Schema

pyfunc: Any = import_module("mlflow.pyfunc")  # `from mlflow import pyfunc` may give a lazy copy
_parse_with_pandas = scoring_server.parse_csv_input
# These are private. In a version of MLflow without them, predicting is slower and needs a table.
_enforce_as_table: Any = getattr(pyfunc, "_enforce_schema", None)
_enforce_by_cell: Any = getattr(model_utils, "_enforce_named_col_schema", None)
_lockstep_schemas: list[Schema] = []


@dataclass(frozen=True)
class CsvBody:
    """A whole CSV file in one cell, which passes MLflow's signature check as `AnyType`."""

    content: bytes = field(repr=False)


@dataclass(frozen=True)
class PyfuncModel:
    """A Lockstep model with the `predict` method that MLflow expects."""

    model: Any  # Lockstep may be importable only once `_load_pyfunc` has run

    def predict(self, data: Any) -> pd.DataFrame:
        """Predict for the data, or for the CSV body that the server has wrapped in a DataFrame."""
        has_cells = isinstance(data, pd.DataFrame) and not data.empty
        if not has_cells or not isinstance(body := data.iloc[0, 0], CsvBody):
            return self.model.predict(data)

        from lockstep.errors import BadInput
        from lockstep.models.csv_text import predict_csv

        try:
            return predict_csv(self.model, body.content)
        except BadInput as error:  # the server shows its client only MLflow's own errors
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _load_pyfunc(data: str) -> PyfuncModel:
    """Load the model from its `data` folder. MLflow calls this function by name."""
    if not find_spec("lockstep"):  # the bundled subset must not shadow an installed Lockstep
        sys.path.append(str(Path(data, "lockstep.zip")))
    from lockstep.models.model import Model

    schema = MlflowModel.load(str(Path(data).parent)).get_input_schema()
    if schema is not None and schema not in _lockstep_schemas:
        _lockstep_schemas.append(schema)
    scoring_server.parse_csv_input = _parse_csv_input
    if _enforce_by_cell:
        model_utils._enforce_named_col_schema = _select_inputs
    if _enforce_as_table:
        pyfunc._enforce_schema = _let_arrays_pass
    return PyfuncModel(Model.load(sorted(file.parent for file in Path(data).glob("*/model.json"))))


def _let_arrays_pass(pf_input: Any, input_schema: Schema, flavor: str | None = None) -> Any:
    is_list = isinstance(pf_input, list) and not any(isinstance(row, dict) for row in pf_input)
    is_array = is_list or isinstance(pf_input, np.ndarray | pd.Series | str)
    if is_array and input_schema in _lockstep_schemas:
        return pf_input
    return _enforce_as_table(pf_input, input_schema, flavor)


def _select_inputs(pf_input: pd.DataFrame, input_schema: Schema) -> pd.DataFrame:
    """Return the signature's columns. MLflow has already checked that none is missing."""
    if input_schema not in _lockstep_schemas or not isinstance(pf_input, pd.DataFrame):
        return _enforce_by_cell(pf_input, input_schema)
    # A copy keeps the columns of each type together, which speeds up every later step.
    return pf_input.copy().loc[:, pf_input.columns.isin(input_schema.input_names())]


def _parse_csv_input(csv_input: Any, schema: Any = None) -> pd.DataFrame:
    if schema not in _lockstep_schemas:
        return _parse_with_pandas(csv_input, schema)
    is_path = isinstance(csv_input, str | Path)  # from `mlflow models predict`; else it is a stream
    content = Path(csv_input).read_bytes() if is_path else csv_input.read().encode()
    return pd.DataFrame([dict.fromkeys(schema.input_names(), CsvBody(content))])
