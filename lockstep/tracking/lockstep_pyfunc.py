"""MLflow calls this to load a Lockstep model. Every model's folder has a copy."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def _load_pyfunc(data: str) -> Any:
    if not find_spec("lockstep"):  # the part that came with the model must not hide a whole one
        sys.path.append(str(Path(data, "lockstep.zip")))
    from lockstep.models.model import Model

    return Model.load(sorted(file.parent for file in Path(data).glob("*/model.json")))
