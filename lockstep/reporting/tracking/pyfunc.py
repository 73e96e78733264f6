"""A model as a folder that `mlflow.pyfunc.load_model` opens, with or without Lockstep installed.

It holds JSON, arrays and source code, and no pickle. `mlflow.pyfunc.save_model` would make the
same folder, but takes longer than all the rest of a run's logging.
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
from mlflow.models import Model as Description
from mlflow.models import ModelSignature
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
SOURCES = (  # all that predicting imports
    "lockstep/__init__.py",
    "lockstep/errors.py",
    "lockstep/core/*.py",
    "lockstep/tables/__init__.py",
    "lockstep/tables/columns/*.py",
    "lockstep/tables/files/*.py",
    "lockstep/models/*.py",
    "lockstep_spec/*.py",
    "scratch_impl/*.py",
)
LIBRARIES = ("charset-normalizer", "mlflow", "numpy", "pandas", "pydantic")
LOADER = Path(__file__).with_name("lockstep_pyfunc.py")
TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}


def save_pyfunc(folder: Path, members: list[Path], run_id: str | None = None) -> None:
    for member in members:
        (copy := folder / "data" / member.name).mkdir(parents=True)
        with translate_read_errors(member.parent):
            facts = read_model_metadata(member)
        (copy / METADATA_FILE).write_text(json.dumps(facts, indent=1), encoding="utf-8")
        shutil.copyfile(member / WEIGHTS_FILE, copy / WEIGHTS_FILE)
    (folder / "data/lockstep.zip").write_bytes(_sources())
    (folder / "code").mkdir()
    shutil.copyfile(LOADER, folder / "code" / LOADER.name)
    for name, text in _environment().items():
        (folder / name).write_text(text, encoding="utf-8")

    with translate_read_errors(members[0].parent):
        signature = _signature(EnsembleMember.load(members[0]).metadata)
    description = Description(artifact_path="model", run_id=run_id, signature=signature)
    environments = {"conda_env": "conda.yaml", "python_env": "python_env.yaml"}
    pyfunc.add_to_model(description, LOADER.stem, data="data", code="code", **environments)
    description.save(str(folder / "MLmodel"))


def _signature(metadata: ModelMetadata) -> ModelSignature:
    """An input may have any type, since the model reads it as it would a file's cells. If it were
    declared a double, MLflow would refuse whole numbers; if a long, decimals."""
    layout, inputs = metadata.layout, []
    for name in (column.name for column in layout.columns):
        spellings = dict.fromkeys([name, layout.written.get(name, name)])
        inputs += [ColSpec(AnyType(), each, required=len(spellings) == 1) for each in spellings]
    classes = metadata.target.classes or []
    outputs = [ColSpec(TYPES[type(classes[0]) if classes else float], "prediction")]
    outputs += [ColSpec("double", f"probability_{label}") for label in classes]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]))


@cache
def _sources() -> bytes:
    content = io.BytesIO()
    with ZipFile(content, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(file for pattern in SOURCES for file in ROOT.glob(pattern)):
            archive.write(file, file.relative_to(ROOT))
    return content.getvalue()


@cache
def _environment() -> dict[str, str]:
    python, pinned = platform.python_version(), [f"{each}=={version(each)}" for each in LIBRARIES]
    conda = [f"python={python}", "pip", {"pip": pinned}]
    return {
        "requirements.txt": "".join(f"{each}\n" for each in pinned),
        "python_env.yaml": yaml.safe_dump(
            {
                "python": python,
                "build_dependencies": ["pip"],
                "dependencies": ["-r requirements.txt"],
            }
        ),
        "conda.yaml": yaml.safe_dump({"channels": ["conda-forge"], "dependencies": conda}),
    }
