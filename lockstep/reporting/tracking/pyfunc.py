"""Saving a model as a folder that `mlflow.pyfunc.load_model` opens, even without Lockstep.

The folder holds JSON, arrays and source code, and no pickle. `mlflow.pyfunc.save_model` would write
the same folder, but it takes longer than all the rest of a run's logging.
"""

import io
import json
import platform
import shutil
from functools import cache
from importlib.metadata import version
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import yaml
from mlflow import pyfunc
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType

from lockstep.models.member import (
    METADATA_FILE,
    WEIGHTS_FILE,
    EnsembleMember,
    ModelMetadata,
    read_model_metadata,
)
from lockstep.results.storage.records import translate_read_errors

ROOT = Path(__file__).parents[3]
SOURCES = (  # everything that prediction imports
    "lockstep/__init__.py",
    "lockstep/errors.py",
    "lockstep/core/*.py",
    "lockstep/tables/__init__.py",
    "lockstep/tables/columns/*.py",
    "lockstep/tables/files/*.py",
    "lockstep/models/*.py",
    "lockstep_spec/**/*.py",
    "scratch_impl/**/*.py",
)
LIBRARIES = ("charset-normalizer", "mlflow", "numpy", "pandas", "pyarrow", "pydantic")
LOADER = Path(__file__).with_name("lockstep_pyfunc.py")
MLFLOW_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}


def save_pyfunc(folder: Path, members: list[Path], run_id: str | None = None) -> None:
    """Save the ensemble of the trial folders in `members` as an MLflow model in `folder`."""
    for member in members:
        copy = folder / "data" / member.name
        copy.mkdir(parents=True)
        with translate_read_errors(member.parent):
            metadata = read_model_metadata(member)
        (copy / METADATA_FILE).write_text(json.dumps(metadata, indent=1), encoding="utf-8")
        shutil.copyfile(member / WEIGHTS_FILE, copy / WEIGHTS_FILE)
    (folder / "data/lockstep.zip").write_bytes(_zipped_sources())
    (folder / "code").mkdir()
    shutil.copyfile(LOADER, folder / "code" / LOADER.name)
    for name, text in _environment_files().items():
        (folder / name).write_text(text, encoding="utf-8")

    with translate_read_errors(members[0].parent):
        signature = _signature(EnsembleMember.load(members[0]).metadata)
    model = Model(artifact_path="model", run_id=run_id, signature=signature)
    environments = {"conda_env": "conda.yaml", "python_env": "python_env.yaml"}
    pyfunc.add_to_model(model, LOADER.stem, data="data", code="code", **environments)
    model.save(str(folder / "MLmodel"))


def _signature(metadata: ModelMetadata) -> ModelSignature:
    """Return a signature whose inputs take any type, since the model parses the values itself."""
    # MLflow would refuse integers for an input declared as a double, and decimals for a long.
    layout, inputs = metadata.layout, []
    for column in layout.columns:
        names = dict.fromkeys([column.name, layout.written.get(column.name, column.name)])
        inputs += [ColSpec(AnyType(), name, required=len(names) == 1) for name in names]
    classes = metadata.target.classes or []
    outputs = [ColSpec(MLFLOW_TYPES[type(classes[0]) if classes else float], "prediction")]
    outputs += [ColSpec("double", f"probability_{label}") for label in classes]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]))


@cache
def _zipped_sources() -> bytes:
    content = io.BytesIO()
    with ZipFile(content, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(file for pattern in SOURCES for file in ROOT.glob(pattern)):
            archive.write(file, file.relative_to(ROOT))
    return content.getvalue()


@cache
def _environment_files() -> dict[str, str]:
    """Return the contents of the files that tell MLflow which versions to install, by name."""
    python, pinned = platform.python_version(), [f"{name}=={version(name)}" for name in LIBRARIES]
    pip = {"build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    conda = [f"python={python}", "pip", {"pip": pinned}]
    return {
        "requirements.txt": "\n".join(pinned) + "\n",
        "python_env.yaml": yaml.safe_dump({"python": python} | pip),
        "conda.yaml": yaml.safe_dump({"channels": ["conda-forge"], "dependencies": conda}),
    }
