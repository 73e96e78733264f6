"""Saving a model as files for Keras, PyTorch or MLflow."""

import json
import os
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np

from lockstep.app.pipeline.predicting import read_features
from lockstep.app.pipeline.selection import SelectedRun
from lockstep.errors import BadInput, warn
from lockstep.models.member import EnsembleMember
from lockstep.models.model import Model
from lockstep.results.storage.models import member_folders
from lockstep.results.storage.records import atomic_write
from lockstep.tables.files.read import ReadOptions
from lockstep.training.workers.pool import WorkerPool
from lockstep_spec import Tensors


def export_pyfunc(selected: SelectedRun, out: Path) -> Path:
    """Save the run as an MLflow model in a new folder, and return that folder."""
    from lockstep.reporting.tracking.pyfunc import save_pyfunc

    _require_new([out])
    with atomic_write(out) as draft:
        save_pyfunc(draft, member_folders(selected.run, selected.trial_ids))
    return out


def export_networks(
    model: Model, framework: str, out: Path, table: Path | None, logs: Path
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

    with closing(WorkerPool(logs)) as workers:  # the framework runs in a worker, as in training
        worker = workers.get(framework, f"{framework}_impl.export.save", threads=1)
        for member, name in zip(model.members, names, strict=True):
            metadata = member.metadata
            with atomic_write(out.with_name(name)) as draft:
                arguments = (str(draft), metadata.spec, _unscaled_weights(member))
                layers = worker.call("call", *arguments, *asdict(metadata.constants).values())
            description = {
                "layers": layers,
                "inputs": metadata.encoding.names,
                "target": metadata.target.name,
                "classes": metadata.target.classes,
                "encoding": asdict(metadata.encoding),
            }
            out.with_name(f"{name}.json").write_text(json.dumps(description, indent=1), "utf-8")
            if table:
                x = metadata.encoding.transform(features, slice(None))
                np.save(out.with_name(f"{name}.npy"), x.astype(metadata.spec.precision))
    return files


def _unscaled_weights(member: EnsembleMember) -> Tensors:
    """Return the weights with the target's scale and offset folded into the last layer."""
    target, weights = member.metadata.target, member.weights
    last = f"dense{member.metadata.spec.network.layers[-1].number}"
    return weights | {
        f"{last}.weight": weights[f"{last}.weight"] * target.scale,
        f"{last}.bias": weights[f"{last}.bias"] * target.scale + target.offset,
    }


def _require_new(files: list[Path]) -> None:
    """Raise `BadInput` if any of the files exists, even as a broken link."""
    if existing := next(filter(os.path.lexists, files), None):
        raise BadInput(f"{existing} exists. Delete it, or choose another --out.")
