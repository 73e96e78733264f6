"""MLflow calls this to load a Lockstep model. Every model's folder has a copy."""

import sys
from pathlib import Path
from typing import Any


def _load_pyfunc(data: str) -> Any:
    # Last, so that the code that came with the model never hides an installed Lockstep.
    sys.path.append(str(Path(data, "lockstep.zip")))
    from lockstep.models.model import Model

    return Model.load(sorted(file.parent for file in Path(data).glob("*/model.json")))
