"""Saving a model as files for a framework or for MLflow."""

import json
import os
import re
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from lockstep.app.pipeline.predicting import read_features
from lockstep.app.pipeline.selection import SelectedRun
from lockstep.core.implementations import Implementation
from lockstep.errors import BadInput, warn
from lockstep.models.member import EnsembleMember, ModelMetadata
from lockstep.models.model import Model
from lockstep.models.texts import FIRST_WORD, UNKNOWN, TextEncoding
from lockstep.results.storage.models import member_folders
from lockstep.results.storage.records import atomic_write
from lockstep.tables.columns.words import APOSTROPHES, REPLACEMENTS
from lockstep.tables.files.read import ReadOptions
from lockstep.training.workers.pool import WorkerPool
from lockstep_spec import Tensors
from lockstep_spec.shapes import PADDING


def export_pyfunc(selected: SelectedRun, out: Path) -> Path:
    """Save the run as an MLflow model in a new folder, and return that folder."""
    from lockstep.reporting.tracking.pyfunc import save_pyfunc

    _require_new([out])
    with atomic_write(out) as draft:
        save_pyfunc(draft, member_folders(selected.run, selected.trial_ids))
    return out


def export_networks(
    model: Model, framework: Implementation, out: Path, table: Path | None, logs: Path
) -> list[Path]:
    """Save each network with its description and the table's inputs, and return the files."""
    suffix, several = out.suffix.lower(), len(model.members) > 1
    names = [
        f"{out.stem}.{m.name}{suffix}" if several else out.stem + suffix for m in model.members
    ]
    endings = ["", ".json", ".npy"] if table else ["", ".json"]
    files = [out.with_name(name + ending) for name in names for ending in endings]
    _require_new(files)
    if table:
        _, features, notes = read_features(model, table, ReadOptions())
        for note in notes:
            warn(note)

    # The framework runs in a worker, as in training. No file appears until all have been written.
    with closing(WorkerPool(logs)) as workers, ExitStack() as drafts:
        worker = workers.get(framework.name, f"{framework.package}.export.save", threads=1)

        def draft(name: str) -> Path:
            return drafts.enter_context(atomic_write(out.with_name(name)))

        for member, name in zip(model.members, names, strict=True):
            metadata, weights = member.metadata, _unscaled_weights(member)
            layers, source = worker.call(
                "call", str(draft(name)), metadata.spec, weights, metadata.constants
            )
            description = json.dumps({"layers": layers, **_describe(metadata)}, indent=1)
            draft(f"{name}.json").write_text(description, "utf-8")
            if table:
                x = metadata.encoding.transform(features, slice(None))
                np.save(draft(f"{name}.npy"), x.astype(metadata.spec.input_dtype))
            if source:
                files.append(source_file := _source_file(out.with_name(name)))
                _require_new([source_file])
                draft(source_file.name).write_text(source, "utf-8")
    return files


def _source_file(file: Path) -> Path:
    """Return the path of the module that builds a network, with a name that `import` accepts."""
    return file.with_name(re.sub(r"^(?=\d)|\W", "_", file.name) + ".py")


def _describe(metadata: ModelMetadata) -> dict[str, Any]:
    """Return what is needed to encode the network's inputs, and to read its outputs."""
    encoding = asdict(metadata.encoding)
    if isinstance(metadata.encoding, TextEncoding):
        encoding["tokens"] = {"padding": PADDING, "unknown": UNKNOWN, "first_word": FIRST_WORD}
        encoding |= {"apostrophes": APOSTROPHES, "replacements": REPLACEMENTS}
    return {
        "inputs": metadata.encoding.names,
        "target": metadata.target.name,
        "classes": metadata.target.classes,
        "encoding": encoding,
    }


def _unscaled_weights(member: EnsembleMember) -> Tensors:
    """Return the weights with the target's scale and offset folded into the last layer."""
    target, weights = member.metadata.target, member.weights
    last = member.metadata.spec.network.tree[-1].name
    return weights | {
        f"{last}.weight": weights[f"{last}.weight"] * target.scale,
        f"{last}.bias": weights[f"{last}.bias"] * target.scale + target.offset,
    }


def _require_new(files: list[Path]) -> None:
    """Raise `BadInput` if any of the files exists, even as a broken link."""
    if existing := next(filter(os.path.lexists, files), None):
        raise BadInput(f"{existing} exists. Delete it, or choose another --out.")
