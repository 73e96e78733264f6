"""A model as files for Keras, PyTorch or MLflow."""

import json
import os
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np

from lockstep.app.pipeline.predicting import read_for
from lockstep.app.pipeline.select_run import SelectedRun
from lockstep.errors import BadInput, warn
from lockstep.models.member import EnsembleMember
from lockstep.models.model import Model
from lockstep.results.storage.models import member_folders
from lockstep.results.storage.records import atomic_write
from lockstep.tables.files.read import ReadOptions
from lockstep.training.workers.pool import WorkerPool
from lockstep_spec import Tensors

SUFFIXES = {".keras": "keras", ".pt": "torch", ".pth": "torch"}


def export_pyfunc(choice: SelectedRun, out: Path) -> Path:
    from lockstep.reporting.tracking.pyfunc import save_pyfunc

    _require_new([out])
    with atomic_write(out) as draft:
        save_pyfunc(draft, member_folders(choice.run, choice.trial_ids))
    return out


def export_networks(model: Model, out: Path, table: Path | None, logs: Path) -> list[Path]:
    """The framework runs in a worker, as it does for training."""
    framework, suffix = SUFFIXES[out.suffix.lower()], out.suffix.lower()
    stems = [f"{out.stem}.{m.name}" if model.members[1:] else out.stem for m in model.members]
    kinds = [suffix, f"{suffix}.json", *[f"{suffix}.npy"] * bool(table)]
    files = [[out.with_name(stem + kind) for kind in kinds] for stem in stems]
    _require_new([file for each in files for file in each])
    if table:
        _, features, notes = read_for(model, table, ReadOptions())
        for note in notes:
            warn(note)

    with closing(WorkerPool(logs)) as workers:
        worker = workers.get(framework, f"{framework}_impl.export.save", threads=1)
        for member, (network, description, *inputs) in zip(model.members, files, strict=True):
            metadata = member.metadata
            with atomic_write(network) as draft:
                arguments = (str(draft), metadata.spec, _in_own_units(member))
                layers = worker.call("call", *arguments, *asdict(metadata.constants).values())
            facts = {
                "layers": layers,
                "inputs": metadata.encoding.names,
                "target": metadata.target.name,
                "classes": metadata.target.classes,
                "encoding": asdict(metadata.encoding),
            }
            description.write_text(json.dumps(facts, indent=1), encoding="utf-8")
            for file in inputs:
                x = metadata.encoding.inputs(features, slice(None))
                np.save(file, x.astype(metadata.spec.precision))
    return [file for each in files for file in each]


def _in_own_units(member: EnsembleMember) -> Tensors:
    """The target's scale goes into the last layer."""
    target, weights = member.metadata.target, member.weights
    last = f"dense{member.metadata.spec.network.layers[-1].number}"
    return weights | {
        f"{last}.weight": weights[f"{last}.weight"] * target.scale,
        f"{last}.bias": weights[f"{last}.bias"] * target.scale + target.offset,
    }


def _require_new(files: list[Path]) -> None:
    """A link counts even if it leads nowhere."""
    if existing := next(filter(os.path.lexists, files), None):
        raise BadInput(f"{existing} exists. Delete it, or name another with --out.")
